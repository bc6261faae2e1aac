"""Planning one view: extend the last if that fits, else evict; and fault in what the request needs."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from pager.paging import elsewhere, faults
from pager.paging.anchors import Anchors
from pager.paging.compacted import with_originals_named
from pager.paging.keep import KeptMessages, keep
from pager.paging.memory import LEAST_FULL_BLOCK, build_blocks
from pager.paging.memory.draft import Draft
from pager.paging.overrides import capped, overrides_of
from pager.paging.policies.policy import Policy
from pager.paging.preamble import Preamble
from pager.paging.readahead import read_ahead
from pager.paging.remarks import with_changes_of_date
from pager.paging.render import Renderer
from pager.paging.rent import working_room
from pager.paging.settings import FILLED_SHARE, LOWEST_MARK, RECALL, SHRINKING_TRIES
from pager.paging.sizes import offloaded
from pager.paging.snapshot import Snapshot, ViewOptions
from pager.paging.story import Reading
from pager.paging.tidy import tidied
from pager.ranges import START, Ranges
from pager.records.groups import always_shown, find_task, open_request
from pager.records.message import Page
from pager.records.plan import Plan
from pager.records.state import BRANCHED, CACHE_EXPIRED, State
from pager.records.view import Layout, LogReader, MemoryBlock, ViewSpec, blocks_of, pages_in, pages_of, placed_pages

OVER_BUDGET = "the prompt outgrew the budget"
_SLACK = 40  # tokens for the notices that repairs and the end of the memory block add
_HOPELESS = 1.5  # times the room; rendering gives up on a view that is this large before its repair
_UNREAD = 8  # times the room; what precedes a compaction takes none, but a turn's cost must stay bounded


def take_snapshot(
    state: State,
    log: LogReader,
    renderer: Renderer,
    reading: Reading,
    policy: Policy,
    preamble: Preamble,
    options: ViewOptions,
    budget: int,
    notices: bytes,
    redacts: bool = False,
    factor: float = 1.0,
    cache_lapsed: bool = False,
) -> Snapshot:
    over_cap, stale = capped(state, log, options.cap)
    last, settings = state.amended or state.view, RECALL[state.config.recall]
    could_be_better = bool((last and last.layout.blocks) or state.proposal) and state.next_id > state.first_unshown_id
    cache_is_lost = options.cache == "expired" or (options.cache == "none" and faults.new_request(state, log))
    working_budget = min(budget, preamble.tokens + working_room(state, log)) if state.config.auto else budget
    return Snapshot(
        state=state,
        log=log,
        renderer=renderer,
        reading=reading,
        counter=renderer.counter,
        policy=policy,
        preamble=preamble,
        options=options,
        budget=budget,
        working_budget=working_budget,
        cache_is_lost=bool(cache_is_lost) or cache_lapsed,
        settings=settings.without_cache() if options.cache == "none" else settings,
        overrides=overrides_of(state, working_budget, over_cap, bool(preamble.compress_tool)),
        stale=stale or state.stale or (CACHE_EXPIRED if could_be_better and cache_is_lost else ""),
        notices=notices,
        redacts=redacts,
        factor=factor,
    )


def extend(snapshot: Snapshot) -> Plan | None:
    """The last view with the new messages after it, if that fits."""
    last, removed = snapshot.last, snapshot.state.removed_by_caller
    spec = _extended(snapshot, last)
    if removed and not last.layout.blocks and removed & last.tail.as_set():
        spec = with_originals_named(snapshot, spec)
    return _if_it_fits(snapshot, spec, blocks_of(last, snapshot.log))


def make_room(snapshot: Snapshot, extended: Plan | None, relevant: Sequence[Page]) -> Plan | None:
    """A plan that fits and has the `relevant` pages hot: the `extended` one if that can be, else an eviction."""
    pages = faults.with_edits(snapshot, relevant) or read_ahead(snapshot)
    if relevant:
        pages = faults.with_images(snapshot, pages)
    if extended and (plan := _with_faults(snapshot, extended, pages)):
        return plan
    if not snapshot.stale and (plan := _without_old_faults(snapshot, pages)):
        return plan
    reserve = sum(page.tokens for page in pages) + sum(each.page.tokens for each in snapshot.recollected)
    if not (plan := evict(snapshot, reserve)):
        return None
    cold = faults.cold_among(pages, plan, snapshot.log)
    while not (with_pages := _with_faults(snapshot, plan, cold)) and cold:
        cold = cold[: len(cold) * 3 // 4]  # the least relevant go
    return with_pages or plan


def evict(snapshot: Snapshot, reserve: int = 0) -> Plan | None:
    """Lay the view out anew, down to the low mark, with `reserve` tokens free for faults. None if nothing fits."""
    log, spec = snapshot.log, _fresh(snapshot)
    snapshot = dataclasses.replace(snapshot, settings=snapshot.eviction_settings)
    if snapshot.signs_thinking:
        spec = replace(spec, thinking_stripped=snapshot.state.path.as_set())
    resident = placed_pages(snapshot.last, blocks_of(snapshot.last, log), log, partly=True)
    for share in SHRINKING_TRIES:
        slack = _SLACK if share > 0.5 else 0  # the last tries are for tiny budgets, which cannot spare it
        target = snapshot.room * share - slack
        kept = tidied(snapshot, keep(snapshot, spec, int(target)))
        free = int(target - kept.tokens)
        aim = int(min(_up_to_low_mark(snapshot, kept), FILLED_SHARE * (free - reserve)))
        blocks = build_blocks(Draft(snapshot, kept, resident, aim, free))
        blocks = blocks if blocks[0].cold or blocks[0].section("notes") else ()
        if plan := _if_it_fits(snapshot, _holding(snapshot, kept.spec, blocks), blocks, snapshot.stale or OVER_BUDGET):
            return plan
    return None


def _up_to_low_mark(snapshot: Snapshot, kept: KeptMessages) -> float:
    """The size of a memory block that fills the view to the low mark."""
    settings, room = snapshot.settings, snapshot.room
    tail_tokens = sum(snapshot.renderer.tokens(id, kept.spec) for id in kept.spec.tail)
    fixed_tokens = kept.tokens - tail_tokens
    mark = min(settings.low_mark, max(LOWEST_MARK, 1 - settings.headroom / room))
    # A large newest group will be gone by the next eviction, so a tail counts for twice its share at most.
    return mark * (room - fixed_tokens) - min(tail_tokens, 2 * settings.tail * room)


def _fresh(snapshot: Snapshot) -> ViewSpec:
    return replace(snapshot.blank_spec(), thinking_stripped=snapshot.last.thinking_stripped)


def _extended(snapshot: Snapshot, last: ViewSpec) -> ViewSpec:
    spec = snapshot.with_tail(last)
    new = spec.tail.without(last.tail.as_set())
    spec = with_changes_of_date(snapshot, spec, new) if spec.layout.blocks else spec
    return offloaded(snapshot, spec, new) if snapshot.state.config.offload else spec


def _holding(snapshot: Snapshot, spec: ViewSpec, blocks: Sequence[MemoryBlock]) -> ViewSpec:
    layout = replace(
        spec.layout, blocks=tuple(block.number for block in blocks), request_after=1 if blocks[1:] else None
    )
    return with_changes_of_date(snapshot, replace(spec, layout=layout), spec.tail if blocks else ())


def _if_it_fits(
    snapshot: Snapshot,
    spec: ViewSpec,
    blocks: tuple[MemoryBlock, ...],
    reason: str = "",
    fault_block: MemoryBlock | None = None,
) -> Plan | None:
    items = snapshot.renderer.items(spec, blocks, fault_block, ceiling=_HOPELESS * snapshot.limit)
    if items is None or sum(item.tokens for item in items) > _UNREAD * snapshot.limit:
        return None
    if not snapshot.takes_images_of(items):
        return None
    deferred, factor = snapshot.preamble.deferred, snapshot.factor
    plan = Plan(spec, blocks, items, reason, fault_block=fault_block, deferred=deferred, factor=factor)
    return plan if plan.tokens <= snapshot.limit else None


def rearrange(snapshot: Snapshot) -> Plan | None:
    """After a change that was asked for, keep as much as can be kept: the last layout, or else everything."""
    log, last, reason = snapshot.log, snapshot.last, snapshot.stale
    blocks = blocks_of(last, log)
    if reason == BRANCHED and blocks and _still_stands(snapshot, last.layout, blocks[-1]):
        on_branch = pages_of(snapshot.branch.as_set(), log)
        intact = [id for id, pages in last.faults.items() if id in snapshot.live and not Ranges.of(pages) - on_branch]
        if plan := _if_it_fits(snapshot, _extended(snapshot, last).with_faults_of(intact), blocks, reason):
            return plan
    omitted = (snapshot.overrides.omitted & snapshot.live.as_set()) - always_shown(log, snapshot.live)
    if blocks:  # under "auto", what has been evicted does not all come back just because the ceiling would allow it
        snapshot = dataclasses.replace(snapshot, budget=snapshot.working_budget)
    spec = _extended(snapshot, _fresh(snapshot))
    if omitted or snapshot.overrides.all_notes:
        return _with_small_block(snapshot, spec, omitted)
    return _if_it_fits(snapshot, with_originals_named(snapshot, spec), (), reason)


def _with_small_block(snapshot: Snapshot, spec: ViewSpec, omitted: Ranges) -> Plan | None:
    """All but the `omitted` messages, and a memory block with the notes and what stands for those."""
    log, live, state = snapshot.log, snapshot.live, snapshot.state
    if Anchors(snapshot).needs_eviction(omitted):
        return None
    task, _ = find_task(log, live)
    opening = live.through(task or START).without(omitted)
    first = next(iter(opening), None)
    if first and first != next(iter(state.path.without(state.removed_by_caller))) and log.entry(first).role != "user":
        return None  # the user's first turn has gone, and only an eviction puts the memory block in its place
    spec = snapshot.with_tail(replace(spec, layout=Layout(opening, task, last_cold=task or START, omitted=omitted)))
    kept = tidied(snapshot, KeptMessages(spec, 0, open_request(log, live)))
    if not (plan := _if_it_fits(snapshot, kept.spec, ())) or (free := snapshot.limit - plan.tokens) < LEAST_FULL_BLOCK:
        return None
    [block] = build_blocks(Draft(snapshot, kept, Ranges(), 0, free))
    placeholders = {summary.id for summary in log.summaries() if summary.replaces and summary.messages & omitted}
    lacks_notes = snapshot.overrides.all_notes and not block.section("notes")
    if lacks_notes or not placeholders <= {piece.summary for piece in block.pieces}:
        return None
    return _if_it_fits(snapshot, _holding(snapshot, kept.spec, [block]), (block,), snapshot.stale)


def _still_stands(snapshot: Snapshot, layout: Layout, block: MemoryBlock) -> bool:
    """Whether a change of branch has left the cold part, and what the layout keeps of it, as it was."""
    live = snapshot.live
    if layout.last_cold not in live or not (tail := live.after(layout.last_cold)):
        return False
    if layout.compaction != Anchors(snapshot).compaction:
        return False
    request, kept = open_request(snapshot.log, live), layout.shown.as_set()
    shows_request = request is None or request in tail or request == (layout.inlined_request or layout.task)
    cold, covered = snapshot.branch.as_set() - tail.without(layout.omitted).as_set(), block.cold | kept
    # A reminder that has gone needs no stub.
    same_cold = not covered - cold and not cold - covered - snapshot.state.removed_by_caller
    starts_well = snapshot.log.entry(next(iter(tail))).role == "assistant"
    return same_cold and shows_request and starts_well and not kept - live.as_set()


def _without_old_faults(snapshot: Snapshot, pages: Sequence[Page]) -> Plan | None:
    """Instead of an eviction: where the end of the prompt is mostly faulted pages, only they go."""
    log, last = snapshot.log, snapshot.last
    if not last.faults:
        return None
    freed = sum(page.tokens for ids in last.faults.values() for page in pages_in(Ranges.of(ids), log))
    rewritten = log.entry(snapshot.live.last).tokens_before - log.entry(min(last.faults)).tokens_before
    if freed < 2 * rewritten:
        return None
    plan = _if_it_fits(snapshot, _extended(snapshot, last).with_faults_of(()), blocks_of(last, log), OVER_BUDGET)
    return plan and _with_faults(snapshot, plan, pages)


def _with_faults(snapshot: Snapshot, plan: Plan, pages: Sequence[Page]) -> Plan | None:
    """The plan with the cold ones among `pages` added to the newest message, if they fit."""
    newest = next((item for item in reversed(plan.items) if item.parsed.role != "system"), None)
    others = elsewhere.unquoted(snapshot.recollected, plan.spec, snapshot.log)
    if not ((pages or others) and newest and newest.entries and newest.parsed.role in ("user", "tool")):
        return plan
    cold = sorted(faults.cold_among(pages, plan, snapshot.log), key=lambda page: page.id)
    if newest.parsed.results and not snapshot.format.images_in_results:
        cold = [page for page in cold if page.kind != "media"]
    if not ((cold or others) and snapshot.format.append_point(newest.message)):
        return plan
    message, ids, spec = max(newest.entries), tuple(page.id for page in cold), plan.spec
    number = max([snapshot.state.next_block, *(n + 1 for n in spec.layout.blocks)])
    block = faults.fault_block(number, cold, others, snapshot)
    spec = replace(spec, faults=spec.faults | {message: ids}, fault_blocks=spec.fault_blocks | {message: block.number})
    with_pages = _if_it_fits(snapshot, spec, plan.blocks, plan.reason, block)
    return with_pages and dataclasses.replace(with_pages, faulted=ids)
