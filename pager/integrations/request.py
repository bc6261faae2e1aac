"""A client's request, decoded.

Nearly all of a request repeats the one before. Messages are therefore remembered by their bytes, and only new ones are
decoded and hashed. Requests share the decoded messages, so nothing may modify one.
"""

import logging
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec

from pager.integrations import marks
from pager.integrations.wires.base import Wire
from pager.integrations.wires.codec import Json, decode

_GENERATION_BYTES = 16 * 2**20  # two generations are kept
_OVERHEAD_BYTES = 500  # of a remembered message
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])

log = logging.getLogger("ctxpager")


class _Message:
    def __init__(self, value: Any) -> None:
        self.value = value

    @cached_property
    def outline(self) -> list[bytes]:
        return marks.outline(self.value)


class _Remembered:
    """Needs no lock: a race costs only a second decoding."""

    def __init__(self) -> None:
        self._young: dict[bytes, _Message] = {}
        self._old: dict[bytes, _Message] = {}
        self._size = 0

    def messages(self, items: list[msgspec.Raw]) -> list[_Message]:
        known = self._young.get
        return [known(content) or self._add(content) for content in map(bytes, items)]

    def _add(self, content: bytes) -> _Message:
        message = self._old.get(content) or _Message(decode(content))
        if len(content) < _GENERATION_BYTES:
            self._size += len(content) + _OVERHEAD_BYTES
            if self._size > _GENERATION_BYTES:
                self._young, self._old, self._size = {}, self._young, len(content)
            self._young[content] = message
        return message


_remembered = _Remembered()


@dataclass(frozen=True)
class Request:
    wire: Wire
    content: bytes
    body: Json
    _messages: list[_Message]

    @classmethod
    def read(cls, wire: Wire, content: bytes) -> "Request | None":
        """None for a request that has to go to the provider as it is."""
        try:
            fields = _FIELDS.decode(content)
            messages = _remembered.messages(_ITEMS.decode(fields[wire.history_field]))
            history = [message.value for message in messages]
            body = {key: history if key == wire.history_field else msgspec.json.decode(fields[key]) for key in fields}
        except (msgspec.DecodeError, KeyError, RecursionError, UnicodeError):
            body = decode(content) or {}
            messages = list(map(_Message, found)) if isinstance(found := wire.history(body), list) else []
        if wire.is_delta(body):
            log.warning("the provider holds this request's history, so the budget does not apply to it")  # P11
            return None
        return cls(wire, content, body, messages) if {type(m.value) for m in messages} == {dict} else None

    @property
    def history(self) -> list[Json]:
        history: list[Json] = self.wire.history(self.body)
        return history

    @property
    def system(self) -> Any:
        return self.body.get(self.wire.system_field) if self.wire.system_field else None

    @property
    def tools(self) -> list[Json]:
        return self.body.get("tools") or []

    @property
    def takes_markers(self) -> bool:
        """Automatic caching takes one of four slots, and if it lasts an hour no shorter marker may precede it (K2)."""
        automatic = self.body.get("cache_control")
        return not automatic or (automatic.get("ttl") != "1h" and self.content.count(b'"cache_control"') < 4)

    @cached_property
    def outline(self) -> list[bytes]:
        return list(chain.from_iterable(message.outline for message in self._messages))
