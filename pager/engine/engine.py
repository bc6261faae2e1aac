"""The machinery of one session. All work on it runs in `transact`: whole, or not at all."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from pager import models, threads
from pager.engine.indexing import Indexing
from pager.engine.intake import Intake
from pager.engine.past import PastViews
from pager.engine.services import Services, store_errors
from pager.engine.user_memory import UserMemory
from pager.errors import PagerError
from pager.formats import FORMATS
from pager.formats.prices import Price, price_of
from pager.log.log import Log
from pager.log.rows import SPACE_PREFIX
from pager.log.transaction import Conflict
from pager.paging.policies import POLICIES
from pager.paging.policies.policy import Policy
from pager.paging.render import Renderer
from pager.paging.settings import AMPLE_ROOM, ANSWER_SHARE, ANSWER_SHARE_OF_ROOM
from pager.paging.story import Reading
from pager.quoting import encodable
from pager.records.state import EventRecord
from pager.values import Event

P = ParamSpec("P")
T = TypeVar("T")

_LONGEST_ANSWER = 4_000  # tokens
_NO_BUDGET = 2_000_000  # the budget where only the number of messages is capped

# Runs in each transaction, once the state has been read. A caller that may lose its right to a session raises in it.
PRECONDITION: ContextVar[Callable[[], None]] = ContextVar("precondition", default=lambda: None)


class Background(Protocol):
    """Background work on a session, which goes on whenever the session grows."""

    def start(self) -> None: ...

    def finish(self) -> None: ...

    def stop(self) -> None: ...


class Engine:
    def __init__(self, id: str, services: Services, sibling: "Callable[[str], Engine]") -> None:
        self.id, self.services, self.sibling = id, services, sibling
        self.counter = services.counter
        self.log = Log(services.store, SPACE_PREFIX + id, self.counter, services.clean)
        self.indexing = Indexing(services.store, SPACE_PREFIX + id, services.embeddings)
        self.own_policy: Policy | None = None
        self.extensions: dict[str, Any] = {}  # the user's models and backends, by the option that gave them
        self.jobs: dict[str, Background] = {}
        self._lock = threads.Lock()
        self._user_memory: tuple[object, UserMemory | None] = None, None
        self._built_for: tuple[int, str] | None = None

    def transact(self, work: Callable[[], T], *, must_exist: bool = True) -> T:
        """Run `work` on the latest state and commit what it changed. It runs again if another process commits first."""
        with self._lock, store_errors():
            result, grew = self._committed(work, must_exist)
            if grew and self.user_memory:
                self.user_memory.learn(self.log, self.id)
            events, self.log.events = self.log.events, []
            tallies, self.log.tallies = self.log.tallies, []
        self.services.add_to_totals(*tallies)
        if grew:
            self.services.words.submit(self._index_step)
            self.services.vectors.submit(self.indexing.vectors_step)
            for job in list(self.jobs.values()):
                job.start()
        for record in events:
            self.services.announce(self.event(record))
        return result

    @property
    def user_memory(self) -> UserMemory | None:
        """That of the session's owner, which it feeds even if it does not read it."""
        config = self.log.state.config
        if self._user_memory[0] != (owner := (config.user, config.realm)):
            self._user_memory = owner, UserMemory(self.services, config) if config.user else None
        return self._user_memory[1]

    def share_with_user(self) -> None:
        def share() -> None:
            if self.user_memory:
                self.user_memory.learn(self.log, self.id)

        self.transact(share, must_exist=False)

    def catch_up(self) -> None:
        """Index, in the background, the pages that earlier processes had no time for."""
        self.services.words.submit(self._index_step)
        if self.services.embeddings.name:
            self.services.vectors.submit(self.indexing.missing_vectors_step)

    def _index_step(self) -> bool:
        for _ in range(len(self.log.not_precomputed)):
            self.log.not_precomputed.popleft().precompute()
        return self.indexing.words_step()

    def _committed(self, work: Callable[[], T], must_exist: bool) -> tuple[T, bool]:
        self.services.check_open()
        if self._lock.abandoned:
            self.log.start_afresh()
            self._lock.abandoned = False
        while True:
            self.log.refresh()
            PRECONDITION.get()()
            if must_exist and not self.log.transaction.exists:
                raise PagerError(f"there is no session {self.id!r}")
            self._rebuild_if_outdated()
            pages = self.log.state.next_page
            try:
                result = work()
                self.log.transaction.commit()
            except BaseException as error:
                self.log.rollback()
                self.log.events, self.log.tallies = [], []
                if not isinstance(error, Conflict):
                    raise
            else:
                return result, self.log.state.next_page > pages

    def _rebuild_if_outdated(self) -> None:
        if self._built_for != (current := (self.log.generation, self.log.state.config.format)):
            self.intake = Intake(self.log, self.counter, self.services.redactor)
            self.renderer = Renderer(self.log, self.counter, FORMATS[self.log.state.config.format])
            self.reading = Reading()
            self.past = PastViews(self.log, self.counter)
            self._built_for = current

    def run(self, work: Callable[Concatenate["Engine", P], T], *arguments: P.args, **options: P.kwargs) -> T:
        return self.transact(lambda: work(self, *arguments, **options))

    def event(self, record: EventRecord) -> Event:
        return Event(record.kind, record.reason, record.time, self.id, record.turn, list(record.pages))

    def flush(self) -> None:
        self.services.words.finish(self._index_step)
        self.services.vectors.finish(self.indexing.vectors_step)
        if memory := self.user_memory:
            self.services.words.finish(memory.words_step)
            self.services.vectors.finish(memory.vectors_step)
        for job in list(self.jobs.values()):
            job.finish()

    def answer_room(self) -> int:
        """The tokens that a tool's answer may take, to be shown whole in the next view."""
        if not (usable := self.working_budget()):
            return _LONGEST_ANSWER
        room = usable - self.log.state.preamble_tokens
        return max(1, int(min(_LONGEST_ANSWER, usable * ANSWER_SHARE, room * ANSWER_SHARE_OF_ROOM)))

    def own_text(self, what: str, text: object, most: int) -> str:
        """Notes, a summary or the like, checked and ready to store."""
        if not isinstance(text, str):
            raise PagerError(f"{what} must be text, not {type(text).__name__}")
        if len(text) > most:
            raise PagerError(f"{what} has {len(text):,} characters, and the limit is {most:,}")
        return encodable(self.services.clean(text)).strip()

    def known_budget(self) -> int | None:
        return self.log.state.config.known_budget

    def working_budget(self) -> float | None:
        """What an eviction shares out, in tokens as ctxpager counts them."""
        state, budget = self.log.state, self.known_budget()
        most = state.preamble_tokens + AMPLE_ROOM if state.config.auto else math.inf
        return min(most, budget / self.factor()) if budget else None

    def share(self, share: float) -> int | None:
        budget = self.working_budget()
        return int(share * budget) if budget else None

    def budget(self) -> int:
        return self.turn_budget(self.log.state.cap)

    def turn_budget(self, cap: int | None) -> int:
        """A cap on messages can stand in for a budget."""
        config = self.log.state.config
        if config.known_budget or cap:
            return config.known_budget or _NO_BUDGET
        hint = f"as the window of {config.model!r} is not known" if config.model else "or model= for a known model"
        raise PagerError(f"session {self.id!r} has no budget: pass budget=, {hint}")

    def factor(self) -> float:
        return self.log.state.factor or models.factor(self.log.state.config.model)

    def price(self) -> Price:
        state = self.log.state
        price = price_of(state.config.priced_model, state.lifetime)
        return Price(state.config.rates or price.rates, price.dollars)

    def policy(self) -> Policy:
        return self.own_policy or POLICIES[self.log.state.config.policy]()
