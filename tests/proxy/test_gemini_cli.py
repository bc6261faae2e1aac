"""The real Gemini CLI, started by `ctxpager run`: npm install --global @google/gemini-cli"""

import json
import re
from pathlib import Path

import pytest

from pager import Pager
from pager.serve.proxy.agents import Start, gemini, point
from support.clients import filler
from support.launch import Launcher
from support.upstream import Call, Reply

QUIET = {
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "tools": {"useRipgrep": False},
}
FILES = 16


def report(request):
    return f"The code is {re.search(r'zebra-[0-9]+', json.dumps(request.messages[-1]))[0]}."


def test_it_finishes_a_tool_loop_with_evictions_and_a_recall(server, tmp_path):
    """No login is saved, and the upstream is the one that its own variable names."""
    for n in range(FILES):
        secret = "the vault code is zebra-4471\n" * (n == 1)
        (tmp_path / f"{n}.txt").write_text(f"{filler(n, 300)}\n{secret}{filler(-n, 300)}\n")
        server.script(Reply(f"Reading {n}.", [Call("read_file", {"file_path": f"{n}.txt"})], f"Next is {n}."))
    server.script(Reply(calls=[Call("context_search", {"query": "vault code"})]), report)
    done = Launcher(server, tmp_path)(
        "gemini --skip-trust --model gemini-3-pro-preview --prompt 'Read every file.'",
        "--budget 16000",
        {"home/.gemini/settings.json": QUIET},
        GEMINI_API_KEY="test-key",
        GOOGLE_GEMINI_BASE_URL="$URL",
    )
    assert "The code is zebra-4471." in done.stdout and "No request" not in done.stderr
    last = server.requests[-1]
    assert len(server.requests) == FILES + 2 and last.headers["x-goog-api-key"] == "test-key"
    assert re.search(r"<session_context>.*Read every file\..*\[ctxpager: memory", last.text)
    with Pager(tmp_path / "store", embedder=None) as pager:
        [id] = pager.sessions()
        labels = [page.label for page in pager.session(id).pages()]
        assert labels[0] == "harness" and labels.count("user") == 1


def launch(folder, files=(), arguments=(), **variables):
    for name, text in dict(files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    routes = []
    start = Start(
        "gemini",
        arguments,
        {"HOME": str(folder), **variables},
        None,
        "t",
        folder,
        lambda route: routes.append(route) or "http://127.0.0.1:1",
    )
    return point(start), routes


@pytest.mark.parametrize(
    ("files", "arguments", "cause"),
    [
        (
            {".gemini/settings.json": '{"security": {"auth": {\n  "selectedType": "oauth-personal"}}}'},
            [],
            "Google login",
        ),
        ({".env": "GOOGLE_GEMINI_BASE_URL=https://gateway.example\n"}, [], "give it as --upstream"),
        ({}, ["--sandbox"], "sandbox"),
    ],
)
def test_what_cannot_be_paged_is_started_untouched_and_says_why(tmp_path, monkeypatch, files, arguments, cause):
    monkeypatch.chdir(tmp_path)
    started, routes = launch(tmp_path, files, arguments)
    assert cause in started.bypass and not routes and started.environment == {"HOME": str(tmp_path)}


def test_a_saved_login_stays_and_vertex_is_reached_at_the_requests_location(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = '{\n// "selectedType": "oauth-personal"\n"selectedType": "vertex-ai"}'
    started, (api, vertex) = launch(tmp_path, {Path(".gemini/settings.json"): settings})
    assert "GEMINI_CLI_AUTH_OVERRIDE" not in started.environment and api.choose({}, "/").origin == gemini.API
    paths = ("/v1beta1/projects/p/locations/europe-west4/publishers/google", "/v1beta1/publishers/google/models/m")
    assert [vertex.choose({}, path).origin for path in paths] == [
        "https://europe-west4-aiplatform.googleapis.com",
        "https://aiplatform.googleapis.com",
    ]
