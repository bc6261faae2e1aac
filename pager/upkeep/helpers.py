"""Attaching a user's models and backends to a session. They are objects, so each process attaches its own."""

import os
from typing import Any

from pager import forking
from pager.core.calls import checked_function
from pager.core.engine import Engine
from pager.core.options import file_path
from pager.errors import PagerError, named
from pager.log.state import Advice
from pager.upkeep.chore import Chore
from pager.upkeep.compactor import Compacting, Compactor
from pager.upkeep.hypervisor import Hypervisor, Watching
from pager.upkeep.longterm import NoMemory, Remembering

_attaching = forking.Lock()


def checked(given: dict[str, Any]) -> dict[str, Any]:
    """The helpers that were given, in full form. False takes one away."""
    return {
        name: value if value is False else _checked(name, value) for name, value in given.items() if value is not None
    }


def _checked(name: str, value: Any) -> Any:
    match name:
        case "summarize":
            return value if isinstance(value, Compactor) else Compactor(value)
        case "hypervisor":
            return value if isinstance(value, Hypervisor) else Hypervisor(value)
        case "memory" if not all(callable(getattr(value, method, None)) for method in ("remember", "search")):
            raise PagerError(f"memory must have `remember` and `search` methods, and {type(value).__name__} has not")
        case "ask":
            checked_function(name, value)
        case "files" if not (isinstance(value, str | os.PathLike) and os.fspath(value)):
            raise PagerError(f"files must be a folder's path, not {named(value)}")
        case "files":
            return file_path(name, value).absolute()
    return value


def attach(engine: Engine, helpers: dict[str, Any]) -> None:
    """Work that is due starts at once."""
    if helpers.get("hypervisor") is False:
        engine.run(_forget_advice)
    with _attaching:
        for name, helper in helpers.items():
            if name in engine.chores and engine.helpers.get(name) != helper:
                engine.chores.pop(name).stop()
            if helper is False:
                engine.helpers.pop(name, None)
                continue
            engine.helpers[name] = helper
            if name not in engine.chores and (chore := _chore(engine, name, helper)):
                engine.chores[name] = chore
                chore.start()
        engine.services.helpers[engine.id] = engine.helpers


def detach(engine: Engine) -> None:
    with _attaching:
        while engine.chores:
            engine.chores.popitem()[1].stop()
        engine.helpers.clear()
        engine.services.helpers.pop(engine.id, None)


def _chore(engine: Engine, name: str, helper: Any) -> Chore | None:
    match name:
        case "summarize":
            return Compacting(engine, helper)
        case "hypervisor":
            return Watching(engine, helper)
        case "memory" if getattr(type(helper), "remember", None) is not NoMemory.remember:
            return Remembering(engine, helper)
    return None


def _forget_advice(engine: Engine) -> None:
    engine.log.state.advice, engine.log.state.proposal = Advice(), None
