"""Which messages an eviction keeps as messages (invariant 4)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from pager.paging.anchors import Anchors
from pager.paging.settings import (
    COMPACTION_SHARE,
    INSTRUCTIONS_SHARE,
    LEAST_REQUESTS_SHARE,
    NEWEST_GROUP_SHARE,
    NEWEST_GROUP_SHARE_OF_BUDGET,
    OPENING_SHARE,
    REQUESTS_SHARE,
    RESERVED_SHARE,
    STATEFUL_SHARE,
)
from pager.paging.sizes import Sizes
from pager.paging.snapshot import Snapshot
from pager.ranges import IdSequence, Ranges
from pager.records import statements
from pager.records.groups import find_task, groups, open_request
from pager.records.message import Entry
from pager.records.view import Layout, ViewSpec

_LEAST_MEMORY = 200  # tokens: the smallest full memory block, and the notices around it
_LEAST_CUT = 150  # tokens; less of a message only misleads
_STATEFUL_STEP = 300  # tokens shown of a step that stays only for its state, such as the tools that it loads
_OPENING_WORDS = 300  # tokens; a longer first message is a brief or a document, which the chat is about
_HUGE = 4  # times the room; a message this large is not worth measuring


@dataclass(frozen=True)
class KeptMessages:
    spec: ViewSpec
    tokens: int
    open_request: int | None
    unshown_step: tuple[int, ...] = ()  # the newest group, if it could not be made to fit


class _Wanted(NamedTuple):
    candidates: Sequence[Sequence[int]]  # best first; the messages of each stay or go together
    share: float  # of the room, for all of them
    unbroken: bool = False  # none stays after one that did not fit


def keep(snapshot: Snapshot, spec: ViewSpec, target: int) -> KeptMessages:
    """Keep the task, the open request, the newest group, older groups and what carries state, in `target` tokens."""
    log, live = snapshot.log, snapshot.live
    (task, injected), request = find_task(log, live), open_request(log, live)
    if task and task != request and not injected and _only_opens_a_chat(snapshot, task):
        task = None
    requests = list(dict.fromkeys(filter(None, [task, request])))
    omitted = snapshot.overrides.omitted - Ranges.of(requests)
    anchors = Anchors(snapshot)
    opening, start = anchors.opening(task)
    newest_first = groups(log, live.after(start).without(omitted), snapshot.format)
    newest = _ids(next(newest_first, []))
    for_memory = _LEAST_MEMORY + snapshot.counter.text(snapshot.overrides.all_notes)
    spare = target - min(for_memory, int(target * RESERVED_SHARE))
    compaction, compaction_tokens = _compaction(snapshot, spec, anchors.compaction, spare)
    spare -= compaction_tokens
    sizes = Sizes(snapshot, replace(spec, layout=Layout(compaction=compaction), clips={}))

    def outside(tail: Sequence[int]) -> list[int]:
        return [id for id in requests if id not in tail]

    always = [*outside(newest), *newest]
    sizes.thin_out_images(always, lambda: sizes.takes_images_of(always))

    # The system messages that open the conversation are paid for first, like the preamble.
    needed = sizes.offload_and_measure(newest) + sizes.without_results(outside(newest)) if opening else 0
    for_opening = max(OPENING_SHARE * spare, spare - needed)
    sizes.shrink(opening, for_opening, sizes.offload_and_measure)
    opening = opening if sizes.offload_and_measure(opening) <= for_opening else []
    spare -= sizes.offload_and_measure(opening)

    most = _room_for_newest(snapshot, target, spare, sizes.without_results(outside(newest)))
    tail = newest if _may_follow(snapshot, newest, start) and sizes.fit_group(newest, request, most) else []
    for_requests = min(spare - sizes.offload_and_measure(tail), REQUESTS_SHARE * snapshot.room)
    sizes.shrink(outside(tail), for_requests, sizes.without_results)

    def used() -> int:
        return sizes.offload_and_measure(tail) + sizes.without_results(outside(tail))

    if tail:
        limit = min(spare, snapshot.settings.tail * snapshot.room + sizes.without_results(outside(tail)))
        tail = _older_groups(snapshot, sizes, newest_first, request, limit - used(), always) + tail
    before_tail = live.through(live.before(tail[0])) if tail else live
    paid, wanted = [task, *opening] if task else [], _wanted(sizes, anchors, before_tail, requests, injected)
    in_place = _in_place(snapshot, sizes, wanted, paid, spare - used())
    kept = anchors.in_order([*paid, *in_place], task)

    inlined = None if request in (*kept, *tail) else request
    layout = Layout(IdSequence.of(kept), task, (), inlined, before_tail.last, omitted, compaction=compaction)
    tokens = compaction_tokens + used() + sizes.offload_and_measure([*opening, *in_place])
    clips = {id: clip for id, clip in sizes.spec.clips.items() if id in layout.shown or id in tail}
    spec = snapshot.with_tail(replace(spec, layout=layout, clips=clips))
    return KeptMessages(spec, tokens, request, () if tail else tuple(newest))


def _only_opens_a_chat(snapshot: Snapshot, first: int) -> bool:
    """What the user says of themselves, or asks of all replies, may be corrected, and must not stand for ever.

    An agent whose tools answer in the user's messages makes no calls either, and it does have a task.
    """
    log, entry = snapshot.log, snapshot.log.entry(first)
    if not snapshot.settings.is_chat or entry.tokens > _OPENING_WORDS or Anchors(snapshot).opening(first)[0]:
        return False
    pages, newest = log.pages(*entry.page_span), snapshot.state.next_page
    if any(page.kind != "user" for page in pages) or any(
        page.kind == "output" for page in log.pages(max(1, newest - 64), newest)
    ):
        return False
    return any(statements.is_personal(page.text) or statements.sets_a_rule(page.text) for page in pages)


def _room_for_newest(snapshot: Snapshot, target: int, spare: int, request_tokens: int) -> int:
    """The newest group's share, as far as that leaves room for the task and the open request."""
    clipped_requests = min(request_tokens, int(target * LEAST_REQUESTS_SHARE))
    small_room = min(int(snapshot.working_budget * NEWEST_GROUP_SHARE_OF_BUDGET), spare - request_tokens)
    return min(max(int(snapshot.room * NEWEST_GROUP_SHARE), small_room), spare - clipped_requests)


def _older_groups(
    snapshot: Snapshot,
    sizes: Sizes,
    newest_first: Iterable[Sequence[Entry]],
    request: int | None,
    free: float,
    always: Sequence[int],
) -> list[int]:
    """As many whole groups as fit, in the order of time. The open request is paid for already."""
    kept: list[int] = []
    for group in newest_first:
        too_large = any(entry.tokens > _HUGE * snapshot.room and not sizes.offloads(entry) for entry in group)
        if group[0].role != "assistant" or too_large:
            break
        ids = _ids(group)
        free -= sizes.offload_and_measure(ids) - sizes.without_results([id for id in ids if id == request])
        # Twice as many images must still be legal, or the next few screenshots would bring another eviction.
        if free < 0 or (sizes.images(ids) and not sizes.takes_images_of(2 * list({*ids, *kept, *always}))):
            break
        kept = ids + kept
    return kept


def _compaction(snapshot: Snapshot, spec: ViewSpec, id: int | None, spare: int) -> tuple[int | None, int]:
    """The message whose compaction opens the view, if there is room for that, and its size."""
    tokens = snapshot.renderer.compaction(id, spec).tokens_with(snapshot.preamble.deferred) if id else 0
    return (id, tokens) if tokens <= COMPACTION_SHARE * spare else (None, 0)


def _wanted(
    sizes: Sizes, anchors: Anchors, cold: IdSequence, requests: Sequence[int], injected: Sequence[int]
) -> list[_Wanted]:
    """Old messages that should stay in place, best first (docs/reference/provider-rules.md: R7, A20, G7)."""
    states = list(anchors.states(cold))
    for ids in states:
        sizes.shrink([id for id in ids if id not in requests], _STATEFUL_STEP, sizes.without_tools)
    return [
        _Wanted([[id] for id in anchors.settings(cold.as_set())], STATEFUL_SHARE),
        _Wanted(states, STATEFUL_SHARE),
        # An instruction must not outlive a newer one, which may revoke it. The block quotes those that find no place.
        _Wanted([[id] for id in anchors.instructions(cold.as_set())], INSTRUCTIONS_SHARE, unbroken=True),
        _Wanted([[id] for id in injected], INSTRUCTIONS_SHARE),
    ]


def _in_place(snapshot: Snapshot, sizes: Sizes, wanted: Iterable[_Wanted], paid: Sequence[int], free: int) -> list[int]:
    """The `wanted` messages that fit, cut short if need be, besides those that are `paid` for."""
    kept: list[int] = []
    for candidates, share, unbroken in wanted:
        left = min(free - sizes.offload_and_measure(kept), share * snapshot.room)
        for ids in candidates:
            extra = [id for id in ids if id not in paid and id not in kept]
            if left >= _LEAST_CUT:
                sizes.shrink(extra, left, sizes.offload_and_measure)
            if (tokens := sizes.offload_and_measure(extra)) <= left:
                kept, left = kept + extra, left - tokens
            elif unbroken:
                break
    return kept


def _ids(entries: Iterable[Entry]) -> list[int]:
    return [entry.id for entry in entries]


def _may_follow(snapshot: Snapshot, group: Sequence[int], start: int) -> bool:
    """Results without their assistant turn may follow the task and its opening only if they did in the history."""
    return bool(group) and (snapshot.log.entry(group[0]).role != "tool" or snapshot.live.before(group[0]) == start)
