"""Memory across sessions: a backend is given each session's messages, and can be searched."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pager.assist.job import Job
from pager.engine.calls import CallFailed
from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.formats import DEFAULT_FORMAT, FORMATS, Message
from pager.log import transitions
from pager.ranges import START, Ranges
from pager.records.message import Entry

TIMEOUT = 15  # seconds
_BATCH = 100


@dataclass(frozen=True)
class Recollection:
    session: str
    text: str
    score: float = 0


class LongTermMemory(Protocol):
    """Either method may be async."""

    def remember(self, session: str, messages: Sequence[Message]) -> None:
        """Take new messages, in Chat Completions form with a `timestamp`. A result also has its `tool_name`."""

    def search(self, query: str, limit: int) -> Sequence[Recollection]:
        """The best matches, best first."""


class NoMemory:
    """The default: it keeps nothing and finds nothing."""

    def remember(self, session: str, messages: Sequence[Message]) -> None:
        pass

    def search(self, query: str, limit: int) -> Sequence[Recollection]:
        return []


class LinkedSessions(NoMemory):
    """Searches the named sessions of a pager. They are already stored, so there is nothing to remember."""

    def __init__(self, pager: Any, ids: Iterable[str]) -> None:
        if isinstance(ids, str):
            raise PagerError("ids must be a list of session ids, not one string")
        self._pager, self._ids = pager, list(dict.fromkeys(ids))

    def search(self, query: str, limit: int) -> Sequence[Recollection]:
        pager = self._pager._blocking() if hasattr(self._pager, "_blocking") else self._pager
        sessions = (pager.session(id, create=False) for id in self._ids if id in pager)
        found = [Recollection(s.id, hit.text, hit.score) for s in sessions for hit in s.search(query, limit)]
        return sorted(found, key=lambda recollection: -recollection.score)[:limit]


def search(engine: Engine, query: str, limit: int) -> list[Recollection] | None:
    """None if the backend failed, which is reported as an event."""
    services, memory = engine.services, engine.extensions.get("memory", NoMemory())
    try:
        found = services.calls.run(memory.search, services.clean(query), limit, timeout=TIMEOUT)
        if not (isinstance(found, Sequence) and all(isinstance(getattr(hit, "text", None), str) for hit in found)):
            raise CallFailed("its search did not return a list of Recollection")
    except CallFailed as error:
        services.degraded(f"session {engine.id!r}: long-term memory failed, as {error}")
        return None
    return [Recollection(str(getattr(hit, "session", "")), hit.text, getattr(hit, "score", 0)) for hit in found[:limit]]


class MirrorJob(Job):
    """Gives each message once, or again if the backend failed or the process died meanwhile."""

    name = "long-term memory"

    def __init__(self, engine: Engine, memory: LongTermMemory) -> None:
        super().__init__(engine, engine.services.mirror)
        self._memory = memory

    def work(self) -> bool:
        engine, reached = self._engine, START
        last, messages = engine.transact(self._claim)
        if not last:
            return False
        try:
            engine.services.calls.run(self._memory.remember, engine.id, messages, timeout=TIMEOUT)
            reached = last
        finally:
            engine.transact(lambda: transitions.release_mirror(engine.log.state, reached))
        return True

    def _claim(self) -> tuple[int | None, list[Message]]:
        log, state = self._engine.log, self._engine.log.state
        new = (state.branch.as_set() & Ranges.between(state.remembered + 1, state.next_id)).spans
        ids = list(range(new[0][0], min(new[0][1], new[0][0] + _BATCH))) if new else []
        if not ids or (state.remembering and time.time() < state.remembering):
            return None, []
        transitions.claim_mirror(state, time.time() + 2 * TIMEOUT)
        return ids[-1], [message for entry in log.entries(ids) for message in self._as_chat(entry)]

    def _as_chat(self, entry: Entry) -> Iterable[Message]:
        log = self._engine.log
        start, stop = entry.page_span
        pages = log.pages(start, stop if len(entry.results) > 1 else start + 1)
        tools = {page.call.id: page.call.tool for page in pages if page.call}
        for message in DEFAULT_FORMAT.write(FORMATS[entry.format].parse(log.message(entry.id))):
            results = DEFAULT_FORMAT.parse(message).results
            named = {"tool_name": tools.get(results[0])} if results else {}
            yield message | named | {"timestamp": entry.sent_at or entry.time}
