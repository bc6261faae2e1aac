import asyncio
import gc
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pager import Compactor, Pager, PagerError
from support.conversations import Conversation
from support.invariants import text_of
from support.sessions import every_format, filled, hit, shown, stored_text


class Summariser:
    """Names the first and last result that it was given. With `held`, it waits to be let go."""

    def __init__(self, held=False):
        self.texts, self.called, self.go = [], threading.Event(), threading.Event()
        if not held:
            self.go.set()

    def __call__(self, text):
        self.texts.append(text)
        self.called.set()
        assert self.go.wait(30)
        numbers = re.findall(r"(?:marker|from |to )(\d+)", text)
        return f"SUMMARY from {numbers[0]} to {numbers[-1]}."


def summarised(session):
    return [event.pages for event in session.events() if event.kind == "summarize"]


@every_format
def test_summaries_are_ready_ahead_and_enter_at_the_next_eviction(pager, format):
    summariser = Summariser()
    session, chat = filled(pager, format, rounds=16, budget=4_000, summarize=Compactor(summariser, keep_last=8))
    session.flush()
    assert summariser.texts and not any(f"marker{n}" in "".join(summariser.texts) for n in range(13, 17))
    assert session.fit(chat.messages).messages == chat.messages
    view = session.fit(chat.work(10).messages)
    assert view.evicted and "SUMMARY from 1 to" in text_of(view)


def test_summaries_are_merged_so_that_they_reach_back_to_the_start(pager):
    session, chat = filled(pager, rounds=300, budget=2_000, summarize=Summariser())
    session.flush()
    session.restore(2)
    spans = [tuple(map(int, span)) for span in re.findall(r"SUMMARY from (\d+) to (\d+)", shown(session, chat))]
    assert spans[0][0] == 1 and spans[-1][1] > 290 and len(spans) < 20
    assert [first for first, _ in spans[1:]] == [last + 1 for _, last in spans[:-1]]


async def hangs(text):
    await asyncio.sleep(60)


def raises(text):
    raise RuntimeError("BROKEN with key sk-a1B2c3D4e5F6g7H8i9J0k1L2")


@pytest.mark.parametrize("summarize", [raises, hangs, lambda text: " \n", lambda text: None, lambda text: text * 2])
def test_a_failure_leaves_the_extractive_stub_and_the_next_call_works(summarize):
    events = []
    with Pager(":memory:", embedder=None, on_event=events.append) as pager:
        session, chat = filled(pager, rounds=20, budget=2_000, summarize=Compactor(summarize, timeout=0.05))
        session.flush()
        text = text_of(session.fit(chat.work(20).messages))
        assert "[ctxpager: memory" in text and "summar" not in text and "BROKEN" not in stored_text(pager)
        assert session.read(hit(session, "marker2\n").id).startswith("marker2")
        assert any("summariser failed" in event.reason for event in events) and "a1B2" not in str(events)
        pager.session("s", summarize=Summariser()).flush()
        assert session.summary().startswith("SUMMARY from 1 ")


def test_a_range_that_always_fails_does_not_hold_up_the_rest(pager):
    session, _ = filled(pager, rounds=20, budget=2_000, summarize=lambda text: "" if "marker1\n" in text else "Fine.")
    for _ in range(4):
        session.flush()
    assert summarised(session) and hit(session, "marker1\n").id not in summarised(session)[0]


@pytest.mark.parametrize("change", ["append", "edit", "drop"])
def test_a_summary_stays_with_the_text_that_it_read(pager, change):
    summariser = Summariser(held=True)
    session, chat = filled(pager, rounds=10, budget=2_000, summarize=summariser)
    assert summariser.called.wait(30)
    if change == "drop":
        session.drop([3])
    chat = chat.branch(1) if change == "edit" else chat
    session.session.fit(chat.work(12).messages)
    summariser.go.set()
    session.flush()
    first = {"append": 1, "edit": 100_011, "drop": 2}[change]
    assert session.summary().startswith(f"SUMMARY from {first} ")
    assert re.search(r"SUMMARY from (\d+)", text_of(session.session.fit(chat.work(12).messages)))[1] == str(first)


def test_a_branch_reuses_the_summaries_before_it(pager):
    summariser = Summariser()
    session, chat = filled(pager, rounds=40, budget=4_000, summarize=summariser)
    session.flush()
    text = text_of(session.fit((other := chat.branch(41).work(30)).messages))
    session.flush()
    assert sum("marker1\n" in text for text in summariser.texts) == 1 and "SUMMARY from 1 " in text
    assert not re.search(r"(from|to) (2[1-9]|3\d)\b", text + shown(session, other.work(30)))


def test_no_span_gets_two_summaries_when_two_pagers_take_the_same_history(tmp_path):
    chat = Conversation("openai").user("Fix it.").work(40)
    with Pager(tmp_path, embedder=None) as first, Pager(tmp_path, embedder=None) as second:
        sessions = [pager.session("s", budget=4_000, summarize=Summariser()) for pager in (first, second)]
        with ThreadPoolExecutor(4) as pool:
            views = list(pool.map(lambda session: session.fit(chat.messages).messages, sessions * 2))
            list(pool.map(lambda session: session.flush(), sessions))
        pages = [page for span in summarised(sessions[0]) for page in span]
        assert views == [views[0]] * 4 and len(pages) == len(set(pages)) > 60


def test_it_stops_without_waiting_for_the_model_and_resumes_where_it_was(tmp_path):
    stuck, summariser = Summariser(held=True), Summariser()
    with Pager(tmp_path, embedder=None) as pager:
        session, chat = filled(pager, rounds=12, budget=2_000, summarize=summariser)
        session.flush()
        done = len(summariser.texts)
        pager.session("s", summarize=False).fit(chat.work(12).messages)
        session.flush()
        assert len(summariser.texts) == done
        pager.session("s", summarize=stuck)
        assert stuck.called.wait(30)
    assert not pager._services.models._thread.is_alive()
    stuck.go.set()
    with Pager(tmp_path, embedder=None) as pager:
        pager.session("s", summarize=summariser).flush()
    assert summariser.texts[done] == stuck.texts[0] and len(set(summariser.texts)) == len(summariser.texts)


def test_a_summariser_outlives_its_sessions_place_in_the_cache(pager):
    pager.session("s", budget=2_000, summarize=Summariser()).flush()
    for n in range(70):
        pager.session(f"other{n}")
    gc.collect()
    session, _ = filled(pager, rounds=12, budget=2_000)
    session.flush()
    assert summarised(session)


@pytest.mark.parametrize("option", ["summarize", "hypervisor", "ask", "memory", "files"])
def test_a_wrong_helper_is_refused_before_a_session_is_made(pager, option):
    with pytest.raises(PagerError, match=option):
        pager.session("s", **{option: 7})
    assert pager.sessions() == []
