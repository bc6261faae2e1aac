"""The service, through a running sidecar."""

import json
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

from pager.serve.sidecar.operations import Operation, Refusal

_TIMEOUT_SECONDS = 120


def perform_at(socket: Path, operation: Operation, arguments: dict[str, Any]) -> Any:
    """As `operations.perform`. Each call connects anew, so the sidecar may restart in between."""
    body = arguments.get("body")
    path = operation.path.format(**{name: _segment(value) for name, value in arguments.items() if name != "body"})
    transport = httpx2.HTTPTransport(uds=str(socket), verify=False)  # there is no TLS: spare loading certificates
    try:
        with httpx2.Client(transport=transport, timeout=_TIMEOUT_SECONDS, trust_env=False) as client:
            content = json.dumps(body.model_dump()) if body else None
            response = client.request(operation.verb, f"http://localhost{path}", content=content)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Refusal(503, f"no sidecar answers at {socket} ({error}); start one with `ctxpager sidecar`") from error
    try:
        answer = response.json()
        if response.is_success:
            return answer
        raise Refusal(response.status_code, answer["detail"]["error"])
    except (ValueError, LookupError, TypeError):
        raise Refusal(502, f"the server at {socket} gave an unreadable answer (HTTP {response.status_code})") from None


def _segment(value: object) -> str:
    return quote(str(value), safe="", errors="surrogatepass").replace(".", "%2E")  # or ".." would be resolved
