"""JSON and server-sent events as they travel over HTTP, and the hash by which requests are recognised."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

import msgspec

from pager.formats.plain import as_base64

Json = dict[str, Any]

_EVENT_END = re.compile(rb"\r?\n\r?\n|\r\r")


def decode(content: bytes) -> Json | None:
    """The JSON object in `content`, if that is what it holds."""
    try:
        try:
            value = msgspec.json.decode(content)
        except msgspec.DecodeError:  # the slower parser also takes half a surrogate pair and a byte order mark
            value = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def encode(value: object) -> bytes:
    """Unlike the store's encoding, this is valid UTF-8 even where a string holds half a surrogate pair."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":"), default=as_base64).encode()


def hashed(*parts: str | bytes) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else part.encode(errors="surrogatepass")
        digest.update(len(content).to_bytes(8))
        digest.update(content)
    return digest.digest()[:16]


def sse(data: Json, name: str | None = None) -> bytes:
    return (b"event: %s\n" % name.encode() if name else b"") + b"data: %s\n\n" % encode(data)


@dataclass(frozen=True, slots=True)
class Event:
    raw: bytes
    payload: bytes
    data: Json | None

    def carrying(self, data: Json) -> bytes:
        """This event with other data, or its very bytes if the data is the same."""
        return self.raw if data == self.data else sse(data, data.get("type"))


class EventReader:
    """Cuts a stream into events, wherever its chunks happen to end."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        searched = max(0, len(self.rest) - 3)
        self.rest += chunk
        events, start = [], 0
        for end in [match.end() for match in _EVENT_END.finditer(self.rest, searched)]:
            raw, start = bytes(self.rest[start:end]), end
            payload = b"\n".join(line[5:].strip() for line in raw.splitlines() if line.startswith(b"data:"))
            events.append(Event(raw, payload, decode(payload)))
        del self.rest[:start]
        return events

    def flush(self) -> list[Event]:
        """The upstream has closed. Some leave out the blank line after their last event."""
        last = bytes(self.rest).rpartition(b"data:")[2].strip()
        return self.feed(b"\n\n") if last == b"[DONE]" or decode(last) is not None else []


class Line(Event):
    def carrying(self, data: Json) -> bytes:
        return self.raw if data == self.data else encode(data) + b"\n"


class LineReader(EventReader):
    """For a stream with one JSON object on each line."""

    def feed(self, chunk: bytes) -> list[Event]:
        self.rest += chunk
        if b"\n" not in chunk:
            return []
        *lines, self.rest = self.rest.split(b"\n")
        return [Line(bytes(line) + b"\n", bytes(line), decode(bytes(line))) for line in lines]

    def flush(self) -> list[Event]:
        return self.feed(b"\n") if decode(bytes(self.rest)) is not None else []
