"""The compactor: a model summarises old messages in the background, ready for the eviction that pages them out."""

import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import NamedTuple

from pager.assist.job import Job
from pager.checks import function, natural, number, positive
from pager.engine.calls import CallFailed, Model, answer_text
from pager.engine.engine import Engine
from pager.log.log import Log
from pager.paging.settings import MERGE_SHARE
from pager.paging.text import pages_text, summary_piece
from pager.quoting import encodable
from pager.ranges import Ranges
from pager.records.groups import binds
from pager.records.message import Entry, Page
from pager.records.view import Summary, pages_of

_CHUNK = (400, 6_000)  # tokens; between these, a quarter of the budget
_TRIES = 3
_MESSAGE_OVERHEAD = 8  # tokens of the label over a message in a chunk
_SUMMARY_OVERHEAD = 10  # and over a summary in the memory block


@dataclass(frozen=True)
class Compactor:
    """`summarize` gets about `chunk` tokens of text at a time, never from the last `keep_last` messages."""

    summarize: Model
    _: KW_ONLY
    keep_last: int = 10
    chunk: int | None = None
    timeout: float = 120

    def __post_init__(self) -> None:
        function("summarize", self.summarize)
        natural("keep_last", self.keep_last)
        positive("chunk", 1 if self.chunk is None else self.chunk)
        number("timeout", self.timeout)


class _Chunk(NamedTuple):
    messages: Ranges
    text: str
    erase_token: bytes  # changes with every drop
    merges: bool = False  # it holds earlier summaries, not messages


class CompactorJob(Job):
    name = "the summariser"

    def __init__(self, engine: Engine, settings: Compactor) -> None:
        super().__init__(engine, engine.services.models)
        self._settings = settings
        self._given_up = Ranges()  # so that one range that always fails does not hold up the rest
        self._tries: dict[Ranges, int] = {}

    def work(self) -> bool:
        engine, settings = self._engine, self._settings
        if not (chunk := engine.transact(lambda: self._merge() or self._oldest())):
            return False
        try:
            answer = answer_text(engine.services.calls.run(settings.summarize, chunk.text, timeout=settings.timeout))
            if len(answer) >= len(chunk.text):
                raise CallFailed("its summary was no shorter than the text")
        except CallFailed:
            self._tries[chunk.messages] = self._tries.get(chunk.messages, 0) + 1
            if self._tries[chunk.messages] >= _TRIES and not chunk.merges:
                self._given_up |= chunk.messages
            raise
        if not self._stopped:
            engine.transact(partial(self._store, chunk, encodable(engine.services.clean(answer))))
        return True

    def _budget(self) -> float:
        return self._engine.working_budget() or 4 * _CHUNK[1] / self._engine.factor()

    def _size(self) -> int:
        return self._settings.chunk or int(min(max(self._budget() / 4, _CHUNK[0]), _CHUNK[1]))

    def _oldest(self) -> _Chunk | None:
        """The oldest messages that nothing summarises, once there are enough of them."""
        log, size = self._engine.log, self._size()
        live = log.state.live
        waiting = live.slice(0, len(live) - self._settings.keep_last).without(_covered(log) | self._given_up)
        chosen: list[Entry] = []
        tokens = 0
        for entry in log.entries(waiting):
            if tokens >= size and (tokens >= 1.5 * size or not binds(chosen[-1], entry)):
                text = "".join(pages_text(_ends(log, each, size // 2)) for each in chosen)
                return _Chunk(Ranges.of(each.id for each in chosen), text or "(no text)", log.state.erase_token)
            chosen.append(entry)
            tokens += min(entry.tokens, size // 2) + _MESSAGE_OVERHEAD
        return None

    def _merge(self) -> _Chunk | None:
        log = self._engine.log
        summaries = [summary for summary in log.outermost_summaries() if not summary.replaces]
        tokens = sum(summary.tokens + _SUMMARY_OVERHEAD for summary in summaries)
        if len(summaries) < 3 or tokens <= MERGE_SHARE * self._budget():
            return None
        older = summaries[: max(2, len(summaries) // 2)]
        while len(older) > 2 and sum(summary.tokens for summary in older) > self._size():
            older.pop()
        messages = Ranges.union(summary.messages for summary in older)
        text = "".join(summary_piece(summary).text for summary in older)
        return (
            _Chunk(messages, text, log.state.erase_token, merges=True)
            if self._tries.get(messages, 0) < _TRIES
            else None
        )

    def _store(self, chunk: _Chunk, text: str) -> None:
        """Messages never change under their ids, except by a drop. Another process may have been quicker."""
        log, state = self._engine.log, self._engine.log.state
        written = any(summary.messages == chunk.messages for summary in log.summaries() if not summary.replaces)
        if state.erase_token != chunk.erase_token or written or (not chunk.merges and chunk.messages & _covered(log)):
            return
        pages, tokens = pages_of(chunk.messages, log), self._engine.counter.text(text)
        log.put_summary(Summary(state.next_summary, chunk.messages, pages, text, tokens, time.time()))
        log.record("summarize", pages, "earlier summaries were merged" if chunk.merges else "ahead of an eviction")


def _covered(log: Log) -> Ranges:
    return Ranges.union(summary.messages for summary in log.outermost_summaries())


def _ends(log: Log, entry: Entry, tokens: int) -> Sequence[Page]:
    """A message's pages, or about `tokens` from its two ends."""
    start, stop = entry.page_span
    half = max(1, entry.page_count * tokens // max(1, entry.tokens) // 2)
    is_whole = 2 * half >= entry.page_count or entry.tokens <= tokens
    spans = [(start, stop)] if is_whole else [(start, start + half), (stop - half, stop)]
    return [page for span in spans for page in log.pages(*span) if page.quotable]
