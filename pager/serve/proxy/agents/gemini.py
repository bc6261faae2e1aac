"""Gemini CLI, with an API key or with Vertex (GM25-GM27)."""

import re
from functools import cache
from pathlib import Path

from pager.serve.proxy.admission import Upstream
from pager.serve.proxy.agents.launch import Launch, Start, read_settings
from pager.serve.proxy.routing import BaseURL, Headers, Route

API = "https://generativelanguage.googleapis.com"

_BASE_URL, _VERTEX_BASE_URL = "GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"
_API_KEY, _VERTEX = "gemini-api-key", "vertex-ai"
_GOOGLE_LOGINS = ("oauth-personal", "compute-default-credentials", "cloud-shell")
_SAVED_LOGIN = re.compile(r'^(?:(?!//).)*"selected(?:Auth)?Type"\s*:\s*"([\w-]+)"', re.MULTILINE)  # it has comments
_SETS_BASE_URL = re.compile(rf"^\s*(?:export\s+)?({_BASE_URL}|{_VERTEX_BASE_URL})\s*=", re.MULTILINE)
_LOCATION = re.compile(r"/locations/([a-z0-9-]+)/")
_REMEDY = "In Gemini CLI, /about shows the login in use. Only an API key and Vertex can be paged, outside a sandbox."


def point(start: Start) -> Launch:
    saved = _saved_login(start)
    login = saved or _login_from_variables(start)
    if login in _GOOGLE_LOGINS:
        return start.untouched(
            "With a Google login, Gemini CLI uses another API. Choose an API key or Vertex in /auth."
        )
    if start.flag("-s", "--sandbox"):
        return start.untouched("Gemini CLI cannot reach the proxy from its sandbox.")
    if not start.upstream and (found := _base_url_in_a_file(start)):  # whether it counts depends on the folder's trust
        return start.untouched(f"{found[0]} sets {found[1]}. If that address is right, give it as --upstream.")
    own = start.environment.get(_VERTEX_BASE_URL)
    variables = {
        _BASE_URL: start.stand_in_for(start.environment.get(_BASE_URL) or API),
        _VERTEX_BASE_URL: start.stand_in_for(own or "") if own or start.upstream else _stand_in_for_vertex(start),
    }
    if not saved and login == _API_KEY:  # or the base URL would choose a login that the CLI then refuses
        variables["GEMINI_CLI_AUTH_OVERRIDE"] = _API_KEY
    return start.launch(start.arguments, variables, _REMEDY)


def _home(start: Start) -> Path:
    return Path(start.environment.get("GEMINI_CLI_HOME") or start.home)


def _saved_login(start: Start) -> str | None:
    files = (folder / ".gemini/settings.json" for folder in (Path.cwd(), _home(start)))
    return next((found[1] for path in files if (found := _SAVED_LOGIN.search(read_settings(path)))), None)


def _login_from_variables(start: Start) -> str:
    if start.environment.get("GOOGLE_GENAI_USE_GCA") == "true":
        return _GOOGLE_LOGINS[0]
    return _VERTEX if start.environment.get("GOOGLE_GENAI_USE_VERTEXAI") == "true" else _API_KEY


def _base_url_in_a_file(start: Start) -> tuple[Path, str] | None:
    """The CLI loads the nearest .env file, for the variables that are not set already."""
    folders = (Path.cwd(), *Path.cwd().parents, _home(start))
    for path in (folder / name for folder in folders for name in (".gemini/.env", ".env")):
        for name in _SETS_BASE_URL.findall(read_settings(path)):
            if not start.environment.get(name):
                return path, name
    return None


def _stand_in_for_vertex(start: Start) -> str:
    """Each location has a host of its own, and a request's path names its location."""
    base_url = cache(BaseURL)

    def choose(headers: Headers, path: str) -> Upstream:
        return base_url(vertex_at(found[1] if (found := _LOCATION.search(path)) else "global"))

    return f"{start.listen(Route(choose))}/t/{start.token}"


def vertex_at(location: str) -> str:
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return (
        "https://aiplatform.googleapis.com" if location == "global" else f"https://{location}-aiplatform.googleapis.com"
    )
