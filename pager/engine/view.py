"""A plan as the View that a caller gets."""

import math

from pager.engine.engine import Engine
from pager.formats import FORMATS
from pager.formats.base import BlockIndex, KnownRequest, Marking
from pager.formats.plain import copy
from pager.paging.preamble import Preamble
from pager.paging.render import Renderer
from pager.ranges import Ranges
from pager.records.plan import Plan
from pager.values import View


def view_of(
    engine: Engine, plan: Plan, preamble: Preamble, turn: int, evicted: Ranges, mark_cache: bool | KnownRequest = False
) -> View:
    state, format = engine.log.state, FORMATS[plan.spec.format]
    head, system, tools = copy([preamble.messages, preamble.system, preamble.tools])
    messages = [format.sendable(item.message) for item in plan.items]
    marking = _marking(engine, plan, mark_cache) if mark_cache else None
    format.set_cache_markers(messages, system, tools, marking)
    summaries = {piece.summary for block in plan.blocks for piece in block.pieces} if state.placeholders else set()
    return View(
        messages=head + messages,
        system=system,
        tools=tools,
        tokens=math.ceil((preamble.tokens + plan.tokens) * engine.factor()),
        evicted=list(evicted),
        faulted=list(plan.faulted),
        turn=turn,
        placeholders=len(summaries & state.placeholders.keys()),
        nudged=plan.nudged_at is not None,
    )


def past_view(engine: Engine, turn: int) -> View:
    """A view as it was, less cache markers and whatever has been dropped since."""
    return view_of(engine, *engine.past.plan(turn), turn, Ranges())


def _marking(engine: Engine, plan: Plan, mark_cache: bool | KnownRequest) -> Marking:
    request = mark_cache if isinstance(mark_cache, KnownRequest) else None
    return Marking(_stable_ends(engine.renderer, plan), engine.log.state.config.model, bool(plan.blocks), request)


def _stable_ends(renderer: Renderer, plan: Plan) -> list[BlockIndex]:
    """The blocks that end the memory block and the task (docs/reference/provider-rules.md: K3)."""
    if not plan.blocks:
        return [(index, -1) for index, item in enumerate(plan.items) if item.parsed.role == "user"][:1]
    task = plan.spec.layout.task
    holders = (task in item.entries if task else item.parsed.role == "user" for item in plan.items)
    index, memory = list(holders).index(True), renderer.memory_span(plan.spec)
    return [(index, count - 1) for count in (memory.stop, memory.start) if count]
