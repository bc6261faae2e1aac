"""Playing an agent's script, and keeping what the provider was asked."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from support.scripted import project
from support.upstream import Call, Reply, Request, upstream
from support.usage import Meter

_PATIENCE = 240  # seconds for one launch
_QUIET = (
    *("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY", "PI_OFFLINE"),
    *("OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_LSP_DOWNLOAD"),
)


@dataclass
class Turn:
    """One launch of the agent, which resumes the conversation of the one before."""

    name: str
    words: str  # the user's
    arguments: list[str]
    calls: list[Call] = field(default_factory=list)  # the model's, one to a reply
    delegated: list[Call] = field(default_factory=list)  # those of its sub-agent
    shows: tuple[str, ...] = ()  # texts that it must bring before the model
    talk: Callable | None = None  # drives an agent that takes its orders as lines of JSON


class Asked(NamedTuple):
    turn: Turn
    thread: str  # "main", "sub-agent", "compaction" or "side"
    step: int  # a hidden round has the number of the step that it delays
    request: Request

    @property
    def place(self):
        return self.turn.name, self.thread, self.step


@dataclass
class Played:
    asked: list[Asked] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    printed: list[str] = field(default_factory=list)  # each launch's standard error

    def of(self, thread):
        return [asked for asked in self.asked if asked.thread == thread]

    @property
    def figures(self):
        sizes, reads, writes, _ = zip(*(asked.request.usage for asked in self.asked), strict=True)
        evictions = sum(map(int, re.findall(r"(\d+) evictions?", "".join(self.printed))))
        return (
            f"{len(sizes)} requests, {evictions} evictions, largest prompt {max(sizes):,}, in all {sum(sizes):,},"
            f" read from the cache {sum(reads):,}, written to it {sum(writes):,}"
        )


def play(agent, folder, reads, *, words=3_000, options=None, without=()):
    """Each turn reads `reads` files of `words` words. With `options`, the agent runs through `ctxpager run`.

    `without` names the turns to leave out. The folder is emptied first, so that two plays can have the same paths.
    The store is left in it, as `store`.
    """
    shutil.rmtree(folder, ignore_errors=True)
    played, numbers = Played(), count()
    with upstream() as server:
        server.meter = Meter()
        turns = agent.turns(folder / "project", lambda many=reads: [project.ledger(next(numbers)) for _ in range(many)])
        _write(folder / "project", project.files(next(numbers), words, agent.rules_file, agent.skills_folder))
        _write(folder / "home", agent.settings(server))
        environment = {
            **{name: os.environ[name] for name in ("PATH", "PYTHONPATH", "TIKTOKEN_CACHE_DIR") if name in os.environ},
            **dict.fromkeys(_QUIET, "1"),
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), server.url),  # so that nothing leaves this machine
            "NO_PROXY": "127.0.0.1,localhost",
            "HOME": str(folder / "home"),
            **agent.variables(server),
        }
        own = ["--upstream", agent.base_url(server), "--store", folder / "store", "--no-embeddings"]
        runner = [] if options is None else [sys.executable, "-m", "pager", "run", *own, *options, "--"]
        for turn in (turn for turn in turns if turn.name not in without):
            server.default = _Model(agent, turn, played.asked)
            command = [*runner, agent.program, *turn.arguments]
            played.printed.append(_launch(command, environment, folder / "project", turn.talk, played.asked))
            assert server.default.has_finished, f"{turn.name}: {server.refusals} {played.printed[-1][-3000:]}"
        played.refusals = server.refusals
    return played


class _Model:
    """It follows the script whatever the prompt holds, so that the requests of two plays can be paired."""

    def __init__(self, agent, turn, asked):
        self._agent, self._turn, self._asked = agent, turn, asked
        self._calls = {"main": deque(turn.calls), "sub-agent": deque(turn.delegated)}
        self._steps = dict.fromkeys(("main", "sub-agent", "compaction", "side"), 0)
        self._recalls = turn.words == project.QUESTION

    @property
    def has_finished(self):
        return self._steps["main"] > len(self._turn.calls) if self._turn.words else self._steps["compaction"] > 0

    def __call__(self, request):
        thread = self._agent.thread_of(request)
        step = self._steps[thread]
        self._asked.append(Asked(self._turn, thread, step, request))
        if thread == "main" and self._recalls and b'"context_search"' in request.content:
            self._recalls = False
            return Reply(calls=[Call("context_search", {"query": "vault code"})])
        self._steps[thread] += 1
        if thread not in self._calls:
            return self._agent.summary(request) if thread == "compaction" else self._agent.side_answer
        if not self._calls[thread]:
            return f"That ends the {self._turn.name}."
        thinking = None if step % 8 else self._agent.thinking  # the stand-in checks each against all that precedes it
        return Reply(f"Step {step} of the {self._turn.name}.", [self._calls[thread].popleft()], thinking)


class Lines:
    """An agent's standard input and output."""

    def __init__(self, process):
        self._process, self._ids = process, count(1)

    def send(self, **message):
        print(json.dumps(message), file=self._process.stdin, flush=True)

    def until(self, **wanted):
        found = next((line for line in map(json.loads, self._process.stdout) if wanted.items() <= line.items()), None)
        assert found and "error" not in found, (wanted, found)
        return found

    def call(self, method, **parameters):
        self.send(jsonrpc="2.0", id=(id := next(self._ids)), method=method, params=parameters)
        return self.until(id=id)["result"]


def _launch(command, environment, folder, talk, asked):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(command, env=environment, cwd=folder, stderr=errors, **pipes) as process,
    ):
        watchdog = threading.Timer(_PATIENCE, _end, [process])
        watchdog.start()
        try:
            if talk:
                talk(Lines(process), next(each.request for each in asked if each.thread == "main"))
            output = process.communicate()[0]
        finally:
            watchdog.cancel()
            _end(process)
        errors.seek(0)
        printed = errors.read()
    assert process.returncode == 0, output[-1000:] + printed[-3000:]
    return printed


def _end(process):
    """With whatever it has started."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def _write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = json.dumps(content) if isinstance(content, dict) else content
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        (folder / name).chmod(0o700)  # one is a program
