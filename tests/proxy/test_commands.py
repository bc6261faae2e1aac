"""`ctxpager proxy` and `ctxpager run`."""

import json
import re
import signal
import subprocess
import sys

import pytest

from pager.cli import main
from support.clients import Agent, client_for
from support.upstream import upstream

PROGRAM = """
import anthropic, openai, sys
hello = [{"role": "user", "content": "Hello."}]
print(openai.OpenAI(api_key="for-openai").chat.completions.create(model="m", messages=hello).choices[0].message.content)
anthropic.Anthropic(api_key="for-anthropic").messages.create(model="m", max_tokens=9, messages=hello)
sys.exit(3)
"""


@pytest.fixture
def options(tmp_path):
    return ["--budget", "3000", "--store", str(tmp_path), "--no-embeddings"]


def test_proxy_serves_until_told_to_stop_and_reports(server, options):
    command = [sys.executable, "-m", "pager", "proxy", "--upstream", server.base_url, "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.match(r"Listening on (\S+),", process.stdout.readline())[1]
            assert Agent(client_for("openai", url), "openai").say("Hello.").text == server.default
        finally:
            process.send_signal(signal.SIGTERM)
        output, errors = process.communicate(timeout=30)
    assert process.returncode == 0
    assert output.startswith("1 request, 0 evictions, 0 faults, 0 recall calls.\nMeasured: ")
    assert "Traceback" not in errors


def test_run_keeps_each_provider_apart_and_returns_the_programs_status(server, options, monkeypatch, capfd):
    with upstream() as second:
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", second.url)
        assert main(["run", *options, "--", sys.executable, "-c", PROGRAM]) == 3
    assert [(r.path, r.headers["authorization"]) for r in server.requests] == [
        ("/v1/chat/completions", "Bearer for-openai")
    ]
    assert [(r.path, "for-anthropic" in str(r.headers)) for r in second.requests] == [("/v1/messages", True)]
    output, errors = capfd.readouterr()
    assert output == f"{server.default}\n"
    assert "ctxpager: 2 requests, 0 evictions, 0 faults, 0 recall calls.\nctxpager: Measured: " in errors


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--", "no-such-program"], "no such program"),
        (["proxy", "--upstream", "localhost:8080"], "upstream must be"),
        (["proxy", "--upstream", "URL", "--host", "0.0.0.0"], "needs a token"),
    ],
)
def test_a_mistake_gets_one_line(server, options, capsys, arguments, cause):
    name, *rest = (server.url if argument == "URL" else argument for argument in arguments)
    assert main([name, *options, *rest]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


def test_a_missing_extra_is_named(server, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    monkeypatch.delitem(sys.modules, "pager.serve.proxy.app", raising=False)
    assert main(["proxy", "--upstream", server.url]) == 1
    assert ".[proxy]" in capsys.readouterr().err


def test_the_benchmark_runs(capsys):
    sizes = ["--history", "6000", "--budget", "3000", "--requests", "5", "--conversations", "3", "--turns", "8"]
    assert main(["bench", "proxy", *sizes, "--no-embeddings", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["concurrency"] | {"seconds": 0} == {
        "conversations": 3,
        "requests": 24,
        "errors": 0,
        "mixed": 0,
        "recalled": 3,
        "seconds": 0,
    }
    assert len(result["latency"]) == 3
