"""Checking arguments, with errors that name the cause."""

import importlib
import operator
import os
from collections.abc import Collection
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

from pager.errors import PagerError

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


def function(name: str, value: T) -> T:
    if not callable(value):
        raise PagerError(f"{name} must be a function, not {type(value).__name__}")
    return value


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


def moment(name: str, when: Any, zone: tzinfo = UTC) -> float:
    """Seconds since 1970, from those, a datetime or its ISO text. One that gives no zone is in `zone`."""
    try:
        if isinstance(when, int | float) and not isinstance(when, bool):
            datetime.fromtimestamp(when, zone)  # which refuses what no calendar holds
            return float(when)
        given = when if isinstance(when, datetime) else datetime.fromisoformat(when)
        return moment(name, (given if given.tzinfo else given.replace(tzinfo=zone)).timestamp())
    except (TypeError, ValueError, OverflowError, OSError):
        raise PagerError(f"{name} must be a time such as 2026-03-01T09:30, not {named(when)}") from None


def named(value: object) -> str:
    """A wrong argument, for an error's message. Unlike its `repr`, this is short and cannot fail."""
    if isinstance(value, str):
        return repr(value[:60])
    if isinstance(value, int) and value.bit_length() > 128:
        return "a number that long"
    return str(value) if value is None or isinstance(value, int | float) else type(value).__name__


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        advice = f"in a clone of ctxpager, run: pip install '.[{extra}]'"
        raise PagerError(f"this needs the {extra} extra ({error}); {advice}") from error
