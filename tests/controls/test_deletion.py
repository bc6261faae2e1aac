import pytest

from pager import Pager
from support.conversations import Conversation, call
from support.invariants import check_view, text_of
from support.sessions import every_format, filled, hit, stored_text


@every_format
@pytest.mark.parametrize("rounds", [2, 50])
def test_a_tool_is_dropped_even_from_a_step_that_it_shares(pager, format, rounds):
    session = pager.session("s", budget=3_000, format=format)
    chat = Conversation(format).user("Fix it.").round("vault", {"path": "zebrakey/a.txt"}, "zebrakey one")
    chat.assistant("Both.", [("vault", {"path": "zebrakey/b.txt"}), ("read", {"path": "kept.py"})], "Hm.")
    chat.results("zebrakey two", "kept result").ask(session, "context_search", query="fix").work(rounds)
    for history in chat.prompts():
        session.fit(history)
    chat.ask(session, "context_read", page=f"p{hit(session, 'zebrakey two').id}").ask(session, "context_outline")
    session.fit(chat.messages)
    session.flush()
    assert "zebrakey" in stored_text(pager)
    assert len(session.drop(tool="vault")) >= 4 and session.drop(tool="vault") == []
    for view in (session.build(), session.fit(chat.work(1).messages), session.view(3)):
        check_view(view, format, 3_000, sdk=False)
        assert "zebrakey" not in str(view.messages)
    session.flush()
    assert "zebrakey" not in stored_text(pager) and not session.search("zebrakey")
    assert "kept result" in str(session.history()) and "Both." in str(session.history())


@pytest.mark.parametrize(
    ("format", "fields"),
    [
        ("openai", {"content": "Kept.", "function_call": {"name": "vault", "arguments": '{"key": "zebra"}'}}),
        ("openai", {"content": "Kept.", "tool_calls": [call("openai", "vault", {"key": "zebra"}, id="")]}),
        ("openai", {"content": "Kept.", "tool_calls": [{"id": "c", "custom": {"name": "vault", "input": "zebra"}}]}),
        (
            "anthropic",
            {"content": [{"type": "text", "text": "Kept."}, call("anthropic", "vault", {"zebra": 1}, id="")]},
        ),
    ],
)
def test_the_arguments_of_a_dropped_call_go_however_the_call_is_named(pager, format, fields):
    session = pager.session("s", format=format)
    session.append({"role": "assistant", **fields})
    assert session.drop(tool="vault") == [1]
    assert "zebra" not in stored_text(pager) and "Kept." in str(session.history())


def test_a_range_takes_metadata_summaries_and_other_branches_along(pager):
    session = pager.session("s", budget=3_000)
    for n in range(1, 10):
        message = {"role": "user" if n % 2 else "assistant", "content": f"text{n}"}
        session.append(message, metadata={"tag": f"tag{n}"})
    inner = session.compress("about two", [2])
    session.compress("about text4", first=2, last=4)
    session.set_summary("mentions text4")
    session.build()
    session.rewind(3)
    assert session.drop(first=4, last=99) == [4, 5, 6, 7, 8, 9]
    assert not any(word in stored_text(pager) for word in ("text4", "tag4", "text8", "tag8"))
    assert session.placeholders() == [inner] and "about two" in text_of(session.build())


def test_a_result_without_a_call_is_found_by_the_name_that_it_gives(pager):
    session = pager.session("s")
    session.append({"role": "tool", "tool_call_id": "a", "name": "grep", "content": "one"})
    session.append({"role": "tool", "tool_call_id": "b", "content": "two"}, metadata={"tool_name": "grep"})
    session.append({"role": "tool", "tool_call_id": "c", "name": "ls", "content": "three"})
    assert session.drop(tool="grep") == [1, 2]


def test_a_drop_reaches_what_descendants_have_copied(pager):
    session, _ = filled(pager)
    session.set_summary("marker2 matters")
    grandchild = session.handover().handover()
    chat = Conversation("openai").user("Go on.").ask(grandchild, "context_read", page="p5")
    assert "marker2\n" in text_of(grandchild.fit(chat.messages))
    session.drop([5])
    assert "marker2" not in text_of(grandchild.fit(chat.messages)) + stored_text(pager)


def test_controls_hold_when_another_pager_serves_the_next_turn(tmp_path):
    with Pager(tmp_path, embedder=None) as first, Pager(tmp_path, embedder=None) as second:
        session, chat = filled(first)
        other = second.session("s")
        other.fit(chat.messages)
        session.compress("SUMMARY", first=2, last=3)
        session.evict(hit(session, "marker2\n").id)
        session.drop([7])
        session.notes.write("NOTE")
        view = other.fit(chat.messages)
        assert all(word in text_of(view) for word in ("SUMMARY", "NOTE", "marker4\n"))
        assert not any(f"marker{n}\n" in text_of(view) for n in (1, 2, 3))
        assert session.session.fit(chat.messages).messages == view.messages


class Lengths:
    name = "lengths"

    def __init__(self):
        self.texts = []

    def embed(self, texts):
        self.texts += texts
        return [[1, len(text)] for text in texts]


def test_vectors_are_dropped_and_no_secret_is_embedded():
    embedder = Lengths()
    with Pager(":memory:", embedder=embedder, redact=["marker3"]) as pager:
        session = pager.session("s", budget=8_000)
        session.fit(Conversation("openai").user("Fix it.").work(3).messages)

        def embedded():
            session.flush()
            with pager._store.read("session/s") as reader:
                return reader.vectors(0, 99)[0]

        assert 5 in (before := embedded())
        session.drop([5])
        assert embedded() == [page for page in before if page != 5]
    assert "marker2" in str(embedder.texts) and "marker3" not in str(embedder.texts)


@every_format
def test_a_view_with_notes_starts_with_the_user_when_the_task_is_dropped(pager, format):
    session = pager.session("s", budget=3_000, format=format)
    chat = Conversation(format).user("Fix it.").work(1).assistant("Done.").user("Go on.").work(1)
    session.fit(chat.messages)
    session.drop([1])
    session.notes.write("It is fixed.")
    assert session.fit(chat.messages).messages[0]["role"] == "user"
