"""What providers compare from one request to the next: signed thinking, and the cached prefix."""

import json
from itertools import pairwise

import pytest

from support import providers
from support.conversations import only, png, prose, tool
from support.invariants import text_of, unmarked

MARKER = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def thoughts(messages):
    return [block for message in messages for block in providers.blocks(message) if "thinking" in block["type"]]


def marked(message, marker=MARKER):
    *blocks, last = providers.blocks(message)
    return message | {"content": [*blocks, last | marker]}


@only("anthropic")
def test_thinking_from_before_an_eviction_is_left_out_for_good(chat, checked):
    chat.user("Start.")
    for _ in range(40):
        chat.assistant("Reading.", [("read", {})], thinking="")
        chat.messages[-1]["content"].insert(1, {"type": "redacted_thinking", "data": f"sealed{chat.serial}"})
        chat.results(f"{chat.serial} " * 80)
    views, gone = checked().replay(chat), []
    assert sum(bool(view.evicted) for view in views) > 1
    for view, history in zip(views[1:], list(chat.prompts())[1:], strict=True):
        gone = thoughts(history) if view.evicted else gone
        assert thoughts(view.messages) == thoughts(history)[len(gone) :]
        assert view.messages[-2]["content"][-2:] == history[-2]["content"][-2:]


@only("anthropic")
def test_thinking_is_left_alone_for_a_model_that_does_not_check(chat, checked):
    views = checked(model="claude-sonnet-4-5").replay(chat.user("Start.").work(25, thinking=True))
    assert any(view.evicted for view in views) and all(thoughts(view.messages[-2:]) for view in views[1:])


@only("anthropic")
def test_a_drop_invalidates_the_thinking_after_it(chat, checked):
    session = checked()
    session.replay(chat.user("Start.").work(4, thinking=True))
    session.drop([5])
    session.changed()
    assert thoughts(session.fit(chat.messages).messages) == thoughts(chat.messages)[:2]


@only("responses")
def test_reasoning_stays_or_goes_with_its_call(chat, checked):
    chat.user("Start.").work(10, thinking=True)
    for budget in range(400, 1_800, 170):
        for view in checked(budget).replay(chat):
            for before, item in pairwise(view.messages):
                assert not providers.calls(item) or before == chat.messages[chat.messages.index(item) - 1]


@only("responses")
@pytest.mark.parametrize("id", [2, 3])
def test_reasoning_and_its_call_are_dropped_together(chat, checked, id):
    session = checked()
    session.fit(chat.user("Start.").work(2, thinking=True).messages)
    session.drop([id])
    session.changed()
    assert session.fit(chat.messages).messages == [chat.messages[0], *chat.messages[4:]]


def test_paging_comes_in_rare_batches_and_prompts_otherwise_only_grow(chat, checked):
    views = checked(6_000).replay(chat.user("Start.").work(70, words=120))
    rewrites = [
        new for old, new in pairwise(views) if not json.dumps(new.messages).startswith(json.dumps(old.messages)[:-1])
    ]
    assert 2 <= len(rewrites) <= len(views) // 8 and all(view.evicted for view in rewrites)


@pytest.mark.parametrize("reminds", [False, True])
def test_recalled_pages_come_after_the_stable_history_and_stay(chat, checked, reminds):
    session, options = checked(8_000, policy="fifo"), {"system": "Be brief.", "tools": [tool(chat.format)]}
    chat.user("Hello.").assistant(f"The vault code is 7391. {prose(120)}").talk(2).user("Noted.").assistant(
        f"The ferry leaves at 0652. {prose(120)}"
    )
    views = [session.fit(chat.talk(150).user("Thanks.").messages, **options)]
    for question, fact in (("What is the vault code?", "7391"), ("When does the ferry leave?", "0652")):
        chat.assistant("Yes.").user(question)
        views.append(session.fit(chat.system("Be kind.").messages if reminds else chat.messages, **options))
        assert views[-1].faulted and fact in json.dumps(views[-1].messages[len(views[-2].messages) :])
    assert len({json.dumps([view.system, view.tools, view.messages[:2]]) for view in views}) == 1
    assert "7391" in text_of(views[-1])


def test_a_reminder_that_moves_with_the_end_does_not_cost_the_cache(chat, checked):
    session = checked(8_000)
    session.fit(chat.user("Start.").work(80).messages)
    reminders = (chat.message("system", f"Step {n}.") for n in range(4))
    views = [session.fit([*chat.work(1, words=20).messages, reminder]) for reminder in reminders]
    for old, new in pairwise(views):
        assert new.messages[: len(old.messages) - 1] == old.messages[:-1]
    assert [event.kind for event in session.events()] == ["evict"]


@only("anthropic")
@pytest.mark.parametrize("mark_cache", [False, True])
def test_there_are_never_more_than_four_markers(chat, checked, mark_cache):
    session, system = checked(), [{"type": "text", "text": "Be brief."} | HOUR]
    for history in chat.user("Start.").work(25).prompts():
        history = [marked(history[0], HOUR), *history[1:-1], *map(marked, history[1:][-1:])]
        view = session.fit(history, system=system, tools=[tool("anthropic") | HOUR], mark_cache=mark_cache)
        assert view.system == system and providers.cache_markers(view.messages[-1])


@only("anthropic")
def test_markers_stored_on_earlier_turns_do_not_pile_up(chat, checked):
    session = checked(20_000)
    session.changed()
    for index, message in enumerate(chat.user("Start.").work(6).messages):
        session.append(marked(message, HOUR if index == 12 else MARKER))
        assert providers.cache_markers(session.build().messages[-1])


@only("anthropic")
@pytest.mark.parametrize("passes_back", [False, True])
def test_our_markers_end_the_prompt_and_the_part_that_an_eviction_leaves(chat, checked, passes_back):
    session = checked(6_000)
    chat.user("Start.").work(50)
    for _ in range(6):
        view = session.fit(chat.work(1, words=20).messages, mark_cache=True)
        chat.messages = view.messages if passes_back else chat.messages
        assert providers.cache_markers(view.messages[0]) and providers.cache_markers(view.messages[-1])
        assert len(providers.cache_markers(view.messages)) <= 3  # the request itself may take one


@only("anthropic")
def test_the_marker_ends_a_memory_block_that_stands_around_the_open_request(chat, checked):
    chat.user("Start.").work(20).assistant("Done.").user("Next.", image=png(20, 20)).work(30)
    *earlier, last, end = checked(6_000).fit(chat.messages, mark_cache=True).messages[0]["content"]
    assert earlier[-1]["type"] == "image" and end["text"] == "[ctxpager: end of memory]"
    assert providers.cache_markers(last)


@only("anthropic")
def test_moving_a_marker_is_no_edit_and_none_is_added_unasked(chat, checked):
    session = checked()
    for history in chat.user("Start.").work(4).prompts():
        history = [*history[:-1], marked(history[-1])]
        assert session.fit(history).messages == history
    assert unmarked(session.history()) == unmarked(chat.messages) and session.pages()[-1].message == 9


@only("openai", "responses")
@pytest.mark.parametrize(("model", "takes"), [("gpt-6.2-sol", True), ("gpt-4o", False), (None, False)])
def test_breakpoints_go_only_to_models_known_to_take_them(chat, checked, model, takes):
    view = checked(model=model).fit(chat.user("Start.").work(30).messages, mark_cache=True)
    assert ("prompt_cache_breakpoint" in json.dumps(view.messages)) == takes
