"""Real coding agents, started by `ctxpager run`, against a scripted provider.

npm install --global @openai/codex @earendil-works/pi-coding-agent @anthropic-ai/claude-code opencode-ai
"""

import json
import re
from pathlib import Path

import pytest

from pager import Pager
from support.clients import filler, proxy_for
from support.launch import CLAUDE_LOGIN, CODEX_SETTINGS, Launcher
from support.upstream import Call, Reply

FILES = 24


def pi_read(path):
    return Call("read", {"path": path})


def codex_read(path):
    return Call("exec_command", {"cmd": f"cat {path}", "login": False})


# Name -> its command, a budget a few files above its own prompt, and how it reads a file.
AGENTS = {
    "codex": ("codex exec --skip-git-repo-check --model test-model", 16_000, codex_read),
    "pi": ("pi --print --provider anthropic --model claude-sonnet-5-6", 9_000, pi_read),
    "pi with openai": ("pi --print --provider openai --model gpt-5", 8_000, pi_read),
    "claude": ("claude --print", 20_000, lambda path: Call("Read", {"file_path": path})),
}


@pytest.fixture
def launch(server, tmp_path):
    def launch(command, budget=None, files=None, **variables):
        """With a budget, through `ctxpager run`."""
        options = budget and f"--upstream $URL --budget {budget}"
        return Launcher(server, tmp_path)(f"{command} 'Read every file.'", options, files, **variables)

    return launch


def report(request):
    found = re.search(r"zebra-\d+", json.dumps(request.messages[-1]))
    return Reply(f"The code is {found and found[0]}.", thinking="Found.")


@pytest.mark.parametrize("name", AGENTS)
def test_an_agent_finishes_a_tool_loop_with_evictions_and_a_recall(server, tmp_path, launch, name):
    command, budget, read = AGENTS[name]
    for n in range(FILES):
        secret = "the vault code is zebra-4471\n" * (n == 1)
        (tmp_path / f"{n}.txt").write_text(f"{filler(n, 300)}\n{secret}{filler(-n, 300)}\n")
        server.script(Reply(f"Reading {n}.", [read(str(tmp_path / f"{n}.txt"))], f"Next is {n}."))
    recall = Call("context_search", {"query": "vault code"})
    server.script(
        Reply("Let me look back.", [recall], "Recall."), Reply("Once more.", [read(str(tmp_path / "0.txt"))], "So.")
    )
    server.default = lambda request: report(server.requests[-2])

    done = launch(command, budget)

    assert "The code is zebra-4471." in done.stdout
    counts = re.search(r"(\d+) requests \(1 hidden round\), (\d+) evictions, \d+ faults?, 1 recall call\.", done.stderr)
    assert counts, done.stderr[-3000:]
    assert int(counts[1]) == FILES + 3
    assert int(counts[2]) >= 3
    assert server.requests[-1].text.count("Let me look back.") <= 1
    with Pager(tmp_path / "store", embedder=None) as pager:
        assert len(pager.sessions()) == 1


def test_codex_with_its_default_model_is_offered_recall_where_it_declares_tools(server, launch):
    server.script(Reply(calls=[Call("context_search", {"query": "file"})]), "Done.")
    done = launch("codex exec --skip-git-repo-check", 30_000)
    assert "1 recall call." in done.stderr
    first = server.requests[0]
    assert "context_search" in json.dumps(first.body.get("tools") or first.messages[0]["tools"])
    assert ("tools" in first.body) != (first.messages[0]["type"] == "additional_tools")


@pytest.mark.parametrize("name", ["codex", "pi", "claude"])
def test_the_manuals_settings_reach_the_proxy(server, pager, launch, name):
    with proxy_for(pager, server.url, 60_000) as proxy:
        manual = (Path(__file__).parents[2] / "docs/proxy.md").read_text().replace("http://127.0.0.1:8787", proxy.url)
        blocks = dict(re.findall(r"```(toml|json)\n(.*?)```", manual, re.DOTALL))
        files = {
            "home/.codex/config.toml": CODEX_SETTINGS + blocks["toml"],
            "home/.pi/agent/models.json": blocks["json"],
            "home/.claude/.credentials.json": CLAUDE_LOGIN,
        }
        variables = dict(re.findall(r"^export (\w+)=(\S+)", manual, re.MULTILINE)) if name == "claude" else {}
        variables |= {"ANTHROPIC_API_KEY": None} if name == "claude" else {}
        assert server.default in launch(AGENTS[name][0], files=files, **variables).stdout
    assert proxy.conversations.services.totals.requests == 1
