"""The last touches to a plan, which depend on the whole view: a nudge, invalid thinking, and the caller's wordings."""

from dataclasses import replace as changed

from msgspec.structs import replace

from pager.notices import REDACTED
from pager.paging.settings import NUDGE_THRESHOLD
from pager.paging.snapshot import Snapshot
from pager.quoting import page_range
from pager.ranges import Ranges, common_prefix
from pager.records.plan import Plan
from pager.records.state import EDITED
from pager.records.view import UNCUT, ViewSpec

_NUDGE_STEP = 0.1  # how much fuller the prompt must get before the next nudge
_RECENT = 6  # messages that a nudge does not suggest


def finish(snapshot: Snapshot, plan: Plan) -> Plan:
    plan = changed(plan, adopts_proposal=snapshot.adopts_proposal)
    if snapshot.state.amended:
        plan = changed(plan, reason=plan.reason or EDITED)
    if snapshot.state.config.nudge or snapshot.options.fill is not None:
        plan = _nudged(snapshot, plan)
    return _with_variants(snapshot, _without_invalid_thinking(snapshot, plan))


def _rendered(snapshot: Snapshot, plan: Plan, spec: ViewSpec) -> Plan:
    return changed(plan, spec=spec, items=snapshot.renderer.items(spec, plan.blocks, plan.fault_block) or [])


def _nudged(snapshot: Snapshot, plan: Plan) -> Plan:
    """Ask the agent to compress, as the budget fills. Only a caller's own measure may cost the cache's last part."""
    state, given = snapshot.state, snapshot.options.fill
    fill = (snapshot.preamble.tokens + plan.tokens) / snapshot.budget if given is None else given
    if fill < (state.config.nudge or NUDGE_THRESHOLD):
        return changed(plan, ends_nudging=True)
    own = (item for item in reversed(plan.items) if item.entries and item.parsed.role in ("user", "tool"))
    newest = next((item for item in own if snapshot.format.append_point(item.message)), None)
    if not newest or (state.nudged and fill < state.nudged + _NUDGE_STEP):
        return plan
    if min(newest.entries) < state.first_unshown_id and given is None and not plan.reason:
        return plan
    nudged = _rendered(snapshot, plan, plan.spec.with_remark(max(newest.entries), _nudge(snapshot, plan, fill)))
    return changed(nudged, nudged_at=fill) if nudged.tokens <= snapshot.limit else plan


def _nudge(snapshot: Snapshot, plan: Plan, fill: float) -> str:
    log, tool, tail = snapshot.log, snapshot.preamble.compress_tool, plan.spec.tail
    text = f"the context is {fill:.0%} full. If earlier work is finished, {tool or 'compress'} can replace it with "
    older = tail.slice(0 if plan.blocks else 1, len(tail) - _RECENT)  # without a block, the tail starts with the task
    if not (older and tool):
        return text + "your summary"
    pages = page_range(log.entry(next(iter(older))).first_page, log.entry(older.last).page_span[1] - 1)
    return text + f"your summary; {pages} comes before your latest steps"


def _without_invalid_thinking(snapshot: Snapshot, plan: Plan) -> Plan:
    """Signed thinking is valid only after exactly what the provider was sent before it (A10, A15)."""
    state, redacts = snapshot.state, snapshot.redacts
    may_differ = state.paged or plan.reason or redacts or any(item.altered for item in plan.items)
    if not (snapshot.signs_thinking and may_differ):
        return plan
    same = common_prefix(tuple(item.digest for item in plan.items), state.shown)
    edited = same < len(state.shown) or (redacts and not state.turn and REDACTED in str(snapshot.preamble.system))
    invalid: list[int] = []
    for item in plan.items[same:]:
        if item.parsed.thinks:
            edited = edited or item.entries[0] < state.first_unshown_id
            invalid += item.entries if edited else ()
        edited = edited or item.altered or (redacts and any(REDACTED in part.text for part in item.parsed.parts))
    if not invalid:
        return plan
    return _rendered(
        snapshot, plan, replace(plan.spec, thinking_stripped=plan.spec.thinking_stripped | Ranges.of(invalid))
    )


def _with_variants(snapshot: Snapshot, plan: Plan) -> Plan:
    """Note the messages that the view shows in other words than the stored ones, and its preamble."""
    sent = snapshot.renderer.sent
    shown = (id for item in plan.items for id in item.entries) if sent else ()
    variants = {id: sent[id] for id in shown if id in sent and sent[id].digest != snapshot.log.entry(id).digest}
    digests = {id: variant.digest for id, variant in variants.items()}
    edited = [id for id, digest in snapshot.state.edits.items() if digests.get(id) == digest]
    clips = dict.fromkeys(edited, UNCUT) | plan.spec.clips
    spec = replace(plan.spec, variants=digests, clips=clips, preamble=snapshot.preamble.keys)
    return changed(plan, spec=spec, variants=variants)
