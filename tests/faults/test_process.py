"""The process is the user's: it may end or fork at any moment, and ctxpager reports nothing from it."""

import http.client
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest

from pager import Pager
from pager.engine import services
from pager_retrieval import Assets, calls
from support.corpus import Topics
from support.faults import Hashed, assert_sound, chat, finish, start

PUPPY = {"role": "user", "content": "We adopted a puppy in May."}


@pytest.fixture
def isolated(tmp_path):
    """Starts Python with no network, and without the variables that turn onnxruntime's telemetry off, such as CI."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("needs unshare, to run without a network")
    (tmp_path / "home").mkdir()
    environment = {name: os.environ[name] for name in ("PATH", "TIKTOKEN_CACHE_DIR")} | {
        "HOME": str(tmp_path / "home"),
        "PYTHONPATH": os.pathsep.join(sys.path),
        "CTXPAGER_ASSETS": str(Assets().model()[0].parent),
    }
    processes = []

    def python(*arguments):
        command = ["unshare", "-rn", sys.executable, *map(str, arguments)]
        options = {"env": environment, "cwd": tmp_path, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, start_new_session=True, **options))
        return processes[-1]

    yield python
    for process in processes:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with any child of it that hangs
        process.communicate()


def assert_ends_quietly(process):
    assert (process.communicate(timeout=120)[1], process.returncode) == ("", 0)


def test_the_default_embedder_leaves_no_device_id_and_a_forked_child_exits(isolated, tmp_path):
    code = f"""
import os, sys
from pager import Pager
with Pager(":memory:", offline=True) as pager:
    session = pager.session("s")
    session.append({PUPPY})
    session.flush()
    assert session.search("dog")
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
"""
    assert_ends_quietly(isolated("-c", code))
    assert list((tmp_path / "home").iterdir()) == []


@pytest.mark.parametrize("moment", ["loading", "embedding"])
def test_a_program_may_end_with_its_pager_open(isolated, tmp_path, moment):
    code = f"""
import atexit, time
@atexit.register
def last():  # runs after ctxpager's own handlers, and leaves a worker time to begin another batch
    session.append({PUPPY})
    assert session.search("puppy")
    time.sleep(0.1)
class Slow:
    def __del__(self, sleep=time.sleep):  # lets the model return into an interpreter that is ending
        sleep(0.3)
slow = Slow()
from pager import Pager
from support.faults import chat
session = Pager("store", offline=True).session("s")
if {moment == "embedding"}:
    session.append(chat(1)[0])
    session.flush()
session.store(chat(1_000))
"""
    assert_ends_quietly(isolated("-c", code))
    with Pager(tmp_path / "store") as pager:
        assert pager.session("s").history(last=1) == [PUPPY]
        assert pager.session("s")._engine.indexing.index.pending()[1] > 1


def test_an_exit_waits_for_a_call_that_computes_and_not_for_one_that_hangs(isolated, tmp_path):
    code = """
import pathlib, threading, time
from pager_retrieval import calls
def compute():
    while time.thread_time() < 0.6:
        pass
    pathlib.Path("computed").touch()
calls.IDLE_SECONDS, calls.SETTLE_SECONDS = 0.4, 1_000
calls.Call(threading.Event().wait), calls.Call(compute)
"""
    assert_ends_quietly(isolated("-c", code))
    assert (tmp_path / "computed").exists()


def compute(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


class Slow(Topics):
    """Computes under a lock, as a native library does."""

    def __init__(self):
        self.lock, self.called = threading.Lock(), threading.Event()

    def embed(self, texts):
        with self.lock:
            self.called.set()
            compute(0.2)
            return super().embed(texts)


def test_a_child_forked_during_a_batch_can_embed(tmp_path):
    def child():
        assert not embedder.lock.locked()
        session.flush()
        assert session.search("dog")

    embedder = Slow()
    with Pager(tmp_path, embedder=embedder) as pager:
        session = pager.session("s")
        session.append(PUPPY)
        assert embedder.called.wait(60)
        finish(start("fork", child))


def test_a_call_may_itself_fork():
    call = calls.Call(lambda: finish(start("fork", int)))
    call.join(calls.SETTLE_SECONDS / 2)
    assert not call.is_alive() and call.error is None


APPLICATION = f"""
import os, sys, time
from pager import Pager
from support.faults import chat

pager = Pager("store", offline=True)
pager.session("backlog").store(chat(40))
while "onnxruntime" not in sys.modules:  # so that the workers are forked in the middle of its import
    time.sleep(0.001)

def app(environ, respond):
    session = pager.session(environ["PATH_INFO"])
    session.append({PUPPY})
    session.flush()
    found = session.search("dog")[0].text
    session.store([{PUPPY}, *chat(300)])  # and stopped while they embed
    respond("200 OK", [])
    return [found.encode()]
"""


def test_gunicorn_with_preload(isolated, tmp_path, tmp_path_factory):
    pytest.importorskip("gunicorn")
    (tmp_path / "application.py").write_text(APPLICATION)
    address = str(tmp_path_factory.mktemp("g") / "s")
    options = ["--preload", "--workers=2", "--max-requests=1", "--no-control-socket", f"--bind=unix:{address}"]
    server, log = isolated("-m", "gunicorn", *options, "application:app"), ""
    while "Booting worker" not in log:
        log += (line := server.stderr.readline())
        assert line, log
    for number in range(3):  # the third is served by a worker that replaces one of the first two
        connection = http.client.HTTPConnection("localhost")
        with socket.socket(socket.AF_UNIX) as connection.sock:
            connection.sock.settimeout(60)
            connection.sock.connect(address)
            connection.request("GET", f"/{number}")
            assert connection.getresponse().read().decode() == PUPPY["content"]
    server.terminate()
    log += server.communicate(timeout=120)[1]
    assert server.returncode == 0 and all("[INFO]" in line for line in log.splitlines()), log
    assert list((tmp_path / "home").iterdir()) == []
    with Pager(tmp_path / "store", embedder=None) as pager:
        assert_sound(pager)


def test_closing_embeds_what_a_short_visit_wrote(location):
    with Pager(location, embedder=Topics()) as pager:
        pager.session("s").append(PUPPY)
    with Pager(location, embedder=Topics()) as pager:
        assert pager.session("s").search("dog")


def test_each_short_visit_makes_progress_however_slow_the_embedder(tmp_path, monkeypatch):
    monkeypatch.setattr(services, "_EMBEDDING_TIMEOUT", 0)
    with Pager(tmp_path, embedder=None) as pager:
        pager.session("s").store(chat(100))
    progress = []
    for _ in range(3):
        with Pager(tmp_path, embedder=(embedder := Slow())) as pager:
            progress.append(pager.session("s")._engine.indexing.index.pending()[1])
            pager.session("s").append(PUPPY)
            assert embedder.called.wait(60)
    assert progress[0] < progress[1] < progress[2] < 100


def test_a_search_catches_up_on_a_session_and_its_ancestors(tmp_path):
    with Pager(tmp_path, embedder=None) as pager:
        pager.session("s").append(PUPPY)
        pager.session("s").fork("child")
    for expected in ([], [PUPPY["content"]]):
        with Pager(tmp_path, embedder=Topics()) as pager:
            assert [hit.text for hit in pager.session("child").search("dog")] == expected


def test_a_search_leaves_the_vectors_of_another_embedder(tmp_path):
    with Pager(tmp_path, embedder=Topics()) as pager:
        pager.session("s").append(PUPPY)
    with Pager(tmp_path, embedder=Hashed()) as pager:
        assert pager.session("s").search("puppy")
    with Pager(tmp_path, embedder=Topics()) as pager:
        assert pager.session("s").search("dog")
