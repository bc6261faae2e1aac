"""Recording a turn's plan, so that the next view can extend it and any later release can build it again."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from pager.errors import PagerError
from pager.formats.plain import fingerprint
from pager.formats.repair import Item
from pager.log import rows, transitions
from pager.log.log import Log
from pager.log.rows import key, pack, pack_json, unpack, unpack_json
from pager.ranges import START, Ranges, common_prefix
from pager.records.hot import hot_pages
from pager.records.plan import Plan
from pager.records.state import BRANCHED
from pager.records.tally import Tally
from pager.records.view import ELSEWHERE_SECTION, Incoming, ViewSpec, blocks_of, pages_of, placed_pages

READ_AHEAD = "likely to be needed by the next step"


def record_turn(
    log: Log, plan: Plan, preamble_tokens: int, cap: int | None, budget: int | None, factor: float
) -> Ranges:
    """Returns the pages that the plan turns cold."""
    state, evicted = log.state, Ranges()
    if plan.adopts_proposal and state.proposal:
        log.record("advise", state.proposal.pinned | state.proposal.restored, "the hypervisor's proposal")
        transitions.adopt_proposal(state)
    if plan.nudged_at is not None:
        log.record("nudge", Ranges(), f"the context is {plan.nudged_at:.0%} full")
    transitions.settle_turn(state, plan, cap)
    if plan.spec == state.view:
        return evicted
    last, shown, unshown = state.view or ViewSpec(plan.spec.format), state.shown, state.unshown
    for block in (*plan.blocks, plan.fault_block):
        if block and block.number >= state.next_block:
            log.put_block(block)
    transitions.record_view(state, plan, preamble_tokens)
    log.transaction.put(key(rows.TURN, state.turn), pack(replace(plan.spec, budget=budget, factor=factor)))
    for id, _ in plan.spec.variants.items() - last.variants.items():
        put_variant(log, id, plan.variants[id])
    if plan.reason:
        evicted = _record_eviction(log, plan, last, unshown)
    if plan.fault_block and plan.fault_block.section(ELSEWHERE_SECTION):
        log.record("fault", Ranges(), "the user said something relevant in another session")
    if plan.fault_block:
        log.count(Tally(faults=1))
    if plan.faulted:
        asked = any(log.entry(id).request for id in plan.spec.faults.keys() - last.faults.keys())
        log.record("fault", Ranges.of(plan.faulted), "relevant to the new request" if asked else READ_AHEAD)
        transitions.note_recall(state, plan.faulted)
    if state.paged:
        _link(log, plan.items, common_prefix(state.shown, shown))
    return evicted


def _record_eviction(log: Log, plan: Plan, last: ViewSpec, unshown: Ranges) -> Ranges:
    before = placed_pages(last, blocks_of(last, log), log) | pages_of(unshown, log)
    evicted = (before & log.state.visible_pages) - placed_pages(plan.spec, plan.blocks, log)
    evicted -= hot_pages(plan, log, among=evicted)  # such as the ends of a message that is cut
    layout_stands = plan.reason == BRANCHED and plan.spec.layout == last.layout
    if layout_stands:  # what has gone, the caller has removed
        evicted -= pages_of(log.state.removed_by_caller & last.tail.as_set(), log)
    if evicted or ((plan.blocks or last.layout.blocks) and not layout_stands):
        log.record("evict", evicted, plan.reason)
        log.count(Tally(evictions=1))
    return evicted


def _link(log: Log, items: Sequence[Item], start: int) -> None:
    """Leave a way to recognise this view if it comes back as a history: a link wherever it departs from the log."""
    chain, reached, links, live = b"", START, {}, log.state.live
    for index, item in enumerate(items):
        before, reached = reached, item.entries[-1] if item.entries else reached
        if index >= start and (item.altered or reached in log.state.edits or live.before(item.entries[0]) != before):
            links[index] = reached
    if len(items) - 1 in links or (items and reached != live.last):
        links[len(items) - 1] = live.last
    for index, item in enumerate(items[: max(links, default=-1) + 1]):
        chain = fingerprint(chain + item.digest)
        if index in links:
            log.transaction.put(rows.LINK + chain, links[index].to_bytes(5))


def stored_spec(log: Log, turn: int) -> ViewSpec:
    """A past view, less the messages that have been dropped since."""
    data = log.transaction.get(key(rows.TURN, turn)) if 0 < turn <= log.state.turn else None
    if not data:
        raise PagerError(f"there is no turn {turn}; this session has had {log.state.turn}")
    spec, dropped = unpack(data, ViewSpec), log.state.dropped
    named = {name: getattr(spec.layout, name) for name in ("task", "inlined_request", "compaction")}
    gone = {name: None for name, id in named.items() if id and id in dropped}
    layout = replace(spec.layout, kept=spec.layout.kept.without(dropped), **gone)
    gaps = spec.gaps | Ranges.of(stop for _, stop in dropped.spans)
    return replace(spec, layout=layout, tail=spec.tail.without(dropped), gaps=gaps)


def stored_specs(log: Log) -> Iterator[ViewSpec]:
    return (unpack(data, ViewSpec) for _, data in log.transaction.table(rows.TURN))


def put_variant(log: Log, id: int, variant: Incoming) -> None:
    log.transaction.put(key(rows.VARIANT, id, variant.digest), pack_json(variant.message))


def stored_variants(log: Log, digests: Mapping[int, bytes]) -> dict[int, Incoming]:
    """Those of these wordings that have not been dropped."""
    stored = {id: log.transaction.get(key(rows.VARIANT, id, digest)) for id, digest in digests.items()}
    return {id: Incoming(unpack_json(data), digests[id]) for id, data in stored.items() if data}
