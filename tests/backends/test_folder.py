"""The LMDB store's files, map and failures."""

import multiprocessing
import os
import random
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import lmdb
import pytest

from pager_backends import BackendError, open_store, vacuum
from pager_backends.folder import files
from pager_backends.protocol import FORMAT
from support.stores import open_small, put, random_vectors, rows_of, run_python

ROWS = {b"%04d" % n: b"%04d" % n * 200 for n in range(300)}


@pytest.fixture
def folder(tmp_path):
    with closing(open_store(tmp_path / "store")) as store:
        put(store, "s", ROWS)
    return tmp_path / "store"


def assert_refused(folder, cause):
    def state():
        return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in folder.parent.rglob("*")}

    before = state()
    with pytest.raises(BackendError, match=cause):
        open_store(folder)
    with pytest.raises(BackendError):
        vacuum(folder)
    assert state() == before


def test_stores_are_private(tmp_path):
    (tmp_path / "empty").mkdir(0o755)
    for name in ("empty", "new/parents/störe"):
        open_store(tmp_path / name).close()
    vacuum(tmp_path / "empty")
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in tmp_path.rglob("*")}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_libraries_load_only_when_needed():
    assert run_python("open_store(':memory:'); print({'lmdb', 'psycopg'} & set(sys.modules))") == "set()\n"


@pytest.mark.parametrize("location", ["", None, 3, "a\0b", "mysql://u:hunter2@h/d", Path("postgresql://u:hunter2@h")])
def test_bad_locations(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BackendError) as caught:
        open_store(location)
    assert "hunter2" not in str(caught.value)
    assert not os.listdir()


def test_one_folder_under_several_names(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    Path("link").symlink_to(folder)
    first, second, third = open_store(folder), open_store("link"), open_store("./store")
    put(first, "t", {b"k": b"v"})
    first.close()
    first.close()
    third.close()
    assert rows_of(second, "t") == {b"k": b"v"}
    second.close()
    vacuum(folder)  # which proves that the last close let go


def test_what_is_not_a_store_is_left_alone(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/todo.txt").write_text("milk")
    assert_refused(tmp_path / "notes", "not empty.*todo.txt")
    assert_refused(tmp_path / "notes/todo.txt", "is a file")
    assert_refused(tmp_path / "notes/todo.txt/below", "is a file")
    with lmdb.open(str(tmp_path / "other"), lock=False) as env, env.begin(write=True) as txn:
        txn.put(b"k", b"v")
    assert_refused(tmp_path / "other", "another program")
    (tmp_path / "other/data.mdb").write_bytes(random.Random(0).randbytes(50_000))
    assert_refused(tmp_path / "other", "another kind of file")


def test_a_newer_format_is_refused(folder):
    with lmdb.open(str(folder)) as env, env.begin(write=True) as txn:
        txn.put(files.FORMAT_KEY, b"%d" % (FORMAT + 1))
    assert_refused(folder, f"format {FORMAT + 1}.*upgrade")


def test_a_truncated_file_is_refused_until_restored(folder):
    whole = (folder / "data.mdb").read_bytes()
    for size in (0, 100, 4096, 8192, len(whole) // 2, len(whole) - 1):
        (folder / "data.mdb").write_bytes(whole[:size])
        assert_refused(folder, "truncated")
    (folder / "data.mdb").write_bytes(whole)
    with closing(open_store(folder)) as store:
        os.truncate(folder / "data.mdb", 0)
        with pytest.raises(BackendError, match="truncated"):
            rows_of(store, "s")
        (folder / "data.mdb").write_bytes(whole)
        assert rows_of(store, "s") == ROWS


def test_growth_during_the_size_check_is_not_truncation(folder, monkeypatch):
    def overtaken(descriptor):
        monkeypatch.undo()
        status = os.fstat(descriptor)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: (put(store, "t", ROWS), rows_of(store, "t"))).result(30)
        return status

    with closing(open_store(folder)) as store:
        monkeypatch.setattr(os, "fstat", overtaken)
        assert rows_of(store, "s") == ROWS


def test_a_sound_file_may_lack_its_last_free_pages(folder):
    with closing(open_store(folder)) as store:
        for number in range(6):
            put(store, "s", dict(list(ROWS.items())[: 100 if number < 3 else 1]))
        with store.write("s") as writer:
            writer.put(b"brief", bytes(1 << 20))
            writer.delete(b"brief")
    with files.open_unlocked(folder) as env:
        assert (env.info()["last_pgno"] + 1) * env.stat()["psize"] > (folder / "data.mdb").stat().st_size
    with closing(open_store(folder)) as store:
        assert rows_of(store, "s") == ROWS


def test_a_store_deleted_while_open_takes_no_writes(folder):
    with closing(open_store(folder)) as store:
        shutil.rmtree(folder)
        with pytest.raises(BackendError, match="deleted"):
            put(store, "s", ROWS)
        with closing(open_store(folder)) as new:
            assert new.spaces() == []


def test_a_moved_store_never_writes_to_its_successor(tmp_path):
    with closing(open_small(tmp_path / "a")) as moved:
        (tmp_path / "a").rename(tmp_path / "b")
        open_store(tmp_path / "a").close()
        with pytest.raises(BackendError, match="moved"):
            put(moved, "s", ROWS)


def test_a_read_only_folder():
    run_python(
        """
import tempfile, numpy.random, pager_backends.folder.store  # while they can still be read
if os.geteuid() == 0:  # root ignores permissions
    os.setuid(65534)
with tempfile.TemporaryDirectory(dir="/tmp") as name:
    folder = Path(name)
    for files in ([], ["data.mdb", "lock.mdb"]):
        for path in [folder, *map(folder.joinpath, files)]:
            path.chmod(0o500)
        with pytest.raises(BackendError, match="read-only"):
            open_store(folder)
        assert sorted(os.listdir(folder)) == files
        for path in [folder, *map(folder.joinpath, files)]:
            path.chmod(0o700)
        with closing(open_store(folder)) as store:
            assert count_up(store, "s") == 1 + bool(files)
"""
    )


def test_a_full_disk(tmp_path):
    wrapper = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=2m none "$0" && exec "$@"', str(tmp_path)]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"]).returncode:
        pytest.skip("needs unshare, to mount a small disk")
    code = """
import shutil
disk = Path(sys.argv[1])
def full(action, spare=0):
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - spare))
    with pytest.raises(BackendError, match="No space left"):
        action()
    (disk / "filler").unlink()
for spare in (0, 4096, 8192, 40960):
    full(lambda: open_store(disk / "store"), spare)
store = open_store(disk / "store")
for spare in (0, 4096, 40960):
    count_up(store, "s")
    full(lambda: put(store, "s", {b"count": bytes(1 << 20)}), spare)
store.close()
full(lambda: vacuum(disk / "store"), 12288)
assert sorted(os.listdir(disk / "store")) == ["data.mdb", "lock.mdb"]
store = open_store(disk / "store")
assert count_up(store, "s") == checked_count(store, "s") == 4
"""
    run_python(code, tmp_path, wrapper=wrapper)


def test_the_map_grows_within_a_transaction(tmp_path):
    with closing(open_small(tmp_path)) as store:
        with store.write("s") as writer:
            for key, value in ROWS.items():
                writer.put(key, value)
                writer.delete(b"0007")
            writer.add_vectors(range(2000), random_vectors(2000, 384))
            assert writer.get(b"0001") == ROWS[b"0001"]
        assert rows_of(store, "s") == {key: value for key, value in ROWS.items() if key != b"0007"}
        with store.read("s") as reader:
            assert (reader.vectors(0, 9999)[1] == random_vectors(2000, 384)).all()


def test_a_cap_on_address_space(folder):
    code = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2_000_000 * 1024,) * 2)
store = open_store(sys.argv[1])
put(store, "big", {b"k": bytes(60 << 20)})
print(len(rows_of(store, "big")[b"k"]), len(rows_of(store, "s")))
"""
    with closing(open_store(folder)) as roomy:
        put(roomy, "t", {b"k": b"v"})
        assert run_python(code, folder).split() == [str(60 << 20), "300"]


@pytest.mark.parametrize(("slots", "together"), [(files.READERS, 200), (130, 1)])
def test_two_hundred_readers(tmp_path, monkeypatch, slots, together):
    monkeypatch.setattr(files, "READERS", slots)
    barrier = threading.Barrier(together, timeout=60)

    def read(_):
        with store.read("s") as reader:
            barrier.wait()
            threading.Event().wait(0.2)
            return reader.get(b"k")

    with closing(open_store(tmp_path)) as store, ThreadPoolExecutor(200) as pool:
        put(store, "s", {b"k": b"v"})
        assert list(pool.map(read, range(200))) == [b"v"] * 200


def test_a_fork_inside_a_transaction_does_not_harm_the_parent(folder):
    def child():
        with pytest.raises(BackendError, match="forked inside"):
            rows_of(store, "s")

    with closing(open_store(folder)) as store:
        with store.write("t") as writer:
            writer.put(b"k", b"v")
            process = multiprocessing.get_context("fork").Process(target=child)
            process.start()
            process.join(30)
        assert (process.exitcode, rows_of(store, "t")) == (0, {b"k": b"v"})


def test_spaces_keep_apart_as_their_numbers_lengthen(tmp_path):
    names = [str(number) for number in range(300)]
    with closing(open_store(tmp_path)) as store:
        for name in names:
            put(store, name, {b"\0": name.encode(), b"\xff": b""})
        assert store.spaces() == names
        assert all(rows_of(store, name) == {b"\0": name.encode(), b"\xff": b""} for name in names)
    assert (tmp_path / "data.mdb").stat().st_size < 500 * len(names)
