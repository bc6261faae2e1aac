"""Invariant 7: SIGKILL at random moments. CTXPAGER_LONG=1 kills 500 times on each kind of store."""

import multiprocessing
import os
import random
import signal
import time
from collections import Counter
from itertools import count, cycle

import pytest

from pager import Pager
from pager.assist.compactor import Compactor
from support.faults import BUDGET, Hashed, assert_sound, chat, found_first, in_evictions, numbered, start
from support.invariants import check_view

LONG = bool(os.environ.get("CTXPAGER_LONG"))
ROUNDS, KILLS = (5, 100) if LONG else (1, 10)
KILLS_OF_A_SESSION = 25
MOMENTS = ("append", "eviction", "indexing", "compaction", "opening")


def write_until_killed(location, id, acknowledged, moment, pipe):
    """Tells the parent when the work named by `moment` begins."""

    def begins(work):
        if work == moment:
            pipe.send_bytes(b"")

    class Embedder(Hashed):
        def embed(self, texts):
            begins("indexing")
            return super().embed(texts)

        def embed_query(self, text):
            return super().embed([text])[0]

    def summarize(text):
        begins("compaction")
        return text[:200]

    in_evictions(pytest.MonkeyPatch(), lambda: begins("eviction"))
    begins("opening")
    pager = Pager(location, embedder=Embedder())
    session = pager.session(id, budget=BUDGET, summarize=Compactor(summarize, keep_last=2))
    for number in count(len(session.history())):
        begins("append")
        session.append(numbered(number))
        acknowledged.value = number + 1
        session.build()


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_every_acknowledged_message_survives(location, seed):
    chance, unacknowledged = random.Random(seed), Counter()
    with Pager(":memory:", embedder=None) as warm:  # so that no child has to load the vocabulary
        warm.session("s", budget=BUDGET).fit(chat(20))
    for kill, moment in zip(range(KILLS), cycle(MOMENTS)):
        if kill % KILLS_OF_A_SESSION == 0:
            id, acknowledged = f"session {kill}", multiprocessing.RawValue("q", 0)
        heard, pipe = multiprocessing.Pipe(duplex=False)
        writer = start("fork", write_until_killed, location, id, acknowledged, moment, pipe)
        pipe.close()
        try:
            assert heard.poll(60), f"the writer never came to {moment}"
            heard.recv_bytes()
            time.sleep(chance.random() * chance.choice([0.001, 0.005, 0.03]))
        finally:
            writer.kill()
            writer.join()
        assert writer.exitcode == -signal.SIGKILL

        with Pager(location, embedder=Hashed()) as pager:
            session = pager.session(id, budget=BUDGET)
            history = session.history()
            assert history == chat(len(history))
            assert len(history) - acknowledged.value in (0, 1)  # the last may be stored, but not yet acknowledged
            unacknowledged[len(history) - acknowledged.value] += 1
            acknowledged.value = len(history)
            assert_sound(pager, id)
            if history and chance.random() < 0.5:  # or else the next writer finds the work as it was left
                check_view(session.build(), "openai", BUDGET, sdk=False)
                assert found_first(session, f"notex{len(history) - 1}")
    with Pager(location, embedder=None) as pager:
        assert_sound(pager)
        stored = sum(len(pager.session(id).history()) for id in pager.sessions())
    print(f"{KILLS} kills, {stored} messages; {unacknowledged[1]} kills fell between a commit and its return")
