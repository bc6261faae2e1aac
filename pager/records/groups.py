"""Which messages stay together, and which always stay."""

from collections.abc import Iterable, Iterator
from itertools import islice

from pager.log.log import Log
from pager.ranges import IdSequence, Ranges
from pager.records.message import Entry

_TURN = 512  # how many messages a turn's calls and results may span


def whole_steps(log: Log, messages: Ranges) -> Ranges:
    """These messages with all that cannot be parted from them. A step that still awaits results is left out."""
    branch, chosen = log.branch(), messages
    for start, stop in branch.without(branch.as_set() - messages).spans:
        for edge in {start, stop - 1}:
            chosen |= Ranges.of(entry.id for entry in step_of(log, branch, edge))
    newest = step_of(log, branch, branch.last) if branch else []
    waiting = {call.id for entry in newest for call in entry.calls} - {id for entry in newest for id in entry.results}
    return chosen - Ranges.of(entry.id for entry in newest if waiting)


def step_of(log: Log, branch: IdSequence, id: int) -> list[Entry]:
    """An assistant's turn with the results of its calls, or else the message alone."""
    before = list(_bound(log.entries(islice(reversed(branch.through(id)), _TURN)), backwards=True))
    onwards = IdSequence.of([id]) + branch.after(id)
    return [*before[:0:-1], *_bound(log.entries(islice(onwards, _TURN)), backwards=False)]


def _bound(entries: Iterable[Entry], backwards: bool) -> Iterator[Entry]:
    last = None
    for entry in entries:
        if last and not (binds(entry, last) if backwards else binds(last, entry)):
            return
        yield (last := entry)


def binds(first: Entry, second: Entry) -> bool:
    """Whether two neighbours belong to one step: an assistant's turn with the results of its calls."""
    if second.results:
        return bool(first.calls) or (bool(first.results) and first.role == "tool")
    one_turn = first.role == second.role == "assistant" and second.format == "responses"
    return one_turn or second.continues


def task_of(log: Log) -> int:
    opening = log.branch().without(log.state.removed_by_caller).slice(0, 64)
    return next((entry.id for entry in log.entries(opening) if entry.request), 0)


def always_shown(log: Log) -> Ranges:
    """The task and the latest request (invariant 4)."""
    live = log.branch().without(log.state.removed_by_caller)
    latest = next((id for id, _ in log.requests() if id in live and log.entry(id).request), 0)
    return Ranges.of([task_of(log), latest])
