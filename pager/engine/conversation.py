"""The calls that add messages to a session or ask for a view: their arguments, checked, and their transactions."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pager.checks import choice, flag, named, number, positive
from pager.engine.engine import Engine
from pager.engine.intake import History
from pager.engine.turn import take_turn
from pager.errors import MessageError, PagerError
from pager.formats import Format
from pager.formats.plain import json_value
from pager.log.tables import put_metadata
from pager.paging.snapshot import ViewOptions
from pager.values import View


def view(engine: Engine, options: ViewOptions, history: History | None = None) -> View:
    with _comparing(engine.log.format, history.messages if history else [], options.system, options.tools):
        return engine.run(take_turn, options, history)


def store(engine: Engine, history: History, system: Any) -> None:
    try:
        head = [engine.log.format.system_message(system)] if system else []
    except (TypeError, ValueError):  # such as an array, which is neither true nor false
        raise MessageError(f"system must be a string or a list of text blocks, not {named(system)}") from None

    def match() -> None:
        for message in head:
            engine.intake.receive(message, "system")
        messages, diverged, times = history
        engine.intake.match(History([*head, *messages], diverged, times and [None, *times]) if head else history)

    with _comparing(engine.log.format, history.messages):
        engine.transact(match)


def append(engine: Engine, message: Any, metadata: Any, time: Any) -> int:
    metadata = json_value("metadata", metadata)
    id = engine.intake.append(message, time=time)
    if metadata is not None:
        redactor = engine.services.redactor
        put_metadata(engine.log, id, redactor.data(metadata) if redactor else metadata)
    return id


def interject(engine: Engine, messages: Any) -> None:
    hidden = _listed(messages)
    engine.transact(lambda: [engine.intake.append(message, hidden=True) for message in hidden])


def _listed(messages: Any) -> list[Any]:
    """An iterator would not do, as the work may have to run twice."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise MessageError(f"messages must be a list of messages, not {type(messages).__name__}")
    return messages if isinstance(messages, list) else list(messages)


@contextmanager
def _comparing(format: Format, messages: list[Any], system: Any = None, tools: Any = None) -> Iterator[None]:
    """Input is compared with the last before it is checked, and some values, such as arrays, cannot be compared."""
    try:
        yield
    except ValueError:
        for index, message in enumerate(messages):
            json_value(f"messages[{index}]", message, format.binary_fields)
        json_value("system", system)
        json_value("tools", tools)
        raise


def history_of(messages: Any, diverged: Any, times: Any = None) -> History:
    messages, diverged = _listed(messages), choice("diverged", diverged, (None, "branch", "continue"))
    if times is None:
        return History(messages, diverged)
    if isinstance(times, str | bytes | Mapping) or not isinstance(times, Iterable):
        raise PagerError(f"times must be a list with a time or None for each message, not {type(times).__name__}")
    if len(times := list(times)) != len(messages):
        raise PagerError(f"times has {len(times):,} entries, for {len(messages):,} messages")
    return History(messages, diverged, times)


def view_options(system: Any, tools: Any, mark_cache: Any, cache: Any, recent_n: Any, fill_ratio: Any) -> ViewOptions:
    return ViewOptions(
        system=system,
        tools=tools,
        mark_cache=flag("mark_cache", mark_cache),
        cache=choice("cache", cache, ("warm", "expired", "none")),
        cap=None if recent_n is None else positive("recent_n", recent_n),
        fill=None if fill_ratio is None else number("fill_ratio", fill_ratio),
    )
