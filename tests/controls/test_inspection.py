import pytest

from pager import PagerError
from support.conversations import Conversation
from support.sessions import every_format, filled, hit


@every_format
def test_messages_are_listed_by_kind_with_offset_and_limit(pager, format):
    session = pager.session("s", budget=8_000, format=format)
    chat = Conversation(format).system("Be brief.").user("Fix it.").work(2).assistant("Done.")
    ids = [session.append(message) for message in chat.messages]
    rows = session.messages()
    assert [row.id for row in rows] == ids
    assert [row.kind for row in rows] == ["text", "text", "call", "result", "call", "result", "text"]
    assert [row.preview for row in session.messages("text")] == ["Be brief.", "Fix it.", "Done."]
    [result] = session.messages("tool", offset=1, limit=1)
    assert (result.tools, result.preview[:8], len(result.preview)) == (["read"], "marker1 ", 120)
    assert result.tokens > 150 and session.read(result.first_page).startswith("marker1")
    assert session.messages(last=2) == rows[-2:] and session.messages(offset=99) == session.messages(last=0) == []
    assert [session.message(id) for id in ids] == chat.messages
    assert [session.history(last=n) for n in (0, 2, 7, 99)] == [[], chat.messages[-2:], chat.messages, chat.messages]


def test_metadata_is_kept_and_never_shown(pager):
    session = pager.session("s", budget=1_000)
    message = {"role": "user", "content": "Hello"}
    session.append(message, metadata={"thread": 7})
    assert session.messages()[0].metadata == {"thread": 7}
    assert session.build().messages == [message]
    with pytest.raises(PagerError, match="not a JSON value"):
        session.append(message, metadata={"when": object()})
    assert len(session.messages()) == 1


def test_usage_follows_the_view_the_model_and_the_provider(pager):
    session, chat = filled(pager, rounds=60, budget=4_000)
    view, usage = session.fit(chat.messages), session.usage()
    assert usage.active_tokens == view.tokens < 4_000 < usage.history_tokens == usage.total_seen
    assert (usage.window, usage.window_share, usage.calibrated, usage.messages) == (None, None, False, 121)
    session.set_model("gpt-4o")
    view = session.fit(chat.messages)
    assert session.usage().window_share == view.tokens / 128_000
    session.record_usage({"prompt_tokens": view.tokens + 100, "prompt_tokens_details": {"cached_tokens": 64}})
    assert (session.usage().calibrated, session.usage().cached_tokens) == (True, 64)


def test_usage_needs_no_budget_and_no_view(pager):
    session = pager.session("s")
    assert session.usage().active_tokens == 0
    for message in Conversation("openai").talk(3).messages:
        session.append(message)
    before = session.usage()
    assert before.active_tokens == sum(row.tokens for row in session.messages())
    session.drop([2])
    assert session.usage().active_tokens < before.active_tokens == session.usage().total_seen


def test_events_say_why_a_page_moved(pager):
    session, chat = filled(pager, rounds=60, budget=4_000)
    page = hit(session, "marker2\n").id
    chat.ask(session, "context_read", page=f"p{page}")
    assert [(event.kind, event.reason) for event in session.events(page)] == [
        ("evict", "the prompt outgrew the budget"),
        ("fault", "context_read"),
    ]


def test_sessions_can_be_sought_and_deleted(pager):
    session, _ = filled(pager)
    assert "s" in pager and "t" not in pager
    with pytest.raises(PagerError, match="no session 't'"):
        pager.session("t", create=False)
    pager.delete("s")
    assert pager.sessions() == []
    for use in (session.history, lambda: pager.delete("s")):
        with pytest.raises(PagerError, match="no session 's'"):
            use()
    assert pager.session("s").search("marker1") == pager.session("s").history() == []


@pytest.mark.parametrize(
    "use",
    [
        lambda s: s.messages("tools"),
        lambda s: s.messages(offset=-1),
        lambda s: s.message(99),
        lambda s: s.rewind("2"),
        lambda s: s.pin("p999"),
        lambda s: s.evict(None),
        lambda s: s.restore([1.5]),
        lambda s: s.set_summary(7),
        lambda s: s.set_model(7),
        lambda s: s.set_model("m", format="telex"),
        lambda s: s.build(recent_n=0),
        lambda s: s.build(fill_ratio=float("nan")),
        lambda s: s.deactivate(1),
        lambda s: s.drop([2, 99]),
        lambda s: s.drop("2"),
        lambda s: s.drop(first=5, last=2),
        lambda s: s.drop(first=5),
        lambda s: s.fork(budget=-1),
        lambda s: s.fork("s"),
    ],
)
def test_a_wrong_argument_is_refused_and_changes_nothing(pager, use):
    session, chat = filled(pager)
    with pytest.raises(PagerError):
        use(session)
    assert (session.build().messages, session.events(), pager.sessions()) == (chat.messages, [], ["s"])
