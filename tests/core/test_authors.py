"""Text in a message with the user's role is not always the user's."""

from support.conversations import only
from support.invariants import text_of


@only("anthropic")
def test_a_notice_beside_a_result_is_not_the_open_request(chat, checked):
    chat.user("Start.").work(3).assistant("Done.").user("Now file a ticket.")
    chat.round("ToolSearch", {"query": "ticket"}, [{"type": "tool_reference", "tool_name": "ticket"}])
    chat.messages[-1]["content"].append(chat.text_block("Tool loaded."))
    session = checked()
    view = session.replay(chat.work(40))[-1]
    assert text_of(view).partition("request at this point follows]\n")[2].startswith("Now file a ticket.")
    assert [row.label for row in session.pages() if session.read(row.id) == "Tool loaded."] == ["harness"]


def test_pages_are_labelled_by_their_author_and_lose_nothing(chat, checked):
    said = [
        ("harness", "<system-reminder>Be careful.</system-reminder>\n"),
        ("user", "Fix the parser.\n\n"),
        ("harness", "<system-reminder>Use the list.</system-reminder>"),
    ]
    output = "OBSERVATION:\n3 tests failed"
    session = checked()
    session.fit(chat.user("".join(text for _, text in said)).assistant("Testing.").user(output).messages)
    pages = [(row.label, session.read(row.id)) for row in session.pages()]
    assert pages == [*said, ("assistant", "Testing."), ("output", output)]
