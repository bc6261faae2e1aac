"""One background thread for a pager's small jobs."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress

from pager.forking import after_fork

Job = Callable[[], bool]  # does one bounded step, and says whether more remains

_DELAY = 0.05  # seconds; a job that started at once would compete with the rest of the turn that submitted it

_logger = logging.getLogger("ctxpager")


class Worker:
    """Jobs take turns, a step each. A job that is submitted again before its turn runs once."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._closing = self._closed = False
        self._start_afresh()
        after_fork(self, Worker._start_afresh)  # a child has the queue, but not the thread

    def _start_afresh(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[Job, None] = {}
        self._running: Job | None = None
        self._hurry = False
        self._thread: threading.Thread | None = None

    def submit(self, job: Job) -> None:
        with self._changed:
            if self._closed:
                return
            self._waiting[job] = None
            if self._thread is None:
                with suppress(RuntimeError):  # Python 3.12 starts no thread while exit handlers run
                    thread = threading.Thread(target=self._run, name=self._name, daemon=True)
                    thread.start()
                    self._thread = thread
            self._changed.notify_all()

    def finish(self, job: Job) -> None:
        """Run `job` until nothing remains."""
        self.submit(job)
        if self._thread is None:
            return
        with self._changed:
            self._hurry = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._closed or (job not in self._waiting and job != self._running))

    def drain(self, wait: float) -> None:
        """Give the jobs a last `wait` seconds, before `close`."""
        self._closing = True
        if self._thread:
            with self._changed:
                self._hurry = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: not (self._waiting or self._running), wait)

    def close(self, wait: float = 10) -> None:
        """Start no further step, and wait for the one under way."""
        self._closing = self._closed = True
        if self._thread:
            with self._changed:
                self._changed.notify_all()
            self._thread.join(wait)

    def _run(self) -> None:
        while self._step():
            pass

    def _step(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            self._changed.wait_for(lambda: self._hurry or self._closed, _DELAY)
            self._hurry = True
            if self._closed:
                return False
            job = self._running = next(iter(self._waiting))
            del self._waiting[job]
        try:
            more = job()
        except Exception as error:  # the next turn submits the job again
            more = False
            if not self._closing:
                _logger.warning("background work failed: %s", error)
        with self._changed:
            self._running = None
            if more:
                self._waiting[job] = None
            self._hurry = bool(self._waiting)
            self._changed.notify_all()
        return True
