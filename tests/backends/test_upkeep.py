"""Copying and vacuuming."""

import multiprocessing
import os
import signal
from contextlib import closing
from pathlib import Path

import pytest

from pager_backends import BackendError, copy, open_store, transfer, vacuum
from support.postgres import shared_server
from support.stores import checked_count, count_up, put, random_vectors, rows_of, run_python


@pytest.fixture
def source(monkeypatch):
    monkeypatch.setattr(transfer, "BATCH_BYTES", 20_000)
    store = open_store(":memory:")
    for _ in range(12):
        count_up(store, "counted")
    with store.write("vectors\0") as writer:
        writer.add_vectors(range(0, 900, 3), random_vectors(300, 384))
    with store.write("emptied") as writer:
        writer.put(b"k", b"")
        writer.delete(b"k")
    return store


def contents(store):
    def vectors(space):
        with store.read(space) as reader:
            ids, rows = reader.vectors(0, 10**6)
            return ids, rows.tobytes()

    return [(space, rows_of(store, space), vectors(space)) for space in store.spaces()]


def before_each_write(store, monkeypatch, action):
    write, calls = store.write, []

    def hooked(space):
        calls.append(space)
        action(len(calls))
        return write(space)

    monkeypatch.setattr(store, "write", hooked)


def test_there_and_back(source, store):
    back = open_store(":memory:")
    assert copy(source, store) == copy(store, back) == ["counted", "vectors\0", "emptied"]
    assert contents(back) == contents(source)


def test_nothing_is_copied_if_a_name_is_taken_or_unknown(source, store):
    put(store, "emptied", {b"mine": b""})
    with pytest.raises(BackendError, match="already has the space 'emptied'"):
        copy(source, store)
    with pytest.raises(BackendError, match="no space 'typo'"):
        copy(source, store, ["counted", "typo"])
    assert contents(store) == [("emptied", {b"mine": b""}, ([], b""))]


def test_a_backup_of_a_store_in_use_is_one_snapshot(source, store, monkeypatch):
    copy(source, store)
    backup = open_store(":memory:")
    before_each_write(backup, monkeypatch, lambda _: count_up(store, "counted"))
    copy(store, backup, ["counted"])
    assert checked_count(backup, "counted") == 12 < checked_count(store, "counted")


def test_a_draft_cleared_meanwhile_is_not_published(source, store, monkeypatch):
    before_each_write(store, monkeypatch, lambda call: call == 3 and store.remove(*store.spaces()))
    with pytest.raises(BackendError, match="took over"):
        copy(source, store)
    assert store.spaces() == []


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def assert_killed(target):
    child = multiprocessing.get_context("fork").Process(target=target)
    child.start()
    child.join(30)
    assert child.exitcode == -signal.SIGKILL


def test_a_killed_copy_can_be_run_again(source, location, monkeypatch):
    def child():
        before_each_write(target, monkeypatch, lambda call: call == 3 and die())
        copy(source, target)

    with closing(open_store(location)) as target:
        assert_killed(child)
        assert "counted" not in target.spaces()
        copy(source, target)
        assert contents(target) == contents(source)


def bytes_on_disk(location):
    if isinstance(location, Path):
        return b"".join(path.read_bytes() for path in location.iterdir())
    server = shared_server("admin@" in location)
    server.execute("CHECKPOINT")
    [(oid,)] = server.execute("SELECT oid FROM pg_database WHERE datname = current_database()", location)
    return bytes_on_disk(server.data / "base" / str(oid))


def test_vacuum_removes_deleted_bytes(source, location):
    with closing(open_store(location)) as store:
        copy(source, store)
        put(store, "counted", {b"%04d SECRET" % n: b"SECRET" * n for n in range(0, 800, 2)})
        put(store, "counted", {b"%04d kept" % n: b"kept" * 100 for n in range(1, 800, 2)})
        put(store, "SECRET", {b"k": b"v"})
        store.remove("SECRET")
        with store.write("counted") as writer:
            for n in range(0, 800, 2):
                writer.delete(b"%04d SECRET" % n)
        expected = contents(store)
    assert b"SECRET" in bytes_on_disk(location)
    vacuum(location)
    assert b"SECRET" not in bytes_on_disk(location)
    with closing(open_store(location)) as store:
        assert contents(store) == expected
        assert count_up(store, "counted") == 13


def test_vacuum_refuses_an_open_folder(tmp_path):
    with closing(open_store(tmp_path)):
        with pytest.raises(BackendError, match="while it is open"):
            vacuum(tmp_path)
        run_python("with pytest.raises(BackendError, match='while it is open'): vacuum(sys.argv[1])", tmp_path)


def test_a_killed_vacuum_loses_nothing_and_its_draft_goes(source, tmp_path, monkeypatch):
    def child():
        monkeypatch.setattr(Path, "replace", die)
        vacuum(tmp_path)

    with closing(open_store(tmp_path)) as store:
        copy(source, store)
    assert_killed(child)
    with closing(open_store(tmp_path)) as store:
        assert contents(store) == contents(source)
    assert sorted(os.listdir(tmp_path)) == ["data.mdb", "lock.mdb"]
