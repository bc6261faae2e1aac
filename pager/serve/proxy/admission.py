"""Who may use the proxy, and what a request's address and headers say."""

import gzip
import io
import ipaddress
import re
import secrets
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote, urlsplit

import zstandard

from pager import limits
from pager.engine.options import checked_user
from pager.errors import PagerError
from pager.integrations.conversations import Caller
from pager.integrations.request import CLAUDE_CODE_SESSION

REQUEST_BYTES = limits.MESSAGE_CHARACTERS
TOKEN_HEADER = "x-ctxpager-token"
NAME_HEADER = "x-ctxpager-session"
USER_HEADER = "x-ctxpager-user"

_PREFIX = re.compile(r"(?:/t/(?P<token>[^/]+))?(?:/s/(?P<name>[^/]+))?(?:/v1(?=/v1/))?(?P<path>.*)", re.DOTALL)  # P18
_VERSION = re.compile(r"/v\d\w*(/|$)")
_CREDENTIAL = re.compile(r"authorization|cookie|.*(api-?key|auth-token|subscription-key|account-id)")
# The first row that a request has any header of names its conversation (P5, P9, P10).
_NAMING_HEADERS = (
    (CLAUDE_CODE_SESSION, "x-claude-code-agent-id"),
    ("thread-id",),
    ("conversation_id",),
    ("session-id",),
    ("session_id",),
    ("x-session-id",),
    ("x-session-affinity",),
    ("x-opencode-session",),
)


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Target:
    """A request's address, `[/t/TOKEN][/s/NAME]PATH[?QUERY]`. Path and query stay encoded as they came."""

    token: str
    name: str
    path: str
    query: str

    @classmethod
    def parse(cls, raw: str) -> "Target":
        path, _, query = raw.partition("?")
        found = _PREFIX.fullmatch(path)
        if not found or not path.startswith("/") or ".." in re.split(r"[/\\]", unquote(path)):
            raise Refusal(400, "the path must start with / and hold no '..'")
        return cls(unquote(found["token"] or ""), unquote(found["name"] or ""), found["path"] or "/", query)


class Upstream:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or parts.query or parts.username or not url.isascii() or re.search(r"\s", url):
            raise PagerError("the upstream must be an http:// or https:// URL, with no login or query in it")
        self.origin = f"{parts.scheme}://{parts.netloc}"
        self._path = parts.path.rstrip("/")

    def url(self, target: Target) -> str:
        """An upstream that has its own version in its path takes the place of the client's /v1."""
        path = target.path
        if _VERSION.search(self._path) and path.startswith("/v1/"):
            path = path.removeprefix("/v1")
        return self.origin + self._path + (f"{path}?{target.query}" if target.query else path)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def admit(headers: Mapping[str, str], target: Target, token: str | None) -> None:
    """Raise unless a program that may use the proxy sent this. Any web page can reach a port on loopback."""
    if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        raise Refusal(403, "requests from web pages are refused")
    if token:
        given = headers.get(TOKEN_HEADER) or target.token
        if not secrets.compare_digest(given.encode(errors="replace"), token.encode(errors="replace")):
            raise Refusal(401, f"give the proxy's token, in an {TOKEN_HEADER} header or as /t/TOKEN in the base URL")
    elif not is_loopback(re.sub(r":\d*$", "", headers.get("host", "")).strip("[]")):
        raise Refusal(403, "the Host header does not name this machine; to serve other names, set --token")
    if "websocket" in headers.get("upgrade", "").lower():
        raise Refusal(426, "WebSockets are not served; use HTTP")  # P13


def identify(headers: Mapping[str, str], target: Target, tenant: str | None) -> Caller:
    credentials = [f"{name.lower()}: {value}" for name, value in headers.items() if _CREDENTIAL.fullmatch(name.lower())]
    if any(not line.startswith("cookie:") for line in credentials):  # beside a key, cookies only route, and they change
        credentials = [line for line in credentials if not line.startswith("cookie:")]
    credentials += [f"?{name}={value}" for name, value in parse_qsl(target.query) if "key" in name.lower()]
    agent = next((row for row in _NAMING_HEADERS if any(headers.get(name) for name in row)), ())
    names = [target.name, headers.get(NAME_HEADER), *(headers.get(name) for name in agent)]
    try:
        user = None if USER_HEADER not in headers else checked_user(headers[USER_HEADER])
    except PagerError as error:  # to go on would store a conversation that its owner cannot have deleted
        raise Refusal(400, f"{USER_HEADER}: {error}") from None
    owner = ("tenant", tenant) if tenant else sorted(credentials)
    return Caller(owner, [name for name in names if name], user=user)


def decompress(content: bytes, encoding: str) -> bytes | None:
    """None for an unknown or damaged encoding, which is the provider's to judge (P12)."""
    try:
        match encoding.strip().lower():
            case "" | "identity":
                return content
            case "gzip":
                plain = gzip.GzipFile(fileobj=io.BytesIO(content)).read(REQUEST_BYTES + 1)
            case "zstd":
                reader = zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True)
                plain = reader.read(REQUEST_BYTES + 1)
            case _:
                return None
    except (OSError, EOFError, zlib.error, zstandard.ZstdError):
        return None
    if len(plain) > REQUEST_BYTES:
        raise too_large()
    return plain


def too_large() -> Refusal:
    return Refusal(413, f"the request is larger than the limit of {REQUEST_BYTES:,} bytes")
