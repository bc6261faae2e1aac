"""`ctxpager copy` and `ctxpager expire`, on stores that are in use."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import count

import pytest

from pager import Pager, PagerError
from pager.cli import main
from support.faults import BUDGET, Hashed, assert_sound, chat, found_first, numbered
from support.postgres import shared_server
from support.stores import put, rows_of

DAY = 86_400


@pytest.fixture
def run(capsys):
    def run(*arguments):
        return main(list(map(str, arguments))), "".join(capsys.readouterr())

    return run


def test_a_session_goes_on_after_a_journey_through_every_backend(tmp_path, run):
    plain, pgvector = (shared_server(flag).new_database(pgvector=flag) for flag in (False, True))
    with Pager(tmp_path / "a", embedder=Hashed()) as pager:
        session = pager.session("s", budget=BUDGET)
        session.fit(chat(30))
        session.flush()
        put(pager._store, "conversations", {b"salt": b"pepper"})
        for source, target in ((tmp_path / "a", plain), (plain, pgvector), (pgvector, tmp_path / "b")):
            assert run("copy", source, target) == (0, "Copied 1 session.\n")
        expected = session.search("notex4 river"), session.fit(chat(33))
    for location in (plain, pgvector, tmp_path / "b"):
        with Pager(location, embedder=Hashed()) as pager:
            assert (pager.session("s").search("notex4 river"), pager.session("s").fit(chat(33))) == expected
            assert rows_of(pager._store, "conversations") == {b"salt": b"pepper"}
            assert_sound(pager)


def test_a_backup_of_a_store_in_use(location, tmp_path, run):
    acknowledged, stop = [], threading.Event()

    def write():
        for number in count(20):
            acknowledged.append(session.append(numbered(number)))
            session.build()
            if stop.is_set():
                return

    with Pager(location, embedder=Hashed()) as pager, ThreadPoolExecutor(1) as pool:
        session = pager.session("s", budget=BUDGET)
        session.fit(chat(20))
        writing = pool.submit(write)
        try:
            for backup in (tmp_path / "first", tmp_path / "second"):
                known = 20 + len(acknowledged)
                assert run("copy", location, backup)[0] == run("check", "--store", location)[0] == 0
                with Pager(backup, embedder=None) as restored:
                    history = restored.session("s").history()
                    assert len(history) >= known and history == chat(len(history))
                    assert_sound(restored)
        finally:
            stop.set()
        writing.result(60)


def test_a_fork_takes_its_ancestors_along_and_nothing_is_overwritten(tmp_path, run):
    source, target = tmp_path / "source", tmp_path / "target"
    with Pager(source, embedder=None) as pager:
        root = pager.session("root", budget=BUDGET)
        root.fit(chat(5))
        root.fork("child").fork("grandchild")
        root.fork("sibling")
        pager.session("stranger")
        assert run("copy", source, target, "absent") == (1, "ctxpager: there is no session 'absent'\n")
        copied = json.loads(run("copy", source, target, "grandchild", "--json")[1])
        assert copied == {"sessions": ["root", "child", "grandchild"], "present": []}
        assert run("copy", source, target, "sibling") == (0, "Copied 1 session; 1 already there.\n")
        root.append(numbered(5))
        status, output = run("copy", source, target)
        assert status == 1 and "different session 'root'" in output
        assert run("copy", source, ":memory:")[0] == 1
    with Pager(target, embedder=None) as pager:
        assert pager.sessions() == ["root", "child", "grandchild", "sibling"]
        assert found_first(pager.session("grandchild"), "notex3")
        assert pager.session("root").history() == chat(5)


@pytest.fixture
def aged(location, monkeypatch):
    """Sessions last written 40 days ago, but for "recent" and "grandchild"."""
    with Pager(location, embedder=None) as pager:
        with monkeypatch.context() as past:
            past.setattr(time, "time", lambda now=time.time: now() - 40 * DAY)
            for id in ("old", "recent", "root", "old parent"):
                pager.session(id, budget=BUDGET).fit(chat(3))
            grandchild = pager.session("root").fork("child").fork("grandchild")
            pager.session("old parent").fork("old child")
        grandchild.append(numbered(0, "new"))
        pager.session("recent").append(numbered(3))
        yield pager


def test_expiry_spares_what_is_in_use_and_its_ancestors(aged, location, run):
    held, gone = aged.session("old"), ["old", "old parent", "old child"]
    assert held.history() and held.search("notex1") and aged.expire(timedelta(days=41)) == []
    status, output = run("expire", "--older-than", "30d", "--store", location, "--dry-run")
    assert (status, output.splitlines()) == (0, [*gone, "Would delete 3 sessions."])
    assert json.loads(run("expire", "--older-than", "4w", "--store", location, "--json")[1])["sessions"] == gone
    assert aged.sessions() == ["recent", "root", "child", "grandchild"]
    assert found_first(aged.session("grandchild"), "notex1")
    with pytest.raises(PagerError, match="no session"):
        held.append(numbered(3))
    assert aged.session("old").history() == [] and not aged.session("old").search("notex1")
    assert_sound(aged)


def test_a_session_written_during_expiry_stays(aged, monkeypatch):
    remove = aged._store.remove

    def overtaken(space, only_if):
        if space.endswith("old child"):
            aged.session("old child").append(numbered(0))
        return remove(space, only_if)

    monkeypatch.setattr(aged._store, "remove", overtaken)
    assert aged.expire(30 * DAY) == ["old"]


@pytest.mark.parametrize("age", [-1, float("nan"), "30d", None, True, timedelta(days=-1)])
def test_a_wrong_age_deletes_nothing(age, tmp_path, run):
    with Pager(tmp_path, embedder=None) as pager:
        pager.session("s")
        with pytest.raises(PagerError, match="age"):
            pager.expire(age)
        for text in ("30", "-1d", "3m", ""):
            assert run("expire", f"--older-than={text}", "--store", tmp_path)[0] == 2
        assert pager.sessions() == ["s"]
