"""Many short sessions in one store, and the rate of turns that a store sustains."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from uuid import uuid4

from pager import Pager, View
from pager_bench.options import progress
from pager_bench.scale.probes import BUDGET, StandIn, Time, file_bytes, middle, own_megabytes, timed
from pager_bench.workloads import Message


@dataclass(frozen=True)
class Crowd:
    sessions: int
    first_tenth: Time | None  # to create a session and fit its first request
    last_tenth: Time | None
    megabytes_at_a_tenth: float | None
    megabytes_at_the_end: float | None
    bytes_per_session: int
    listing: Time
    expiry: Time  # of the oldest tenth


@dataclass(frozen=True)
class Rate:
    store: str
    hosts: int  # pagers that serve the session's turns in rotation
    turn: Time | None  # `fit`, with a reply and a result that are new
    whole: Time  # the mean turn, with evictions and background indexing
    fit_round_trips: float | None  # the median
    round_trips: float | None  # in the mean turn, with evictions and indexing


def crowd(folder: Path, requests: list[str], sessions: int) -> Crowd:
    tenth = max(1, sessions // 10)
    with Pager(folder, embedder=StandIn(real_queries=False)) as pager, progress(sessions) as advance:

        def start(number: int) -> View:
            session = pager.session(f"user-{number}", budget=BUDGET)
            return session.fit([{"role": "user", "content": requests[number % len(requests)]}])

        times, early, tenth_ended = [], None, 0.0
        for number in range(sessions):
            times.append(timed(partial(start, number))[0])
            if number + 1 in (tenth, sessions):
                pager.session(f"user-{number}").flush()  # jobs run in order, so this waits for all
            if number + 1 == tenth:
                early, tenth_ended = own_megabytes(), time.time()
            advance(1)
        late, size = own_megabytes(), file_bytes(folder)
        listing, expiry = timed(pager.sessions)[0], timed(lambda: pager.expire(time.time() - tenth_ended))[0]
    return Crowd(
        sessions, middle(times[:tenth]), middle(times[-tenth:]), early, late, size // sessions, listing, expiry
    )


def rate(location: str, name: str, hosts: int, history: list[Message], advance: Callable[[int], None]) -> Rate:
    """Uses one session of its own, and removes it."""
    id, pagers = f"bench-scale-{uuid4().hex}", [Pager(location, embedder=StandIn(False)) for _ in range(hosts)]
    pools = [pool for pager in pagers if (pool := getattr(pager._store, "_pool", None))]
    try:
        sessions = [pager.session(id, budget=BUDGET) for pager in pagers]
        for session in sessions:
            session.fit(history[:2])
            session.flush()
        times: list[Time] = []
        fit_trips: list[int] = []

        def trips() -> int:
            return sum(pool.round_trips for pool in pools)

        def run() -> None:
            for turn, end in enumerate(range(4, len(history) + 1, 2)):
                before = trips()
                times.append(timed(partial(sessions[turn % hosts].fit, history[:end]))[0])
                fit_trips.append(trips() - before)
                sessions[turn % hosts].flush()
                advance(2)

        at_start = trips()
        total, _ = timed(run)
        per_fit, per_turn = (median(fit_trips), (trips() - at_start) / len(times)) if pools else (None, None)
        pagers[0]._store.remove(sessions[0]._log.transaction.space)
    finally:
        for pager in pagers:
            pager.close()
    whole = Time(total.wall / len(times), total.cpu / len(times))
    return Rate(name, hosts, middle(times), whole, per_fit, per_turn)
