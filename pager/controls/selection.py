"""From what a caller names to sets of pages and messages."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from pager import lookup
from pager.controls.wishes import binds
from pager.engine import Engine
from pager.errors import PagerError
from pager.log.log import Log
from pager.options import positive
from pager.paging.pages import Entry
from pager.paging.quoting import page_range
from pager.ranges import Ranges, Trail

Pages = int | str | Iterable[int | str]  # 12, "p12", "p12-p40", "p3, p9-p12", or a list of them

_TURN = 512  # how many messages a turn's calls and results may span


def addressed(pages: Any) -> Ranges:
    named = pages if isinstance(pages, Iterable) and not isinstance(pages, str | bytes) else [pages]
    single = (part for item in named for part in (item.split(",") if isinstance(item, str) else [item]))
    return Ranges.covering(map(lookup.address, single))


def own_pages(engine: Engine, named: Ranges) -> Ranges:
    """A range may run past the pages that exist, but each must hold some."""
    visible = engine.log.visible_pages()
    for start, stop in named.spans:
        if not Ranges(((start, stop),)) & visible:
            raise PagerError(f"session {engine.id!r} has no page {page_range(start, stop - 1)} of its own")
    return named & visible


def messages_of(log: Log, pages: Ranges) -> Ranges:
    ends = ((log.pages(start, start + 1)[0], log.pages(stop - 1, stop)[0]) for start, stop in pages.spans)
    return Ranges.covering((first.message, last.message + 1) for first, last in ends) & log.branch().as_set()


def message_ids(ids: Any) -> Ranges:
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise PagerError(f"ids must be a list of message ids, not {type(ids).__name__}")
    return Ranges.of(positive("a message id", id) for id in ids)


def whole_steps(log: Log, messages: Ranges) -> Ranges:
    """These messages with all that cannot be parted from them. A step that still awaits results is left out."""
    branch, chosen = log.branch(), messages
    for start, stop in branch.without(branch.as_set() - messages).spans:
        for edge in {start, stop - 1}:
            chosen |= Ranges.of(entry.id for entry in step_of(log, branch, edge))
    newest = step_of(log, branch, branch.last) if branch else []
    waiting = {call.id for entry in newest for call in entry.calls} - {id for entry in newest for id in entry.results}
    return chosen - Ranges.of(entry.id for entry in newest if waiting)


def step_of(log: Log, branch: Trail, id: int) -> list[Entry]:
    """An assistant's turn with the results of its calls, or else the message alone."""
    before = list(_bound(log.entries(islice(reversed(branch.through(id)), _TURN)), backwards=True))
    onwards = Trail.of([id]) + branch.after(id)
    return [*before[:0:-1], *_bound(log.entries(islice(onwards, _TURN)), backwards=False)]


def _bound(entries: Iterable[Entry], backwards: bool) -> Iterator[Entry]:
    last = None
    for entry in entries:
        if last and not (binds(entry, last) if backwards else binds(last, entry)):
            return
        yield (last := entry)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def named_ranges(pages: Ranges, most: int = 6) -> str:
    spans = pages.spans if len(pages.spans) <= most else [(pages.spans[0][0], pages.spans[-1][1])]
    return ", ".join(page_range(start, stop - 1) for start, stop in spans)
