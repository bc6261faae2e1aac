"""Locks, background work and lazy attributes that stay sound in a forked child."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_renewals: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()


def after_fork(owner: T, renew: Callable[[T], None]) -> None:
    """Call `renew(owner)` in every forked child, for as long as `owner` lives."""
    _renewals[owner] = renew


class Lock:
    """A reentrant lock that is free in a forked child. If another thread held it, `abandoned` is then true."""

    def __init__(self) -> None:
        self._lock, self.abandoned = threading.RLock(), False
        after_fork(self, Lock._renew)

    def _renew(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock, self.abandoned = threading.RLock(), True

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        self._lock.release()


def _renew_all() -> None:
    for owner, renew in list(_renewals.items()):
        renew(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)

Step = Callable[[], bool]  # does one bounded step, and says whether more remains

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
        self._waiting: dict[Step, None] = {}
        self._running: Step | None = None
        self._hurry = False
        self._thread: threading.Thread | None = None

    def submit(self, job: Step) -> None:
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

    def finish(self, job: Step) -> None:
        """Run `job` until nothing remains."""
        self.submit(job)
        self._hurry_until(lambda: self._closed or (job not in self._waiting and job != self._running))

    def drain(self, wait: float) -> None:
        """Give the jobs a last `wait` seconds, before `close`."""
        self._closing = True
        self._hurry_until(lambda: not (self._waiting or self._running), wait)

    def _hurry_until(self, done: Callable[[], bool], wait: float | None = None) -> None:
        if self._thread:
            with self._changed:
                self._hurry = True
                self._changed.notify_all()
                self._changed.wait_for(done, wait)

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


class lazy(Generic[T]):
    """Like functools.cached_property, whose lock before Python 3.12 is slow and can stay held in a forked child."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: Any, kind: type | None = None) -> T:
        if owner is None:
            return self  # type: ignore[return-value]
        value = owner.__dict__[self._compute.__name__] = self._compute(owner)
        return value
