"""Attaching a user's models and backends to a session. They are objects, so each process attaches its own."""

import os
from typing import Any

from pager import threads
from pager.assist.compactor import Compactor, CompactorJob
from pager.assist.hypervisor import Hypervisor, HypervisorJob
from pager.assist.job import Job
from pager.assist.longterm import MirrorJob, NoMemory
from pager.checks import file_path, function, named
from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.log import transitions

_attaching = threads.Lock()


def checked(**given: Any) -> dict[str, Any]:
    """The extensions that were given, in full form. False takes one away."""
    return {name: _checked(name, value) for name, value in given.items() if value is not None}


def _checked(name: str, value: Any) -> Any:
    match name:
        case _ if value is False:
            return False
        case "summarize":
            return value if isinstance(value, Compactor) else Compactor(value)
        case "hypervisor":
            return value if isinstance(value, Hypervisor) else Hypervisor(value)
        case "memory" if not all(callable(getattr(value, method, None)) for method in ("remember", "search")):
            raise PagerError(f"memory must be 'user', or have `remember` and `search` methods; got {named(value)}")
        case "ask":
            function(name, value)
        case "files" if not (isinstance(value, str | os.PathLike) and os.fspath(value)):
            raise PagerError(f"files must be a folder's path, not {named(value)}")
        case "files":
            return file_path(name, value).absolute()
    return value


def attach(engine: Engine, extensions: dict[str, Any]) -> None:
    """Work that is due starts at once."""
    if extensions.get("hypervisor") is False:
        engine.transact(lambda: transitions.forget_advice(engine.log.state, keep_pins=False))
    with _attaching:
        for name, extension in extensions.items():
            if name in engine.jobs and engine.extensions.get(name) != extension:
                engine.jobs.pop(name).stop()
            if extension is False:
                engine.extensions.pop(name, None)
                continue
            engine.extensions[name] = extension
            if name not in engine.jobs and (job := _job(engine, name, extension)):
                engine.jobs[name] = job
                job.start()
        engine.services.extensions[engine.id] = engine.extensions


def detach(engine: Engine) -> None:
    with _attaching:
        while engine.jobs:
            engine.jobs.popitem()[1].stop()
        engine.extensions.clear()
        engine.services.extensions.pop(engine.id, None)


def _job(engine: Engine, name: str, extension: Any) -> Job | None:
    match name:
        case "summarize":
            return CompactorJob(engine, extension)
        case "hypervisor":
            return HypervisorJob(engine, extension)
        case "memory" if getattr(type(extension), "remember", None) is not NoMemory.remember:
            return MirrorJob(engine, extension)
    return None
