"""Pager and Session for asyncio. Each call runs its blocking twin on a thread."""

import asyncio
import functools
import threading
from collections.abc import Callable, Coroutine, Generator
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from pager.engine.options import Budget
from pager.formats import Message
from pager.pager import Client, Pager
from pager.session import Session
from pager.tools.file.context_file import ContextFile
from pager.tools.journal import Journal
from pager.tools.notes import Notes

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class _Twin(Generic[T]):
    """Stands for a blocking object, which it opens on first use."""

    def __init__(self, open: Callable[[], T]) -> None:
        self._open, self._lock = functools.cache(open), threading.Lock()

    def _blocking(self) -> T:
        with self._lock:
            return self._open()


def _threaded(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    @functools.wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await asyncio.to_thread(lambda: method(self._blocking(), *args, **kwargs))

    return call


class AsyncNotes(_Twin[Notes]):
    read = _threaded(Notes.read)
    write = _threaded(Notes.write)


class AsyncJournal(_Twin[Journal]):
    append = _threaded(Journal.append)
    query = _threaded(Journal.query)
    export = _threaded(Journal.export)


class AsyncContextFile(_Twin[ContextFile]):
    write = _threaded(ContextFile.write)
    apply = _threaded(ContextFile.apply)


class AsyncSession(_Twin[Session]):
    """Mirrors Session. Every method is awaited, except `tools` and `owns`."""

    def __init__(self, open: Callable[[], Session]) -> None:
        super().__init__(open)
        self.notes = AsyncNotes(lambda: self._blocking().notes)
        self.journal = AsyncJournal(lambda: self._blocking().journal)
        self.file = AsyncContextFile(lambda: self._blocking().file)

    def __await__(self) -> Generator[Any, None, Self]:
        yield from asyncio.to_thread(self._blocking).__await__()
        return self

    @property
    def id(self) -> str:
        return self._blocking().id

    def tools(self, *groups: str) -> list[Message]:
        return self._blocking().tools(*groups)

    def owns(self, tool_name: str) -> bool:
        return self._blocking().owns(tool_name)

    async def fork(self, id: str | None = None, *, budget: Budget | None = None) -> "AsyncSession":
        return await AsyncSession(lambda: self._blocking().fork(id, budget=budget))

    async def handover(self, id: str | None = None) -> "AsyncSession":
        return await AsyncSession(lambda: self._blocking().handover(id))

    fit = _threaded(Session.fit)
    store = _threaded(Session.store)
    append = _threaded(Session.append)
    interject = _threaded(Session.interject)
    build = _threaded(Session.build)
    view = _threaded(Session.view)
    history = _threaded(Session.history)
    search = _threaded(Session.search)
    read = _threaded(Session.read)
    pages = _threaded(Session.pages)
    events = _threaded(Session.events)
    handle = _threaded(Session.handle)
    flush = _threaded(Session.flush)
    record_usage = _threaded(Session.record_usage)
    shrink = _threaded(Session.shrink)
    drop = _threaded(Session.drop)
    export = _threaded(Session.export)
    ask = _threaded(Session.ask)
    search_memory = _threaded(Session.search_memory)
    message = _threaded(Session.message)
    messages = _threaded(Session.messages)
    usage = _threaded(Session.usage)
    set_model = _threaded(Session.set_model)
    summary = _threaded(Session.summary)
    set_summary = _threaded(Session.set_summary)
    rewind = _threaded(Session.rewind)
    reset = _threaded(Session.reset)
    pin = _threaded(Session.pin)
    unpin = _threaded(Session.unpin)
    evict = _threaded(Session.evict)
    restore = _threaded(Session.restore)
    compress = _threaded(Session.compress)
    placeholders = _threaded(Session.placeholders)
    deactivate = _threaded(Session.deactivate)


class AsyncPager(_Twin[Pager]):
    """Mirrors Pager, and takes its arguments. The store is opened on first use, off the event loop."""

    def __init__(self, store: Any = None, **options: Any) -> None:
        super().__init__(lambda: Pager(store, **options))

    def session(self, id: str, **options: Any) -> AsyncSession:
        """Await the result to open the session now; otherwise its first call does."""
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            loop = None

        def open() -> Session:
            calls = self._blocking()._services.calls
            calls.callers_loop = loop or calls.callers_loop
            return self._blocking().session(id, **options)

        return AsyncSession(open)

    def wrap(self, client: Client, session: str | None = None, **options: Any) -> Client:
        return self._blocking().wrap(client, session, **options)

    sessions = _threaded(Pager.sessions)
    delete = _threaded(Pager.delete)
    delete_user = _threaded(Pager.delete_user)
    expire = _threaded(Pager.expire)
    close = _threaded(Pager.close)

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self._blocking)
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
