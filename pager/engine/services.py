"""What the sessions of one pager share."""

import atexit
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

from pager.engine.calls import Calls
from pager.errors import PagerError, StoreError
from pager.log import ledger
from pager.records.tally import Tally, TallyRecord
from pager.redaction import Redactor
from pager.threads import Lock, Worker
from pager.tokens import Counter
from pager.values import Event
from pager_backends import BackendError, open_store
from pager_backends.location import MEMORY
from pager_retrieval import Assets, Embeddings
from pager_retrieval.calls import SETTLE_SECONDS

logger = logging.getLogger("ctxpager")

_MIRROR_TIMEOUT = 2  # seconds that closing waits for long-term memory to take the latest messages
_EMBEDDING_TIMEOUT = 2  # and for embedding, which a short-lived process would otherwise never get to
_NOTES = 100  # a client of the proxy can name any number of models

_unstopped: "WeakSet[Services]" = WeakSet()


@contextmanager
def store_errors() -> Iterator[None]:
    try:
        yield
    except BackendError as error:
        raise StoreError(str(error)) from error


class Services:
    def __init__(
        self,
        location: str,
        embedder: Any,
        assets: Assets,
        on_event: Callable[[Event], object] | None,
        pdf_page_tokens: int,
        redact: Any = False,
    ) -> None:
        self._on_event = on_event
        self.counter = Counter(assets, self.degraded, pdf_page_tokens)
        try:
            self.embeddings = Embeddings(embedder, assets, self.degraded)
        except TypeError as error:
            raise PagerError(str(error)) from None
        self.redacts = redact is not False and redact is not None
        self.redactor = Redactor.of(redact) if self.redacts else None
        self.clean: Callable[[str], str] = self.redactor.text if self.redactor else lambda text: text
        # Two threads, so that waiting for the embedder never holds up the word index.
        self.words, self.vectors = Worker("ctxpager-words"), Worker("ctxpager-vectors")
        self.models, self.mirror = Worker("ctxpager-models"), Worker("ctxpager-memory")
        self.calls = Calls()
        self.extensions: dict[str, dict[str, Any]] = {}  # by session, so that they outlive its object
        self.totals = Tally()  # since this pager was opened
        self._noted: set[str] = set()
        self._lock = Lock()
        self.closed = False
        with store_errors():
            self.store = open_store(location)
        self._is_durable = location != MEMORY
        _unstopped.add(self)

    def check_open(self) -> None:
        if self.closed:
            raise StoreError("the pager is closed")

    def add_to_totals(self, *tallies: Tally) -> None:
        with self._lock:
            self.totals = sum(tallies, self.totals)

    def count_without_session(self, model: str | None, tally: Tally) -> None:
        """The request has been answered, so a store that fails must not fail it."""
        self.add_to_totals(tally)
        try:
            ledger.add_without_session(self.store, TallyRecord(time.time(), model, tally))
        except BackendError as error:
            logger.info("usage was not stored: %s", error)

    def note(self, text: str) -> None:
        """Say something to the user once."""
        if text not in self._noted and len(self._noted) < _NOTES:
            self._noted.add(text)
            logger.warning("%s", text)

    def degraded(self, reason: str) -> None:
        self.announce(Event("degraded", reason, time.time()))

    def announce(self, event: Event) -> None:
        if event.kind == "degraded":
            logger.warning("%s", event.reason)
        else:
            logger.info("session %r: %s, %d pages: %s", event.session, event.kind, len(event.pages), event.reason)
        try:
            if self._on_event:
                self._on_event(event)
        except Exception:  # what it reports has been committed, and must not look as if it had failed
            logger.exception("on_event raised")

    def stop_background(self) -> None:
        """Give background work a last moment, and end it. Sessions still work, and search by words."""
        _unstopped.discard(self)
        self.mirror.drain(_MIRROR_TIMEOUT)
        if self._is_durable:
            self.vectors.drain(_EMBEDDING_TIMEOUT)
        self.embeddings.close()
        self.vectors.close(SETTLE_SECONDS)  # the batch under way is stored, however slow the model
        self.words.close()
        for worker in (self.models, self.mirror):
            worker.close(wait=0)  # these may be waiting for the user's code

    def close(self) -> None:
        if not self.closed:
            self.stop_background()
            self.closed = True
            self.calls.close()
            for worker in (self.models, self.mirror):
                worker.close()
            with store_errors():
                self.store.close()


@atexit.register
def _stop_all() -> None:
    """No thread may enter native code while the interpreter ends. Stores stay open, for later exit handlers."""
    for services in list(_unstopped):
        services.stop_background()
