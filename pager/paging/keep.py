"""Which messages an eviction keeps as messages (invariant 4)."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from msgspec.structs import replace

from pager.paging.settings import (
    INSTRUCTIONS_SHARE,
    LEAST_REQUESTS_SHARE,
    NEWEST_GROUP_SHARE,
    NEWEST_GROUP_SHARE_OF_BUDGET,
    REQUESTS_SHARE,
    RESERVED_SHARE,
    STATEFUL_SHARE,
)
from pager.paging.sizes import Sizes
from pager.paging.snapshot import Snapshot
from pager.ranges import START, IdSequence, Ranges
from pager.records.conventions import has_reminder
from pager.records.groups import find_task, groups, open_request
from pager.records.message import Entry
from pager.records.view import Layout, LogReader, ViewSpec

_LEAST_MEMORY = 200  # tokens: the smallest full memory block, and the notices around it
_NEAR = 64  # how many messages may belong with one that carries state
_HUGE = 4  # times the room; a message this large is not worth measuring


@dataclass(frozen=True)
class KeptMessages:
    spec: ViewSpec
    tokens: int
    open_request: int | None
    unshown_step: tuple[int, ...] = ()  # the newest group, if it could not be made to fit


def keep(snapshot: Snapshot, spec: ViewSpec, target: int) -> KeptMessages:
    """Keep the task, the open request, the newest group, older groups and what carries state, in `target` tokens."""
    log, live = snapshot.log, snapshot.live
    (task, injected), request = find_task(log, live), open_request(log, live)
    requests = list(dict.fromkeys(filter(None, [task, request])))
    omitted = snapshot.overrides.omitted - Ranges.of(requests)
    newest_first = groups(log, live.after(task or START).without(omitted), snapshot.format)
    newest = _ids(next(newest_first, []))
    for_memory = _LEAST_MEMORY + snapshot.counter.text(snapshot.overrides.all_notes)
    spare = target - min(for_memory, int(target * RESERVED_SHARE))
    sizes = Sizes(snapshot, replace(spec, clips={}))

    def outside(tail: Sequence[int]) -> list[int]:
        return [id for id in requests if id not in tail]

    most = _room_for_newest(snapshot, target, spare, sizes.without_results(outside(newest)))
    tail = newest if _may_follow_the_task(snapshot, newest, task) and sizes.fit_group(newest, request, most) else []
    for_requests = min(spare - sizes.offload_and_measure(tail), REQUESTS_SHARE * snapshot.room)
    sizes.shrink(outside(tail), for_requests, sizes.without_results)

    def used() -> int:
        return sizes.offload_and_measure(tail) + sizes.without_results(outside(tail))

    if tail:
        limit = min(spare, snapshot.settings.tail * snapshot.room + sizes.without_results(outside(tail)))
        tail = _older_groups(snapshot, sizes, newest_first, request, limit - used()) + tail
    before_tail = live.through(live.before(tail[0])) if tail else live
    in_place = _in_place(snapshot, sizes, _stateful_messages(snapshot, before_tail, injected), task, spare - used())
    kept = sorted(filter(None, [task, *in_place]), key=before_tail.rank)

    inlined = None if request in (*kept, *tail) else request
    layout = Layout(IdSequence.of(kept), task, (), inlined, before_tail.last, omitted)
    tokens = used() + sizes.offload_and_measure(in_place)
    clips = {id: clip for id, clip in sizes.spec.clips.items() if id in layout.shown or id in tail}
    spec = snapshot.with_tail(replace(spec, layout=layout, clips=clips))
    return KeptMessages(spec, tokens, request, () if tail else tuple(newest))


def _room_for_newest(snapshot: Snapshot, target: int, spare: int, request_tokens: int) -> int:
    """The newest group's share, as far as that leaves room for the task and the open request."""
    clipped_requests = min(request_tokens, int(target * LEAST_REQUESTS_SHARE))
    small_room = min(int(snapshot.budget * NEWEST_GROUP_SHARE_OF_BUDGET), spare - request_tokens)
    return min(max(int(snapshot.room * NEWEST_GROUP_SHARE), small_room), spare - clipped_requests)


def _older_groups(
    snapshot: Snapshot, sizes: Sizes, newest_first: Iterable[Sequence[Entry]], request: int | None, free: float
) -> list[int]:
    """As many whole groups as fit, in the order of time. The open request is paid for already."""
    kept: list[int] = []
    for group in newest_first:
        too_large = any(entry.tokens > _HUGE * snapshot.room and not sizes.offloads(entry) for entry in group)
        if group[0].role != "assistant" or too_large:
            break
        ids = _ids(group)
        free -= sizes.offload_and_measure(ids) - sizes.without_results([id for id in ids if id == request])
        if free < 0:
            break
        kept = ids + kept
    return kept


def _in_place(
    snapshot: Snapshot, sizes: Sizes, wanted: Iterable[tuple[list[int], float]], task: int | None, free: int
) -> list[int]:
    """The `wanted` messages that fit. Each comes with the share that it and all those before it may take."""
    kept: list[int] = []
    for ids, share in wanted:
        extra = [id for id in ids if id != task and id not in kept]
        allowance = min(free, share * snapshot.room) - sizes.offload_and_measure(kept)
        if sum(entry.tokens for entry in snapshot.log.entries(extra)) <= allowance:
            kept += extra
    return kept


def _ids(entries: Iterable[Entry]) -> list[int]:
    return [entry.id for entry in entries]


def _may_follow_the_task(snapshot: Snapshot, group: Sequence[int], task: int | None) -> bool:
    """Results without their assistant turn may do so only if they did in the history."""
    return bool(group) and (
        snapshot.log.entry(group[0]).role != "tool" or snapshot.live.before(group[0]) == (task or START)
    )


def _stateful_messages(
    snapshot: Snapshot, cold: IdSequence, injected: Sequence[int]
) -> Iterator[tuple[list[int], float]]:
    """Old messages that should stay in place, best first (docs/reference/provider-rules.md: R7, A20, G7)."""
    log, members = snapshot.log, cold.as_set()
    anchors = list(log.entries(id for id in log.anchors() if id in members))
    for entry in _distinct(entry for entry in anchors if entry.stateful and entry.format == snapshot.format.name):
        yield _with_neighbours(snapshot, entry, cold), STATEFUL_SHARE
    yield from (([id], INSTRUCTIONS_SHARE) for id in injected)
    for entry in _distinct(anchors) if snapshot.format.system_in_messages else ():  # else the block quotes them
        if not (entry.stateful or is_reminder(log, entry)):
            yield [entry.id], INSTRUCTIONS_SHARE


def is_reminder(log: LogReader, entry: Entry) -> bool:
    return any(has_reminder(page.text) for page in log.pages(entry.first_page, entry.first_page + 1))


def _distinct(entries: Iterable[Entry]) -> Iterator[Entry]:
    seen = set()
    for entry in entries:
        if entry.digest not in seen:
            seen.add(entry.digest)
            yield entry


def _with_neighbours(snapshot: Snapshot, entry: Entry, cold: IdSequence) -> list[int]:
    """A message that carries state, with what a provider wants beside it."""
    log, position = snapshot.log, len(cold.through(entry.id))
    if snapshot.format.results_share_a_message:  # roles alternate, so it needs its whole group
        nearby = groups(log, cold.slice(position - _NEAR, position + _NEAR), snapshot.format)
        group = next(group for group in nearby if entry in group)
        return _ids(group) if group[0].role == "assistant" else []
    earlier = log.entries(reversed(cold.slice(position - _NEAR, position)))
    return _ids(takewhile(lambda entry: entry.stateful or entry.reasoning, earlier))  # its call and reasoning (R3)
