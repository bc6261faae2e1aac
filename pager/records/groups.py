"""Which messages stay together, and which are the task and the open request.

A *step* is an assistant's turn with the results of its calls. A *group* is a step with the user's messages that follow
it. An eviction cuts only between groups (G4), so that the task, a user message, is always followed by the assistant.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice, takewhile

from pager.formats import FORMATS, Format, Parsed
from pager.ranges import IdSequence, Ranges
from pager.records.message import Call, Entry
from pager.records.view import LogReader

REACH = 512  # how many messages a turn's calls and results may span
_OPENING = 64  # how many messages may precede the task
_USER_RUN = 8  # a longer run of user messages is cut like any other history
_INSERTED = 4  # how many of the newest requests may have been inserted before older ones


def binds(first: Entry, second: Entry) -> bool:
    """Whether two neighbours belong to one step."""
    if second.results:
        return bool(first.calls) or (bool(first.results) and first.role == "tool")
    one_turn = first.role == second.role == "assistant" and FORMATS[second.format].turns_span_messages
    return one_turn or second.continues


def step_of(log: LogReader, branch: IdSequence, id: int) -> list[Entry]:
    """The step that holds this message, or else the message alone."""
    before = list(_bound(log.entries(islice(reversed(branch.through(id)), REACH)), backwards=True))
    onwards = IdSequence.of([id]) + branch.after(id)
    return [*before[:0:-1], *_bound(log.entries(islice(onwards, REACH)), backwards=False)]


def _bound(entries: Iterable[Entry], backwards: bool) -> Iterator[Entry]:
    last = None
    for entry in entries:
        if last and not (binds(entry, last) if backwards else binds(last, entry)):
            return
        yield (last := entry)


def whole_steps(log: LogReader, branch: IdSequence, messages: Ranges) -> Ranges:
    """These messages with all that cannot be parted from them. A step that still awaits results is left out."""
    chosen = messages
    for start, stop in branch.without(branch.as_set() - messages).spans:
        for edge in {start, stop - 1}:
            chosen |= Ranges.of(entry.id for entry in step_of(log, branch, edge))
    newest = step_of(log, branch, branch.last) if branch else []
    waiting = {call.id for entry in newest for call in entry.calls} - {id for entry in newest for id in entry.results}
    return chosen - Ranges.of(entry.id for entry in newest if waiting)


def groups(log: LogReader, ids: IdSequence, format: Format) -> Iterator[list[Entry]]:
    """The groups of a view in this format, newest first. The last one may lack its assistant turn."""
    group: list[Entry] = []
    for entry in log.entries(reversed(ids)):
        if group and _can_part(entry, group[-1], len(group), format):
            yield group[::-1]
            group = []
        group.append(entry)
    if group:
        yield group[::-1]


def _can_part(before: Entry, first: Entry, length: int, format: Format) -> bool:
    """Whether a group of this length can start with the message `first`."""
    if first.role != "assistant":
        return before.role == first.role == "user" and length >= _USER_RUN
    return starts_turn(before, first, format) and not binds(before, first)


def starts_turn(before: Entry | Parsed, message: Entry | Parsed, format: Format) -> bool:
    """Whether an assistant's turn starts with `message`, so that a history can be cut before it."""
    goes_on = message.continues or (before.role == "assistant" and format.turns_span_messages)
    return message.role == "assistant" and not goes_on


def answers(log: LogReader, branch: IdSequence, entry: Entry) -> Iterator[Entry]:
    """The messages that hold the results of this one's calls."""
    waiting = {call.id for call in entry.calls}
    for later in log.entries(islice(branch.after(entry.id), REACH)) if waiting else ():
        waiting -= {call.id for call in later.calls}
        if waiting.intersection(later.results):
            waiting.difference_update(later.results)
            yield later
        if not waiting:
            return


def calls_answered(log: LogReader, before: IdSequence, ids: Collection[str]) -> dict[str, Call]:
    """The calls that results with these ids answer, if they follow `before`."""
    calls: dict[str, Call] = {}
    for entry in log.entries(islice(reversed(before), REACH)) if ids else ():
        calls = {call.id: call for call in entry.calls if call.id in ids} | calls
        if len(calls) == len(ids):
            break
    return calls


def with_reasoning(log: LogReader, branch: IdSequence, entry: Entry) -> Iterator[int]:
    """The message, and the items that it cannot be parted from because either is reasoning (R3)."""
    yield entry.id
    if entry.role != "assistant" or not FORMATS[entry.format].turns_span_messages:
        return
    for later in log.entries(islice(branch.after(entry.id), REACH)) if entry.reasoning else ():
        if later.role == "assistant":
            yield later.id
        if not later.reasoning:
            break
    before = log.entries(islice(reversed(branch.through(entry.id)), 1, REACH))
    yield from (earlier.id for earlier in takewhile(lambda earlier: earlier.reasoning, before))


def find_task(log: LogReader, live: IdSequence) -> tuple[int | None, list[int]]:
    """The first real user message (F8), and the user messages that an agent injected just before it."""
    first, injected = None, list[int]()
    for entry in log.entries(islice(live, _OPENING)):
        if entry.role == "user" and entry.request:
            return entry.id, injected
        if entry.role == "user":
            first = first or entry.id
            injected.append(entry.id)
        elif entry.role != "system":
            injected = []
    return first, []


def open_request(log: LogReader, live: IdSequence) -> int | None:
    """The user's latest message."""
    members = live.as_set()
    ids = islice((id for id, _ in log.requests() if id in members and log.entry(id).request), _INSERTED)
    return max(ids, key=live.rank, default=None)


def always_shown(log: LogReader, live: IdSequence) -> Ranges:
    """The task and the open request (invariant 4)."""
    return Ranges.of(filter(None, [find_task(log, live)[0], open_request(log, live)]))
