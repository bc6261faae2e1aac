"""What a session's exchanges must remember between requests. It is kept in the store, as hashes."""

from collections.abc import Callable
from typing import Self

import msgspec

from pager.formats.http.codec import Json, hashed
from pager.integrations.request import Request
from pager.session import Session
from pager_backends import Store

_SPACE = "exchanges"
_KEPT = 4096  # entries of each kind; older ones are far behind in the history


class Concession(msgspec.Struct, frozen=True):
    """A budget that was lowered while requests reserved `reply_limit` tokens for the reply."""

    reply_limit: int
    before: int
    after: int


class ExchangeState(msgspec.Struct):
    echoed_text: dict[bytes, list[int]] = {}  # formats/http/echo.py says what an echo is
    echoed_blocks: list[bytes] = []
    refused_thinking: list[bytes] = []  # stays out of every later prompt (A15)
    refused_fields: set[str] = set()  # additions, by their names in additions.py
    concession: Concession | None = None

    @classmethod
    def load(cls, session: Session) -> Self:
        with session._engine.services.store.read(_SPACE) as reader:
            stored = reader.get(hashed(session.id))
        return msgspec.msgpack.decode(stored, type=cls) if stored else cls()

    def save(self, session: Session) -> None:
        self.echoed_text = dict(list(self.echoed_text.items())[-_KEPT:])
        self.echoed_blocks = list(dict.fromkeys(self.echoed_blocks))[-_KEPT:]
        self.refused_thinking = list(dict.fromkeys(self.refused_thinking))[-_KEPT:]
        with session._engine.services.store.write(_SPACE) as writer:
            writer.put(hashed(session.id), msgspec.msgpack.encode(self))

    def without_echoes(self, request: Request) -> list[Json]:
        if not self.echoed_text and not self.echoed_blocks:
            return request.history
        return request.wire.without_echoes(request.history, self.echoed_text, set(self.echoed_blocks))


def forget_states(store: Store, living: Callable[[], list[str]]) -> None:
    """The sessions are listed after the rows, so one that begins meanwhile is safe."""
    with store.read(_SPACE) as reader:
        keys = {key for key, _ in reader.scan(b"\0", b"\xff" * 64)}
    if dead := keys - set(map(hashed, living())):
        with store.write(_SPACE) as writer:
            for key in dead:
                writer.delete(key)
