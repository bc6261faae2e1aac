"""What the sessions of one pager share."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pager.errors import PagerError, StoreError
from pager.tokens import Counter
from pager.upkeep.worker import Worker
from pager.values import Event
from pager_backends import BackendError, open_store
from pager_retrieval import Assets, Embeddings

logger = logging.getLogger("ctxpager")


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
    ) -> None:
        self._on_event = on_event
        self.counter = Counter(assets, self.degraded, pdf_page_tokens)
        try:
            self.embeddings = Embeddings(embedder, assets, self.degraded)
        except TypeError as error:
            raise PagerError(str(error)) from None
        self.clean: Callable[[Any], Any] = lambda value: value
        # Two threads, so that waiting for the embedder never holds up the word index.
        self.words, self.vectors = Worker("ctxpager-words"), Worker("ctxpager-vectors")
        self.closed = False
        with store_errors():
            self.store = open_store(location)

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

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self.embeddings.close()
            self.words.close()
            self.vectors.close()
            with store_errors():
                self.store.close()
