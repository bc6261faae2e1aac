"""What paging has saved, set against sending every history whole."""

import threading
from contextlib import suppress
from typing import NamedTuple

from pager.errors import PagerError
from pager.formats.bill import Meter
from pager.formats.feedback import read_usage
from pager.formats.http.codec import Json
from pager.integrations.request import Request
from pager.quoting import counted
from pager.session import Session
from pager.values import View

_REMEMBERED = 10_000  # conversations


class _Last(NamedTuple):
    messages: int = 0
    whole: int = 0  # tokens, before calibration
    paged: int = 0


class Savings:
    """No prompt is kept, so each counts as cached up to the size of the one before, unless it follows an eviction."""

    def __init__(self) -> None:
        self.requests = self.recalls = self.evictions = self.failures = 0
        self.whole, self.paged = Meter(), Meter()
        self._last: dict[str, _Last] = {}
        self._lock = threading.Lock()

    def add(self, session: Session, view: View, request: Request | None) -> None:
        """Count one prompt. Without a client's `request` it is a further round, a cost that only paging has."""
        counter, factor = session._engine.counter, session._engine.factor()
        messages, whole, paged = self._last.get(session.id, _Last())
        cached = whole
        if request:
            history, format = request.history, request.wire.format
            if not 0 < messages <= len(history):
                messages, whole, cached = 0, format.count_preamble(request.system, request.tools, counter), 0
            messages, whole = len(history), whole + sum(format.count(each, counter) for each in history[messages:])
        with self._lock:
            if request:
                self.requests += 1
                self.whole.charge(round(whole * factor), round(cached * factor))
            if view.evicted:
                self.evictions += 1
            self.paged.charge(view.tokens, 0 if view.evicted else min(paged, view.tokens))
            self._last.pop(session.id, None)
            self._last[session.id] = _Last(messages, whole, view.tokens)
            if len(self._last) > _REMEMBERED:
                del self._last[next(iter(self._last))]

    def add_aside(self, reply: Json) -> None:
        """A side request costs the same with and without paging."""
        with suppress(PagerError), self._lock:
            reported = read_usage(reply)
            self.requests += 1
            for meter in (self.whole, self.paged):
                meter.charge(reported.prompt_tokens, reported.cached_tokens)

    def summary(self, *, shadow: bool = False) -> str:
        failures = f" Paging failed on {counted(self.failures, 'request')}." if self.failures else ""
        if not self.requests:
            return f"No request was paged.{failures}"
        counts = [counted(self.requests, "request"), counted(self.evictions, "eviction")]
        counts += [] if shadow else [counted(self.recalls, "recall")]
        return (
            f"{', '.join(counts)}. {'Would have sent' if shadow else 'Sent'} {self.paged.tokens:,} prompt tokens"
            f" in place of {self.whole.tokens:,}; with caching, about"
            f" {self.paged.cost / (self.whole.cost or 1):.0%} of the cost.{failures}"
        )
