"""The keys and encodings of a session's rows."""

import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec
import zstandard

from pager.errors import PagerError, StoreError
from pager.formats.plain import decode, encode
from pager_backends import Store

T = TypeVar("T")
SPACE_PREFIX = "session/"

# The first byte of a key names its table. Search indexes use b"x".
STATE = b"$"
ANCHOR = b"a"  # message id
BRANCH = b"b"  # message id + digest of the first message -> the messages that followed
CITES = b"c"  # message id -> the pages that a recall tool's answer quotes
CHILD = b"d"  # fingerprint -> the id of a session that descends from this one
ENTRY = b"e"  # message id
FRESH = b"f"  # fingerprint of a recall tool's answer that names erased pages, and was made after the last drop
MEMORY = b"g"  # number -> a memory block
EVENT = b"h"  # number
HOUR = b"i"  # message id -> the hour in which it and those stored after it were sent, if that is known
JOURNAL = b"j"  # number
CORRECTION = b"k"  # id of a message in which the user seems to take something back
LINK = b"l"  # hash of a view up to one of its messages -> the message that this brings a history to
MESSAGE = b"m"  # message id
METADATA = b"n"  # message id
TEXT = b"o"  # fingerprint -> system text, tools or notices
PAGES = b"p"  # id of the last page in the row
REFUSED = b"q"  # fingerprint of a dropped system message
REQUEST = b"r"  # message id -> tokens
SUMMARY = b"s"  # number
TURN = b"t"  # number -> its ViewSpec
TALLY = b"u"  # second + random bytes -> what a request cost, or what ctxpager did
VARIANT = b"v"  # message id + digest
RULE = b"w"  # id of a message in which the user seems to set a standing rule


def key(table: bytes, number: int, suffix: bytes = b"") -> bytes:
    return table + number.to_bytes(5) + suffix


def number_of(key: bytes) -> int:
    return int.from_bytes(key[1:6])


def end_of(table: bytes) -> bytes:
    return bytes([table[0] + 1])


def scan(
    store: Store, space: str, start: bytes, stop: bytes, at_once: int = 256, reverse: bool = False
) -> Iterator[tuple[bytes, bytes]]:
    """Committed rows, read a few at a time, so that neither they nor a reader are held for long."""
    while True:
        with store.read(space) as reader:
            found = reader.scan(start, stop, reverse=reverse, limit=at_once)
        if not found:
            return
        yield from found
        start, stop = (start, found[-1][0]) if reverse else (found[-1][0] + b"\0", stop)


def encoded(text: str) -> bytes:
    """An id or a text may hold half a surrogate pair."""
    return text.encode("utf-8", "surrogatepass")


def decoded(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def pack(value: object) -> bytes:
    return msgspec.msgpack.encode(value)


def unpack(data: bytes, type: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(data, type=type)
    except msgspec.DecodeError as error:
        raise StoreError(f"the store holds a damaged record ({error}); try `ctxpager check`") from error


class _Codecs(threading.local):
    """Setting one up costs more than compressing a message does, and threads cannot share it."""

    def __init__(self) -> None:
        self.compressor, self.decompressor = zstandard.ZstdCompressor(3), zstandard.ZstdDecompressor()


_codecs = _Codecs()


def unzipped(data: bytes) -> bytes:
    try:
        return _codecs.decompressor.decompress(data)
    except zstandard.ZstdError as error:
        raise StoreError(f"the store holds a damaged record ({error}); try `ctxpager check`") from error


def zipped(data: bytes) -> bytes:
    return _codecs.compressor.compress(data)


def pack_json(value: Any) -> bytes:
    return zipped(encode(value))


def unpack_json(data: bytes) -> Any:
    return decode(unzipped(data))


def if_sound(read: Callable[..., T], data: bytes | None, *arguments: Any) -> T | None:
    """What `read` makes of a row, or None if the row is missing or damaged."""
    try:
        return None if data is None else read(data, *arguments)
    except (PagerError, ValueError, MemoryError, RecursionError):
        return None
