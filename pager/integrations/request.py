"""A client's request, decoded.

Nearly all of a request's messages repeat the one before, byte for byte, so recent ones are remembered and only the new
are decoded and hashed. Requests share decoded values, so nothing may modify one.
"""

from collections.abc import Mapping
from itertools import takewhile

import msgspec

from pager.formats.http.base import MALFORMED, Wire
from pager.formats.http.codec import Json, decode
from pager.integrations.fingerprints import fingerprints_of
from pager.integrations.profile import Profile
from pager.integrations.unpaged import Unpaged
from pager.models import LONG_WINDOW
from pager.ranges import common_prefix
from pager.threads import lazy

# Headers by which an agent is known.
CLAUDE_CODE_SESSION = "x-claude-code-session-id"
CODEX_METADATA = "x-codex-turn-metadata"

_REMEMBERED_BYTES = 32 * 2**20
_OVERHEAD = 256  # bytes that a remembered message counts for beyond its text, so that tiny ones are bounded too
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])


class _Decoder:
    """Threads need no lock here: at worst a message is decoded again."""

    def __init__(self) -> None:
        self._known: dict[tuple[Wire, bytes], tuple[Json, list[bytes]]] = {}
        self._last: dict[Wire, tuple[list[msgspec.Raw], list[tuple[Json, list[bytes]]]]] = {}
        self._size = 0

    def request(self, wire: Wire, content: bytes) -> tuple[Json, list[bytes]]:
        fields = _FIELDS.decode(content)
        items, (last_items, last_decoded) = _ITEMS.decode(fields[wire.history_field]), self._last.get(wire, ([], []))
        same = common_prefix(items, last_items)  # comparing is quicker than looking up
        decoded = last_decoded[:same] + [self._message(wire, bytes(item)) for item in items[same:]]
        self._last[wire] = (items, decoded) if len(content) < _REMEMBERED_BYTES else ([], [])
        history = [message for message, _ in decoded]
        body = {key: history if key == wire.history_field else msgspec.json.decode(raw) for key, raw in fields.items()}
        return body, [item for _, fingerprints in decoded for item in fingerprints]

    def _message(self, wire: Wire, content: bytes) -> tuple[Json, list[bytes]]:
        if (found := self._known.get((wire, content))) is None:
            if self._size > _REMEMBERED_BYTES:
                self._known, self._size = {}, 0
            message = msgspec.json.decode(content, type=Json)
            found = self._known[wire, content] = message, fingerprints_of([message], wire)
            self._size += len(content) + _OVERHEAD
        return found


_decoder = _Decoder()


class Request:
    def __init__(
        self,
        wire: Wire,
        content: bytes,
        host: str = "",
        headers: Mapping[str, str] | None = None,
        path: str = "",
        port: int | None = None,
    ) -> None:
        """`host`, `path` and `port` are the provider's."""
        self.wire, self.content, self.host, self.path, self.port = wire, content, host, path, port
        self.window: int | None = None  # of a local server, once an exchange has found it
        self.headers = {name.lower(): value for name, value in (headers or {}).items()}
        try:
            self.body, self._fingerprints = _decoder.request(wire, content)
        except (msgspec.DecodeError, RecursionError, *MALFORMED):
            self.body, self._fingerprints = decode(content) or {}, []
        self.history: list[Json] = wire.history(self.body)
        self.system, self.tools = wire.system(self.body), wire.tools(self.body)
        self.model = wire.model(self.body, path)
        betas = self.headers.get("anthropic-beta") or str(self.body.get("anthropic_beta"))
        if isinstance(self.model, str) and "context-1m" in betas:
            self.model = self.model.removesuffix(LONG_WINDOW) + LONG_WINDOW

    def can_be_paged(self, unpaged: Unpaged) -> bool:
        """If not, it has to go to the provider as it is, and `unpaged` is told why."""
        if self.wire.has_no_prompt(self.body):
            return False
        if self.wire.is_delta(self.body):  # P11
            remedy = "have the client send the whole history, not previous_response_id, cachedContent or the like"
            unpaged.warn("the provider holds its history, so that the budget does not apply", remedy)
        elif not (self.history and isinstance(self.history, list)):
            unpaged.warn(f"its body is not JSON with a list in '{self.wire.history_field}'", "check the client")
        else:
            return True
        return False

    # These raise on a malformed request, so they wait until an exchange can fall back on sending it unpaged.

    @lazy
    def head(self) -> list[Json]:
        """The system messages that lead the history."""
        return list(takewhile(self.wire.is_system, self.history))

    @lazy
    def profile(self) -> Profile:
        texts, others = self.wire.instructions(self.system, self.head)
        return Profile.of(texts, others + self.wire.prompt_fields(self.body), self.wire.format.declarations(self.tools))

    @lazy
    def fingerprints(self) -> list[bytes]:
        return self._fingerprints or fingerprints_of(self.history, self.wire)
