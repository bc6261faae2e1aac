"""Learning from what a provider reports."""

from pager.engine.engine import Engine
from pager.engine.options import configure
from pager.formats.feedback import Overflow, Reported
from pager.log import transitions

_FACTORS = (0.5, 4.0)  # a usage figure outside these multiples of our count is not of the last view
_SMALLEST_WINDOW = 2_048  # assumed where a refusal gives none


def record_usage(engine: Engine, reported: Reported) -> None:
    state = engine.log.state
    factor, ratio = state.factor, reported.prompt_tokens / (state.view_tokens or 1)
    if state.countable and not reported.used_server_tools and _FACTORS[0] <= ratio <= _FACTORS[1]:
        # Up at once and down by halves, and never below our own count: an overflow costs more than slack.
        factor = max(1.0, ratio, (ratio + (factor or ratio)) / 2)
    transitions.calibrate(state, reported.prompt_tokens, reported.cached_tokens, factor)


def shrink(engine: Engine, overflow: Overflow) -> bool:
    """False, and no change, if the prompt is too small to have been the cause."""
    state, budget = engine.log.state, engine.budget()
    sent = min(budget, state.view_tokens * engine.factor() or budget)
    size = overflow.sent or (sent if state.countable else None)
    if size and size <= (overflow.room or _SMALLEST_WINDOW) / 2:
        return False
    if overflow.room and overflow.sent and overflow.sent > overflow.room:
        target = 0.9 * overflow.room * min(1.0, sent / overflow.sent if state.view_tokens else 1.0)
    else:
        target = 0.75 * min(sent, overflow.room or sent)
    configure(engine, budget=max(1, int(min(target, 0.9 * sent))))
    return True
