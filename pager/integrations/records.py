"""What the store keeps of a conversation, to recognise its next request.

A record's key starts with its *shelf*: the scope of its owner and names, and its first spoken mark.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from pager.integrations import marks
from pager.integrations.profile import Profile
from pager_backends import Reader, Writer

CANDIDATES = 1000  # conversations with one opening that are compared when no lookup finds the exact one


class Record(msgspec.Struct, array_like=True, frozen=True):
    """Older stores hold only the fields that have no default."""

    session: str
    signature: bytes  # of the last request's profile
    outline: bytes
    budget: int | None
    generation: int  # how many forks lie behind it
    profile: Profile | None = None
    restless: bool = False  # its last request had a profile unlike the one before, so the next may too
    continued: bool = False  # it has had more than one request
    varies: bool = False  # its client has been seen to take back text, or to change a result
    unvetted: bool = False  # its session may still hold what the last request lacks
    disputed: bytes = b""  # marks of results that differed between requests, so that no blank can vouch for them

    def marks(self) -> Iterator[bytes]:
        return marks.split(self.outline)

    def resembles(self, profile: Profile) -> bool:
        return self.profile is None or self.profile.resembles(profile)


Row = tuple[bytes, Record]  # with its key


@dataclass(frozen=True)
class Match:
    record: Record  # to be stored for the request, once it has a session and a budget
    known: Row | None = None  # the conversation that the request continues
    parent: str | None = None  # else the session that it forks from
    keeps_rounds: bool = False  # what the request lacks came after the last reply, so no earlier round has seen it


def shelf(scope: bytes, spoken: Sequence[bytes]) -> bytes:
    return scope + b"".join(spoken[:1]).ljust(marks.SIZE)


def decode(value: bytes) -> Record:
    return msgspec.msgpack.decode(value, type=Record)


def get(reader: Reader, key: bytes) -> Record | None:
    return decode(value) if (value := reader.get(key)) else None


def scan(reader: Reader, prefix: bytes, limit: int | None = CANDIDATES) -> list[Row]:
    return [(key, decode(value)) for key, value in reader.scan(prefix, prefix + b"\xff" * 64, limit=limit)]


def put(writer: Writer, key: bytes, record: Record) -> None:
    writer.put(key, msgspec.msgpack.encode(record))
