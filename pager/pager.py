"""A pager: a store of sessions, and the background work on them."""

import os
import re
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence, Set
from datetime import timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from weakref import WeakValueDictionary
from zoneinfo import ZoneInfo

from pager import threads
from pager.assist import extensions
from pager.assist.compactor import Compactor
from pager.assist.hypervisor import Hypervisor
from pager.assist.longterm import LongTermMemory
from pager.checks import flag, function, named, positive
from pager.engine import lifecycle, users
from pager.engine.calls import Model
from pager.engine.engine import Engine
from pager.engine.options import Budget, checked_user, configure
from pager.engine.services import Services, store_errors
from pager.errors import PagerError
from pager.log import owners
from pager.log.expiry import expire
from pager.log.rows import SPACE_PREFIX
from pager.paging.policies.policy import Policy
from pager.records.state import State
from pager.session import Session
from pager.tokens import PDF_PAGE
from pager.values import Event
from pager_retrieval import Assets

Client = TypeVar("Client")

_WARM_SESSIONS = 64  # kept in memory when nobody holds them


def default_store() -> str:
    import platformdirs

    return os.environ.get("CTXPAGER_STORE") or str(Path(platformdirs.user_data_dir("ctxpager")) / "store")


class Pager:
    """Opens a store: a folder, ":memory:" or a "postgresql://" URL.

    `embedder` is "default" (MiniLM), a sentence-transformers model or its name, an object of your own, or None for
    BM25 alone. `assets` is the folder that `ctxpager fetch` filled. With `offline`, nothing is ever downloaded.
    `redact` replaces common shapes of secrets, and any patterns that you list, before anything is stored.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        embedder: Any = "default",
        offline: bool = False,
        assets: str | os.PathLike[str] | None = None,
        on_event: Callable[[Event], object] | None = None,
        pdf_page_tokens: int = PDF_PAGE,
        redact: bool | Iterable[str | re.Pattern[str]] = False,
    ) -> None:
        for name, place in (("store", store), ("assets", assets)):
            if place is not None and not (isinstance(place, str | os.PathLike) and os.fspath(place)):
                raise PagerError(f"{name} must be a path, not {named(place)}")
        self._services = Services(
            default_store() if store is None else os.fspath(store),
            embedder,
            Assets(None if assets is None else os.fspath(assets), offline),
            None if on_event is None else function("on_event", on_event),
            positive("pdf_page_tokens", pdf_page_tokens),
            redact,
        )
        self._store = self._services.store
        self._lock = threads.Lock()
        self._open: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._warm: OrderedDict[str, Session] = OrderedDict()

    def session(
        self,
        id: str,
        *,
        budget: Budget | None = None,
        format: Literal["openai", "anthropic", "responses", "gemini", "bedrock", "ollama"] | str | None = None,
        model: str | None = None,
        cache_prices: tuple[float, float] | Literal[False] | None = None,
        timezone: str | ZoneInfo | None = None,
        policy: str | Policy | None = None,
        recall: Literal["cheap", "balanced", "thorough"] | str | None = None,
        offload: int | Literal[False] | None = None,
        nudge: float | bool | None = None,
        tidy: bool | None = None,
        keep_results: Sequence[str] | Set[str] | Literal[False] | None = None,
        summarize: Model | Compactor | Literal[False] | None = None,
        hypervisor: Model | Hypervisor | Literal[False] | None = None,
        ask: Model | Literal[False] | None = None,
        memory: LongTermMemory | Literal["user", False] | None = None,
        user: str | None = None,
        files: str | os.PathLike[str] | Literal[False] | None = None,
        create: bool = True,
    ) -> Session:
        """Open a session, or create it. The store remembers the options given, and False turns one off.

        `budget` is a number of tokens, "window" for what the model allows, or "auto" to evict whenever that lowers
        the bill. `cache_prices` is the price of a cache read and of a write, as multiples of the input price.
        `user` gives the session an owner, and with `memory="user"` it recalls what they said in their other sessions.
        A policy object, `summarize`, `hypervisor`, `ask`, `files` and any other `memory` last as long as this pager.
        """
        user_memory = True if isinstance(memory, str) and memory == "user" else False if memory is False else None
        memory = None if user_memory else memory
        given = extensions.checked(summarize=summarize, hypervisor=hypervisor, ask=ask, memory=memory, files=files)
        session = self._session(id)
        engine = session._engine
        options = partial(configure, engine, budget=budget, cache_prices=cache_prices, format=format, model=model)
        options = partial(options, policy=policy, recall=recall, offload=offload, nudge=nudge, tidy=tidy)
        options = partial(options, keep_results=keep_results, timezone=timezone, user=user, user_memory=user_memory)
        engine.transact(options, must_exist=not flag("create", create))
        if user is not None or user_memory:
            users.start_memory(engine)
        if policy is not None:  # only now, as a rollback would not take it back
            engine.own_policy = None if isinstance(policy, str) else policy
        if given:
            extensions.attach(engine, given)
        return session

    def _session(self, id: str) -> Session:
        if not isinstance(id, str) or not id:
            raise PagerError(f"a session's id must be a non-empty string, not {named(id)}")
        with self._lock:
            if (session := self._open.get(id)) is None:
                engine = Engine(id, self._services, lambda other: self._session(other)._engine)
                session = self._open[id] = Session(engine, self._session)
                if attached := self._services.extensions.get(id):
                    extensions.attach(engine, dict(attached))
            self._warm[id] = session
            self._warm.move_to_end(id)
            if len(self._warm) > _WARM_SESSIONS:
                self._warm.popitem(last=False)
        return session

    def sessions(self, *, user: str | None = None) -> list[str]:
        """The ids of the stored sessions, or of those that a user owns, oldest first."""
        self._services.check_open()
        with store_errors():
            if user is not None:
                return owners.sessions_of(self._store, checked_user(user))
            return [space.removeprefix(SPACE_PREFIX) for space in self._store.spaces(SPACE_PREFIX)]

    def __contains__(self, id: str) -> bool:
        engine = self._session(id)._engine
        return engine.transact(lambda: engine.log.transaction.exists, must_exist=False)

    def delete(self, id: str) -> None:
        """Delete a session for good. Its forks and successors can no longer read its pages."""
        engine = self._session(id)._engine
        lifecycle.delete(engine)
        extensions.detach(engine)
        self._services.embeddings.forget()

    def delete_user(self, user: str) -> list[str]:
        """Delete a user's sessions for good, with all that was derived from them, and return their ids."""
        from pager.integrations.conversations import forget_deleted

        ids = users.with_descendants(lambda id: self._session(id)._engine, self.sessions(user=checked_user(user)))
        with store_errors():
            for space in self._store.spaces(f"{owners.space_of(user)}/"):  # first, so that none of it is quoted again
                self._store.remove(space)
            for id in reversed(ids):
                self.delete(id)
            forget_deleted(self)
            owners.forget(self._store, user)
        return ids

    def expire(self, older_than: timedelta | float, *, dry_run: bool = False) -> list[str]:
        """Delete the sessions that have not changed for this long (or this many seconds), and return their ids.

        The ancestors of a session that stays, stay.
        """

        def release(id: str, state: State) -> None:
            if state.config.user:
                lifecycle.release(self._session(id)._engine, state)

        with store_errors():
            return expire(self._store, SPACE_PREFIX, older_than, flag("dry_run", dry_run), release)

    def wrap(self, client: Client, session: str | None = None, **options: Any) -> Client:
        """A copy of a provider's client whose requests are paged. `options` are those of `session`."""
        from pager.integrations.wrap import wrap

        return wrap(self, client, session, **options)

    def close(self) -> None:
        """Embedding gets two more seconds. What is still due goes on when the session next grows or is searched."""
        self._services.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def wrap(
    client: Client, session: str | None = None, *, store: str | os.PathLike[str] | None = None, **options: Any
) -> Client:
    """`Pager.wrap` in one line. The store, by default in your data folder, stays open until the program ends."""
    return _shared_pager(default_store() if store is None else os.fspath(store)).wrap(client, session, **options)


@cache
def _shared_pager(store: str) -> Pager:
    return Pager(store)
