"""A plan as the View that a caller gets."""

import math

from pager import models
from pager.engine.engine import Engine
from pager.formats import Message, cache
from pager.formats.plain import copy
from pager.paging.preamble import Preamble
from pager.paging.render import Renderer
from pager.ranges import Ranges
from pager.records.plan import Plan
from pager.values import View


def view_of(
    engine: Engine, plan: Plan, preamble: Preamble, turn: int, evicted: Ranges, mark_cache: bool = False
) -> View:
    state = engine.log.state
    head, system, tools = preamble.copied()
    messages = [copy(item.message) for item in plan.items]
    if plan.spec.format == "anthropic":
        wanted = _stable_ends(engine.renderer, plan, messages) if mark_cache else []
        cache.settle_anthropic(messages, [*(system if isinstance(system, list) else ()), *(tools or ())], wanted)
    elif mark_cache and models.takes_breakpoints(state.config.model):
        cache.mark_openai(_stable_ends(engine.renderer, plan, messages, last=False))
    return View(
        messages=head + messages,
        system=system,
        tools=tools,
        tokens=math.ceil((preamble.tokens + plan.tokens) * engine.factor()),
        evicted=list(evicted),
        faulted=list(plan.faulted),
        turn=turn,
        placeholders=len({piece.summary for block in plan.blocks for piece in block.pieces} & state.placeholders.keys())
        if state.placeholders
        else 0,
        nudged=plan.nudged_at is not None,
    )


def past_view(engine: Engine, turn: int) -> View:
    """A view as it was, less cache markers and whatever has been dropped since."""
    return view_of(engine, *engine.past.plan(turn), turn, Ranges())


def _stable_ends(renderer: Renderer, plan: Plan, messages: list[Message], last: bool = True) -> list[Message]:
    """The blocks that end the whole prompt, the memory block and the task (K3)."""

    def content(message: Message) -> list[Message]:
        blocks = message["content"] = renderer.format.content(message)
        return blocks

    ends, task = content(messages[-1])[-1:] if last and messages else [], plan.spec.layout.task
    if plan.blocks:
        blocks = content(messages[next(i for i, item in enumerate(plan.items) if not task or task in item.entries)])
        first, stop = renderer.memory_blocks(plan.spec, plan.blocks)
        return [*ends, blocks[stop - 1], *blocks[first - 1 : first]]
    index = next((i for i, item in enumerate(plan.items) if item.parsed.role == "user"), None)
    return ends + (content(messages[index])[-1:] if index is not None else [])
