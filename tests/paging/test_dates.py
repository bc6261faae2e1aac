"""When messages were sent: how that is known, shown and searched."""

import re
import time
from datetime import UTC, datetime, timedelta

import pytest

from pager import PagerError
from pager.engine.periods import named_period
from pager.records import dates, search_tool
from support.conversations import Conversation, prose
from support.invariants import Checked, text_of

FORMATS = ("openai", "anthropic", "responses")
MARCH_4 = datetime(2031, 3, 4, 9, tzinfo=UTC)
APPOINTMENT = "My dentist appointment is tomorrow."


def diary(format="openai", days=22):
    """Three exchanges a day from March 1, and their times."""
    chat, times = Conversation(format), []
    for day in range(days):
        if day == 3:
            chat.user(APPOINTMENT).assistant("Good luck.")
        chat.talk(3, 40)
        times += [MARCH_4 + timedelta(day - 3)] * (len(chat.messages) - len(times))
    return chat, times


def date_before(text, words):
    return re.findall(r"\[(\d{4}-\d\d-\d\d|date unknown)\]", text[: text.index(words)])[-1]


def days_of(session):
    return [f"{datetime.fromtimestamp(row.time, UTC):%m-%d}" for row in session.messages()]


@pytest.mark.parametrize("format", FORMATS)
def test_an_old_message_comes_back_with_its_date_and_no_date_costs_the_cache(pager, format):
    chat, times = diary(format)
    chat.user("When is my dentist appointment?")
    times.append("2031-03-25T08:00")
    session = Checked(pager.session("s", budget=3_000, format=format))
    for history in chat.prompts():
        view = session.fit(history, times=times[: len(history)])
        assert not session.events() or str(times[len(history) - 1])[:10] in text_of(view)
    assert date_before(text_of(view), APPOINTMENT) == "2031-03-04"
    assert "The newest message is from 2031-03-25" in text_of(view)
    lines = re.findall(r"\[2031-\d\d-\d\d\]", text_of(view).partition("end of memory")[0])
    assert len(lines) == len(set(lines)) > 1
    chat.ask(session, "context_search", query="dentist")
    assert date_before(chat.answer, APPOINTMENT) == "2031-03-04" and "2031-03-25" in chat.answer


def test_a_reply_on_another_day_is_dated_by_the_next_message(pager):
    session, (chat, times) = pager.session("s", budget=3_000), diary()
    session.fit(chat.user("Well?").messages, times=[*times, "2031-04-01"])
    chat.assistant("A late answer.").user("Thanks.")
    view = session.fit(chat.messages, times=[*times, "2031-04-01", "2031-04-02", "2031-04-03"])
    assert "the reply above is from 2031-04-02, and this message from 2031-04-03" in view.messages[-1]["content"]


def test_a_message_is_dated_when_it_arrives_and_a_reply_by_its_request(pager, monkeypatch):
    session, chat = pager.session("s", budget=3_000), Conversation("openai")
    for day in (0, 20):
        monkeypatch.setattr(time, "time", lambda day=day: (MARCH_4 + timedelta(day)).timestamp())
        session.fit(chat.user(f"Day {day}.").messages)
        chat.assistant("Noted.")
    assert days_of(session) == ["03-04", "03-04", "03-24"]


def test_a_history_that_arrives_at_once_gets_no_dates_until_it_goes_on(pager):
    chat, session = diary()[0].user("When is my dentist appointment?"), pager.session("s", budget=3_000)
    assert not re.search(r"\d{4}-\d\d-\d\d|date unknown", text_of(session.fit(chat.messages)))
    assert session.search("dentist", since="1990-01-01") == []
    session.fit(chat.assistant("Soon.").user("And my optician?").messages)
    assert [hit.text for hit in session.search("optician dentist", since="1990-01-01")] == ["And my optician?"]


@pytest.mark.parametrize(
    "opening",
    [
        "[2031-03-04 09:00] Hello.",
        "(9:00 am on 4 March, 2031) Maria: Hello.",
        "(2031/03/04 (Tue) 09:00) Hello.",
        "[Tue 2031-03-04 09:00 GMT+1] Hello.",
        "[04.03.31, 09:00] Maria: Hello.",
        "2031-03-04T09:00:00Z Hello.",
        "<system-reminder>\nToday's date is 2031-03-04.\n</system-reminder>\nHello.",
        "<environment_context>\n<current_date>2031-03-04</current_date>\n</environment_context>",
        "Hello.\n<environment_details>\n# Current Time\n3/4/2031, 9:00 AM\n</environment_details>",
    ],
)
def test_an_announced_date_holds_until_the_next(pager, opening):
    session = pager.session("s", budget=3_000)
    session.store(Conversation("openai").user(opening).assistant("Hi.").user("More.").messages)
    session.append({"role": "assistant", "content": "Yes."}, time="2031-05-06")
    assert days_of(session) == ["03-04", "03-04", "03-04", "05-06"]


@pytest.mark.parametrize(
    "text",
    [
        "[2021-05-03 10:00:01] ERROR the disk is full",
        "2021-05-03 10:00:01 started\n2021-05-03 10:00:02 stopped",
        "(see the 3 May 2021 report) Is it right?",
        "(March 2021) was a long month.",
        "[2021-13-45 10:00] Hello.",
        "2021-05-03 is my birthday.",
    ],
)
def test_a_log_or_a_mention_is_no_stamp(text):
    assert dates.stamp(text) is None


def test_a_tools_output_announces_nothing(pager):
    session = pager.session("s", budget=3_000)
    session.store(
        Conversation("openai").user("[2031-03-04] Go.").round("cat", {}, "Today's date is 1999-01-01.").messages
    )
    assert days_of(session) == ["03-04"] * 3


def test_dates_are_those_of_the_sessions_zone(pager):
    session, chat = pager.session("s", budget=3_000, timezone="Asia/Tokyo"), Conversation("openai")
    session.fit(chat.user("The parcel came.").messages, times=["2031-03-04T20:00Z"])
    assert "[2031-03-05]" in chat.ask(session, "context_read", page="p1").answer
    assert [bool(session.search("parcel", until=day)) for day in ("2031-03-04", "2031-03-05")] == [False, True]
    assert session.export()["times"] == ["2031-03-05T05:00:00+09:00"]


def test_a_search_keeps_to_its_dates_and_a_stamp_is_no_term(pager):
    session, chat = pager.session("s", budget=3_000), Conversation("openai")
    for day in (4, 5, 6):
        session.append({"role": "user", "content": f"[2031-03-0{day} 09:30] Rain, number {day}."})

    def found(query="rain", **options):
        return sorted(hit.text[-2] for hit in session.search(query, **options))

    assert found(since="2031-03-05") == ["5", "6"] and found(until="2031-03-05") == ["4", "5"]
    assert found(since="2031-03-05T09:31", until=MARCH_4.timestamp() + 9e5) == ["6"]
    assert found("Rain", exact=True, since=MARCH_4, until="2031-03-04") == ["4"]
    assert found("[2031-03-04 09:30] snow") == found("2031-03-04") == []
    assert "number 6" not in chat.ask(session, "context_search", query="rain", until="2031-03-05").answer
    assert "must be a time such as" in chat.ask(session, "context_search", query="rain", since="soon").answer


@pytest.mark.parametrize(
    ("request_", "first", "last"),
    [
        ("What did I say last Tuesday?", "03-25", "03-25"),
        ("What did we plan in February?", "02-01", "02-28"),
        ("May I ask about last week?", "03-17", "03-23"),
        ("Who came on March 3, 2031?", "03-03", "03-03"),
        ("What was yesterday's call about?", "03-26", "03-26"),
        ("What happened between January 5 and January 9 2031?", "01-05", "01-09"),
        ("Was habe ich letzten Dienstag gesagt?", "03-25", "03-25"),
        ("¿Qué pasó hace 2 semanas?", "03-10", "03-16"),
        ("先週何を話しましたか", "03-17", "03-23"),
        ("May we do a plan for two weeks?", None, None),
        ("What is on tomorrow?", None, None),
    ],
)
def test_the_time_that_a_request_names(request_, first, last):
    period = named_period(request_, datetime(2031, 3, 27, 12, tzinfo=UTC).timestamp(), "UTC")
    days = period and [dates.day_of(seconds, "UTC") for seconds in (period.since, period.until - 1)]
    assert days == (first and [f"2031-{first}", f"2031-{last}"])


def test_a_request_that_names_only_a_time_brings_back_what_was_said_then(pager):
    (chat, times), session = diary(days=9), pager.session("s", budget=2_000)
    chat.talk(30, 40).user("What did I tell you last Tuesday?")
    times += ["2031-03-10"] * (len(chat.messages) - len(times))
    assert APPOINTMENT in text_of(session.fit(chat.messages, times=times))


def test_a_live_session_keeps_the_old_search_tool_until_its_next_eviction(pager):
    session, chat = pager.session("s", budget=3_000), Conversation("openai").user("Go.")
    newest = session.tools()
    session._engine.transact(lambda: setattr(session._log.state, "search_tool", 1))
    old = session.tools()
    session._engine.transact(lambda: setattr(session._log.state, "turn", 1))
    assert "since" in str(newest) and "since" not in str(old) and search_tool.NEWEST == 2
    while not (view := session.fit(chat.messages, tools=newest)).evicted:
        assert view.tools == session.tools() == old
        chat.round("read", {"path": "a"}, prose(200, len(chat.messages)))
    assert view.tools == session.tools() == newest and view.tokens <= 3_000


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s, m: s.fit([m], times=[]), "0 entries, for 1 messages"),
        (lambda s, m: s.fit([m], times="2031-03-04"), "must be a list"),
        (lambda s, m: s.fit([m], times=["soon"]), r"times\[0\] must be a time"),
        (lambda s, m: s.append(m, time=float("nan")), "time must be a time"),
        (lambda s, m: s.search("a", since="2031-03-05", until="2031-03-04"), "not be later"),
    ],
    ids=["length", "text", "word", "nan", "order"],
)
def test_a_wrong_time_is_named_and_stores_nothing(pager, call, cause):
    session = pager.session("s", budget=3_000)
    with pytest.raises(PagerError, match=cause):
        call(session, {"role": "user", "content": "Hello."})
    assert session.history() == []


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../etc/passwd", "Europe", "", 5])
def test_a_wrong_zone_is_named(pager, zone):
    with pytest.raises(PagerError, match="Europe/Berlin"):
        pager.session("s", timezone=zone)
