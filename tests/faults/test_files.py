"""A folder that is full, read-only, damaged or not ours: a StoreError, and work goes on once the cause has gone."""

import os
import pickle
import shutil
import subprocess
from pathlib import Path

import pytest

import pager as package
import pager_backends
import pager_retrieval
from pager import Pager, StoreError
from pager.cli import main
from pager_backends.protocol import FORMAT
from support.faults import BUDGET, Hashed, assert_sound, chat, ends_with, numbered
from support.stores import run_python, set_format

IMPORTS = "from pager import *\nfrom support.faults import *\n"


@pytest.fixture
def folder(tmp_path):
    with Pager(tmp_path / "store", embedder=None) as pager:
        pager.session("s", budget=BUDGET).fit(chat(30))
    return tmp_path / "store"


def assert_refused(location, cause, capsys):
    with pytest.raises(StoreError, match=cause):
        Pager(location, embedder=None)
    assert main(["check", "--store", str(location)]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1


def assert_goes_on(location):
    with Pager(location, embedder=None) as pager:
        assert pager.session("s").history() == chat(30)
        assert ends_with(pager.session("s").fit(chat(33)), 32)
        assert_sound(pager)


@pytest.fixture
def small_disk(tmp_path):
    """A command's prefix, under which `tmp_path` is a disk of 4 MB."""
    wrapper = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=4m none "$0" && exec "$@"', str(tmp_path)]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"]).returncode:
        pytest.skip("needs unshare, to mount a small disk")
    return wrapper


def test_a_full_disk(tmp_path, small_disk):
    code = """
import shutil
disk = Path(sys.argv[1])
with Pager(disk / "store", embedder=Hashed()) as pager:
    session, stored = pager.session("s", budget=BUDGET), 0
    for spare in (0, 4096, 20480):
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - spare))
        with pytest.raises(StoreError, match="No space left"):
            while True:
                session.fit(chat(stored + 3))
                stored += 3
        session.flush()
        assert session.history() == chat(stored)
        if stored:
            assert session.read(1) == numbered(0)["content"]
        (disk / "filler").unlink()
        stored += 20
        assert ends_with(session.fit(chat(stored)), stored - 1)
        session.flush()
        assert found_first(session, f"notex{stored - 1}")
    assert_sound(pager)
"""
    run_python(IMPORTS + code, tmp_path, wrapper=small_disk)


def test_every_read_works_on_a_full_disk(tmp_path, small_disk):
    code = """
import json, shutil
from pager.cli import main
disk, store = Path(sys.argv[1]), f"{sys.argv[1]}/store"

def tool(session, name, **arguments):
    call = {"id": "c", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return session.handle(call)["content"]

with Pager(store, embedder=None) as pager:
    session = pager.session("s", budget=BUDGET)
    session.fit(chat(30))
    session.flush()
    pager._services.words.close()  # from here on the index lags
    view = session.fit(chat(60))
    session.store(chat(600))
    session.fork("child")
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free))
    with pytest.raises(StoreError, match="No space left"):
        for number in itertools.count():  # use up the free pages inside the file too
            pager.session(f"filler{number}")

with Pager(store, embedder=Hashed()) as pager:
    session = pager.session("s", budget=BUDGET)
    for reader in (session, pager.session("child")):
        assert found_first(reader, "notex3") and found_first(reader, "notex190")
        assert reader.search("notex190", exact=True) and reader.read(191) == numbered(190)["content"]
    assert session._engine.indexing.index.pending()[0] < 190
    assert "notex190" in (found := tool(session, "context_search", query="notex190")), found
    assert "notex190" in tool(session, "context_read", page="p191")
    assert session.history() == session.export()["messages"] == chat(600) and session.view(2).messages == view.messages
    assert session.pages() and session.messages() and session.events() and session.usage() and "s" in pager.sessions()
assert main(["search", "s", "notex190", "--store", store]) == main(["check", "--store", store]) == 0
"""
    run_python(IMPORTS + code, tmp_path, wrapper=small_disk)


def test_an_older_store_is_read_on_a_full_disk_and_migrates_once_there_is_room(tmp_path, small_disk):
    code = """
import gzip, shutil
from pager_backends.protocol import FORMAT
disk, store = Path(sys.argv[1]), Path(sys.argv[1], "store")
store.mkdir()
(store / "data.mdb").write_bytes(gzip.decompress(Path(sys.argv[2]).read_bytes()))
open_store(store).close()  # which makes its lock file
(disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free))
with Pager(store, embedder=None) as pager:
    session = pager.session("steered")
    history = session.history()
    with pytest.raises(StoreError, match="No space left"):
        session.append(numbered(0))
    assert stored_format(store) == 1 and session.history() == history and found_first(session, "marker2")
    (disk / "filler").unlink()
    session.append(numbered(0))
    assert stored_format(store) == FORMAT and session.history() == [*history, numbered(0)]
"""
    fixture = Path(__file__).parent.parent / "fixtures/format-1/data.mdb.gz"
    run_python(IMPORTS + code, tmp_path, fixture, wrapper=small_disk)


def test_a_read_only_folder():
    code = """
import tempfile
with tempfile.TemporaryDirectory() as name, Pager(name, embedder=None) as pager:  # loads all while it can be read
    pager.session("s", budget=BUDGET).fit(chat(3))
if os.geteuid() == 0:  # root ignores permissions
    os.setuid(65534)
with tempfile.TemporaryDirectory(dir="/tmp") as name:
    for length in (1, 2):
        paths = [Path(name), *Path(name).iterdir()]
        for path in paths:
            path.chmod(0o500)
        with pytest.raises(StoreError, match="read-only"):
            Pager(name, embedder=None)
        for path in paths:
            path.chmod(0o700)
        with Pager(name, embedder=None) as pager:
            assert pager.session("s", budget=BUDGET).append(numbered(length - 1)) == length
"""
    run_python(IMPORTS + code)


def test_a_truncated_file(folder, capsys):
    data = folder / "data.mdb"
    whole = data.read_bytes()
    with Pager(folder, embedder=None) as pager:
        session = pager.session("s")
        os.truncate(data, len(whole) // 2)
        with pytest.raises(StoreError, match="truncated"):
            session.append(numbered(30))
    for size in (0, 5_000, len(whole) // 2):
        data.write_bytes(whole[:size])
        assert_refused(folder, "truncated", capsys)
    data.write_bytes(whole)
    assert_goes_on(folder)


def test_a_foreign_file(folder, capsys):
    data = folder / "data.mdb"
    whole, foreign = data.read_bytes(), b"SQLite format 3\0" * 4_000
    data.write_bytes(foreign)
    assert_refused(folder, "not a ctxpager store", capsys)
    assert_refused(data, "is a file", capsys)
    assert data.read_bytes() == foreign
    data.write_bytes(whole)
    assert_goes_on(folder)


def test_a_store_from_a_newer_version(location, capsys):
    with Pager(location, embedder=None) as pager:
        session = pager.session("s", budget=BUDGET)
        session.fit(chat(30))
        session.flush()
        set_format(location, FORMAT + 1)
        for use in (session.history, pager.sessions, lambda: session.append(numbered(30))):
            with pytest.raises(StoreError, match=f"format {FORMAT + 1}.*upgrade"):
                use()
    assert_refused(location, f"format {FORMAT + 1}.*upgrade", capsys)
    set_format(location, FORMAT)
    assert_goes_on(location)


def test_stores_and_their_copies_are_private(tmp_path):
    previous = os.umask(0)
    try:
        with Pager(tmp_path / "store", embedder=None) as pager:
            pager.session("s").append(numbered(0))
        assert main(["copy", str(tmp_path / "store"), str(tmp_path / "backups/monday")]) == 0
    finally:
        os.umask(previous)
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in tmp_path.rglob("*")} == {
        (True, 0o700),
        (False, 0o600),
    }


def test_nothing_is_pickled(tmp_path, monkeypatch):
    for module in (package, pager_backends, pager_retrieval):
        for path in Path(module.__file__).parent.rglob("*.py"):
            assert not any(word in path.read_text() for word in ("pickle", "marshal", "shelve")), path
    for name in ("dump", "dumps", "load", "loads", "Pickler", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    for length in (30, 40):
        with Pager(tmp_path, embedder=Hashed()) as pager:
            session = pager.session("s", budget=BUDGET)
            session.fit(chat(length))
            session.flush()
            assert session.search("notex3") and session.history() == chat(length)
