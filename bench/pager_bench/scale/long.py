"""One long session, measured beside a short one that takes the same turns at the same time."""

import tempfile
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pager import Pager, Session, View
from pager.formats.plain import copy
from pager.log import rows
from pager_bench.scale.corpus import Corpus
from pager_bench.scale.probes import BUDGET, StandIn, Time, apart, append_all, file_bytes, middle, own_megabytes, timed
from pager_bench.workloads import Message

SHORT = 1_000  # messages
SESSION = "bench-scale"

_BATCH = 500
_WARM_UP_TURNS = 20
_SEARCHES = 40
_FITS = 15
_PACKING = 1.5  # bytes of file for a byte of rows (docs/reference/measurements.md)

Times = dict[str, Time | None]


@dataclass(frozen=True)
class Point:
    messages: int
    tokens: int
    pages: int
    text_laps: float
    short: Times
    long: Times
    evictions: int  # among the long session's timed turns
    own_megabytes: float | None  # the most seen so far
    text_bytes: int
    store_bytes: int
    unbuilt_bytes: int  # an estimate of the turn records that growing in batches has left out


class LongSession:
    """Grows in batches, without views, between the points at which it is measured."""

    def __init__(self, folder: Path, corpus: Corpus, embedder: StandIn, advance: Callable[[int], None]) -> None:
        self._folder, self._corpus, self._embedder, self._advance = folder, corpus, embedder, advance
        self._pager = Pager(folder, embedder=embedder)
        self._session = self._pager.session(SESSION, budget=BUDGET, format="openai")
        self._latest: deque[Message] = deque(maxlen=SHORT - 2)
        self._taken, self._megabytes = 0, 0.0
        self._opening = self._take(2)
        self._latest.clear()
        if not self._stored:
            append_all(self._session, self._opening)
        while self._taken < self._stored:  # a kept store goes on where it was
            self._take(min(_BATCH, self._stored - self._taken))

    def close(self) -> None:
        self._pager.close()

    @property
    def _stored(self) -> int:
        return self._session._log.state.next_id - 1

    def _take(self, number: int) -> list[Message]:
        messages = self._corpus.take(number)
        self._taken += number
        self._latest += messages
        self._megabytes = max(self._megabytes, own_megabytes() or 0)
        self._advance(number)
        return messages

    def measure(self, messages: int, turns: int) -> Point:
        while (missing := messages + messages % 2 - self._taken) > 0 or self._taken % 2:
            append_all(self._session, self._take(min(_BATCH, max(missing, 1))))
            self._session.flush()
        with tempfile.TemporaryDirectory(dir=self._folder.parent) as folder:
            with Pager(folder, embedder=self._embedder) as pager:
                short = pager.session(SESSION, budget=BUDGET, format="openai")
                append_all(short, [*self._opening, *self._latest])
                samples = self._side_by_side([short, self._session], turns)
            times = [
                {name: middle(found[name]) for name in ("turn", "eviction", "search")} | apart(_reopen_and_fit, place)
                for found, place in zip(samples, (Path(folder), self._folder), strict=True)
            ]
        state = self._session._log.state
        return Point(
            messages=self._taken,
            tokens=state.tokens_seen,
            pages=state.next_page - 1,
            text_laps=self._corpus.laps,
            short=times[0],
            long=times[1],
            evictions=len(samples[1]["eviction"]),
            own_megabytes=self._megabytes or None,
            text_bytes=self._corpus.text_bytes,
            store_bytes=file_bytes(self._folder),
            unbuilt_bytes=int(_PACKING * self._turn_bytes() * (self._taken / 2 / state.turn - 1)),
        )

    def _side_by_side(self, sessions: Sequence[Session], turns: int) -> list[dict[str, list[Time]]]:
        """The two take turns at going first, as the second finds the text in the tokenizer's and the CPU's caches."""
        samples: list[dict[str, list[Time]]] = [defaultdict(list) for _ in sessions]
        pairs = list(zip(sessions, samples, strict=True))
        for number in range(-_WARM_UP_TURNS, turns):
            reply, prompt = self._take(2)
            for session, found in pairs[:: 1 if number % 2 else -1]:
                session.append(reply)
                session.flush()
                time, view = timed(partial(_turn, session, prompt))
                session.flush()  # as an agent waits for its model
                if number >= 0:
                    found["turn"].append(time)
                    if view.evicted:
                        found["eviction"].append(time)
        for number, query in enumerate(self._corpus.questions(_SEARCHES)):
            for session, found in pairs[:: 1 if number % 2 else -1]:
                found["search"].append(timed(partial(session.search, query))[0])
        self._megabytes = max(self._megabytes, own_megabytes() or 0)
        return samples

    def _turn_bytes(self) -> int:
        transaction = self._session._log.transaction
        tables = (rows.TURN, rows.MEMORY, rows.EVENT, rows.LINK)
        return sum(len(key) + len(value) for table in tables for key, value in transaction.table(table))


def _turn(session: Session, message: Message) -> View:
    session.append(message)
    return session.build()


def _reopen_and_fit(folder: Path) -> Times:
    """Apart from the main process, because nothing may be cached, and because `fit` needs the history in memory."""

    def reopen() -> tuple[Pager, Session]:
        pager = Pager(folder, embedder=None)
        session = pager.session(SESSION)
        session.build()
        return pager, session

    reopening, (pager, session) = timed(reopen)
    with pager:
        history = session.history()
        first, _ = timed(lambda: session.fit(history))
        same = copy(history)
        fits = [timed(lambda: session.fit(history))[0] for _ in range(_FITS)]
        comparisons = [timed(lambda: history == same)[0] for _ in range(_FITS)]
    return {"reopen": reopening, "first_fit": first, "fit": middle(fits), "comparison": middle(comparisons)}
