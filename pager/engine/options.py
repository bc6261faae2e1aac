"""A session's options: those that the caller gives, and what a provider's usage and refusals change in them."""

from collections.abc import Collection, Set
from datetime import UTC
from typing import Any, Literal
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from pager import models
from pager.checks import choice, named, number, positive
from pager.engine import billing
from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.formats import FORMATS
from pager.formats.bill import Rates
from pager.formats.feedback import Overflow, Reported, read_overflow
from pager.formats.plain import json_value
from pager.log import owners, transitions
from pager.log.log import Log
from pager.paging.policies import POLICIES
from pager.paging.settings import NUDGE_THRESHOLD, RECALL
from pager.quoting import encodable
from pager.records import dates, search_tool
from pager.records.state import Config

Budget = int | Literal["auto", "window"]
BUDGET_WORDS = ("auto", "window")

_LONGEST_USER = 512
_DEAREST = 100  # times the input price
_CHOICES: dict[str, Collection[Any]] = {"format": FORMATS, "recall": RECALL, "policy": POLICIES, "tidy": (True, False)}
_FACTORS = (0.5, 4.0)  # a usage figure outside these multiples of our count is not of the last view
_MUCH_HIGHER = 1.1  # some clients change their limit on the reply a little with every turn
_SMALLEST_WINDOW = 2_048  # assumed where a refusal gives none


def configure(engine: Engine, /, **options: Any) -> None:
    """Create the session, or change the options that are not None. Runs in a transaction."""
    changes = {name: _checked(name, value) for name, value in options.items() if value is not None}
    if not isinstance(changes.get("policy", ""), str):  # an object, which the engine holds and the store cannot
        del changes["policy"]
    before, budget = engine.log.state.config, changes.pop("budget", None)
    if "cache_prices" in changes:
        changes["rates"] = changes.pop("cache_prices")
    if before.window and changes.get("model", before.model) != before.model:
        changes |= {"window": None, "ceiling": None}
    config = _with_budget(replace(before, **changes), before, budget)
    if before.user and (config.user, config.realm) != (before.user, before.realm):
        raise PagerError(f"session {engine.id!r} belongs to another user")
    if config.user_memory and not config.user:
        raise PagerError('memory="user" needs an owner: give user= too')
    if config.user and not (before.user and engine.log.transaction.exists):
        owners.add(engine.services.store, config.user, engine.id)
    transitions.configure(engine.log.state, config)
    if not engine.log.transaction.exists:
        transitions.offer_search_tool(engine.log.state, search_tool.NEWEST)
        engine.log.transaction.create()


def _with_budget(config: Config, before: Config, budget: Budget | None) -> Config:
    """Asking for "auto" again keeps what an overflow has taught it, as long as the model is the same."""
    if budget is None and not before.auto:
        return config
    if budget in (None, "auto"):
        learned = before.budget if before.auto and config.model == before.model else None
        return replace(config, auto=True, budget=learned)
    return replace(config, auto=False, budget=budget if isinstance(budget, int) else None)


def resize(engine: Engine, tokens: int) -> None:
    """Set the budget, or under "auto" the ceiling."""
    transitions.configure(engine.log.state, replace(engine.log.state.config, budget=tokens))


def set_ceiling(engine: Engine, tokens: int, window: int | None) -> None:
    """Hold a budget that is taken from the model to this, or any budget if the window has been stated."""
    config = engine.log.state.config
    if window != config.window:  # what an overflow taught about another window no longer holds
        learned = None if config.auto else config.budget
        transitions.configure(engine.log.state, replace(config, ceiling=tokens, window=window, budget=learned))
    elif not (config.ceiling and config.ceiling <= tokens <= _MUCH_HIGHER * config.ceiling):
        transitions.configure(engine.log.state, replace(config, ceiling=tokens))


def _checked(name: str, value: Any) -> Any:
    """An option as it is stored."""
    match name:
        case "offload" | "nudge" if value is False:
            return None
        case "keep_results":
            return () if value is False else _tool_names(name, value)
        case "budget":
            return checked_budget(value)
        case "user":
            return checked_user(value)
        case "realm" | "user_memory":  # which no caller gives directly
            return value
        case "timezone":
            return _zone_name(value)
        case "cache_prices":
            return None if value is False else _rates(name, value)
        case "offload":
            return positive(name, value)
        case "nudge":
            return NUDGE_THRESHOLD if value is True else number(name, value, 1) or None
        case "model" if not isinstance(value, str):
            raise PagerError(f"model must be a name, not {type(value).__name__}")
        case "model":
            return encodable(json_value(name, value))
        case "policy" if not isinstance(value, str):
            if isinstance(value, type) or not callable(getattr(value, "rank", None)):
                raise PagerError(f"policy must be one of {', '.join(POLICIES)}, or an object with a `rank` method")
            return value
    return choice(name, value, _CHOICES[name])


def checked_budget(value: Any) -> Budget:
    if not isinstance(value, str):
        return positive("budget", value)
    if value not in BUDGET_WORDS:
        raise PagerError(f"budget must be a whole number above 0, 'auto' or 'window', not {named(value)}")
    return "auto" if value == "auto" else "window"


def checked_user(value: Any) -> str:
    if not (isinstance(value, str) and value.strip() and len(value) <= _LONGEST_USER and encodable(value) == value):
        raise PagerError(
            f"user must be a name or an id, as text of 1 to {_LONGEST_USER} characters, not {named(value)}"
        )
    return str(value)


def _zone_name(value: Any) -> str:
    name = value.key if isinstance(value, ZoneInfo) else "UTC" if value is UTC else value
    try:
        dates.zone(name)
    except (LookupError, OSError, TypeError, ValueError):
        raise PagerError(f"timezone must be a name such as 'Europe/Berlin', not {named(value)}") from None
    return str(name)


def _rates(name: str, value: Any) -> Rates:
    if not (isinstance(value, list | tuple) and len(value) == 2):
        raise PagerError(f"{name} must be a pair such as (0.1, 1.25), for a read and a write, not {named(value)}")
    read, write = (number(f"each of {name}", rate, _DEAREST) for rate in value)
    if read > write or not write:
        raise PagerError(f"{name} is (read, write), where a write costs something and no less than a read; got {value}")
    return Rates(read, write)


def _tool_names(name: str, value: Any) -> tuple[str, ...]:
    if not isinstance(value, list | tuple | Set):
        raise PagerError(f"{name} must be a list of tool names, or False, not {named(value)}")
    for tool in value:
        if not (isinstance(tool, str) and tool.strip()):
            raise PagerError(f"{name} must hold the names of tools, not {named(tool)}")
    return tuple(sorted({encodable(json_value(name, tool)) for tool in value}))


def record_usage(engine: Engine, usage: Any) -> Reported:
    state, reported = engine.log.state, engine.log.format.read_usage(usage)
    factor, unmeasured, scale = state.factor, state.unmeasured, engine.factor()
    if size := _size_of_last_view(engine.log, reported):
        ratio = size / (state.view_tokens or 1)
        if state.view and not state.countable:
            unmeasured = max(0, int(size - state.view_tokens * engine.factor()))
        elif state.countable and _FACTORS[0] <= ratio <= _FACTORS[1]:
            # Up at once and down by halves, and never below our own count: an overflow costs more than slack.
            factor, scale = max(1.0, ratio, (ratio + (factor or ratio)) / 2), ratio
            if state.config.is_local:  # whose figure may be of a prompt that it has cut, or partly cached (OL9)
                factor = max(factor, engine.factor())
    transitions.calibrate(state, reported.prompt_tokens, reported.cached_tokens, factor, unmeasured)
    engine.log.count(billing.tally_of(engine, reported, scale))
    return reported


def _size_of_last_view(log: Log, reported: Reported) -> int | None:
    """None where the figure may be a sum over several readings of it (T8)."""
    if reported._first_reading is not None:
        return reported._first_reading
    tools = log.text(log.state.view.preamble[1]) if log.state.view else None
    return None if reported.used_server_tools or log.format.runs_tools(tools or ()) else reported.prompt_tokens


def shrink(engine: Engine, error: Any) -> bool:
    """False, and no change, if the error is of another kind, or the prompt is too small to have been its cause."""
    try:
        overflow = read_overflow(error)
    except (TypeError, ValueError, RecursionError):
        raise PagerError(f"error must be an exception, a reply or its text, not {named(error)}") from None
    return overflow is not None and engine.run(_shrink, overflow)


def _shrink(engine: Engine, overflow: Overflow) -> bool:
    if overflow.room and not (engine.known_budget() or engine.log.state.cap):  # all that is known of this model
        resize(engine, models.budget_in(overflow.room))
        return True
    state, budget = engine.log.state, engine.budget()
    sent = min(budget, state.view_tokens * engine.factor() or budget)
    size = overflow.sent or (sent if state.countable else None)
    if size and size <= (overflow.room or _SMALLEST_WINDOW) / 2:
        return False
    if overflow.room and overflow.sent and overflow.sent > overflow.room:
        target = 0.9 * overflow.room * min(1.0, sent / overflow.sent if state.view_tokens else 1.0)
    else:
        target = 0.75 * min(sent, overflow.room or sent)
    resize(engine, max(1, int(min(target, 0.9 * sent))))
    return True
