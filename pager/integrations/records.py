"""What the store keeps of a conversation, to recognise its next request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from pager.formats.http.base import tool_name
from pager.formats.http.codec import hashed
from pager.integrations.fingerprints import SIZE, before_last_reply, dialogue, split
from pager.integrations.profile import Profile
from pager.integrations.request import Request
from pager_backends import Reader

CANDIDATES = 1000  # conversations with one opening that are compared when no lookup finds the exact one


class Record(msgspec.Struct, array_like=True, frozen=True):
    """Older stores hold only the fields that have no default."""

    session: str
    signature: bytes  # one hash of the last request's system text and tool names
    history: bytes  # its fingerprints, joined
    budget: int | str | None
    generation: int  # how many forks lie behind it
    profile: Profile | None = None
    profile_changed: bool = False  # its last request had a profile unlike the one before, so the next may too
    continued: bool = False  # it has had more than one request
    edits_history: bool = False  # its client has been seen to take back text, or to change a result
    unvetted: bool = False  # its session may still hold what the last request lacks
    disputed: bytes = b""  # fingerprints of results that differed between requests, so that no blank vouches for them

    def fingerprints(self) -> Iterator[bytes]:
        return split(self.history)

    def resembles(self, profile: Profile) -> bool:
        return self.profile is None or self.profile.resembles(profile)


Row = tuple[bytes, Record]  # with its key


@dataclass(frozen=True)
class Match:
    record: Record  # to be stored for the request, once it has a session and a budget
    known: Row | None = None  # the conversation that the request continues
    parent: str | None = None  # else the session that it forks from
    keeps_rounds: bool = False  # what the request lacks came after the last reply, so no earlier round has seen it


class Search:
    """What both searches for a request's record share.

    A key is a *bucket*, which is a scope and the dialogue's first fingerprint, and then a hash of all that was sent.
    """

    def __init__(self, scope: bytes, request: Request, history: Sequence[bytes]) -> None:
        self.bucket = scope + b"".join(dialogue(history)[:1]).ljust(SIZE)
        self._scope, self._history, self._profile = scope, history, request.profile
        texts, _ = request.wire.instructions(request.system, request.head)
        signature = hashed(*texts, *sorted(tool_name(tool) or "" for tool in request.tools))
        self._new = Record("", signature, b"".join(history), budget=None, generation=0, profile=self._profile)

    def key(self, history: bytes) -> bytes:
        return self.bucket + hashed(self._new.signature, history)

    def _exact(self, reader: Reader) -> Row | None:
        """The record of this very request, or of the one that it adds a turn to."""
        keys = (self.key(b"".join(history)) for history in (self._history, before_last_reply(self._history)) if history)
        return next(((key, record) for key in keys if (record := get(reader, key))), None)


def get(reader: Reader, key: bytes) -> Record | None:
    return msgspec.msgpack.decode(value, type=Record) if (value := reader.get(key)) else None


def scan(reader: Reader, prefix: bytes, limit: int | None = CANDIDATES) -> list[Row]:
    rows = reader.scan(prefix or b"\0", prefix + b"\xff" * 64, limit=limit)
    return [(key, msgspec.msgpack.decode(value, type=Record)) for key, value in rows]
