"""An embedder that raises or hangs costs a warning, and never a turn."""

import threading

import pytest

from pager import Pager
from pager_retrieval import embeddings
from support.faults import BUDGET, Hashed, assert_sound, chat, found_first


class Faulty(Hashed):
    def __init__(self, fault):
        self.fault, self.cured, self.called = fault, threading.Event(), threading.Event()

    def embed(self, texts):
        self.called.set()
        return super().embed(texts) if self.cured.is_set() else self.fault(self)


def raises(embedder):
    raise RuntimeError("out of memory")


def exits(embedder):
    raise SystemExit(3)


def hangs(embedder):
    embedder.cured.wait(120)


def views_of(session):
    return [session.fit(chat(length)) for length in range(1, 30, 4)]


@pytest.fixture(scope="module")
def by_words():
    with Pager(":memory:", embedder=None) as pager:
        return views_of(pager.session("s", budget=BUDGET))


@pytest.mark.parametrize("fault", [raises, exits, hangs, lambda embedder: [[float("nan")]]])
def test_views_go_by_words_until_it_is_cured(tmp_path, fault, by_words, monkeypatch, caplog):
    monkeypatch.setattr(embeddings, "BATCH_SECONDS", 1.0)
    monkeypatch.setattr(embeddings, "RETRY_SECONDS", 60.0)
    embedder, events = Faulty(fault), []
    with Pager(tmp_path, embedder=embedder, on_event=events.append) as pager:
        session = pager.session("s", budget=BUDGET)
        try:
            assert views_of(session) == by_words
            session.flush()
            assert found_first(session, "notex2")
        finally:
            embedder.cured.set()
        [warning] = [event.reason for event in events if event.kind == "degraded"]
        assert "embedder" in warning and warning in caplog.text
        monkeypatch.undo()
        for thread in threading.enumerate():
            if thread.name == "ctxpager-embedder":
                thread.join(60)
        session.flush()
        assert session._engine.indexing.index.pending() == (len(session.pages()),) * 2
        assert_sound(pager)


def test_a_backlog_delays_neither_turns_nor_closing(tmp_path, by_words):
    embedder = Faulty(hangs)
    try:
        with Pager(tmp_path, embedder=embedder) as pager:
            other = pager.session("other")
            other.append(chat(1)[0])
            assert embedder.called.wait(60)
            [call] = [thread for thread in threading.enumerate() if thread.name == "ctxpager-embedder"]
            session = pager.session("s", budget=BUDGET)
            assert views_of(session) == by_words
            assert found_first(session, "notex28")
        assert call.is_alive() and call.age < embeddings.BATCH_SECONDS, "nothing has waited for the call"
    finally:
        embedder.cured.set()
