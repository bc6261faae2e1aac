"""Which session a request belongs to. The answer is kept in the store, as hashes, so any process finds the same one.

A request without a name joins a session only if its history holds all that the session has been sent. So nothing
that it can find there is another conversation's. A name vouches for more: a history under it may also diverge, or
start afresh from a summary (P5-P10).
"""

import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, TypeVar

import msgspec

from pager import forking
from pager.errors import StoreError
from pager.integrations import marks
from pager.integrations.marks import fingerprint
from pager.integrations.quirks import Quirks
from pager.integrations.request import Request
from pager.integrations.wires.base import tool_name
from pager.pager import Pager
from pager.session import Session
from pager_backends import Reader, Store

T = TypeVar("T")

_SPACE = "conversations"
_CANDIDATES = 1000  # conversations with one opening that are compared when no lookup finds the exact one
_ATTEMPTS = 32
_LOCKS = [forking.Lock() for _ in range(256)]


class _Record(msgspec.Struct, array_like=True, frozen=True):
    session: str
    profile: bytes  # of the system text and tools, which tell an agent from its side requests (P6)
    outline: bytes
    budget: int | None
    generation: int  # how many forks lie behind it

    def marks(self) -> list[bytes]:
        return [self.outline[at : at + marks.SIZE] for at in range(0, len(self.outline), marks.SIZE)]


@dataclass(frozen=True)
class Caller:
    """Who sent a request, and what it says of its conversation."""

    owner: Sequence[str] = ()  # a tenant's name, or credentials
    names: Sequence[str] = ()
    session: str | None = None  # the very session, if the caller chose one


@dataclass(frozen=True)
class _Claim:
    session: Session
    still_ours: Callable[[], bool] = lambda: True


class Conversations:
    def __init__(self, pager: Pager, options: Mapping[str, Any]) -> None:
        self.store: Store = pager._store
        self.budget: int | None = options.get("budget")
        self.redactor = pager._services.redactor
        self._pager = pager
        self._options = {key: value for key, value in options.items() if key != "budget"}

    def prepare(self, session: str | None = None) -> None:
        """Refuse wrong options now, since a request would go on unpaged. Give a chosen session its budget."""
        if session is not None:
            self._pager.session(session, budget=self.budget, **self._options)
            return
        with Pager(":memory:", embedder=None) as scratch:
            scratch.session("options", budget=self.budget, **self._options)

    def use(self, caller: Caller, request: Request, work: Callable[[Session], T]) -> T:
        """Run `work` on the request's session, which no other thread is using meanwhile."""
        for _ in range(_ATTEMPTS):
            if claim := self._claim(caller, request):
                with _LOCKS[hash(claim.session.id) % len(_LOCKS)]:
                    result = work(claim.session)
                # If a longer history took the session meanwhile, the result may quote it.
                if claim.still_ours():
                    return result
        raise StoreError("other requests keep taking over this conversation")

    def _open(self, id: str, request: Request, *, new_budget: bool = False) -> Session:
        # The budget is given only when it is new, or it would undo what an overflow taught the session.
        budget = self.budget if new_budget or id not in self._pager else None
        options = {"model": request.body.get("model") or None, **self._options}
        options |= {"format": request.wire.format, "budget": budget}
        return self._pager.session(id, **options)

    @cached_property
    def _salt(self) -> bytes:
        with self.store.write(_SPACE) as writer:
            if (salt := writer.get(b"salt")) is None:
                writer.put(b"salt", salt := secrets.token_bytes(32))
        return salt

    def _claim(self, caller: Caller, request: Request) -> _Claim | None:
        """None if another request got there first."""
        if caller.session is not None:
            return _Claim(self._open(caller.session, request))
        scope = fingerprint(self._salt, request.wire.format, fingerprint(*caller.owner), *caller.names)
        space = f"{_SPACE}/{scope[0] % 16:x}"  # several, since a space has one writer at a time
        search = _Search(scope, request.outline, _profile(request), bool(caller.names))
        with self.store.read(space) as reader:
            known, parent = search.find(reader)
        id = known.session if known else _new_id(caller.names)
        generation = known.generation if known else parent.generation + 1 if parent else 0
        record = _Record(id, search.profile, b"".join(search.outline), self.budget, generation)
        key, value = search.key(record), msgspec.msgpack.encode(record)
        if parent and parent.session in self._pager:
            self._open(parent.session, request).fork(id)
        session = self._open(id, request, new_budget=not known or known.budget != self.budget)
        if record != known:
            with self.store.write(space) as writer:
                if known:
                    if writer.get(search.key(known)) != msgspec.msgpack.encode(known):
                        return None
                    writer.delete(search.key(known))
                writer.put(key, value)

        def still_ours() -> bool:
            with self.store.read(space) as reader:
                return reader.get(key) == value

        return _Claim(session) if caller.names else _Claim(session, still_ours)


def forget_deleted(pager: Pager) -> None:
    """Remove the hashes that are kept for sessions which no longer exist."""
    store = pager._store
    rows = []
    for space in store.spaces(f"{_SPACE}/"):
        with store.read(space) as reader:
            rows += [(space, key, value) for key, value in reader.scan(b"\0", b"\xff" * 64)]
    Quirks.forget_others(store, pager.sessions)
    living = set(pager.sessions())  # listed after the rows, so a session that begins meanwhile is safe
    dead = [row for row in rows if msgspec.msgpack.decode(row[2], type=_Record).session not in living]
    for space, group in groupby(dead, lambda row: row[0]):
        with store.write(space) as writer:
            for _, key, value in group:
                if writer.get(key) == value:
                    writer.delete(key)


@dataclass(frozen=True)
class _Search:
    """A record's key is its scope, its first mark, and a hash of the rest."""

    scope: bytes
    outline: list[bytes]
    profile: bytes
    named: bool

    def key(self, record: _Record) -> bytes:
        return self._key(record.profile, record.outline)

    def _key(self, profile: bytes, outline: bytes) -> bytes:
        return self.scope + outline[: marks.SIZE].ljust(marks.SIZE) + fingerprint(profile, outline)

    def find(self, reader: Reader) -> tuple[_Record | None, _Record | None]:
        """The conversation that this history continues, or else the one that it forks from."""
        for outline in (self.outline, marks.before_last_reply(self.outline)):
            if outline and (value := reader.get(self._key(self.profile, b"".join(outline)))):
                return msgspec.msgpack.decode(value, type=_Record), None
        answered = _answered(self.outline)
        rivals = _scan(reader, self.scope + b"".join(self.outline[:1]).ljust(marks.SIZE))
        # A request for a title may well start with the same words as the conversation.
        rivals = [record for record in rivals if answered or record.profile == self.profile]
        held = {record: marks.follow(record.marks(), self.outline) for record in rivals}
        best = max(rivals, key=lambda r: (held[r], _is_whole(r, held[r]), r.profile == self.profile), default=None)
        if best and (self.named or _is_whole(best, held[best])):
            return best, None
        if not self.named:
            return None, None
        kin = [r for r in _scan(reader, self.scope) if r.profile == self.profile and _answered(r.marks())]
        latest = max(kin, key=lambda record: (record.generation, len(record.outline)), default=None)
        if latest and answered and latest.outline[-marks.SIZE :] in self.outline:  # it lost its head but kept its end
            return latest, None
        return None, latest


def _scan(reader: Reader, prefix: bytes) -> list[_Record]:
    rows = reader.scan(prefix, prefix + b"\xff" * 64, limit=_CANDIDATES)
    return [msgspec.msgpack.decode(value, type=_Record) for _, value in rows]


def _is_whole(record: _Record, held: int) -> bool:
    return held * marks.SIZE == len(record.outline)


def _answered(outline: Sequence[bytes]) -> bool:
    return any(mark[0] == marks.MODEL for mark in outline)


def _profile(request: Request) -> bytes:
    system = list(marks.blocks(request.system))
    for message in request.history:
        if message.get("role") not in ("system", "developer"):
            break
        system += marks.blocks(message.get("content"))
    texts = [text for block in system if not (text := block.get("text", "")).startswith("x-anthropic-billing")]  # P4
    return fingerprint(*texts, *sorted(tool_name(tool) or "" for tool in request.tools))


def _new_id(names: Sequence[str]) -> str:
    label = re.sub(r"[^\w-]+", "-", names[0], flags=re.ASCII)[:36].strip("-") if names else ""
    return f"{label or 'chat'}-{secrets.token_hex(6)}"
