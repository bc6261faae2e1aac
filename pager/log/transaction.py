"""One session's rows, with writes held back until they commit together (invariant 7).

A turn is planned outside any transaction, so that a slow one delays no other session. The commit then checks that
nobody else has committed to this session meanwhile.
"""

import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TypeVar

from pager.errors import StoreError
from pager.log import transitions
from pager.log.rows import STATE, end_of, if_sound, pack, unpack
from pager.records.state import State
from pager_backends import BackendError, CommitInDoubt, Store, Writer

T = TypeVar("T")

RECONNECT_TIMEOUT = 20.0  # seconds to wait for a store that went away during a commit


class Conflict(Exception):
    """Another process has changed the session. The work starts again from its state."""


def stored_state(store: Store, space: str) -> State | None:
    """None if it is missing or damaged."""
    with store.read(space) as reader:
        return if_sound(unpack, reader.get(STATE), State)


class Transaction:
    def __init__(self, store: Store, space: str) -> None:
        self.store, self.space = store, space
        self.state = State()
        self._base: bytes | None = None  # the stored state that `state` was read from
        self._unchanged = b""  # that state in today's encoding, which may differ from an older format's
        self._pending: dict[bytes, bytes | None] = {}
        self._order: list[bytes] = []  # the pending keys, sorted when a scan needs them
        self._deletes = False
        self._steps: list[Callable[[Writer], None]] = []

    @property
    def exists(self) -> bool:
        return self._base is not None

    def refresh(self) -> None:
        if (stored := self._state_row()) != self._base:
            self._base, self.state = stored, unpack(stored, State) if stored else State()
            self._unchanged = pack(self.state)

    def _state_row(self) -> bytes | None:
        with self.store.read(self.space) as reader:
            return reader.get(STATE)

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        found = {key: self._pending[key] for key in keys if key in self._pending}
        if missing := [key for key in keys if key not in found]:
            with self.store.read(self.space) as reader:
                found.update(zip(missing, reader.get_many(missing), strict=True))
        return [found[key] for key in keys]

    def required(self, value: T | None, what: str) -> T:
        """A row that the state refers to is missing only if another process has deleted it, or by damage."""
        if value is not None:
            return value
        if self._state_row() != self._base:
            raise Conflict
        raise StoreError(f"the store has lost {what}; try `ctxpager check`")

    def scan(
        self, start: bytes, stop: bytes, *, reverse: bool = False, limit: int | None = None
    ) -> list[tuple[bytes, bytes]]:
        if len(self._order) != len(self._pending):
            self._order = sorted(self._pending)
        own = self._order[bisect_left(self._order, start) : bisect_left(self._order, stop)]
        deleted = [self._pending[key] for key in own].count(None) if self._deletes else 0
        enough = None if limit is None else limit + deleted  # as each deletion may cancel a stored row
        with self.store.read(self.space) as reader:
            stored = dict(reader.scan(start, stop, reverse=reverse, limit=enough))
        rows = stored | {key: self._pending[key] for key in (own[::-1] if reverse else own)[:enough]}
        return [(key, value) for key, value in sorted(rows.items(), reverse=reverse) if value is not None][:limit]

    def put(self, key: bytes, value: bytes) -> None:
        self._pending[key] = value

    def delete(self, key: bytes) -> None:
        self._pending[key] = None
        self._deletes = True

    def table(self, name: bytes) -> list[tuple[bytes, bytes]]:
        return self.scan(name, end_of(name))

    def delete_range(self, start: bytes, stop: bytes) -> None:
        for name, _ in self.scan(start, stop):
            self.delete(name)

    def on_commit(self, step: Callable[[Writer], None]) -> None:
        """Run `step` inside the commit's transaction."""
        self._steps.append(step)

    @property
    def changed(self) -> bool:
        """Whether there is anything to commit. A session that does not exist comes to exist through `create`."""
        try:
            return bool(self._pending or self._steps) or (self.exists and pack(self.state) != self._unchanged)
        except Exception:  # a state that cannot be written is not the stored one, and must not stop its own rollback
            return True

    def create(self) -> None:
        self._pending[STATE] = b""

    def commit(self) -> None:
        if not self.changed:
            return
        mine = transitions.stamp(self.state)
        self._pending[STATE] = encoded = pack(self.state)
        try:
            self._write()
        except CommitInDoubt as doubt:
            self._settle(mine, doubt)
        self._base = self._unchanged = encoded
        self._forget_writes()

    def _write(self) -> None:
        with self.store.write(self.space) as writer:
            if writer.get(STATE) != self._base:
                raise Conflict
            for key, value in self._pending.items():
                if value is None:
                    writer.delete(key)
                else:
                    writer.put(key, value)
            for step in self._steps:
                step(writer)

    def _settle(self, mine: bytes, doubt: CommitInDoubt) -> None:
        """Return if the commit was stored, start the work again if it was not, and raise `doubt` if nobody can tell."""
        deadline = time.monotonic() + RECONNECT_TIMEOUT
        while True:
            try:
                with self.store.write(self.space) as writer:  # unlike a reader, this waits for the commit to end
                    stored = writer.get(STATE)
                break
            except BackendError:
                if time.monotonic() > deadline:
                    raise doubt from None
                time.sleep(0.2)
        state = unpack(stored, State) if stored else State()
        if mine not in state.commits:
            raise Conflict if state.version < self.state.version + transitions.COMMITS_KEPT else doubt

    def rollback(self) -> None:
        self._forget_writes()
        self.state = unpack(self._base, State) if self._base else State()

    def take(self) -> dict[bytes, bytes | None]:
        """Hand over the writes instead of committing them."""
        pending = self._pending
        self._forget_writes()
        return pending

    def _forget_writes(self) -> None:
        self._pending, self._order, self._steps, self._deletes = {}, [], [], False
