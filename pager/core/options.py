"""Checking and applying a session's options."""

import operator
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from pager.core.engine import Engine
from pager.core.nudges import THRESHOLD
from pager.errors import MessageError, PagerError, named
from pager.formats import FORMATS
from pager.formats.plain import plain
from pager.paging.policies import POLICIES
from pager.paging.quoting import encodable
from pager.paging.settings import RECALL

T = TypeVar("T")


def choice(name: str, value: T, allowed: Collection[Any]) -> T:
    """The allowed value that equals `value`. A subclass of str, say, could not be stored."""
    try:
        return cast(T, {option: option for option in allowed}[value])
    except (KeyError, TypeError):
        raise PagerError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {named(value)}") from None


def flag(name: str, value: Any) -> bool:
    try:
        return bool(value)
    except (TypeError, ValueError):  # such as an array
        raise PagerError(f"{name} must be True or False, not {named(value)}") from None


def string(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise PagerError(f"{name} must be a string, not {type(value).__name__}")
    return value


def json_value(name: str, value: Any) -> Any:
    """A checked copy."""
    try:
        return plain(value)
    except MessageError as error:
        raise MessageError(f"{name} is not valid: {error}") from None


def file_path(name: str, value: Any) -> Path:
    try:
        if b"\0" not in os.fsencode(value):
            return Path(value).expanduser()
    except (TypeError, UnicodeError):
        pass
    except RuntimeError:
        raise PagerError(f"{name} starts with the home of a user who is not known: {named(value)}") from None
    raise PagerError(f"{name} must be a path, not {named(value)}")


def positive(name: str, value: Any) -> int:
    if (whole := _whole(value)) is None or whole <= 0:
        raise PagerError(f"{name} must be a whole number above 0, not {named(value)}")
    if whole >= 2**40:
        raise PagerError(f"{name} must be below {2**40:,}, not {named(value)}")
    return whole


def natural(name: str, value: Any) -> int:
    if (whole := _whole(value)) is None or whole < 0:
        raise PagerError(f"{name} must be a whole number, 0 or more, not {named(value)}")
    return min(whole, 2**40)


def _whole(value: Any) -> int | None:
    try:
        return None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        return None


def number(name: str, value: Any, most: float = 1e9) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
        raise PagerError(f"{name} must be a number from 0 to {most:,.0f}, not {named(value)}")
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
        changes["model"] = encodable(json_value("model", model))
    is_object = policy is not None and not named_policy
    if is_object and (isinstance(policy, type) or not callable(getattr(policy, "rank", None))):
        raise PagerError(f"policy must be one of {', '.join(POLICIES)}, or an object with a `rank` method")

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
