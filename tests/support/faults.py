"""Writers for tests that kill, fork and starve them, and the proof that a store came through."""

import multiprocessing
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pager import Pager
from pager.engine.check import check
from pager.paging import plan
from support.conversations import prose

BUDGET = 1_500


class Hashed:
    """A bag of words: the same vectors in every process, at no cost."""

    name = "hashed"

    def embed(self, texts):
        rows = [[zlib.crc32(word.encode()) % 32 for word in text.split()] for text in texts]
        return np.array([np.bincount(np.array(row, int), minlength=32) for row in rows], float)


def numbered(number, author="note"):
    """Message `number` of an endless chat. Its first word is its own."""
    return {"role": ("user", "assistant")[number % 2], "content": f"{author}x{number} {prose(90, number)}"}


def chat(length):
    return [numbered(number) for number in range(length)]


def in_evictions(patch, action):
    """Call `action` in the middle of planning each eviction."""
    remember = plan.build_blocks
    patch.setattr(plan, "build_blocks", lambda *arguments: (action(), remember(*arguments))[1])


def ends_with(view, number):
    return numbered(number)["content"].split()[0] in str(view.messages[-1])


def assert_sound(pager, *ids):
    for id in ids or pager.sessions():
        assert check(pager._services, id).problems == []


def found_first(session, word):
    return word in session.search(word)[0].text.split()


def write(pager, author, times):
    """To a session that everyone shares, and to one of the author's own."""
    shared, own = (pager.session(id, budget=BUDGET) for id in ("shared", author))
    ids = []
    for number in range(times):
        ids.append(shared.append(numbered(number, author)))
        own.append(numbered(number, author))
        assert shared.build().tokens <= BUDGET
    assert found_first(shared, f"{author}x0")
    own.flush()
    return ids


def write_in_threads(pager, authors, times):
    with ThreadPoolExecutor(len(authors)) as pool:
        return dict(zip(authors, pool.map(lambda author: write(pager, author, times), authors), strict=True))


def open_and_write(location, authors, times):
    with Pager(location, embedder=Hashed()) as pager:
        write_in_threads(pager, authors, times)


def assert_all_written(pager, authors, times):
    shared = pager.session("shared").history()
    assert len(shared) == len(authors) * times
    for author in authors:
        own = [numbered(number, author) for number in range(times)]
        assert pager.session(author).history() == own
        assert [message for message in shared if message["content"].startswith(f"{author}x")] == own
    assert_sound(pager)


def start(method, target, *arguments):
    process = multiprocessing.get_context(method).Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def finish(*processes):
    """A deadlock fails the test, and leaves no process behind."""
    try:
        for process in processes:
            process.join(120)
        assert [process.exitcode for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()


class Gate:
    """Holds the first thread that passes, until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self):
        if not self.reached.is_set():
            self.reached.set()
            assert self.opened.wait(120)
