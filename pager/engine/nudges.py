"""Nudges: a line at the end of the prompt that asks the agent to compress, as the budget fills."""

from dataclasses import replace as changed

from msgspec.structs import replace

from pager.log.log import Log
from pager.paging.plan import Plan
from pager.paging.snapshot import Snapshot
from pager.ranges import Ranges
from pager.records.quoting import page_range

THRESHOLD = 0.65
_STEP = 0.1  # how much fuller the prompt must get before the next nudge
_RECENT = 6  # messages that a nudge does not suggest


def nudged(log: Log, snapshot: Snapshot, plan: Plan, fill: float | None, tool: str) -> Plan:
    """`plan` itself unless a nudge is due. `fill` is the caller's own measure, which may cost the cache's last part."""
    state, forced = log.state, fill is not None
    fill = (snapshot.budget - snapshot.room + plan.tokens) / snapshot.budget if fill is None else fill
    if fill < (state.config.nudge or THRESHOLD):
        state.nudged = 0
        return plan
    carriers = (item for item in reversed(plan.items) if item.entries and item.parsed.role in ("user", "tool"))
    newest = next((item for item in carriers if snapshot.renderer.format.append_point(item.message)), None)
    if not newest or (state.nudged and fill < state.nudged + _STEP):
        return plan
    if min(newest.entries) < state.first_unshown_id and not (forced or plan.reason):
        return plan
    remark = _remark(log, plan, fill, tool)
    spec = replace(plan.spec, remarks=plan.spec.remarks | {max(newest.entries): remark})
    result = changed(plan, spec=spec, items=snapshot.renderer.items(spec, plan.blocks) or [])
    if result.tokens > snapshot.room:
        return plan
    state.nudged = fill
    log.record("nudge", Ranges(), f"the context is {fill:.0%} full")
    return result


def _remark(log: Log, plan: Plan, fill: float, tool: str) -> str:
    remark = f"the context is {fill:.0%} full. If earlier work is finished, {tool or 'compress'} can replace it with "
    tail = plan.spec.tail
    older = tail.slice(not plan.blocks, len(tail) - _RECENT)
    if not (older and tool):
        return remark + "your summary"
    pages = page_range(log.entry(next(iter(older))).first_page, log.entry(older.last).page_span[1] - 1)
    return remark + f"your summary; {pages} comes before your latest steps"
