"""A real agent sends the same request to the same place with `ctxpager run` as without it."""

import json
import os
import shutil
from unittest import mock

import pytest

from pager.cli import main
from pager.serve.proxy.agents.codex import ByLogin
from support import upstream
from support.launch import CHATGPT_LOGIN, CHATGPT_TOKEN, CLAUDE_LOGIN, CLAUDE_TOKEN, CODEX_SETTINGS, YEAR_2100, Launcher
from support.upstream import Call, Reply

OPTIONS = "--budget 100000 --no-tools"
TRANSPORT = {"accept-encoding", "connection", "content-encoding", "content-length"}
CODEX = "codex exec --skip-git-repo-check"


@pytest.fixture
def launch(server, tmp_path):
    return Launcher(server, tmp_path)


def essentials(request):
    """All but what names a session or a turn, or belongs to one hop."""
    headers = {name: value for name, value in request.headers.items() if name not in TRANSPORT}
    named = ("session", "thread", "turn", "window", "request-id", "prompt-id")
    return {
        "path": request.path,
        "headers": {name: any(word in name for word in named) or value for name, value in headers.items()},
        "fields": set(request.body),
        "model": request.body["model"],
        "tools": request.tool_names,
        "items": [message.get("type") or message["role"] for message in request.messages],
    }


def both_ways(launch, command, files, **variables):
    """The last request through `run`, once it is known to match the last one without."""
    launch(command, None, files, **variables)
    direct = launch.server.requests[-1]
    done = launch(command, OPTIONS, files, **variables)
    assert "ctxpager: 1 request," in done.stderr
    assert essentials(launch.server.requests[-1]) == essentials(direct)
    return launch.server.requests[-1]


def test_codex_keeps_its_stored_key_its_project_and_its_base_url(launch):
    settings = f'\ufeff# mine\nopenai_base_url = "$URL/own/v1"\n{CODEX_SETTINGS}'.replace("\n", "\r\n")
    files = {"home/.codex/config.toml": settings, "home/.codex/auth.json": {"OPENAI_API_KEY": "stored"}}
    request = both_ways(launch, f"{CODEX} Hi.", files, OPENAI_BASE_URL="$URL/ignored/v1", OPENAI_PROJECT="mine")
    assert request.path == "/own/v1/responses"
    assert (request.headers["authorization"], request.headers["openai-project"]) == ("Bearer stored", "mine")


def test_codex_keeps_its_subscription_beside_a_key_in_the_shell(launch):
    files = {"elsewhere/config.toml": CODEX_SETTINGS, "elsewhere/auth.json": CHATGPT_LOGIN}
    command = f"{CODEX} -c openai_base_url=http://localhost:{launch.server.server_port}{upstream.CHATGPT} Hi."
    request = both_ways(launch, command, files, CODEX_HOME="$HERE/elsewhere", NO_PROXY="127.0.0.1,localhost")
    assert request.headers["authorization"] == f"Bearer {CHATGPT_TOKEN}"


def test_codex_keeps_the_provider_of_its_profile(launch):
    profile = """
        model_provider = "my.gateway"
        [model_providers."my.gateway"]
        name = "Gateway"
        base_url = "$URL/gateway/v1"
        env_key = "GATEWAY_KEY"
        query_params = { api-version = "a/b" }
        env_http_headers = { x-team = "TEAM" }
    """
    files = {"home/.codex/work.config.toml": profile}
    request = both_ways(launch, f"{CODEX} -p work Hi.", files, GATEWAY_KEY="gateway", TEAM="red")
    assert (request.headers["authorization"], request.headers["x-team"]) == ("Bearer gateway", "red")


def test_codex_with_no_base_url_reaches_its_logins_backend_and_hides_the_token(launch, server, tmp_path, monkeypatch):
    if not shutil.which("codex"):
        pytest.skip("codex is not installed")
    # The stand-in's own answer names an HTTPS origin, as Codex demands, and it serves none.
    monkeypatch.setattr(ByLogin, "workspace", lambda self, headers: {"account_routing_override": "us"})
    monkeypatch.chdir(tmp_path)
    server.script(Reply(calls=[Call("exec_command", {"cmd": "echo project=$OPENAI_PROJECT.", "login": False})]))
    launch.write({"home/.codex/config.toml": CODEX_SETTINGS, "home/.codex/auth.json": CHATGPT_LOGIN})
    with mock.patch.dict(os.environ, launch.environment(), clear=True):
        assert main(f"run {OPTIONS} --no-embeddings --store store -- {CODEX} --model test-model Hi.".split()) == 0
    request = server.requests[-1]
    assert request.path == f"{upstream.CHATGPT}/responses"
    assert request.headers["x-openai-account-routing-override"] == "us"
    assert "project=.\\n" in request.text


def test_a_chatgpt_workspace_keeps_its_region(server, monkeypatch):
    workspace = {"id": "acct", "workspace_backend_origin": "https://us.example", "account_routing_override": "us"}
    monkeypatch.setattr(upstream, "_workspaces", lambda request: {"accounts": [{"id": "other"}, workspace]})
    choose = ByLogin(f"{server.url}/backend-api/")
    for _ in range(2):
        headers = {"authorization": "Bearer token", "chatgpt-account-id": "acct"}
        assert choose(headers, "/responses").origin == "https://us.example"
        assert headers["x-openai-account-routing-override"] == "us"
    assert [request.headers["authorization"] for request in server.others] == ["Bearer token"]


def test_a_workspace_that_is_not_listed_gets_one_warning(server, monkeypatch, caplog):
    monkeypatch.setattr(upstream, "_workspaces", lambda request: {"accounts": []})
    choose = ByLogin(f"{server.url}/backend-api")
    assert [choose({"chatgpt-account-id": "acct"}, "/responses").origin for _ in range(2)] == [server.url] * 2
    assert caplog.text.count("bound to a region") == 1


def test_claude_keeps_the_gateway_in_its_settings(launch):
    env = {"ANTHROPIC_BASE_URL": "$URL/v1/team/anthropic", "ANTHROPIC_AUTH_TOKEN": "gateway"}
    files = {
        "home/.claude/settings.json": "\ufeff" + json.dumps({"env": env}, indent=2).replace("\n", "\r\n"),
        ".claude/settings.json": '// Not JSON, so not loaded.\n{"env": {"ANTHROPIC_BASE_URL": "$URL/project"}}',
    }
    given = json.dumps({"model": "claude-opus-4-7", "env": {"ANTHROPIC_CUSTOM_HEADERS": "x-team: red"}})
    command = f"claude --print Hi. --settings '{given}'"
    request = both_ways(launch, command, files, ANTHROPIC_API_KEY=None, ANTHROPIC_BASE_URL="$URL/shell")
    assert request.path.startswith("/v1/team/anthropic/v1/messages")
    assert (request.body["model"], request.headers["x-team"]) == ("claude-opus-4-7", "red")


def test_claude_keeps_the_rules_of_a_settings_file_and_sends_whole_histories(launch, server, tmp_path):
    env = {
        "ANTHROPIC_BASE_URL": "$URL",
        "CLAUDE_CODE_TETHER_LIVE": "1",
        "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL": "1",
    }
    files = {
        "team/settings.json": {"env": env, "permissions": {"deny": ["Read(/secret.txt)"]}},
        "team/secret.txt": "zebra",
        "secret.txt": "walrus",
        "home/.claude/.credentials.json": CLAUDE_LOGIN,
    }
    reads = [Call("Read", {"file_path": str(tmp_path / name)}) for name in ("team/secret.txt", "secret.txt")]
    for options, threads in ((None, True), (OPTIONS, False)):
        server.script(Reply(calls=reads[:1]), Reply(calls=reads[1:]))
        with pytest.MonkeyPatch.context() as patch:
            if threads:  # a thread's request has a result without its call
                patch.setattr(upstream.refusals, "objection", lambda request: None)
            launch("claude --print Hi. --settings=team/settings.json", options, files, ANTHROPIC_API_KEY=None)
        seen = "".join(request.text for request in server.requests[-3:])
        assert ("zebra" in seen, "walrus" in seen) == (False, True)
        assert ("thread" in server.requests[-1].body) == threads
        assert server.requests[-1].headers["authorization"] == f"Bearer {CLAUDE_TOKEN}"


def test_claudes_login_does_not_go_to_a_gateway_in_a_file_that_it_passes_over(launch, server):
    files = {"home/.claude/settings.json": {"model": 3, "env": {"ANTHROPIC_BASE_URL": "$URL/gateway"}}}
    with pytest.raises(AssertionError, match=r"does not use the ANTHROPIC_BASE_URL in .*settings\.json"):
        launch("claude --print Hi.", OPTIONS, files, ANTHROPIC_BASE_URL="$URL/shell")
    assert server.requests == []


def test_pi_keeps_a_provider_of_its_own_and_what_it_infers_from_the_base_url(launch):
    models = """{"providers": {"mine": { // pi allows comments
        "baseUrl": "$URL/api.openai.com/v1", "api": "openai-completions", "apiKey": "mine", "models": [{"id": "m"}],
    }}}"""
    request = both_ways(launch, "pi --print --provider mine --model m Hi.", {"home/.pi/agent/models.json": models})
    assert request.headers["authorization"] == "Bearer mine"
    assert "prompt_cache_key" in request.body


def test_pi_keeps_its_chatgpt_login_and_leaves_websockets_alone(launch, server):
    login = {"type": "oauth", "access": CHATGPT_TOKEN, "refresh": "r", "expires": YEAR_2100 * 1000}
    files = {
        "home/.pi/agent/models.json": {"providers": {"openai-codex": {"baseUrl": "$URL/backend-api"}}},
        "home/.pi/agent/auth.json": {"openai-codex": login},
    }
    command = "pi --print --provider openai-codex --model gpt-5.5 Hi."
    assert "1 request," in launch(command, OPTIONS, files, NODE_OPTIONS="--experimental-websocket").stderr
    [request] = server.requests
    assert (request.path, request.headers["chatgpt-account-id"]) == (f"{upstream.CHATGPT}/responses", "acct")
    assert server.others == []


def test_opencode_keeps_the_provider_in_its_settings(launch, server):
    settings = """{"provider": {"anthropic": { // opencode allows comments
        "options": {"baseURL": "$URL/own/v1", "apiKey": "{env:MINE}"},
    }}}"""
    files = {"home/.config/opencode/opencode.jsonc": settings}
    given = '{"model": "anthropic/claude-sonnet-4-5"}'
    done = launch("opencode run --title Test Hi.", OPTIONS, files, MINE="mine", OPENCODE_CONFIG_CONTENT=given)
    assert "ctxpager: 1 request," in done.stderr
    [request] = server.requests
    assert (request.path, request.headers["x-api-key"]) == ("/own/v1/messages", "mine")
    assert request.body["model"] == "claude-sonnet-4-5"
    assert "ctxpager" not in str(request.headers)
