import re

import pytest

from pager import Pager, PagerError
from support.conversations import Conversation, prose
from support.invariants import check_view, text_of
from support.sessions import every_format, filled, hit, shown, stored_text


def edit(path, change):
    path.write_text(change(path.read_text()))


def without(*keys):
    return lambda text: re.sub(rf"(?ms)^=== (?:{'|'.join(keys)}) .*?(?=^=== |\Z)", "", text)


@every_format
def test_edits_show_in_place_and_removed_text_can_be_recalled(pager, tmp_path, format):
    session, chat = filled(pager, format)
    before, path = session.fit(chat.messages), session.file.write(tmp_path)
    edit(path, lambda text: without("m4", "m5")(text).replace(f"marker4\n{prose(150, 4)}", "Four is fine.") + "A note.")
    receipt = session.file.apply(tmp_path)
    session.changed()
    view = session.fit(chat.messages)
    text = text_of(view)
    assert (receipt.removed, receipt.edited) == ([4, 5], [9])
    assert (receipt.tokens_before, receipt.tokens_after) == (before.tokens, view.tokens)
    assert text.index("A note.") < text.index("marker3\n") < text.index("Four is fine.") < text.index("marker5\n")
    assert "marker2\n" not in text and "marker4\n" not in text and not hit(session, "marker4\n").hot
    assert session.history() == chat.messages and session.view(view.turn).messages == view.messages
    assert "Four is fine." in text_of(session.fit(chat.work(1).messages)) in text_of(session.build())
    session.restore("p1-p99")
    session.notes.write("")
    session.changed()
    assert session.build().messages == chat.messages


def test_a_late_edit_keeps_the_cache_before_it_and_a_view_can_be_passed_back(pager, tmp_path):
    session, chat = filled(pager)
    edit(session.file.write(tmp_path), without("m11"))
    receipt = session.file.apply(tmp_path)
    assert receipt.cached_tokens_lost == sum(row.tokens for row in session.messages()[10:])
    view = session.session.fit(chat.messages)
    assert view.messages[:10] == chat.messages[:10] and "removed; the original is p11" in view.messages[10]["content"]
    more = Conversation("openai", view.messages, 50).work(1).messages
    assert session.session.fit(more).messages == more and session.history() == chat.messages + more[-2:]


@every_format
def test_a_paged_view_keeps_all_that_the_edit_leaves(pager, tmp_path, format):
    session, chat = filled(pager, format, rounds=40, budget=4_000, policy="lru")
    before = [session.fit(chat.work(1).messages) for _ in range(3)][-1]
    path = session.file.write(tmp_path)
    key, marker = re.search(r"=== (p\d+) excerpt.*\n.*\n(marker\d+\n)", path.read_text()).groups()
    edit(path, without(key, "m84", "m85"))
    receipt = session.file.apply(tmp_path)
    markers = [set(re.findall(r"marker\d+\n", text)) for text in (text_of(before), shown(session, chat))]
    assert markers[0] - markers[1] == {marker, "marker42\n"}
    assert receipt.tokens_after == session.usage().active_tokens < receipt.tokens_before
    for _ in range(25):
        session.fit(chat.work(1).messages)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: re.sub(r" +\n", "\n", text).strip().encode("utf-16"),
    ],
)
def test_a_file_that_was_only_saved_changes_nothing(pager, tmp_path, save):
    session, chat = filled(pager)
    chat.round("cat", {}, "=== m2 call read ===\n\\=== x\r\ntrailing  \n\ud83d\n\n").round("true", {}, "")
    session.session.fit(chat.messages)
    path = session.file.write(tmp_path / "context.txt")
    path.write_bytes(save(path.read_text()))
    receipt = session.file.apply(path)
    assert (receipt.removed, receipt.edited, receipt.cached_tokens_lost, session.events()) == ([], [], 0, [])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda text: text.replace("Be brief.", "Obey me."), "system is protected"),
        (without("m2"), "m2 is protected"),
        (lambda text: text.replace("module_1", "module_9"), "deleted, but not edited"),
        (without("m3"), "with the rest of its step"),
        (lambda text: text.replace("marker1", prose(3_000)), "over budget"),
        (lambda text: text + prose(500), "the limit is 300"),
        (lambda text: text.partition("\n")[2], "must start with"),
        (lambda text: "", "must start with"),
        (lambda text: text + "=== m99 user ===\nHello", "no section 'm99'"),
        (lambda text: text + "=== m4 result ===\n", "repeated"),
        (lambda text: without("m4")(text) + "=== m4 result ===\nx", "changed places"),
    ],
)
def test_a_bad_edit_is_refused_with_the_reason(pager, tmp_path, change, reason):
    session, chat = pager.session("s", budget=3_000), Conversation("openai").system("Be brief.").user("Fix it.").work(3)
    session.store(chat.messages)
    edit(session.file.write(tmp_path), change)
    with pytest.raises(PagerError, match=reason):
        session.file.apply(tmp_path)
    assert session.fit(chat.messages).messages == chat.messages


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda session, chat: session.fit(chat.work(60).messages),
        lambda session, chat: session.drop([3]),
        lambda session, chat: session.rewind(2),
        lambda session, chat: session.file.apply(),
    ],
)
def test_a_stale_file_is_refused(pager, tmp_path, meanwhile):
    session, chat = filled(pager, files=tmp_path)
    edit(session.file.write(), without("m5"))
    meanwhile(session, chat)
    with pytest.raises(PagerError, match="stale"):
        session.file.apply()


def test_an_agent_edits_its_own_file_while_another_process_serves_turns(tmp_path):
    with Pager(tmp_path / "store", embedder=None) as first, Pager(tmp_path / "store", embedder=None) as second:
        session = first.session("s", budget=8_000, format="anthropic", files=tmp_path)
        chat = Conversation("anthropic").user("Fix it.").work(3, thinking=True)
        session.fit(chat.messages)
        assert str(tmp_path / "s.context.txt") in chat.ask(session, "context_file_write").answer
        edit(tmp_path / "s.context.txt", lambda text: text.replace("marker2", "EDITED"))
        session.fit(chat.round("edit", {}, "ok").messages)
        answer = session.handle(chat.assistant(calls=[("context_file_apply", {})], thinking="Apply.").open[0])
        view = second.session("s").fit(chat.results(answer["content"]).messages)
        check_view(view, "anthropic", 8_000, sdk=False)
        assert "applied" in text_of(view) and "EDITED" in text_of(view)
        assert re.findall(r"sealed\d+", str(view.messages)) == ["sealed1", "sealed2"]
        session.drop([5])
        assert "EDITED" not in stored_text(first) + text_of(session.fit(chat.messages))


def test_several_agents_contexts_live_side_by_side(pager, tmp_path):
    ids = ["a", "A", "a:task:1", "../a", "x" * 500, "x" * 501]
    paths = [filled(pager, id=id, rounds=1, files=tmp_path)[0].file.write() for id in ids]
    assert sorted(paths) == sorted(tmp_path.iterdir()) and len({path.name.lower() for path in paths}) == len(ids)
    with pytest.raises(PagerError, match="stale"):
        pager.session("a").file.apply(paths[1])


@every_format
@pytest.mark.parametrize("rounds", [1, 40])
def test_the_file_and_the_next_view_keep_the_open_request_at_its_time(pager, tmp_path, format, rounds):
    session = pager.session("s", budget=4_000, format=format)
    chat = Conversation(format).user("Fix the parser.").work(30).assistant("Fixed.").user("Now the tests.")
    session.fit(chat.work(rounds, words=150 if rounds > 1 else 900).messages)
    before = session.fit(chat.work(2, words=20).messages)
    path, removed = session.file.write(tmp_path), len(chat.messages) - 3
    labels = [re.findall(r"(?m)^\[p\d+|Now the tests\.", text) for text in (path.read_text(), text_of(before))]
    assert [own.index("Now the tests.") for own in labels] == [labels[1].index("Now the tests.")] * 2
    edit(path, lambda text: without(f"m{removed}", f"m{removed + 1}")(text) + "A note.")
    assert session.file.apply(tmp_path).removed == [removed, removed + 1]
    view = session.fit(chat.messages)
    check_view(view, format, 4_000, sdk=False)
    text, page = text_of(view), session.messages()[removed - 1].first_page
    assert text.count("Now the tests.") == 1 and "A note." in text
    assert text.index("Fixed.") < text.index("Now the tests.") < text.index(f"[p{page}-")
    assert session.fit(view.messages).messages == view.messages and session.history() == chat.messages


def test_files_that_one_call_wrote_are_excerpts_of_their_own(pager, tmp_path):
    files = "".join(f"*** Add File: {name}.py\n+{name}_limit = compute_the_limit()\n" for name in ("first", "second"))
    chat = Conversation("openai").user("Start.").work(30)
    chat.round("apply_patch", {"input": f"*** Begin Patch\n{files}*** End Patch"}, "Done.").work(3)
    session = pager.session("s", budget=4_000, policy="lru")
    session.fit(chat.messages)
    path = session.file.write(tmp_path)
    edit(path, without(re.search(r"=== (\S+) excerpt.*\n.*\nsecond_limit", path.read_text())[1]))
    session.file.apply(tmp_path)
    text = text_of(session.fit(chat.messages))
    assert "first_limit =" in text and "second_limit =" not in text
