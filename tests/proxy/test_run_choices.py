"""What `ctxpager run` decides before an agent starts. No agent runs, and nothing connects."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from pager.errors import PagerError
from pager.serve.proxy import agents
from pager.serve.proxy.admission import TOKEN_HEADER, Target
from pager.serve.proxy.agents import claude, codex, hooked

TOKEN = "0123456789abcdef"
PORT = "http://127.0.0.1:1"


class Plan:
    def __init__(self, command, files=None, upstream=None, **variables):
        here, self.routes = Path.cwd(), []
        for name, content in (files or {}).items():
            (here / name).parent.mkdir(parents=True, exist_ok=True)
            (here / name).write_text(content if isinstance(content, str) else json.dumps(content))
        (here / "scratch").mkdir(exist_ok=True)
        program, *self.arguments = shlex.split(command)
        environment = {"HOME": str(here / "home"), **variables}
        start = agents.Start(program, self.arguments, environment, upstream, TOKEN, here / "scratch", self.listen)
        self.launch = agents.point(start)
        assert TOKEN not in str(self.launch.command)

    def listen(self, route):
        self.routes.append(route)
        return PORT

    def destination(self, path, headers=None, port=0):
        return self.routes[port].choose({} if headers is None else headers, path).url(Target.parse(path))


@pytest.fixture(autouse=True)
def _a_machine_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(claude, "MANAGED", tmp_path / "etc")
    monkeypatch.setattr(codex, "SYSTEM", tmp_path / "etc")


@pytest.fixture
def agreeable_claude(tmp_path):
    """A program whose `auth status` confirms any base URL, by printing the settings that it was given."""
    (path := tmp_path / "claude").write_text('#!/bin/sh\nexec /bin/cat "$4"\n')
    path.chmod(0o700)
    return path


def base(name):
    return {"env": {"ANTHROPIC_BASE_URL": f"https://{name}.example"}}


@pytest.mark.parametrize(
    ("headers", "url"),
    [
        ({"authorization": "Bearer sk-stored"}, "https://api.openai.com/v1"),
        ({"chatgpt-account-id": "a"}, "https://chatgpt.com/backend-api/codex"),
        ({"authorization": "Bearer eyJhbGci"}, "https://chatgpt.com/backend-api/codex"),
    ],
)
def test_codexs_default_backend_follows_the_login_that_it_sends(monkeypatch, headers, url):
    monkeypatch.setattr(codex.ByLogin, "workspace", lambda self, headers: {})
    plan = Plan("codex", OPENAI_API_KEY="shell", OPENAI_BASE_URL="https://ignored.example/v1")
    assert plan.destination("/responses", headers) == f"{url}/responses"
    assert f'openai_base_url="{PORT}/backend-api/codex"' in plan.launch.command


@pytest.mark.parametrize(
    ("arguments", "winner"),
    [
        ("exec --ignore-user-config", "system"),
        ("resume --last", "user"),
        ("exec -- -pwork", "user"),
        ("-pwork", "profile"),
        ("--profile=work exec --config openai_base_url=https://flag.example", "flag"),
        ("""-c model_provider=x -c 'model_providers.x={base_url="https://custom.example"}'""", "custom"),
    ],
)
def test_codexs_settings_are_layered_as_it_layers_them(arguments, winner):
    places = {"system": "etc/", "user": "home/.codex/", "profile": "home/.codex/work.", "project": ".codex/"}
    files = {f"{place}config.toml": f'openai_base_url = "https://{name}.example"' for name, place in places.items()}
    assert Plan(f"codex {arguments}", files).destination("/responses") == f"https://{winner}.example/responses"


def test_codexs_token_takes_a_header_that_its_dotenv_leaves_free():
    plan = Plan("codex", {"home/.codex/.env": "export OPENAI_PROJECT=mine"})
    headers = {"openai-project": "mine", "openai-organization": plan.launch.environment["OPENAI_ORGANIZATION"]}
    plan.routes[0].unpack(headers)
    assert headers == {"openai-project": "mine", TOKEN_HEADER: TOKEN}


def test_codexs_local_server_is_the_upstream():
    plan = Plan("codex --oss", {"home/.codex/config.toml": 'oss_provider = "lmstudio"'})
    assert plan.launch.environment["CODEX_OSS_BASE_URL"] == f"{PORT}/t/{TOKEN}/v1"
    assert plan.destination("/v1/responses") == "http://localhost:1234/v1/responses"


@pytest.mark.parametrize(
    ("arguments", "winner"),
    [
        ("--settings mine.json", "flag"),
        ("", "local"),
        ("--setting-sources user,project", "project"),
        ("--setting-sources=user", "user"),
        ("--restricted", "shell"),
    ],
)
def test_claudes_settings_are_layered_as_it_layers_them(agreeable_claude, arguments, winner):
    places = {"user": "own/settings.json", "project": ".claude/settings.json", "local": ".claude/settings.local.json"}
    files = {place: base(name) for name, place in {**places, "flag": "mine.json"}.items()}
    plan = Plan(f"{agreeable_claude} -p {arguments}", files, CLAUDE_CONFIG_DIR="own", **base("shell")["env"])
    assert plan.destination("/v1/messages") == f"https://{winner}.example/v1/messages"


def test_a_folder_that_claude_does_not_trust_cannot_choose_the_upstream(agreeable_claude, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    with pytest.raises(PagerError, match="does not trust this folder"):
        Plan(str(agreeable_claude), {".claude/settings.json": base("project")})
    trust = {"home/.claude.json": {"projects": {str(tmp_path): {"hasTrustDialogAccepted": True}}}}
    assert Plan(str(agreeable_claude), trust).destination("/v1/messages") == "https://project.example/v1/messages"


@pytest.mark.parametrize("upstream", [None, "https://gateway.example"])
def test_claude_goes_to_anthropic_unless_an_upstream_is_given(upstream):
    destination = Plan("claude", upstream=upstream).destination("/v1/messages")
    assert destination == f"{upstream or 'https://api.anthropic.com'}/v1/messages"


def test_a_base_url_that_codex_ignores_is_pointed_out(caplog):
    assert Plan("codex", OPENAI_BASE_URL="https://gateway.example/v1").launch.bypass == ""
    assert "Codex ignores OPENAI_BASE_URL" in caplog.text


def test_the_networks_proxy_is_kept_for_the_upstream_and_skipped_for_ours():
    env = {"HTTPS_PROXY": "http://proxy.example", "NO_PROXY": "intranet"}
    launch = Plan("claude", {"home/.claude/settings.json": {"env": env}}).launch
    assert launch.network == env
    assert json.loads(Path(launch.command[2]).read_text())["env"]["NO_PROXY"] == "intranet,127.0.0.1"


@pytest.mark.parametrize(
    ("command", "path", "url"),
    [
        ("claude", "/v1/messages", "https://chosen.example/v1/messages"),
        ("codex", "/responses", "https://chosen.example/v1/responses"),
        ("pi", "/v1/messages", "https://chosen.example/v1/messages"),
        ("opencode", "/chat/completions", "https://chosen.example/v1/chat/completions"),
    ],
)
def test_an_explicit_upstream_wins(command, path, url):
    files = {"home/.claude/settings.json": base("own"), "home/.codex/config.toml": 'openai_base_url = "https://own"'}
    plan = Plan(command, files, "https://chosen.example")
    assert plan.destination(path, {hooked.UPSTREAM_HEADER: "https://own.example"}) == url


def test_any_programs_base_urls_keep_their_paths():
    plan = Plan("python", ANTHROPIC_BASE_URL="https://a.example/v1/team/", OPENAI_BASE_URL="https://b.example")
    assert plan.launch.environment["OPENAI_BASE_URL"] == f"{PORT}/t/{TOKEN}"
    assert plan.destination("/v1/messages") == "https://a.example/v1/team/v1/messages"
    assert plan.destination("/responses", port=1) == "https://b.example/responses"
    assert Plan("python").destination("/v1/responses", port=1) == "https://api.openai.com/v1/responses"


@pytest.mark.parametrize(
    ("command", "files", "cause"),
    [
        ("claude", {"home/.claude/settings.json": {"env": {"CLAUDE_CODE_USE_VERTEX": 1}}}, "CLAUDE_CODE_USE_VERTEX"),
        ("claude", {"etc/managed-settings.d/10-gateway.json": base("managed")}, "10-gateway.json"),
        ("claude --bg Hi.", {}, "--bg"),
        ("claude --remote-control", {}, "Remote Control"),
        ("codex agents", {}, "another process"),
        ("codex", {"etc/managed_config.toml": 'openai_base_url = "https://managed.example"'}, "managed_config.toml"),
        ("codex -c model_provider=amazon-bedrock", {}, "Bedrock"),
        ("codex --remote=unix://", {}, "--remote"),
        ("codex --oss", {}, "--local-provider"),
        ("opencode run --pure", {}, "--pure"),
        ("pi install something", {}, "calls no model"),
    ],
)
def test_a_known_bypass_is_named_and_the_command_left_alone(command, files, cause):
    plan = Plan(command, files)
    assert cause in plan.launch.bypass
    assert (plan.launch.command[1:], list(plan.launch.environment)) == (plan.arguments, ["HOME"])


def test_a_settings_file_is_not_copied_if_that_would_move_its_sandbox_paths():
    settings = {**base("own"), "sandbox": {"filesystem": {"denyRead": ["~/.ssh", "./secrets"]}}}
    with pytest.raises(PagerError, match=r"\./secrets absolute"):
        Plan("claude --settings mine.json", {"mine.json": settings}, "https://chosen.example")


def test_pi_is_warned_of_a_provider_with_another_api():
    assert "google" in Plan("pi", {"home/.pi/agent/settings.json": {"defaultProvider": "google"}}).launch.bypass
    assert not Plan("pi --model openai/gpt-5").launch.bypass


@pytest.mark.parametrize(
    ("command", "files", "error"),
    [
        ("codex", {"home/.codex/config.toml": "model = "}, r"config\.toml is not TOML"),
        ("codex -c openai_base_url=localhost:80", {}, "must be an http"),
        ("claude --settings missing.json", {}, r"missing\.json"),
        ("claude --settings '{\"a\":}'", {}, "not valid JSON"),
    ],
)
def test_broken_settings_are_named(command, files, error):
    with pytest.raises(PagerError, match=error):
        Plan(command, files)
