"""The binary frames in which Bedrock streams (BR14). botocore can read them, but not write them."""

import base64
import struct
import zlib
from collections.abc import Iterator

from pager.formats.http.codec import Event, EventReader, Json, decode, encode

_PRELUDE = struct.Struct(">III")  # the frame's length, that of its headers, and a checksum of both
_CHECKSUM = 4
_STRING = 7
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by type; the others give their own


def frame(kind: str, payload: Json, *, is_error: bool = False) -> bytes:
    role = "exception" if is_error else "event"
    fields = {f":{role}-type": kind, ":content-type": "application/json", ":message-type": role}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), _STRING, len(value), value.encode())
        for name, value in fields.items()
    )
    body = encode(payload)
    sizes = struct.pack(">II", _PRELUDE.size + len(headers) + len(body) + _CHECKSUM, len(headers))
    return _with_checksum(_with_checksum(sizes) + headers + body)


def _with_checksum(content: bytes) -> bytes:
    return content + zlib.crc32(content).to_bytes(_CHECKSUM)


def error_frame(error: Json) -> bytes:
    return frame("modelStreamErrorException", {"message": str(error.get("message"))}, is_error=True)


class Frame(Event):
    """Its data is `{KIND: PAYLOAD}`, as boto3 shows an event, or an error in the form that Anthropic's have."""

    def carrying(self, data: Json) -> bytes:
        return self.raw if data == self.data else frame(*next(iter(data.items())))


class Chunk(Event):
    """A frame that holds an event of the model's own API."""

    def carrying(self, data: Json) -> bytes:
        return self.raw if data == self.data else frame("chunk", {"bytes": base64.b64encode(encode(data)).decode()})


class FrameReader(EventReader):
    def feed(self, chunk: bytes) -> list[Event]:
        self.rest += chunk
        events = []
        while len(self.rest) >= _PRELUDE.size:
            length, headers, checksum = _PRELUDE.unpack_from(self.rest)
            is_sound = checksum == zlib.crc32(self.rest[:8]) and length >= _PRELUDE.size + headers + _CHECKSUM
            if is_sound and len(self.rest) < length:
                break
            raw = bytes(self.rest[:length] if is_sound else self.rest)
            del self.rest[: len(raw)]
            is_sound = is_sound and _with_checksum(raw[:-_CHECKSUM]) == raw
            events.append(_event(raw, headers) if is_sound else Event(raw, b"", None))  # for the client to judge
        return events

    def flush(self) -> list[Event]:
        return []


def _event(raw: bytes, header_bytes: int) -> Event:
    start = _PRELUDE.size + header_bytes
    payload = raw[start:-_CHECKSUM]
    try:
        headers, data = dict(_headers(raw[_PRELUDE.size : start])), decode(payload) or {}
        if headers.get(":message-type") != "event":
            kind, message = headers.get(":exception-type"), data.get("message") or headers.get(":error-message")
            return Frame(raw, payload, {"type": "error", "error": {"type": kind, "message": message}})
        if headers[":event-type"] == "chunk":
            return Chunk(raw, payload, decode(base64.b64decode(data["bytes"])))
        return Frame(raw, payload, {headers[":event-type"]: data})
    except (LookupError, TypeError, ValueError):
        return Event(raw, payload, None)


def _headers(content: bytes) -> Iterator[tuple[str, str]]:
    at = 0
    while at < len(content):
        name, at = content[at + 1 : at + 1 + content[at]], at + 1 + content[at]
        kind, at = content[at], at + 1
        if (size := _VALUE_SIZES.get(kind)) is None:
            size, at = int.from_bytes(content[at : at + 2]), at + 2
        if kind == _STRING:
            yield name.decode(), content[at : at + size].decode()
        at += size
