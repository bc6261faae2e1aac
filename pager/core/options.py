"""Checking and applying a session's options."""

from collections.abc import Collection
from typing import Any, TypeVar

from msgspec.structs import replace

from pager.core.engine import Engine
from pager.core.nudges import THRESHOLD
from pager.errors import PagerError
from pager.formats import FORMATS
from pager.paging.policies import POLICIES
from pager.paging.quoting import encodable
from pager.paging.settings import RECALL

T = TypeVar("T")


def choice(name: str, value: T, allowed: Collection[Any]) -> T:
    if value not in list(allowed):
        raise PagerError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def positive(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not 0 < value < 2**40:
        raise PagerError(f"{name} must be a whole number above 0, not {value!r}")
    return int(value)


def natural(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 0:
        raise PagerError(f"{name} must be a whole number, 0 or more, not {value!r}")
    return min(int(value), 2**40)


def number(name: str, value: Any, most: float = 1e9) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
        raise PagerError(f"{name} must be a number from 0 to {most:,.0f}, not {value!r}")
    return float(value)


def configure(
    engine: Engine,
    *,
    budget: Any = None,
    format: Any = None,
    model: Any = None,
    policy: Any = None,
    recall: Any = None,
    offload: Any = None,
    nudge: Any = None,
    tidy: Any = None,
) -> None:
    """Create the session, or change the options that are given. Runs in a transaction."""
    changes: dict[str, Any] = {}
    if budget is not None:
        changes["budget"] = positive("budget", budget)
    if offload is not None:
        changes["offload"] = None if offload is False else positive("offload", offload)
    if nudge is not None:
        changes["nudge"] = (THRESHOLD * nudge if isinstance(nudge, bool) else number("nudge", nudge, 1)) or None
    if tidy is not None:
        changes["tidy"] = bool(choice("tidy", tidy, (True, False)))
    named_policy = policy if isinstance(policy, str) else None
    for name, value, allowed in (
        ("format", format, FORMATS),
        ("recall", recall, RECALL),
        ("policy", named_policy, POLICIES),
    ):
        if value is not None:
            changes[name] = choice(name, value, allowed)
    if model is not None:
        if not isinstance(model, str):
            raise PagerError(f"model must be a name, not {type(model).__name__}")
        changes["model"] = encodable(model)
    if policy is not None:
        if not named_policy and (isinstance(policy, type) or not callable(getattr(policy, "rank", None))):
            raise PagerError(f"policy must be one of {', '.join(POLICIES)}, or an object with a `rank` method")
        engine.own_policy = None if named_policy else policy

    draft, state = engine.log.draft, engine.log.state
    before, state.config = state.config, replace(state.config, **changes)
    if not draft.exists:
        draft.create()
    if state.config.model != before.model:
        state.factor = None
    if state.config.format != before.format and state.path:
        state.stale, state.paged, state.edits = "the format changed", True, {}
    elif (state.config.budget, state.config.model) != (before.budget, before.model) and state.paged:
        state.stale = state.stale or "the budget changed"
