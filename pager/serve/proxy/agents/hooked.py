"""pi and opencode, which have many providers and choose features by their base URLs (P18).

No base URL is changed. hook.js, loaded for one run, sends each finished request to the proxy and names the address
that it was meant for, so that every provider, login and settings file works as it does without it.
"""

import json
from functools import cache
from importlib.resources import files
from pathlib import Path

from pager.errors import PagerError
from pager.serve.proxy.admission import NAME_HEADER, TOKEN_HEADER, Upstream
from pager.serve.proxy.agents.launch import Launch, Start, read_settings
from pager.serve.proxy.routing import BaseURL, Headers, Route

UPSTREAM_HEADER = "x-ctxpager-upstream"

_REMEDY = "Choose a model that is served over Messages, Responses or Chat Completions."
_OTHER_APIS = ("google", "google-vertex", "amazon-bedrock")
_PI_COMMANDS = ("config", "install", "list", "remove", "uninstall", "update")


def pi(start: Start) -> Launch:
    if command := start.subcommand(*_PI_COMMANDS):  # after an option, pi would take it for a prompt
        return start.untouched(f"`pi {command}` calls no model.")
    launch = start.launch(["--extension", str(_hook(start)), *start.arguments], {}, _REMEDY)
    provider = start.option("--provider") or start.option("--model") or _pi_default(start)
    launch.bypass = _other_api(provider)
    return launch


def opencode(start: Start) -> Launch:
    if start.flag("--attach") or start.subcommand("attach"):
        return start.untouched("The server that opencode attaches to calls the model. Start that with `ctxpager run`.")
    if start.flag("--pure") or start.environment.get("OPENCODE_PURE", "").lower() in ("1", "true"):
        return start.untouched("With --pure or OPENCODE_PURE, opencode does not load ctxpager's plugin. Leave it out.")
    variables = {**_plugin(start, _hook(start).as_uri()), "OPENCODE_EXPERIMENTAL_WEBSOCKETS": "false"}
    launch = start.launch(start.arguments, variables, _REMEDY)
    launch.bypass = _other_api(start.option("-m", "--model") or "")
    return launch


def _hook(start: Start) -> Path:
    base_url, chosen = cache(BaseURL), cache(Upstream)

    def choose(headers: Headers, path: str) -> Upstream:
        own = headers.pop(UPSTREAM_HEADER, "")
        url = start.chosen(versioned=not path.startswith("/v1/"))
        return chosen(url) if url else base_url(own)

    url = start.listen(Route(choose))
    headers = {"tokenHeader": TOKEN_HEADER, "upstreamHeader": UPSTREAM_HEADER, "nameHeader": NAME_HEADER}
    proxy = {"url": url, "token": start.token, **headers}
    path = start.scratch / "ctxpager.js"
    path.write_text(f"const proxy = {json.dumps(proxy)};\n{files(__package__).joinpath('hook.js').read_text()}")
    return path


def _plugin(start: Start, url: str) -> dict[str, str]:
    """opencode joins the plugins of all its settings, so this goes in a variable that the user has left free."""
    given = start.environment.get("OPENCODE_CONFIG_CONTENT")
    if given and not start.environment.get("OPENCODE_CONFIG"):
        (path := start.scratch / "opencode.json").write_text(json.dumps({"plugin": [url]}))
        return {"OPENCODE_CONFIG": str(path)}
    try:
        settings = json.loads(given or "{}")
        return {"OPENCODE_CONFIG_CONTENT": json.dumps({**settings, "plugin": [*settings.get("plugin", []), url]})}
    except (ValueError, TypeError, AttributeError) as error:
        raise PagerError("beside OPENCODE_CONFIG, OPENCODE_CONFIG_CONTENT must be plain JSON") from error


def _pi_default(start: Start) -> str:
    folder = Path(start.environment.get("PI_CODING_AGENT_DIR") or start.home / ".pi/agent").expanduser()
    for path in (Path(".pi/settings.json"), folder / "settings.json"):
        try:
            return str(json.loads(read_settings(path))["defaultProvider"])
        except (ValueError, LookupError, TypeError):
            continue
    return ""


def _other_api(model: str) -> str:
    provider = model.partition("/")[0]
    return f"The provider {provider} has an API of its own. {_REMEDY}" if provider in _OTHER_APIS else ""
