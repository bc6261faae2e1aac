"""What paging has saved, set against sending every history whole."""

import threading
from typing import NamedTuple

from pager.formats import FORMATS
from pager.formats.bill import Rates
from pager.integrations.request import Request
from pager.session import Session
from pager.values import View

_REMEMBERED = 10_000  # conversations


class _Last(NamedTuple):
    messages: int = 0
    whole: int = 0  # tokens, before calibration
    paged: int = 0


class Savings:
    """A prompt counts as cached up to the size of the one before, unless it follows an eviction."""

    def __init__(self) -> None:
        self.requests = self.recalls = self.evictions = self.failures = 0
        self.whole_tokens = self.paged_tokens = 0
        self._whole_cost = self._paged_cost = 0.0
        self._last: dict[str, _Last] = {}
        self._lock = threading.Lock()

    def add(self, session: Session, view: View, request: Request | None) -> None:
        """Count one prompt. Without a client's `request` it is a further round, a cost that only paging has."""
        counter, factor, cost = session._engine.counter, session._engine.factor(), Rates().cost
        messages, whole, paged = self._last.get(session.id, _Last())
        cached = whole
        if request:
            history, format = request.history, FORMATS[request.wire.format]
            if not 0 < messages <= len(history):
                messages, whole, cached = 0, format.count_preamble(request.system, request.tools, counter), 0
            messages, whole = len(history), whole + sum(format.count(each, counter) for each in history[messages:])
        with self._lock:
            if request:
                self.requests += 1
                self.whole_tokens += round(whole * factor)
                self._whole_cost += cost(whole, cached) * factor
            self.evictions += bool(view.evicted)
            self.paged_tokens += view.tokens
            self._paged_cost += cost(view.tokens, 0 if view.evicted else min(paged, view.tokens))
            self._last.pop(session.id, None)
            self._last[session.id] = _Last(messages, whole, view.tokens)
            if len(self._last) > _REMEMBERED:
                del self._last[next(iter(self._last))]

    def summary(self, *, shadow: bool = False) -> str:
        failures = f" Paging failed on {_count(self.failures, 'request')}." if self.failures else ""
        if not self.requests:
            return f"No request was paged.{failures}"
        counts = [_count(self.requests, "request"), _count(self.evictions, "eviction")]
        counts += [] if shadow else [_count(self.recalls, "recall")]
        return (
            f"{', '.join(counts)}. {'Would have sent' if shadow else 'Sent'} {self.paged_tokens:,} prompt tokens"
            f" in place of {self.whole_tokens:,}; with caching, about"
            f" {self._paged_cost / (self._whole_cost or 1):.0%} of the cost.{failures}"
        )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
