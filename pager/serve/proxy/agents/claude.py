"""Claude Code. The `env` of its settings files wins over the shell, and that of `--settings` wins over theirs."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pager.errors import PagerError
from pager.serve.proxy.agents.launch import (
    NO_PROXY_VARIABLES,
    PROXY_VARIABLES,
    Launch,
    Start,
    direct_to_loopback,
    read_settings,
)

API = "https://api.anthropic.com"
MANAGED = Path(
    {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}.get(
        sys.platform, "/etc/claude-code"
    )
)

_BASE_URL = "ANTHROPIC_BASE_URL"
# With message threads the provider holds the history and a request has only the new turn, so nothing could be paged.
_THREADS = "CLAUDE_CODE_TETHER_LIVE"
_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY")
_ELSEWHERE = ("--bg", "--background", "--cloud", "--environment")
_REMEDY = "In Claude Code, /status shows the base URL in use and the settings that it came from."


class _Layer(NamedTuple):
    source: str
    path: Path
    settings: dict[str, Any]

    @property
    def env(self) -> dict[str, str]:
        env = self.settings.get("env")
        return {name: str(value) for name, value in env.items()} if isinstance(env, dict) else {}


def point(start: Start) -> Launch:
    layers = _layers(start)
    in_settings = {name: value for layer in layers for name, value in layer.env.items()}
    environment = {**start.environment, **in_settings}
    if bypass := _bypass(start, layers, environment):
        return start.untouched(bypass)
    deciding = next((layer for layer in reversed(layers) if _BASE_URL in layer.env), None)
    if deciding and not start.upstream:
        _confirm(start, deciding)
    own = environment.get(_BASE_URL) or API
    variables = {_BASE_URL: start.stand_in_for(own), _THREADS: "0", **direct_to_loopback(environment)}
    # Without need of `--settings`, a base URL from a source unknown here still wins, and no key goes astray.
    overridden = variables.keys() & in_settings.keys()
    launch = start.launch(
        _with_settings(start, layers, variables) if overridden else start.arguments, variables, _REMEDY
    )
    trusted = [layer for layer in layers if _applies(start, layer)]
    names = (*PROXY_VARIABLES, *NO_PROXY_VARIABLES)
    launch.network = {name: layer.env[name] for layer in trusted for name in names if name in layer.env}
    return launch


def _layers(start: Start) -> list[_Layer]:
    """The settings that this run loads. A later one wins."""
    here = Path.cwd()
    folder = Path(start.environment.get("CLAUDE_CONFIG_DIR") or start.home / ".claude")
    repository = next((each for each in (here, *here.parents) if (each / ".git").exists()), here)
    files = [
        ("user", folder / "settings.json"),
        ("project", here / ".claude/settings.json"),
        ("local", here / ".claude/settings.local.json"),
        ("local", repository / ".claude/settings.local.json"),
    ]
    sources = "" if start.flag("--restricted") else start.option("--setting-sources")
    if sources is not None:
        files = [(source, path) for source, path in files if source in map(str.strip, sources.split(","))]
    files.insert(0, ("state", _state(start)))
    if (given := start.option("--settings")) is not None:
        files.append(("flag", _given_settings(start, given)))
    managed = (MANAGED / "managed-settings.json", *sorted(MANAGED.glob("managed-settings.d/[!.]*.json")))
    files += [("managed", path) for path in managed]
    return [_Layer(source, path, _parsed(read_settings(path)) or {}) for source, path in files]


def _state(start: Start) -> Path:
    return Path(start.environment.get("CLAUDE_CONFIG_DIR") or start.home) / ".claude.json"


def _parsed(text: str) -> dict[str, Any] | None:
    """Claude Code passes over a file that is not plain JSON."""
    try:
        settings = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return settings if isinstance(settings, dict) else None


def _given_settings(start: Start, given: str) -> Path:
    if given.lstrip().startswith("{"):
        if _parsed(given) is None:
            raise PagerError("the value of Claude Code's --settings is not valid JSON")
        (path := start.scratch / "given.json").write_text(given, encoding="utf-8")
        return path
    if not os.path.isfile(given):  # a pipe could be read only once
        raise PagerError(f"Claude Code's --settings must be JSON or a regular file, and {given} is neither")
    return Path(given).resolve()


def _bypass(start: Start, layers: list[_Layer], environment: Mapping[str, str]) -> str:
    if option := start.flag(*_ELSEWHERE) or start.subcommand("agents", "attach", "respawn"):
        return f"With {option} the session runs outside this command. Leave that out, or use `ctxpager proxy`."
    if start.flag("--remote-control") or start.subcommand("remote-control"):
        return "Remote Control works only at Anthropic's own base URL. Leave it out."
    for name in (f"CLAUDE_CODE_USE_{cloud}" for cloud in _CLOUDS):
        if environment.get(name, "").strip().lower() in ("1", "true", "yes", "on"):
            return f"{name} sends Claude Code's requests by a way that is not paged. Unset it to use Anthropic's API."
    if environment.get("ANTHROPIC_UNIX_SOCKET"):
        return "ANTHROPIC_UNIX_SOCKET sends Claude Code's requests through a socket. Unset it."
    for layer in layers:
        if layer.source == "managed" and _BASE_URL in layer.env:
            return f"{layer.path} fixes {_BASE_URL}. Whoever manages this machine can point it at `ctxpager proxy`."
    return ""


def _applies(start: Start, layer: _Layer) -> bool:
    """A folder's own settings wait for the user to trust it, except in a run that cannot ask."""
    if layer.source not in ("project", "local") or start.flag("-p", "--print") or not sys.stdout.isatty():
        return True
    projects = (_parsed(read_settings(_state(start))) or {}).get("projects")
    here = Path.cwd()
    for folder in (here, *here.parents):
        project = projects.get(folder.as_posix()) if isinstance(projects, dict) else None
        if isinstance(project, dict) and project.get("hasTrustDialogAccepted"):
            return True
        if (folder / ".git").exists():  # trust in a folder does not reach into a repository cloned there
            break
    return layer.path == start.home / ".claude/settings.json"


def _confirm(start: Start, layer: _Layer) -> None:
    """Raise unless Claude Code would use this base URL. If it would not, its login must not be sent there."""
    if not _applies(start, layer):
        raise PagerError(
            f"{layer.path} sets {_BASE_URL}, and Claude Code does not trust this folder yet:"
            " run `claude` here once, or give --upstream"
        )
    if layer.source == "state":
        return
    # It passes over a whole file for one invalid setting, and only it knows which are valid.
    command = [start.program, "--setting-sources", "", "--settings", str(layer.path), "auth", "status", "--text"]
    environment = {name: value for name, value in start.environment.items() if name != _BASE_URL}
    try:
        status = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PagerError("`claude auth status` did not say which base URL is in use: give --upstream") from error
    if layer.env[_BASE_URL] not in status.stdout.decode(errors="replace"):
        where = "--settings" if layer.source == "flag" else layer.path
        raise PagerError(
            f"Claude Code does not use the {_BASE_URL} in {where}, perhaps because another setting there is invalid:"
            " see `claude doctor`, or give --upstream"
        )


def _with_settings(start: Start, layers: list[_Layer], variables: Mapping[str, str]) -> list[str]:
    """Only the last `--settings` counts, so the user's and ours become one file."""
    given = next((layer for layer in layers if layer.source == "flag"), None)
    settings = {**(given.settings if given else {}), "env": {**(given.env if given else {}), **variables}}
    if given and isinstance(permissions := settings.get("permissions"), dict):
        settings["permissions"] = {kind: _anchored(rules, given.path.parent) for kind, rules in permissions.items()}
    match settings:
        case {"sandbox": {"filesystem": dict(lists)}} if given and given.path.parent != start.scratch:
            paths = [str(path) for each in lists.values() if isinstance(each, list) for path in each]
            if relative := [path for path in paths if not os.path.isabs(path) and not path.startswith("~")]:
                raise PagerError(
                    f"{given.path} must be copied for this run: make its sandbox path {relative[0]} absolute"
                )
    (path := start.scratch / "settings.json").write_text(json.dumps(settings))
    arguments = list(start.arguments)
    for place, _ in reversed(list(start.options("--settings"))):
        del arguments[place]
    return ["--settings", str(path), *arguments]


def _anchored(rules: object, folder: Path) -> object:
    """In a rule, /path starts at the folder of the settings file, and //path at the root."""
    if not isinstance(rules, list):
        return rules
    root = folder.as_posix().strip("/")
    relative = re.compile(r"^(Read|Edit|Write|MultiEdit|NotebookEdit|Glob)\(/(?!/)")
    return [
        relative.sub(lambda found: f"{found[1]}(//{root}/", rule) if isinstance(rule, str) else rule for rule in rules
    ]
