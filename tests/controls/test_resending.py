"""A drop is for good, whatever the caller still holds. What someone writes anew is stored all the same."""

import pytest

from support.conversations import Conversation, prose, reworded
from support.invariants import check_view, text_of
from support.sessions import every_format, hit, stored_text

SECRET = "zebraquokka77"


def drop_secret(session):
    session.drop([hit(session, SECRET).message])


def assert_gone(pager, session, history):
    view = session.fit(history)
    check_view(view, session.format, session.budget, sdk=False)
    assert SECRET not in str(view.messages) + stored_text(pager)
    return text_of(view)


@every_format
@pytest.mark.parametrize("start", [0, 1], ids=["in place", "on another branch"])
@pytest.mark.parametrize("in_a_result", [False, True])
def test_a_dropped_message_is_refused_in_another_wording(pager, format, in_a_result, start):
    session, text = pager.session("s", budget=3_000, format=format), f"It is {SECRET}.\n{prose(100)}"
    chat = Conversation(format).user("Fix it.").assistant("The password?")
    chat.user("See.").round("env", {}, text) if in_a_result else chat.user(text)
    session.fit(chat.assistant("Thanks.").user("Go on.").messages)
    drop_secret(session)
    session.fit(Conversation(format, serial=50).talk(start).user("Another topic.").messages)
    other = reworded(
        chat.messages,
        user=lambda text: f"{text}<system-reminder>Be brief.</system-reminder>",
        result=lambda text: f"{text[:200]}... [truncated]",
    )
    assert "Go on." in assert_gone(pager, session, [*Conversation(format, serial=60).talk(start).messages, *other])


@every_format
def test_a_drop_reaches_the_same_message_on_other_branches(pager, format):
    session = pager.session("s", budget=3_000, format=format)
    rest = Conversation(format).assistant("The password?").user(f"It is {SECRET}.").assistant("Thanks.").user("Go on.")
    histories = [Conversation(format).user(task).messages + rest.messages for task in ("Fix it.", "Mend it.")]
    for history in (histories[0], Conversation(format).user("Another topic.").messages, histories[1]):
        session.fit(history)
    drop_secret(session)
    assert "Fix it." in assert_gone(pager, session, histories[0])


@every_format
@pytest.mark.parametrize(("words", "start"), [("yes", 0), ("yes", 3), ("Please run all the tests again.", 3)])
def test_dropped_words_can_be_said_again(pager, format, words, start):
    session = pager.session("s", budget=3_000, format=format)
    chat = Conversation(format).user("Fix it.").assistant("Shall I?").user(words)
    session.fit(chat.messages)
    session.drop([3])
    again = chat.branch(start) if start else Conversation(format).user("Another topic.")
    assert session.fit(again.assistant("And now?").user(words).messages).messages[-1] == again.messages[-1]


@every_format
def test_a_call_id_that_is_used_again_does_not_bring_the_drop_along(pager, format):
    session = pager.session("s", budget=3_000, format=format)
    session.fit(Conversation(format).user("Fix it.").round("env", {}, SECRET).messages)
    session.drop(tool="env")
    history = Conversation(format).user("Fix it.").round("read", {"path": "a.py"}, "Its text.").messages
    assert "Its text." in assert_gone(pager, session, history)


@every_format
def test_a_changed_result_is_stored_and_the_dropped_one_beside_it_is_not(pager, format):
    def history(outcome):
        chat = Conversation(format).user("Fix it.").assistant(calls=[("env", {}), ("job", {})])
        return chat.results(SECRET, outcome).messages

    session = pager.session("s", budget=3_000, format=format)
    session.fit(history("pending"))
    session.drop(tool="env")
    assert "disk failed" in assert_gone(pager, session, history("[ERROR] disk failed"))


@every_format
def test_a_dropped_system_message_is_refused_in_another_wording(pager, format):
    session, chat = pager.session("s", budget=3_000, format=format), Conversation(format)
    heads = [{"role": "system", "content": content} for content in (SECRET, [chat.text_block(SECRET)])]
    for head in heads:
        session.fit([head, *chat.branch().user("Fix it.").messages])
    session.drop([1])
    assert_gone(pager, session, [heads[0], *chat.user("Fix it.").messages])


def reading(session, format, page):
    return Conversation(format, serial=page * 100).ask(session, "context_read", page=f"p{page}").messages


@every_format
def test_a_drop_reaches_a_recall_of_a_recall_and_one_on_its_way(pager, format):
    session = pager.session("s", budget=3_000, format=format)
    chat = Conversation(format).user("Fix it.").round("env", {}, SECRET)
    for _ in range(3):
        session.fit(chat.messages)
        chat.add(*reading(session, format, session.pages()[-1].id))
    assert SECRET in str(chat.messages[-1])
    session.drop(tool="env")
    assert_gone(pager, session, chat.messages)


@every_format
def test_a_recall_after_a_drop_may_span_the_dropped_pages(pager, format):
    session = pager.session("s", budget=3_000, format=format)
    chat = Conversation(format).user("Fix it.").work(2).round("env", {}, SECRET).work(30)
    session.fit(chat.messages)
    session.drop(tool="env")
    assert "read one of these parts" in chat.ask(session, "context_read", page="p1-p99").answer
    assert chat.answer in assert_gone(pager, session, chat.messages)


def test_a_drop_reaches_a_grandchild_whose_parent_is_gone_and_spares_its_own_pages(pager):
    session = pager.session("s", budget=3_000)
    chat = Conversation("openai").user("Fix it.").round("env", {}, SECRET)
    session.fit(chat.messages)
    grandchild = session.handover("child").handover("grandchild")
    own = Conversation("openai").user("Its own request.")
    grandchild.fit(own.messages)
    grandchild.fit(own.add(*reading(grandchild, "openai", 3), *reading(grandchild, "openai", 4)).messages)
    pager.delete("child")
    session.fit(chat.round("env", {"again": True}, "The parent's own page 4 is this call.").messages)
    session.drop(tool="env")
    assert assert_gone(pager, grandchild, own.messages).count("Its own request.") == 2


@every_format
@pytest.mark.parametrize("task", [None, "Fix it quickly."], ids=["trimmed", "trimmed and edited"])
def test_a_changed_view_is_not_stored_with_its_quotations(pager, format, task):
    session = pager.session("s", budget=3_000, format=format)
    chat = Conversation(format).user("Fix it.").round("env", {}, f"The password is {SECRET}.").work(40)
    session.fit(chat.messages)
    first, *rest = session.fit(chat.assistant("Done.").user("What was the password?").messages).messages
    assert SECRET in str([first, rest[-1]])
    if task:
        first = first | {"content": [chat.text_block(task), *first["content"][1:]]}
    history = Conversation(format, [first, *rest[-2:]], serial=900).assistant("Found.").user("Good.").messages
    assert "[ctxpager: memory" in text_of(session.fit(history)), "what the view had paged out is still covered"
    assert "[ctxpager: " not in str(session.history())
    session.drop(tool="env")
    assert "What was the password?" in assert_gone(pager, session, history)


@every_format
@pytest.mark.parametrize("shape", ["in blocks", "as one text", "its second half"])
def test_a_memory_block_around_the_open_request_is_not_stored_either(pager, format, shape):
    session = pager.session("s", budget=3_000, format=format)
    chat = Conversation(format).user("Fix it.").work(2).assistant("Done.").user("Now log in.").work(2)
    chat.assistant(f"The password is {SECRET}.").work(40)
    first, *rest = session.fit(chat.messages).messages
    blocks = first["content"]
    assert SECRET in blocks[-2]["text"].partition("[ctxpager: memory, continued")[2]
    content = {
        "in blocks": blocks[1:],
        "as one text": "\n".join(block["text"] for block in blocks),
        "its second half": [blocks[0], *blocks[-2:]],
    }[shape]
    history = Conversation(format, [first | {"content": content}, *rest], serial=900).assistant("In.").user("Good.")
    [said] = {row.message for row in session.pages() if SECRET in session.read(row.id)}
    session.fit(history.messages)
    assert "[ctxpager: " not in str(session.history())
    session.drop([said])
    assert_gone(pager, session, history.messages)


@every_format
def test_a_new_result_may_quote_a_view(pager, format):
    session = pager.session("s", budget=3_000, format=format)
    chat = Conversation(format).user("Fix it.").work(40)
    prompt = text_of(session.fit(chat.messages))[:600]
    session.fit(chat.branch(-2).round("read", {"path": "prompt.txt"}, prompt).messages)
    assert session.read(session.pages()[-1].id) in prompt and "[ctxpager: memory" in str(session.history())


@every_format
@pytest.mark.parametrize("dropped", ["call", "result"])
def test_a_view_comes_back_unchanged_after_a_drop_in_a_hidden_round(pager, format, dropped):
    session, chat = pager.session("s", budget=3_000, format=format), Conversation(format).user("Fix it.").work(1)
    session.fit(chat.messages)
    hidden = Conversation(format, serial=50).round("env", {}, f"It is {SECRET}.").work(1)
    session.interject(hidden.messages)
    result = hit(session, SECRET).message
    session.drop([result if dropped == "result" else result - 1])
    view, history = session.fit(chat.messages), session.history()
    assert session.fit(view.messages).messages == view.messages and session.history() == history
