"""Codex. It keeps its provider, on which its login, its features and its list of sessions depend.

Only the provider's base URL changes. That takes an argument (P16), so the token travels in a header that Codex fills
from the environment.
"""

import json
import logging
import os
import re
import ssl
import tomllib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, reduce
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests

from pager.errors import PagerError
from pager.serve.proxy.admission import TOKEN_HEADER, Refusal, Upstream, is_loopback
from pager.serve.proxy.agents.launch import Launch, Start, read_settings
from pager.serve.proxy.routing import BaseURL, Headers, Route

API = "https://api.openai.com/v1"
CHATGPT = "https://chatgpt.com/backend-api"
SYSTEM = (
    Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"), "OpenAI/Codex") if os.name == "nt" else Path("/etc/codex")
)

_BUILT_IN = "openai"
_BACKEND = "/backend-api/codex"  # Codex keeps some features for a base URL that ends so
_LOCAL_PORTS = {"ollama": 11434, "lmstudio": 1234}
# The built-in provider takes no new headers, but fills these from the environment. OpenAI's SDKs read other variables.
_CARRIERS = {"OPENAI_PROJECT": "openai-project", "OPENAI_ORGANIZATION": "openai-organization"}
_ACCOUNT = "chatgpt-account-id"
_REGION = "x-openai-account-routing-override"
_REMEDY = "In Codex, /status shows the provider in use. A resumed session may keep the one that it began with."

Settings = dict[str, Any]

log = logging.getLogger("ctxpager")


def point(start: Start) -> Launch:
    if option := start.flag("--remote", "--cloud") or start.subcommand("agents", "queue", "remote-control"):
        return start.untouched(f"With {option} another process calls the model. Leave that out.")
    home = Path(start.environment.get("CODEX_HOME") or start.home / ".codex")
    managed = _read(SYSTEM / "managed_config.toml")
    settings = reduce(_merged, [*_layers(start, home), managed])
    name = str(settings.get("model_provider", _BUILT_IN))
    if start.flag("--oss"):
        name = start.option("--local-provider") or str(settings.get("oss_provider", ""))
    provider = _table(settings, "model_providers", name)
    if name.startswith("amazon-bedrock") or "aws" in provider:
        return start.untouched("Codex signs its requests to Amazon Bedrock, so they cannot be changed on the way.")
    if "openai_base_url" in managed if name == _BUILT_IN else "base_url" in _table(managed, "model_providers", name):
        return start.untouched(
            f"{SYSTEM / 'managed_config.toml'} fixes Codex's base URL."
            " Whoever manages this machine can point it at `ctxpager proxy`."
        )
    if name == _BUILT_IN:
        return _built_in(start, settings, home)
    if name in _LOCAL_PORTS or not name:
        return _local(start, name)
    if not provider:
        return start.untouched(f"Codex's settings do not define its provider, {name!r}. Add it to config.toml.")
    return _custom(start, settings, name)


def _built_in(start: Start, settings: Settings, home: Path) -> Launch:
    if start.environment.get("OPENAI_BASE_URL") and not (start.upstream or settings.get("openai_base_url")):
        log.warning("Codex ignores OPENAI_BASE_URL; to send its requests there, give that URL as --upstream")
    dotenv = read_settings(home / ".env")  # it wins over the environment
    free = [name for name in _CARRIERS if not re.search(rf"^\s*(export\s+)?{name}\s*=", dotenv, re.MULTILINE)]
    if not free:
        raise PagerError(f"{home / '.env'} sets both {' and '.join(_CARRIERS)}: set one of them in the shell instead")
    variable, header = free[0], _CARRIERS[free[0]]
    own = start.environment.get(variable, "")

    def unpack(headers: Headers) -> None:
        headers[TOKEN_HEADER] = headers.pop(header, "")
        if own.strip():
            headers[header] = own

    overrides = {"openai_base_url": _listen(start, settings, settings.get("openai_base_url"), unpack)}
    if variable not in _table(settings, "shell_environment_policy", "set"):
        overrides[f"shell_environment_policy.set.{variable}"] = own  # for the commands that Codex runs
    return _launch(start, {key: json.dumps(value) for key, value in overrides.items()}, {variable: start.token})


def _custom(start: Start, settings: Settings, name: str) -> Launch:
    url = _listen(start, settings, _table(settings, "model_providers", name).get("base_url"), lambda headers: None)
    fields = {"base_url": json.dumps(url), f"env_http_headers.{TOKEN_HEADER}": '"CTXPAGER_TOKEN"'}
    overrides = {f"model_providers.{name}.{key}": value for key, value in fields.items()}
    if "." in name:  # the key of a `-c` has no quoting
        table = ",".join(f"{key}={value}" for key, value in fields.items())
        overrides = {"model_providers": f"{{{json.dumps(name)}={{{table}}}}}"}
    return _launch(start, overrides, {"CTXPAGER_TOKEN": start.token})


def _local(start: Start, name: str) -> Launch:
    port = start.environment.get("CODEX_OSS_PORT") or _LOCAL_PORTS.get(name)
    own = start.environment.get("CODEX_OSS_BASE_URL") or (f"http://localhost:{port}/v1" if port else "")
    if not (own or start.upstream):
        return start.untouched("Codex has yet to ask which local server to use. Give it --local-provider.")
    # Any `-c` keeps the session out of Codex's shared background server, which has its own environment.
    overrides = {"model_provider": json.dumps(name)} if name else {}
    return _launch(start, overrides, {"CODEX_OSS_BASE_URL": start.stand_in_for(own, versioned=True)})


def _launch(start: Start, overrides: dict[str, str], variables: dict[str, str]) -> Launch:
    after = max((place.stop for place, _ in start.options("-c", "--config")), default=0)  # the last one wins
    options = [part for key, value in overrides.items() for part in ("-c", f"{key}={value}")]
    return start.launch([*start.arguments[:after], *options, *start.arguments[after:]], variables, _REMEDY)


def _listen(start: Start, settings: Settings, own: object, unpack: Callable[[Headers], None]) -> str:
    """Codex judges a provider by words in its base URL, such as Azure's host names, so ours repeats those."""
    if url := start.chosen(versioned=True) or str(own or ""):
        choose = Route.to(BaseURL(url)).choose
        prefix = f"/{urlsplit(url).hostname}{_BACKEND if url.rstrip('/').endswith(_BACKEND) else ''}"
    else:
        choose, prefix = ByLogin(str(settings.get("chatgpt_base_url") or CHATGPT)), _BACKEND
    return start.listen(Route(choose, unpack, prefix)) + prefix


class ByLogin:
    """Where Codex sends a request when no base URL is set.

    The request itself shows the kind of login, so no stored one is read, and the user may log in during the run.
    """

    def __init__(self, chatgpt: str) -> None:
        self._api = BaseURL(API)
        self._chatgpt = chatgpt.rstrip("/")
        self._origin = Upstream(chatgpt).origin
        self._backend = cache(lambda origin: BaseURL(origin + _BACKEND))
        self._workspaces: dict[str, Settings] = {}

    def __call__(self, headers: Headers, path: str) -> Upstream:
        if _ACCOUNT not in headers and not headers.get("authorization", "").startswith("Bearer eyJ"):  # a JWT
            return self._api
        workspace = self.workspace(headers) if _ACCOUNT in headers else {}
        if (region := workspace.get("account_routing_override")) not in (None, "NO_CONSTRAINT"):
            headers[_REGION] = str(region)
        origin = str(workspace.get("workspace_backend_origin"))
        return self._backend(origin.rstrip("/") if origin.startswith("https://") else self._origin)

    def workspace(self, headers: Headers) -> Settings:
        """A workspace may be bound to a region. Codex honours that only at its default base URL, so it is done here."""
        account = headers[_ACCOUNT]
        if account not in self._workspaces:
            reply = self._accounts(headers)
            try:
                [self._workspaces[account]] = [each for each in reply.json()["accounts"] if each["id"] == account]
            except (ValueError, LookupError, TypeError):
                log.warning(
                    "ChatGPT did not say if the workspace is bound to a region; requests go to %s", self._origin
                )
                self._workspaces[account] = {}
        return self._workspaces[account]

    def _accounts(self, headers: Headers) -> requests.Response:
        """A failure that may pass is handed to Codex, which tries again or renews its login."""
        url = f"{self._chatgpt}/{'wham' if '/backend-api' in self._chatgpt else 'api/codex'}/accounts/check"
        sent = {
            name: headers[name] for name in ("authorization", _ACCOUNT, "originator", "user-agent") if name in headers
        }
        problem = f"cannot look up the ChatGPT workspace at {self._origin}"
        try:
            with requests.Session() as session:
                session.trust_env = not is_loopback(urlsplit(url).hostname or "")
                session.verify = ssl.get_default_verify_paths().cafile or True  # what the proxy trusts
                # `auth` keeps a login in .netrc from taking the place of Codex's.
                reply = session.get(url, headers=sent, auth=lambda same: same, timeout=15, allow_redirects=False)
        except requests.RequestException as error:
            raise Refusal(502, f"{problem}: {type(error).__name__}") from error
        if reply.status_code in (401, 429) or reply.status_code >= 500:
            raise Refusal(401 if reply.status_code == 401 else 502, f"{problem}: status {reply.status_code}")
        return reply


def _layers(start: Start, home: Path) -> list[Settings]:
    """A later one wins. A project's own config.toml may not choose a provider or a base URL, so it is left out."""
    files = [SYSTEM / "config.toml"]
    if not start.flag("--ignore-user-config"):
        files.append(home / "config.toml")
        if profile := start.option("-p", "--profile"):
            files.append(home / f"{profile}.config.toml")
    return [*map(_read, files), *(_override(text) for _, text in start.options("-c", "--config"))]


def _read(path: Path) -> Settings:
    try:
        return tomllib.loads(read_settings(path))
    except tomllib.TOMLDecodeError as error:
        raise PagerError(f"cannot tell Codex's provider, because {path} is not TOML 1.0: {error}") from error


def _override(text: str) -> Settings:
    key, _, written = text.partition("=")
    value: Any = written.strip().strip("\"'")  # what is not TOML is a string
    with suppress(tomllib.TOMLDecodeError):
        value = tomllib.loads(f"value = {written}")["value"]
    for part in reversed(key.strip().split(".")):
        value = {part: value}
    return dict(value)


def _merged(lower: Settings, upper: Settings) -> Settings:
    return lower | {
        key: _merged(_table(lower, key), value) if isinstance(value, dict) else value for key, value in upper.items()
    }


def _table(settings: Settings, *keys: str) -> Settings:
    for key in keys:
        settings = value if isinstance(value := settings.get(key), dict) else {}
    return settings
