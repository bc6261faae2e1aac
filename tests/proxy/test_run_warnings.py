"""`ctxpager run` says when requests do not reach it, as early as the screen allows."""

import logging
import os
import pty
import sys
import tty

import pytest

from pager.cli import main
from pager.cli import run as command

WAITING = "import sys; open(sys.argv[1]).read()"  # until the test opens this pipe


@pytest.fixture
def run(tmp_path, server):
    options = ["--store", str(tmp_path / "store"), "--no-embeddings", "--budget", "3000", "--upstream", server.url]
    return lambda *words: main(["run", *options, "--", *map(str, words)])


def test_silence_is_reported_while_the_program_runs_and_again_at_exit(run, tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe")
    said = []

    def say(message):
        said.append(message)
        if "yet" in message:
            pipe.write_text("")

    monkeypatch.setattr(command, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(command, "_say", say)
    assert run(sys.executable, "-c", WAITING, pipe) == 0
    assert [message.partition(".")[0] for message in said] == [
        "No request has reached the proxy yet",
        "No request was paged",
    ]
    assert all("OPENAI_BASE_URL" in message for message in said)


def test_a_known_bypass_is_reported_before_the_program_starts(run, tmp_path, capfd):
    (program := tmp_path / "opencode").write_text("#!/bin/sh\necho started >&2\n")
    program.chmod(0o700)
    assert run(program, "--pure") == 0
    before, started, after = capfd.readouterr().err.splitlines()
    assert ("--pure" in before, started, "--pure" in after) == (True, "started", True)


def test_warnings_wait_only_while_a_program_draws_on_the_terminal(monkeypatch):
    said, log = [], logging.getLogger("ctxpager")
    monkeypatch.setattr(command, "_say", said.append)
    screen, terminal = pty.openpty()
    with open(screen), open(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        with command._warnings_held():
            log.warning("early")
            tty.setraw(terminal)
            log.warning("late")
            assert said == ["early"]
    assert said == ["early", "late"]


def test_a_request_without_the_token_is_refused_and_does_not_count(run, server, capfd):
    program = """
import os, requests
print(requests.post(os.environ["OPENAI_BASE_URL"].split("/t/")[0] + "/v1/responses", json={}).status_code)
"""
    assert run(sys.executable, "-c", program) == 0
    output, errors = capfd.readouterr()
    assert (output, server.requests) == ("401\n", [])
    assert "Either none was sent" in errors
