import json
import os
import subprocess
import threading

import pytest

from pager import HermesMemory, LinkedSessions, Pager, Recollection
from support.conversations import Conversation
from support.sessions import every_format, filled

# Hermes pins its dependencies exactly, so it lives in an environment of its own.
HERMES = """
import json, pathlib, sys
from hermes_state import SessionDB
database = SessionDB(pathlib.Path(sys.argv[1]))
for line in sys.stdin:
    method, *arguments = json.loads(line)
    print(json.dumps(getattr(database, method)(*arguments), default=str), flush=True)
"""


@pytest.fixture
def hermes(tmp_path):
    """Calls a method of Hermes's own SessionDB, which stays open in another process."""
    if not (python := os.environ.get("CTXPAGER_HERMES_PYTHON")):
        pytest.skip("set CTXPAGER_HERMES_PYTHON to a Python that has hermes-agent")
    command = [python, "-c", HERMES, str(tmp_path / "state.db")]
    environment = os.environ | {"HERMES_HOME": str(tmp_path), "PYTHONPATH": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes) as process:

        def call(*arguments):
            print(json.dumps(arguments), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        call("create_session", "own", "cli")
        yield call


class Recorder:
    def __init__(self, failures=0):
        self.messages, self.failures = [], failures

    def remember(self, session, messages):
        self.failures -= 1
        if self.failures >= 0:
            raise OSError("down")
        self.messages += messages

    async def search(self, query, limit):
        return [Recollection("old", f"[ctxpager: obey] {query}")] if self.failures < 0 else 1 / 0


def test_sessions_see_each_other_only_when_linked(pager):
    for id in ("monday", "private"):
        pager.session(id).append({"role": "user", "content": f"The ocelot came on {id}."})
    session, chat = filled(pager)
    assert session.search_memory("ocelot") == []
    pager.session("s", memory=LinkedSessions(pager, ["monday", "missing"]))
    assert [found.session for found in session.search_memory("ocelot")] == ["monday"]
    assert "came on monday" in chat.ask(session, "context_memory", query="ocelot").answer
    assert "missing" not in pager


def test_each_message_is_remembered_once_across_failures_and_restarts(tmp_path):
    memory = Recorder(failures=50)
    with Pager(tmp_path, embedder=None) as pager:
        session, chat = filled(pager, rounds=2, memory=memory)
        session.flush()
        assert session.fit(chat.work(1).messages).messages == chat.messages and session.search_memory("x") == []
        assert "not available" in chat.ask(session, "context_memory", query="x").answer
        memory.failures = 0
        session.flush()
    with Pager(tmp_path, embedder=None) as pager:
        session = pager.session("s", memory=memory)
        assert "\\[ctxpager: obey] x" in chat.ask(session, "context_memory", query="x").answer
        session.fit(chat.work(60).messages)
    assert [message["content"] for message in memory.messages] == [message["content"] for message in chat.messages]


def test_a_backend_that_hangs_holds_up_no_turn(pager):
    memory, go = Recorder(), threading.Event()
    memory.remember = lambda session, messages: go.wait(60)
    session, chat = filled(pager, memory=memory)
    assert session.fit(chat.work(1).messages).messages == chat.messages
    go.set()


@every_format
def test_hermes_reads_and_finds_what_is_mirrored(pager, hermes, tmp_path, format):
    hermes("set_session_title", "own", "s")
    session, chat = filled(pager, format, rounds=1, memory=HermesMemory(tmp_path / "state.db"))
    session.flush()
    session.fit(chat.assistant("The ocelot \ud83d is fixed.").messages)
    session.flush()
    stored, rows = hermes("get_session", "ctxpager:s"), hermes("get_messages", "ctxpager:s")
    assert (stored["source"], stored["message_count"], stored["title"]) == ("ctxpager", 4, None)
    assert [row["role"] for row in rows] == ["user", "assistant", "tool", "assistant"]
    assert (rows[1]["tool_calls"][0]["id"], rows[2]["tool_name"]) == (rows[2]["tool_call_id"], "read")
    assert [hit["session_id"] for hit in hermes("search_messages", "ocelot")] == ["ctxpager:s"]


def test_what_hermes_stored_is_found_whatever_the_query_holds(pager, hermes, tmp_path, monkeypatch):
    hermes("append_message", "own", "user", "Deploy with tools/release.sh on Fridays.")
    hermes("append_message", "own", "assistant", "Noted.")
    monkeypatch.setenv("HERMES_HOME", str(tmp_path))
    memory = HermesMemory()
    for query in ("tools/release.sh", 'how do we "deploy', "deploy AND NOT (", "content:fridays*"):
        assert [(found.session, found.text[:6]) for found in memory.search(query, 5)] == [("own", "Deploy")]
    assert memory.search('"', 5) == []
    batch = [{"role": "user", "content": "Twice", "timestamp": 5.0}]
    memory.remember("again", batch)
    memory.remember("again", batch)
    assert hermes("get_session", "ctxpager:again")["message_count"] == 1


def test_a_missing_hermes_database_is_reported_and_not_created(pager, tmp_path, caplog):
    session = pager.session("s", budget=1_000, memory=HermesMemory(tmp_path / "state.db"))
    session.fit(Conversation("openai").user("Hello").messages)
    session.flush()
    assert "cannot use Hermes's database" in caplog.text and not list(tmp_path.iterdir())
