"""A format of another shape needs no change in the product. The random agents speak it too."""

import pytest

from pager import MessageError, Pager
from support.conversations import FORMATS, Conversation, call, png, prose, result_text, tool
from support.faults import assert_sound
from support.invariants import check_view, text_of
from support.sessions import hit, stored_text

pytestmark = pytest.mark.parametrize("format", ["toy"], indirect=True)

KEY = "sk-" + "a1" * 20


def test_the_memory_block_is_shown_and_names_the_tool_that_reads_it(chat, checked):
    session = checked()
    options = {"system": "Be brief.", "tools": [tool("toy"), *session.tools()]}
    view = session.replay(chat.user("Start.").work(40), **options)[-1]
    task, memory, *_ = view.messages[0]["parts"]
    assert task == {"say": "Start."} and "context_read returns any page" in memory["say"]
    assert session.view(view.turn).messages == view.messages
    assert "marker1\n" in result_text(session.handle(call("toy", "context_read", {"page": "p3"})))
    assert session.handle(call("toy", "read", {})) is None


def test_an_image_is_counted_as_an_image(chat, checked):
    view = checked(8_000).fit(chat.user("What is this?", png(1280, 800, size=300_000)).messages)
    assert 1_300 < view.tokens < 1_400 and view.messages == chat.messages


def test_an_oversized_message_is_cut_and_in_the_end_loses_its_images(chat, checked):
    session = checked(1_000)
    assert "paged out" in text_of(session.fit(chat.user("Start.").round("read", {}, prose(3_000)).messages))
    assert "image too large" in text_of(session.fit(chat.assistant("Yes.").user("Look.", png()).messages))


def test_its_own_usage_is_read_and_its_own_shapes_are_checked(chat, checked):
    session = checked()
    before = session.fit(chat.user(prose(500)).messages).tokens
    assert session.record_usage({"heard": 2 * before, "remembered": 7}).cached_tokens == 7
    assert session.session.fit(chat.messages).tokens == 2 * before
    with pytest.raises(MessageError, match="not a toy message"):
        session.append({"role": "user", "content": "Hello."})
    with pytest.raises(MessageError, match="system must be a string, and"):
        session.session.build(system=[{"type": "text", "text": "Be brief."}])


def test_secrets_are_redacted_and_ids_and_images_are_spared(chat):
    def conversation(key, password):
        told = chat.branch().system(key).user(f"Use {key}", png())
        return told.round("sh", {"password": password}, key, thinking=key).work(30)

    given, clean = conversation(KEY, "correcthorse"), conversation("[redacted: API key]", "[redacted: secret]")
    with Pager(":memory:", embedder=None, redact=[r"call_\d", "iVBOR"]) as pager:
        session, tools = pager.session("s", budget=4_000, format="toy"), [tool("toy", description=KEY)]
        views = [session.fit(history, system=KEY, tools=tools) for history in given.prompts()]
        assert views[1].messages == clean.messages[:4] and session.history() == clean.messages
        for view in views:
            check_view(view, "toy", 4_000)
        everything = stored_text(pager) + str([(view.system, view.messages) for view in views])
        assert KEY not in everything and "correcthorse" not in everything


def test_a_drop_reaches_arguments_results_and_system_messages(chat, checked, pager):
    session = checked()
    chat.system("Regrettable.").user("Start.").assistant("Both.", [("env", {"note": "hunter2"}), ("read", {})])
    session.fit(chat.results("hunter3", "kept").work(2).messages)
    session.drop([1], tool="env")
    view = session.session.fit(chat.messages)
    check_view(view, "toy", 3_000)
    assert "kept" in text_of(view) and "Both." in text_of(view)
    assert not [word for word in ("Regrettable", "hunter2", "hunter3") if word in stored_text(pager) + str(view)]
    assert_sound(pager)


@pytest.mark.parametrize("other", FORMATS)
@pytest.mark.parametrize("starts_as_toy", [True, False])
def test_a_session_goes_on_and_is_exported_across_shapes(pager, format, other, starts_as_toy):
    first, second = (format, other) if starts_as_toy else (other, format)
    session = pager.session("s", budget=3_000, format=first)
    session.store(Conversation(first).user("Start.", png(300, 300)).work(20).messages, system="Be brief.")
    session.set_model("house-model", format=second)
    check_view(view := session.build(), second, 3_000)
    assert all(words in text_of(view) for words in ("Be brief.", "Start.", "marker20", "[ctxpager: memory"))
    assert session.messages()[0].preview == "Be brief." and session.usage().history_tokens > 3_000

    copy = pager.session("copy", budget=3_000, format=second)
    assert "Be brief." in text_of(copy.fit(session.export()["messages"])) and hit(copy, "marker3")


def test_the_context_file_shows_and_edits_its_parts(chat, checked, tmp_path):
    session = checked().session
    session.fit(chat.user("Start.").round("read", {}, "A draft.").work(1).messages, system="Be brief.")
    path = session.file.write(tmp_path)
    assert "Be brief." in path.read_text()
    path.write_text(path.read_text().replace("A draft.", "Edited."))
    session.file.apply(path)
    assert result_text(session.fit(chat.messages).messages[2]["parts"][0]).startswith("Edited.")
