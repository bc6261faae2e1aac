import pytest

from pager import PagerError
from support.conversations import Conversation, prose
from support.invariants import text_of
from support.sessions import every_format, filled, shown


@every_format
def test_a_placeholder_stands_for_whole_steps_until_it_is_deactivated(pager, format):
    session, chat = filled(pager, format)
    placeholder = session.compress("Modules 1 to 3 are sound.", first=3, last=6)
    assert (placeholder.messages, placeholder.tool_calls, placeholder.kind) == ([2, 3, 4, 5, 6, 7], 3, "range")
    assert placeholder.tokens_removed == sum(row.tokens for row in session.messages()[1:7])
    text = shown(session, chat)
    assert "Modules 1 to 3 are sound." in text and "marker2\n" not in text and "marker4\n" in text
    assert session.fit(chat.messages).placeholders == 1 and session.search("marker2")
    assert session.summary() == placeholder.summary
    assert session.deactivate(placeholder.id).deactivated
    view = session.fit(chat.messages)
    assert (view.messages, view.placeholders) == (chat.messages, 0)


def test_listed_messages_go_even_if_the_user_wrote_them(pager):
    session, chat = pager.session("s", budget=8_000), Conversation("openai").talk(4).user("Next?")
    session.store(chat.messages)
    assert session.compress("Small talk.", [3, 6]).kind == "message"
    text = text_of(session.build())
    assert [message["content"] in text for message in chat.messages] == [n not in (3, 6) for n in range(1, 10)]


def test_placeholders_nest_and_come_apart_in_order(pager):
    session, chat = filled(pager)
    inner = session.compress("INNER", first=4, last=5)
    assert session.compress("INNER", first=4, last=5) == inner
    outer = session.compress("OUTER", first=2, last=9)
    assert [(p.active, p.nested_in) for p in session.placeholders()] == [(False, outer.id), (True, None)]
    assert "OUTER" in (text := shown(session, chat)) and "INNER" not in text
    session.deactivate(outer.id)
    assert "INNER" in (text := shown(session, chat)) and "OUTER" not in text and "marker1\n" in text


def test_a_placeholder_survives_evictions(pager):
    session, chat = filled(pager, budget=3_000)
    session.compress("The lexer is sound.", first=2, last=7)
    session.changed()
    assert all("The lexer is sound." in text_of(session.fit(chat.work(1).messages)) for _ in range(50))


def test_a_placeholder_lapses_with_its_branch(pager):
    session, chat = filled(pager)
    session.compress("EARLY", first=2, last=3)
    session.compress("LATE", first=6, last=11)
    shown(session, chat)
    text = shown(session, chat.branch(7).work(1))
    assert "EARLY" in text and "LATE" not in text and "marker3\n" in text
    assert "LATE" in shown(session, chat)


@pytest.mark.parametrize(
    ("summary", "where", "error"),
    [
        (" \n", {"first": 2, "last": 3}, "blank"),
        ("x", {"first": 5, "last": 2}, "comes before"),
        ("x", {"first": 2, "last": 99}, "no message 99"),
        ("x", {"first": 2}, "either"),
        ("x", {"ids": []}, "nothing to compress"),
        ("x", {"ids": [14]}, "await results"),
        (prose(3_000), {"ids": [2]}, "room for 2,000"),
    ],
    ids=range(7),
)
def test_a_bad_request_is_refused(pager, summary, where, error):
    session, chat = filled(pager)
    session.fit(chat.assistant(calls=[("read", {})]).messages)
    with pytest.raises(PagerError, match=error):
        session.compress(summary, **where)
    assert session.placeholders() == []


@every_format
def test_nudges_come_at_the_tail_as_the_budget_fills(pager, format):
    session, chat = filled(pager, format, rounds=1, budget=4_000, nudge=0.5)
    session.changed()
    views = [session.fit(chat.work(1).messages) for _ in range(16)]
    nudged = [view for view in views if view.nudged]
    assert 2 <= len(nudged) <= 5 and all(view.tokens > 2_000 and "% full" in str(view.messages[-1]) for view in nudged)
    assert views[-1].messages[: len(nudged[0].messages)] == nudged[0].messages
    assert session.view(nudged[0].turn).messages == nudged[0].messages and session.history() == chat.messages


def test_a_callers_fill_ratio_decides_the_nudge(pager):
    session = pager.session("s")
    session.store(Conversation("openai").talk(2).messages)
    assert [session.build(recent_n=200, fill_ratio=fill).nudged for fill in (None, 0.2, 0.8, 0.82, 0.95)] == [
        *(False, False, True, False, True)
    ]
