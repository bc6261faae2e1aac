"""Threads, processes and hosts on one store."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pager import Pager
from pager.records.message import Page
from support import faults
from support.conversations import FORMATS, Conversation, prose
from support.faults import BUDGET, Gate, Hashed, assert_sound, chat, finish, found_first, in_evictions, numbered, start
from support.postgres import shared_server

TIMES = 3


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_eight_threads_and_four_processes(location, method):
    threads, processes = [f"thread{n}" for n in range(8)], [[f"child{n}a", f"child{n}b"] for n in range(4)]
    with Pager(location, embedder=Hashed()) as pager, ThreadPoolExecutor(1) as pool:
        faults.write(pager, "first", TIMES)
        busy = pool.submit(faults.write_in_threads, pager, threads, TIMES)
        # Forked children use the parent's open pager, at whatever point its threads have reached.
        work, store = (faults.write_in_threads, pager) if method == "fork" else (faults.open_and_write, location)
        finish(*[start(method, work, store, authors, TIMES) for authors in processes])
        ids = [id for found in busy.result(120).values() for id in found]
        assert len(set(ids)) == len(ids)
        faults.assert_all_written(pager, ["first", *threads, *(a for pair in processes for a in pair)], TIMES)


def test_a_fork_in_the_middle_of_another_threads_turn(location, monkeypatch):
    gate, history = Gate(), chat(40)
    in_evictions(monkeypatch, gate)

    def child():
        assert session.history() == history[:2], "the other thread's turn is not committed"
        session.append(numbered(0, "child"))
        session.flush()
        assert session._engine.indexing.index.pending() == (3, 3), "the child has workers of its own"

    with Pager(location, embedder=Hashed()) as pager, ThreadPoolExecutor(1) as pool:
        session = pager.session("s", budget=BUDGET)
        session.fit(history[:2])
        turn = pool.submit(session.fit, history)
        try:
            assert gate.reached.wait(60)
            finish(start("fork", child))
        finally:
            gate.opened.set()
        assert turn.result(60).tokens <= BUDGET
        assert session.history() == history
        assert_sound(pager)


def test_a_fork_while_another_thread_fills_a_cached_property():
    gate = Gate()

    class Slow(str):
        def isspace(self):
            gate()
            return False

    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: Page(1, 1, 1, "user", Slow("text"), 1).quotable)
        try:
            assert gate.reached.wait(60)
            finish(start("fork", lambda: Page(2, 2, 2, "user", "text", 1).quotable))
        finally:
            gate.opened.set()


@pytest.mark.parametrize(("format", "pgvector"), list(zip(FORMATS, (False, True, False), strict=True)))
def test_two_hosts_on_postgres_give_the_views_of_one_on_a_folder(tmp_path, format, pgvector):
    url = shared_server(pgvector).new_database(pgvector=pgvector)
    first = Conversation(format).system("Be brief.").user("Fix the parser.")
    keepers = ("lighthouse", "observatory", "aquarium", "monastery")
    for place in keepers:
        first.round("read", {"path": "notes.txt"}, f"{prose(120, place)}\nThe {place} keeper is paid on Fridays.")
    first.work(9).assistant("Done.")
    for place in keepers:
        first.user(f"When is the {place} keeper paid?").assistant("On Fridays.")
    first.work(3)
    edited = first.branch(len(first.messages) - 4).user("And marker5?").work(4)
    with (
        Pager(tmp_path, embedder=Hashed()) as alone,
        Pager(url, embedder=Hashed()) as one,
        Pager(url, embedder=Hashed()) as other,
    ):
        expected, *hosts = (pager.session("s", budget=2_000, format=format) for pager in (alone, one, other))
        views = []
        for turn, history in enumerate([*first.prompts(), *list(edited.prompts())[-5:], first.messages]):
            views.append(hosts[turn % 2].fit(history))
            assert views[-1] == expected.fit(history), f"turn {turn}"
            hosts[turn % 2].flush()
            expected.flush()
        assert any(view.evicted for view in views) and any(view.faulted for view in views)
        assert (
            hosts[0].search("marker3 harbour")
            == hosts[1].search("marker3 harbour")
            == expected.search("marker3 harbour")
        )
        assert_sound(one)


def test_a_drop_on_one_host_reaches_the_caches_of_another(location):
    with Pager(location, embedder=None) as one, Pager(location, embedder=None) as other:
        here, there = one.session("s", budget=BUDGET), other.session("s")
        here.fit(chat(5))
        assert found_first(there, "notex3") and "notex3" in str(there.build().messages)
        here.drop([4])
        assert not there.search("notex3") and "notex3" not in str(there.build().messages)
