"""A client's request, decoded.

Nearly all of a request repeats the one before, byte for byte. The starts of recent requests are therefore remembered,
and only what follows one is decoded and hashed. Requests share decoded values, so nothing may modify one.
"""

import logging
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import msgspec

from pager.formats.http.base import MALFORMED, Wire
from pager.formats.http.codec import Json, decode
from pager.integrations import marks
from pager.threads import lazy

_STARTS = 256
_STARTS_BYTES = 32 * 2**20
_UNSETTLED = 6  # the last messages, among which a client still moves its cache markers (P7)
_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])

log = logging.getLogger("ctxpager")


@dataclass(frozen=True, eq=False)
class _Start:
    """A request up to the end of one of its messages."""

    content: bytes
    fields: Json  # those before the history
    messages: list[Json]
    outline: list[bytes]


_NOTHING = _Start(b"", {}, [], [])
_starts: dict[str, list[_Start]] = {}  # by format, newest first; replaced whole, so threads need no lock


def _decode(wire: Wire, content: bytes) -> tuple[Json, list[bytes]]:
    field = wire.history_field
    matches = (start for start in _starts.get(wire.format, ()) if content.startswith(start.content))
    old = max(matches, key=lambda start: len(start.content), default=_NOTHING)
    # A stand-in for the known start makes the rest a document of its own, with an empty first message.
    stand_in = b'{"%s":[{}' % field.encode() if old.content else b""
    rest = stand_in + content[len(old.content) :]
    raw = _FIELDS.decode(rest)
    array, items = bytes(raw[field]), _ITEMS.decode(raw[field])[bool(stand_in) :]
    at = rest.find(array)
    if at != rest.rfind(array) or (stand_in and at >= len(stand_in)):
        raise ValueError("the history stands twice in the request")
    new = [msgspec.json.decode(item, type=Json) for item in items]
    outlines = [marks.outline(message) for message in new]

    def outline(count: int) -> list[bytes]:
        return old.outline + [mark for some in outlines[:count] for mark in some]

    if (settled := len(items) - _UNSETTLED) > 0:
        end = len(array)
        for item in reversed(items[settled - 1 :]):
            end = array.rindex(item, 0, end)
        end += at + len(items[settled - 1]) + len(old.content) - len(stand_in)
        fields = old.fields if stand_in else msgspec.json.decode(rest[:at] + b"null}")
        _remember(wire, _Start(content[:end], fields, old.messages + new[:settled], outline(settled)), old)
    others = {key: msgspec.json.decode(value) for key, value in raw.items() if key != field}
    return {**old.fields, **dict.fromkeys(raw), **others, field: old.messages + new}, outline(len(new))


def _remember(wire: Wire, new: _Start, old: _Start) -> None:
    kept, size = [], 0
    for start in [new, *_starts.get(wire.format, ())][:_STARTS]:
        if start is not old and (size := size + len(start.content)) <= _STARTS_BYTES:
            kept.append(start)
    _starts[wire.format] = kept


@dataclass(frozen=True)
class Request:
    wire: Wire
    content: bytes
    body: Json
    _outline: list[bytes] | None

    @classmethod
    def read(cls, wire: Wire, content: bytes) -> "Request | None":
        """None for a request that has to go to the provider as it is."""
        try:
            request = cls(wire, content, *_decode(wire, content))
        except (msgspec.DecodeError, RecursionError, *MALFORMED):
            request = cls(wire, content, decode(content) or {}, None)
        if wire.is_delta(request.body):
            log.warning("the provider holds this request's history, so the budget does not apply to it")  # P11
            return None
        return request if request.history and isinstance(request.history, list) else None

    @property
    def history(self) -> list[Json]:
        history: list[Json] = self.wire.history(self.body)
        return history

    @property
    def head(self) -> list[Json]:
        """The system messages that lead the history."""
        return list(takewhile(marks.is_system, self.history))

    @property
    def system(self) -> Any:
        return self.body.get(self.wire.system_field) if self.wire.system_field else None

    @property
    def tools(self) -> list[Json]:
        return self.body.get("tools") or []

    @property
    def reply_limit(self) -> int:
        """The tokens that the request reserves for the reply."""
        return max(limit if isinstance(limit := self.body.get(field), int) else 0 for field in _REPLY_LIMITS)

    @property
    def takes_markers(self) -> bool:
        """Automatic caching takes one of four slots, and if it lasts an hour no shorter marker may precede it (K2)."""
        automatic = self.body.get("cache_control")
        return not automatic or (automatic.get("ttl") != "1h" and self.content.count(b'"cache_control"') < 4)

    @lazy
    def outline(self) -> list[bytes]:
        return self._outline or [mark for message in self.history for mark in marks.outline(message)]
