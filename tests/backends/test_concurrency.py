"""Threads, processes and kills."""

import multiprocessing
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pager_backends import open_store
from support.stores import checked_count, count_until_killed, count_up, open_and_work, open_small, put, work

KILLS = 500 if os.environ.get("CTXPAGER_LONG") == "1" else 6


def finish(processes):
    for process in processes:
        process.join(60)
        process.kill()
    assert [process.exitcode for process in processes] == [0] * len(processes)


def test_threads_lose_nothing(store):
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda n: work(store, f"own{n}", 5), range(12)))
    assert checked_count(store, "shared") == 60
    assert [checked_count(store, name) for name in store.spaces("own")] == [5] * 12


def test_a_reader_keeps_its_snapshot(store):
    put(store, "s", {b"k": b"old"})
    with store.read("s") as reader, ThreadPoolExecutor(1) as pool:
        pool.submit(put, store, "s", {b"k": b"new", b"l": b"new"}).result(30)
        assert reader.scan(b"a", b"z") == [(b"k", b"old")]


def test_spawned_processes_create_and_share_a_store(location):
    spawn = multiprocessing.get_context("spawn")
    processes = [spawn.Process(target=open_and_work, args=(location, f"own{n}", 20)) for n in range(3)]
    for process in processes:
        process.start()
    open_and_work(location, "parent", 20)
    finish(processes)
    with closing(open_store(location)) as store:
        assert checked_count(store, "shared") == 80


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forks_amid_busy_threads(location):
    fork, done = multiprocessing.get_context("fork"), threading.Event()

    def keep_busy():
        count = 0
        while not done.is_set():
            count_up(store, "shared")
            count += 1
            checked_count(store, "shared")
        return count

    with closing(open_small(location)) as store, ThreadPoolExecutor(4) as pool:
        threads = [pool.submit(keep_busy) for _ in range(4)]
        jobs = [(work, store), (open_and_work, location)] * 2  # the inherited object, and a new one
        processes = [fork.Process(target=job, args=(on, f"own{n}", 10)) for n, (job, on) in enumerate(jobs)]
        try:
            for process in processes:
                process.start()
            finish(processes)
        finally:
            done.set()
        expected = 40 + sum(thread.result() for thread in threads)
        assert checked_count(store, "shared") == expected


@pytest.mark.timeout(60 + 2 * KILLS)
@pytest.mark.parametrize("kept_open", [False, True])
def test_a_killed_writer_loses_nothing_acknowledged(location, kept_open):
    fork, chance = multiprocessing.get_context("fork"), random.Random(3)
    with closing(open_store(location if kept_open else ":memory:")):
        for _ in range(KILLS):
            ours, theirs = fork.Pipe(duplex=False)
            child = fork.Process(target=count_until_killed, args=(location, theirs))
            child.start()
            assert ours.poll(30)
            time.sleep(chance.random() / 50)
            child.kill()
            child.join()
            while ours.poll():
                acknowledged = ours.recv()
            with closing(open_store(location)) as store:
                count_up(store, "shared")
                assert checked_count(store, "shared") - 1 in (acknowledged, acknowledged + 1)
                if acknowledged > 200:
                    store.remove("shared")
