"""The journal: timed entries that stay out of the prompt until they are asked for."""

import json
import math
import os
import time as clock
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import islice

from pager import limits
from pager.checks import moment, named, positive
from pager.engine import search
from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.log import tables
from pager.quoting import notice, quoted
from pager.tools.tool import Arguments, argument, tool

When = float | datetime | str  # seconds since the epoch, a datetime or ISO 8601; UTC unless it says otherwise

_KIND_CHARACTERS = 100
_SHOWN = 20


@dataclass(frozen=True)
class JournalEntry:
    time: float
    kind: str
    text: str
    session: str


class Journal:
    """`session.journal`. It includes what the sessions before this one had written."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def append(self, kind: str, text: str, *, time: When | None = None) -> JournalEntry:
        engine = self._engine
        kind = engine.own_text("kind", kind, _KIND_CHARACTERS)
        text = engine.own_text("an entry", text, limits.JOURNAL_ENTRY_CHARACTERS)
        if not (kind and text):
            raise PagerError("a journal entry needs a kind and some text")
        entry = JournalEntry(clock.time() if time is None else moment("time", time), kind, text, engine.id)
        engine.transact(lambda: tables.add_to_journal(engine.log, (entry.time, kind, text)))
        return entry

    def query(
        self,
        *,
        kind: str | None = None,
        text: str | None = None,
        since: When | None = None,
        until: When | None = None,
        last: int | None = None,
    ) -> list[JournalEntry]:
        """The entries of this kind that hold every word of `text`, in any case, in the order of writing."""
        if not all(value is None or isinstance(value, str) for value in (kind, text)):
            raise PagerError("kind and text must be strings")
        start = -math.inf if since is None else moment("since", since)
        stop = math.inf if until is None else moment("until", until)
        words = (text or "").casefold().split()
        found = (
            entry
            for entry in self._newest_first()
            if (not kind or kind.casefold() == entry.kind.casefold())
            and start <= entry.time <= stop
            and all(word in entry.text.casefold() for word in words)
        )
        return list(islice(found, None if last is None else positive("last", last)))[::-1]

    def export(self, path: str | os.PathLike[str]) -> int:
        """Write every entry as a line of JSON, and return how many there were."""
        entries = self.query()
        if not isinstance(path, str | bytes | os.PathLike):
            raise PagerError(f"path must be a path, not {named(path)}")
        try:
            with open(os.fspath(path), "w", encoding="utf-8") as file:
                file.writelines(json.dumps(asdict(entry) | {"time": _iso(entry.time)}) + "\n" for entry in entries)
        except (OSError, TypeError, ValueError) as error:
            raise PagerError(f"cannot write the journal to {path}: {error}") from None
        return len(entries)

    def _newest_first(self) -> Iterator[JournalEntry]:
        stop = 2**39
        for owner, _ in search.ancestry(self._engine):
            while batch := owner.transact(partial(tables.journal_before, owner.log, stop)):
                yield from (JournalEntry(time, kind, text, owner.id) for _, (time, kind, text) in batch)
                stop = batch[-1][0]
            if parent := owner.log.state.parent:
                stop = parent.journal


def _iso(seconds: float, timespec: str = "auto") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=timespec)


@tool(
    "Record an event in your journal, with the time. The journal has no size limit and stays out of your context "
    "until you query it.",
    kind=argument("One word, such as decision, result or error."),
    text=argument(),
    required=("kind", "text"),
)
def context_journal_add(engine: Engine, arguments: Arguments) -> str:
    entry = Journal(engine).append(arguments.get("kind") or "note", arguments.get("text") or "")
    return notice(f"recorded at {_iso(entry.time, 'seconds')}")


@tool(
    "Get the latest journal entries that match, including those of your predecessors.",
    kind=argument(),
    text=argument("Words that an entry must hold."),
    since=argument("A time in ISO 8601."),
    until=argument("A time in ISO 8601."),
)
def context_journal_query(engine: Engine, arguments: Arguments) -> str:
    filters = {name: arguments.get(name) or None for name in ("kind", "text", "since", "until")}
    entries, lines = Journal(engine).query(**filters, last=_SHOWN + 1), list[str]()
    room = 3 * engine.run(Engine.answer_room)  # characters
    for entry in reversed(entries[-_SHOWN:]):
        if lines and len(entry.text) > room:
            break
        lines.insert(0, quoted(f"{_iso(entry.time, 'seconds')} {entry.kind}: {entry.text[:room]}"))
        room = max(0, room - len(lines[0]) - 30)
    if len(lines) < len(entries):
        lines.insert(0, notice("there are earlier entries; narrow the query to see them"))
    return "\n".join(lines) or notice("no entry matches")
