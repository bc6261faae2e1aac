"""Which session a request belongs to. The answer is kept in the store, as hashes, so any process finds the same one.

`named.py` and `unnamed.py` choose a record. This module claims it, and runs the request's work on its session.
"""

import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from msgspec import msgpack
from msgspec.structs import replace

from pager import threads
from pager.engine import users
from pager.engine.billing import Tariff
from pager.engine.engine import PRECONDITION
from pager.engine.options import Budget, configure
from pager.errors import StoreError
from pager.formats.bill import Rates
from pager.formats.http.codec import hashed
from pager.formats.prices import usual_lifetime
from pager.integrations import records, vetting
from pager.integrations.exchange_state import forget_states
from pager.integrations.named import NamedSearch
from pager.integrations.records import Match, Record, Row
from pager.integrations.request import Request
from pager.integrations.unnamed import UnnamedSearch
from pager.integrations.unpaged import Unpaged
from pager.integrations.windows import Windows, is_local
from pager.pager import Pager
from pager.session import Session

T = TypeVar("T")

_SPACE = "conversations"
_ATTEMPTS = 32
_CONTESTED_ATTEMPTS = 3  # after these, a request leaves a session to whichever others keep changing it
_LOCKS = [threads.Lock() for _ in range(256)]
_CLAIM_LOCKS = [threads.Lock() for _ in range(256)]


@dataclass(frozen=True)
class Caller:
    """Who sent a request, and what it says of its conversation."""

    owner: Sequence[str] = ()  # a tenant's name, or credentials
    names: Sequence[str] = ()
    session: str | None = None  # the very session, if the caller chose one
    user: str | None = None


@dataclass(frozen=True)
class _Claim:
    session: Session
    space: str
    key: bytes
    record: Record
    keeps_rounds: bool


class _Lost(Exception):
    """Another request has changed the conversation's record."""


class Conversations:
    def __init__(self, pager: Pager, options: Mapping[str, Any]) -> None:
        self.budget: Budget | None = options.get("budget")
        self.services, self.redactor = pager._services, pager._services.redactor
        self.unpaged, self.windows = Unpaged(), Windows()
        self._pager, self._store = pager, pager._store
        self.user: str | None = options.get("user")  # for requests that name none
        self._user_memory = isinstance(options.get("memory"), str) and options["memory"] == "user"
        apart = ("budget", "user", "memory") if self._user_memory else ("budget", "user")
        self._options = {key: value for key, value in options.items() if key not in apart}

    def prepare(self, session: str | None = None) -> None:
        """Refuse wrong options now, since a request would go on unpaged. Give a chosen session its budget."""
        owner: dict[str, Any] = (
            {"user": self.user, "memory": "user"} if self._user_memory and self.user else {"user": self.user}
        )
        if session is not None:
            self._pager.session(session, budget=self.budget, **self._options, **owner)
            return
        with Pager(":memory:", embedder=None) as scratch:
            scratch.session("options", budget=self.budget, **self._options, **owner)

    def tariff(self, request: Request) -> Tariff:
        """For a request that goes through no session."""
        model = self._options.get("model") or request.model
        model, prices = (
            model if isinstance(model, str) and not is_local(request) else None,
            self._options.get("cache_prices"),
        )
        lifetime = request.wire.cache_lifetime(request.body) or usual_lifetime(model)
        return Tariff(model, lifetime, Rates(*prices) if prices else None)

    def use(self, caller: Caller, request: Request, work: Callable[[Session], T]) -> T:
        """Run `work` on the request's session, which no other thread is using meanwhile."""
        if caller.session is not None:
            with _lock_of(caller.session):
                return work(self._open(caller.session, caller, request))
        for attempt in range(_ATTEMPTS):
            with suppress(_Lost):
                claim = self._claim(caller, request, contends=attempt < _CONTESTED_ATTEMPTS)
                with _lock_of(claim.session.id):
                    return work(claim.session) if caller.names else self._use_unnamed(claim, request, work)
        raise StoreError("other requests keep taking over this conversation")

    def _use_unnamed(self, claim: _Claim, request: Request, work: Callable[[Session], T]) -> T:
        """Once another request has the session, this one may neither read it nor write to it, from any process."""
        record = claim.record

        def check() -> None:
            with self._store.read(claim.space) as reader:
                if records.get(reader, claim.key) != record:
                    raise _Lost

        token = PRECONDITION.set(check)
        try:
            if record.unvetted:
                vetting.withdraw_foreign(claim.session, request, record.fingerprints(), claim.keeps_rounds)
                old, record = record, replace(record, unvetted=False)
                self._replace(claim.space, (claim.key, old), (claim.key, record))
            return work(claim.session)
        finally:
            PRECONDITION.reset(token)

    def _open(self, id: str, caller: Caller, request: Request, *, new_budget: bool = False) -> Session:
        # The budget is given only when it is new, or it would undo what an overflow taught the session.
        budget = self.budget if new_budget or id not in self._pager else None
        options = {"model": request.model, **self._options, "format": request.wire.format.name, "budget": budget}
        session = self._pager.session(id, **options)
        if user := caller.user or self.user:
            realm = hashed(self._salt, *caller.owner) if caller.owner else b""
            session._engine.run(configure, user=user, realm=realm, user_memory=self._user_memory)
            users.start_memory(session._engine)
        return session

    @threads.lazy
    def _salt(self) -> bytes:
        with self._store.write(_SPACE) as writer:
            if (salt := writer.get(b"salt")) is None:
                writer.put(b"salt", salt := secrets.token_bytes(32))
        return salt

    def _claim(self, caller: Caller, request: Request, contends: bool) -> _Claim:
        owner = hashed(hashed(*caller.owner), user) if (user := caller.user or self.user) else hashed(*caller.owner)
        scope = hashed(self._salt, request.wire.format.name, owner, *caller.names)
        space = f"{_SPACE}/{scope[0] % 16:x}"  # several, since a space has one writer at a time
        search = NamedSearch(scope, request) if caller.names else UnnamedSearch(scope, request, contends)
        with _CLAIM_LOCKS[hash(search.bucket) % len(_CLAIM_LOCKS)]:  # or identical requests would each start a session
            with self._store.read(space) as reader:
                match = search.find(reader)
            if not (caller.names or match.known):
                match = Match(match.record, self._from_older_store(space, scope, request))
            key, known = match.known or (b"", None)
            id = known.session if known else _new_id(caller.names)
            record = replace(match.record, session=id, budget=self.budget)
            if match.parent and match.parent in self._pager:
                self._open(match.parent, caller, request).fork(id)
            session = self._open(id, caller, request, new_budget=not known or known.budget != self.budget)
            if record != known:
                self._replace(space, match.known, (key := search.key(record.history), record))
        return _Claim(session, space, key, record, match.keeps_rounds)

    def _from_older_store(self, space: str, scope: bytes, request: Request) -> Row | None:
        """Older stores keep unnamed conversations as they do named ones, so only a session's log can vouch for it."""
        with self._store.read(space) as reader:
            rows = NamedSearch(scope, request).held_whole(reader)
        for key, record in rows:
            if record.session in self._pager and vetting.holds_all(request, self._pager.session(record.session)):
                return key, record
        return None

    def _replace(self, space: str, old: Row | None, new: Row) -> None:
        with self._store.write(space) as writer:
            if old:
                if records.get(writer, old[0]) != old[1]:
                    raise _Lost
                writer.delete(old[0])
            writer.put(new[0], msgpack.encode(new[1]))


def _lock_of(session: str) -> threads.Lock:
    return _LOCKS[hash(session) % len(_LOCKS)]


def forget_deleted(pager: Pager) -> None:
    """Remove the hashes that are kept for sessions which no longer exist."""
    store = pager._store
    forget_states(store, pager.sessions)
    rows = {}
    for space in store.spaces(f"{_SPACE}/"):
        with store.read(space) as reader:
            rows[space] = records.scan(reader, b"", limit=None)
    living = set(pager.sessions())  # listed after the rows, so a session that begins meanwhile is safe
    for space in rows:
        with store.write(space) as writer:
            for key, record in rows[space]:
                if record.session not in living and records.get(writer, key) == record:
                    writer.delete(key)


def _new_id(names: Sequence[str]) -> str:
    label = re.sub(r"[^\w-]+", "-", names[0], flags=re.ASCII)[:36].strip("-") if names else ""
    return f"{label or 'chat'}-{secrets.token_hex(6)}"
