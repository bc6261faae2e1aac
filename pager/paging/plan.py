"""Planning one turn: extend the last view if that fits, else evict; then fault in what the request needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from itertools import islice

from msgspec.structs import replace

from pager.errors import BudgetError
from pager.formats.repair import Item
from pager.paging import faults
from pager.paging.keep import KeptMessages, find_task, keep, latest_request, offloaded, with_tail
from pager.paging.memory import remember
from pager.paging.readahead import around_new_edit
from pager.paging.snapshot import Snapshot
from pager.paging.tidy import tidied
from pager.ranges import Ranges
from pager.records.message import Page
from pager.records.state import BRANCHED, OVER_BUDGET
from pager.records.view import Layout, MemoryBlock, ViewSpec, hot_pages, pages_of

_LOWEST_MARK = 0.6  # that the wish for headroom can bring about
_CHAT = 100  # so many messages without a tool call make a conversation a chat


@dataclass(frozen=True)
class Plan:
    spec: ViewSpec
    blocks: tuple[MemoryBlock, ...]
    items: list[Item]
    reason: str = ""  # why this view does not extend the last one
    faulted: tuple[int, ...] = ()

    @property
    def tokens(self) -> int:
        return sum(item.tokens for item in self.items)


def plan_turn(snapshot: Snapshot, last: ViewSpec, stale: str, relevant: Callable[[], Sequence[Page]]) -> Plan:
    """`stale` is a reason why the last layout cannot stand. `relevant` retrieves pages for a new request."""
    blocks = tuple(snapshot.log.block(number) for number in last.layout.blocks)
    plan = (
        _rearranged(snapshot, last, blocks, stale) if stale else _rendered(snapshot, _extended(snapshot, last), blocks)
    )
    if plan and not plan.blocks:
        return plan
    pages = relevant() or _read_ahead(snapshot, last, blocks)
    if plan and (with_faults := _faulted(snapshot, plan, pages, strict=True)):
        return with_faults
    if not stale and (plan := _without_old_faults(snapshot, last, blocks, pages)):
        return plan
    reserve = sum(page.tokens for page in pages)
    plan = _evicted(snapshot, last, blocks, stale or OVER_BUDGET, reserve)
    return _faulted(snapshot, plan, pages, strict=False) or plan


def _read_ahead(snapshot: Snapshot, last: ViewSpec, blocks: Sequence[MemoryBlock]) -> Sequence[Page]:
    pages = around_new_edit(snapshot, last)
    hot = hot_pages(last, blocks, snapshot.log, partly=True) if pages else Ranges()
    return [page for page in pages if page.id not in hot]


def _extended(snapshot: Snapshot, last: ViewSpec) -> ViewSpec:
    spec = with_tail(last, snapshot)
    return offloaded(snapshot, spec, spec.tail.without(last.tail.as_set())) if snapshot.offload else spec


def _rendered(snapshot: Snapshot, spec: ViewSpec, blocks: tuple[MemoryBlock, ...], reason: str = "") -> Plan | None:
    """The plan, if it fits."""
    items = snapshot.renderer.items(spec, blocks, ceiling=1.5 * snapshot.room)
    plan = None if items is None else Plan(spec, blocks, items, reason)
    return plan if plan and plan.tokens <= snapshot.room else None


def _rearranged(snapshot: Snapshot, last: ViewSpec, blocks: tuple[MemoryBlock, ...], reason: str) -> Plan | None:
    """After a change that was asked for, keep as much as can be kept: the last layout, or else everything."""
    if reason == BRANCHED and blocks and _still_stands(snapshot, last.layout, blocks[-1]):
        spec = _extended(snapshot, last)
        branch = pages_of(snapshot.branch.as_set(), snapshot.log)
        kept = {
            id: pages for id, pages in last.faults.items() if id in snapshot.live and all(p in branch for p in pages)
        }
        if plan := _rendered(snapshot, replace(spec, faults=kept), blocks, reason):
            return plan
    task, _ = find_task(snapshot)
    request = latest_request(snapshot)
    omitted = (snapshot.overrides.omitted & snapshot.live.as_set()) - Ranges.of([task, request])
    spec = _extended(snapshot, _fresh(snapshot, last))
    if not (omitted or snapshot.overrides.notes):
        return _rendered(snapshot, spec, (), reason)
    opening = snapshot.live.through(task)
    first = next(iter(opening.without(omitted)), None)
    if first and first != next(iter(snapshot.path_after(0))) and snapshot.log.entry(first).role != "user":
        return None  # the user's first turn has gone, and only an eviction puts the memory block in its place
    spec = with_tail(replace(spec, layout=Layout(opening.without(omitted), task, (), 0, task, omitted)), snapshot)
    spec = tidied(snapshot, KeptMessages(spec, 0, request, ())).spec
    if not (plan := _rendered(snapshot, spec, ())):
        return None
    free = snapshot.room - plan.tokens
    memory = remember(snapshot, KeptMessages(spec, plan.tokens, request, ()), Ranges(), 0, free)
    placeholders = {found.id for found in snapshot.log.summaries() if found.replaces and found.messages & omitted}
    complete = not memory.terse and memory.notes == snapshot.overrides.notes and placeholders <= set(memory.summaries)
    return _rendered(snapshot, _holding(spec, [memory]), (memory,), reason) if complete else None


def _still_stands(snapshot: Snapshot, layout: Layout, memory: MemoryBlock) -> bool:
    """Whether a change of branch has left the cold part, and what the layout keeps of it, as it was."""
    if layout.last_cold not in snapshot.live or not snapshot.live.after(layout.last_cold):
        return False
    kept, tail = (
        layout.kept.as_set() | Ranges.of(filter(None, [layout.inlined_request])),
        snapshot.live.after(layout.last_cold),
    )
    request = latest_request(snapshot)
    shows_request = (
        request in (0, layout.inlined_request)
        or request in tail
        or (request == layout.task and not layout.inlined_request)
    )
    cold, covered = snapshot.branch.as_set() - tail.without(layout.omitted).as_set(), memory.cold | kept
    same_cold = (
        not covered - cold and not cold - covered - snapshot.removed_by_caller
    )  # a reminder that has gone needs no stub
    starts_well = snapshot.log.entry(next(iter(tail))).role == "assistant"
    return same_cold and shows_request and starts_well and not kept - snapshot.live.as_set()


def _fresh(snapshot: Snapshot, last: ViewSpec) -> ViewSpec:
    return ViewSpec(last.format, thinking_stripped=last.thinking_stripped, read_tool=last.read_tool)


def _holding(spec: ViewSpec, blocks: Sequence[MemoryBlock]) -> ViewSpec:
    return replace(spec, layout=replace(spec.layout, blocks=tuple(memory.number for memory in blocks)))


def _without_old_faults(
    snapshot: Snapshot, last: ViewSpec, blocks: tuple[MemoryBlock, ...], pages: Sequence[Page]
) -> Plan | None:
    """The smallest eviction: where the end of the prompt is mostly faulted pages, only they go."""
    if not last.faults:
        return None
    freed = sum(page.tokens for ids in last.faults.values() for id in ids for page in snapshot.log.pages(id, id + 1))
    rewritten = (
        snapshot.log.entry(snapshot.live.last).tokens_before - snapshot.log.entry(min(last.faults)).tokens_before
    )
    if freed < 2 * rewritten:
        return None
    plan = _rendered(snapshot, replace(_extended(snapshot, last), faults={}), blocks, OVER_BUDGET)
    return plan and _faulted(snapshot, plan, pages, strict=True)


def _evicted(snapshot: Snapshot, last: ViewSpec, blocks: tuple[MemoryBlock, ...], reason: str, reserve: int) -> Plan:
    if not any(entry.calls for entry in snapshot.log.entries(islice(reversed(snapshot.live), _CHAT))):
        snapshot = changed(snapshot, settings=snapshot.settings.for_chat())
    resident = hot_pages(last, blocks, snapshot.log, partly=True)
    spec = _fresh(snapshot, last)
    if snapshot.signs_thinking:
        spec = replace(spec, thinking_stripped=snapshot.path.as_set())
    # Sizes are planned from estimates, so a plan can come out too large. Each further try aims lower.
    for room in (snapshot.room - 40, snapshot.room * 0.85 - 40, snapshot.room * 0.6 - 40, snapshot.room * 0.3, 0):
        kept = tidied(snapshot, keep(snapshot, spec, snapshot.settings.tail * snapshot.room, int(room)))
        free = int(room - kept.tokens)
        memory = remember(snapshot, kept, resident, int(min(_aim(snapshot, kept), 0.8 * (free - reserve))), free)
        parts = (memory,) if memory.cold or memory.notes else ()
        if plan := _rendered(snapshot, _holding(kept.spec, parts), parts, reason):
            return plan
    raise BudgetError(f"{snapshot.room:,} tokens are too few to show the task and the newest message")


def _aim(snapshot: Snapshot, kept: KeptMessages) -> float:
    """The memory block's size. A large newest group will be gone by the next eviction, so it does not shrink it."""
    passing = sum(snapshot.renderer.tokens(id, kept.spec) for id in kept.spec.tail)
    lasting = kept.tokens - passing
    mark = min(snapshot.settings.low_mark, max(_LOWEST_MARK, 1 - snapshot.settings.headroom / snapshot.room))
    return mark * (snapshot.room - lasting) - min(passing, 2 * snapshot.settings.tail * snapshot.room)


def _faulted(snapshot: Snapshot, plan: Plan, pages: Sequence[Page], strict: bool) -> Plan | None:
    """Add the cold ones among `pages` to the newest message. Unless `strict`, as many as fit."""
    newest = next((item for item in reversed(plan.items) if item.parsed.role != "system"), None)
    if not (pages and newest and newest.entries and newest.parsed.role in ("user", "tool")):
        return plan
    if not snapshot.renderer.format.append_point(newest.message):
        return plan
    cold = faults.missing(pages, hot_pages(plan.spec, plan.blocks, snapshot.log))
    while cold:
        ids = tuple(sorted(page.id for page in cold))
        spec = replace(plan.spec, faults=plan.spec.faults | {max(newest.entries): ids})
        if faulted := _rendered(snapshot, spec, plan.blocks, plan.reason):
            return changed(faulted, faulted=ids)
        if strict:
            return None
        cold = cold[: len(cold) * 3 // 4]
    return plan
