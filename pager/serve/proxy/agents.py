"""Pointing a program at the proxy, for one run and without touching its settings."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pager.serve.proxy.admission import TOKEN_HEADER

# Provider -> the variable that its SDKs read, and its usual base URL.
PROVIDERS = {
    "anthropic": ("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "openai": ("OPENAI_BASE_URL", "https://api.openai.com/v1"),
}
_CHATGPT = "https://chatgpt.com/backend-api/codex"


def upstreams(command: Sequence[str], environment: Mapping[str, str]) -> dict[str, str]:
    """Where the program's requests would go without the proxy."""
    urls = {provider: environment.get(variable) or url for provider, (variable, url) in PROVIDERS.items()}
    if _program(command) == "codex" and not (_codex_key(environment) or environment.get("OPENAI_BASE_URL")):
        urls["openai"] = _CHATGPT
    return urls


def point(
    command: Sequence[str], environment: Mapping[str, str], urls: Mapping[str, str], token: str, scratch: Path
) -> tuple[list[str], dict[str, str]]:
    """The command and environment that send each provider's requests to its base URL in `urls`."""
    codex_url = urls["openai"]
    urls = {provider: re.sub(r"(/v1)?$", rf"/t/{token}\1", url, count=1) for provider, url in urls.items()}
    variables = {PROVIDERS[provider][0]: url for provider, url in urls.items()}
    options: list[str] = []
    match _program(command):
        case "codex":  # P16
            key = _codex_key(environment)
            variables["CTXPAGER_TOKEN"] = token  # not in an argument, which every user of the machine can read
            fields = (
                f'name="ctxpager",base_url="{codex_url}",wire_api="responses",supports_websockets=false',
                f'env_http_headers={{{TOKEN_HEADER}="CTXPAGER_TOKEN"}}',
                f'env_key="{key}"' if key else "requires_openai_auth=true",
            )
            options = ["-c", 'model_provider="ctxpager"', "-c", f"model_providers.ctxpager={{{','.join(fields)}}}"]
        case "pi":  # P18
            settings = {json.dumps(provider): json.dumps({"baseUrl": url}) for provider, url in urls.items()}
            calls = (f"pi.registerProvider({provider}, {setting});" for provider, setting in settings.items())
            extension = scratch / "ctxpager.js"
            extension.write_text(f"export default function (pi) {{ {' '.join(calls)} }}\n")
            options = ["--extension", str(extension)]
    return [command[0], *options, *command[1:]], {**environment, **variables}


def _program(command: Sequence[str]) -> str:
    return Path(command[0]).stem.lower()


def _codex_key(environment: Mapping[str, str]) -> str | None:
    return next((name for name in ("CODEX_API_KEY", "OPENAI_API_KEY") if environment.get(name)), None)
