import asyncio
import inspect
import json
import re
from datetime import UTC, datetime

import pytest

from pager import AsyncPager, AsyncSession, PagerError, Session
from support.conversations import Conversation, call, prose, result_text
from support.invariants import Checked, check_view, text_of
from support.sessions import every_format, filled, hit, shown

GROUPS = ("recall", "compress", "notes", "journal", "file", "ask", "memory")


@every_format
def test_every_group_is_offered_in_the_sessions_format(pager, format):
    session, chat = filled(pager, format)
    tools = session.tools(*GROUPS)
    check_view(session.session.fit(chat.messages, tools=tools), format, 8_000)
    assert all(session.owns(tool.get("function", tool)["name"]) for tool in tools) and not session.owns("compress")


@pytest.mark.parametrize("wrong", [None, 7, "", "\ud83d", [], [{}], {"a": 1}, True, "p999999", 10**30])
def test_a_models_mistake_is_an_answer(pager, tmp_path, wrong):
    session, _ = filled(pager, ask=lambda prompt: "NONE", files=tmp_path)
    for tool in (tool["function"] for tool in session.tools(*GROUPS)):
        answer = session.handle(call("openai", tool["name"], dict.fromkeys(tool["parameters"]["properties"], wrong)))
        assert result_text(answer).encode()


@every_format
def test_an_agent_compresses_what_the_outline_lists_and_expands_it(pager, format):
    session, chat = filled(pager, format)
    [pages] = re.findall(r"\[(p\d+-p\d+)\] .*module_2\.py", chat.ask(session, "context_outline").answer)
    assert "Placeholder 1" in chat.ask(session, "context_compress", pages=pages, summary="Two is sound.").answer
    assert "marker2\n" not in shown(session, chat)
    assert "placeholder 1: Two is sound." in chat.ask(session, "context_outline").answer
    assert "would replace only" in chat.ask(session, "context_compress", pages="p1", summary="The task.").answer
    chat.ask(session, "context_expand", placeholder="1")
    assert "marker2\n" in shown(session, chat) and len(session.placeholders()) == 1


def test_a_nudge_names_pages_that_the_agent_can_compress(pager):
    session, chat = filled(pager, rounds=1, budget=4_000, nudge=True)
    tools = session.tools("compress")
    session.changed()
    view = next(view for _ in range(20) if (view := session.fit(chat.work(1).messages, tools=tools)).nudged)
    chat.ask(session, "context_compress", pages=re.search(r"p\d+-p\d+", text_of(view))[0], summary="All sound.")
    assert session.fit(chat.messages, tools=tools).tokens < 0.7 * view.tokens


@every_format
def test_repeated_and_failed_calls_make_way_at_an_eviction(pager, format):
    session, chat = filled(pager, format, rounds=1)
    chat.round("status", {}, f"OLD\n{prose(100)}").round("edit", {"new_string": f"{prose(50)} TYPO"}, "Error: no match")
    chat.work(3).round("status", {}, f"NEW\n{prose(100)}")
    tools = session.tools("compress")
    assert session.fit(chat.messages, tools=tools).messages == chat.messages
    session.compress("One is sound.", [2])
    text = shown(session, chat, tools=tools)
    assert "NEW\n" in text and "OLD\n" not in text and "TYPO" not in str(session.view(3).messages[1:])
    assert session.search("TYPO") and "marker4\n" in text


@every_format
def test_notes_cost_no_rewrite_and_survive_every_eviction(pager, format):
    session, chat = filled(pager, format, budget=3_000)
    note = f"PLAN {prose(200)}"
    chat.ask(session, "context_notes", text=note).ask(session, "context_notes", text="Then test.")
    assert session.fit(chat.messages).messages == chat.messages
    views = [session.fit(chat.work(1).messages) for _ in range(30)]
    views.append(session.fit(chat.round("cat", {}, prose(1_200)).user(prose(4_000)).messages))
    assert all(f"{note}\nThen test." in text_of(view) for view in views[8:])
    assert chat.ask(session, "context_notes").answer == session.notes.read()


def test_an_over_long_note_is_refused_with_its_size(pager):
    session, chat = filled(pager, budget=3_000)
    session.notes.write("Keep me.")
    assert re.search(
        r"take 5\d\d tokens and the limit is 300", chat.ask(session, "context_notes", text=prose(500)).answer
    )
    assert session.notes.read() == "Keep me." and "Keep me." in shown(session, chat)
    chat.ask(session, "context_notes", text="New.", replace=True)
    assert session.notes.read() == "New."


@every_format
def test_a_chain_of_handovers_keeps_notes_journal_and_pages(pager, format):
    session = pager.session("s", budget=2_000, format=format)
    for link in range(7):
        chat = Conversation(format, serial=100 * link).user(f"Shift {link}.").work(3)
        text = text_of(Checked(session, sdk=False).fit(chat.messages))
        assert link == 0 or (f"done {link - 1}" in text and text.count("takes over") == 1)
        session.notes.write(f"done {link}", append=True)
        session.journal.append("shift", f"ended {link}")
        session, last = session.handover(), session
        last.journal.append("shift", "too late")
    assert session.history() == [] and len(session.id) < 20
    assert [entry.text for entry in session.journal.query()] == [f"ended {link}" for link in range(7)]
    for link in range(7):
        assert session.read(session.search(f"marker{100 * link + 1}")[0].page).startswith(f"marker{100 * link + 1}\n")


def test_a_fork_has_its_own_budget_and_its_parents_summary_and_pages(pager):
    session, chat = filled(pager)
    session.set_summary("The lexer is at fault.")
    child = session.fork(budget=1_000)
    assert (child.budget, child.pages(), child.id.rpartition(":task:")[0]) == (1_000, [], "s")
    assert "The lexer is at fault." in text_of(child.fit([{"role": "user", "content": "Find the ocelot."}]))
    assert child.read(hit(session, "marker3\n").id).startswith("marker3")
    assert not session.search("ocelot") and not pager.session("stranger").search("marker3")
    assert "Find the ocelot." not in shown(session, chat)


def test_the_journal_is_queried_by_kind_time_and_text_and_exported(pager, tmp_path):
    session, chat = filled(pager)
    journal = session.journal
    for day in range(1, 29):
        journal.append("result" if day % 2 else "decision", f"Run {day}: Größe\nok", time=f"2026-02-{day:02}T12:00")
    assert len(journal.query(kind="result")) == 14 and len(journal.query(text="GRÖSSE 27:")) == 1
    between = journal.query(since=datetime(2026, 2, 3, tzinfo=UTC), until="2026-02-05", last=5)
    assert [entry.text[:6] for entry in between] == ["Run 3:", "Run 4:"]
    chat.ask(session, "context_journal_add", kind="error", text="It broke.")
    assert chat.ask(session, "context_journal_query", kind="error").answer.endswith("error: It broke.")
    assert "earlier entries" in chat.ask(session, "context_journal_query").answer
    assert journal.export(tmp_path / "journal.jsonl") == 29
    first = json.loads((tmp_path / "journal.jsonl").read_text().splitlines()[0])
    assert first == {"time": "2026-02-01T12:00:00+00:00", "kind": "result", "text": "Run 1: Größe\nok", "session": "s"}
    for wrong in (
        lambda: journal.append("", "x"),
        lambda: journal.query(since="soon"),
        lambda: journal.export(tmp_path),
    ):
        with pytest.raises(PagerError):
            wrong()


def finder(prompts):
    """A scripted model that reports every `needle` and its page, at some length."""

    def model(prompt):
        prompts.append(prompt)
        found = re.findall(r"\[(p\d+)[^\]]*\]\n(needle\d+)", prompt) + re.findall(r"(p\d+) has (needle\d+)", prompt)
        return " ".join(f"{page} has {needle}" for page, needle in found) + " " + prose(80) if found else "NONE."

    return model


def test_a_question_is_mapped_over_more_than_a_window_and_reduced_again_and_again(pager):
    prompts = []
    session, chat = filled(pager, budget=1_000, ask=finder(prompts))
    for n in range(12):
        chat.round("read", {}, f"needle{n}").work(5)
    session.fit(chat.messages)
    answer = session.ask("Where are the needles?")
    assert [session.read(page) for page in answer.pages] == [f"needle{n}" for n in range(12)]
    assert max(map(len, prompts)) < 3_500 and sum("partial answers" in prompt for prompt in prompts) > 3
    assert "nothing about it" in chat.ask(session, "context_ask", question="Needles?", pages="p1-p9").answer
    assert "needle11" in chat.ask(session.fork(), "context_ask", question="Needles?", pages="p140-p999").answer


def test_pages_that_the_model_fails_on_are_reported(pager):
    def model(prompt):
        return 1 / 0 if "marker3" in prompt else "NONE"

    session, chat = filled(pager, rounds=12, budget=1_000, ask=model)
    assert hit(session, "marker3").id in session.ask("Anything?").unread
    assert "ZeroDivisionError" in chat.ask(session, "context_ask", question="?", pages="p7").answer
    with pytest.raises(PagerError, match="ask="):
        pager.session("other").ask("Anything?")


def test_the_async_session_mirrors_every_control(tmp_path):
    methods = {name for name, _ in inspect.getmembers(Session, inspect.isfunction) if not name.startswith("_")}
    assert methods <= set(dir(AsyncSession))

    async def use():
        loops = []

        async def summarize(text):
            loops.append(asyncio.get_running_loop())
            return "Summary."

        async with AsyncPager(":memory:", embedder=None) as pager:
            session = pager.session("s", budget=2_000, summarize=summarize)
            await session.fit(Conversation("openai").user("Go.").work(12).messages)
            await session.notes.write("Note.")
            await session.journal.append("kind", "text")
            assert (await session.file.apply(await session.file.write(tmp_path))).removed == []
            await session.flush()
            assert "Summary." in await session.summary() and set(loops) == {asyncio.get_running_loop()}

    asyncio.run(use())
