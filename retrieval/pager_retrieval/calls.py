"""Calls that may hang, made on threads that can be left behind.

A call that waits, for a server say, is safe to leave. One that computes is not: native code that returns into a dying
interpreter aborts the process, and a forked child inherits the locks of a half-run import or model. So an exit and a
fork both let the calls that compute end first.
"""

import atexit
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

T = TypeVar("T")

SETTLE_SECONDS = 60.0  # the longest that an exit or a fork waits
IDLE_SECONDS = 1.0  # a call that takes so long over one step of work is waiting, not computing
_STEP_SECONDS = 0.01  # of CPU time
_POLL_SECONDS = 0.05

_starting = threading.RLock()  # held across a fork, so that no call begins once the others have ended


class Call(threading.Thread, Generic[T]):
    """Starts at once. When it is no longer alive it has a `result` or an `error`, or neither after a fork."""

    def __init__(self, function: Callable[[], T], name: str = "ctxpager-embedder") -> None:
        super().__init__(name=name, daemon=True)
        self._function = function
        self._began = self._stepped = time.monotonic()
        self._ended: float | None = None
        self._cpu_clock: Callable[[], float] = lambda: 0.0
        self._cpu_at_step = 0.0
        self.result: T | None = None
        self.error: BaseException | None = None
        try:
            with _starting:
                self.start()
        except RuntimeError:  # Python 3.12 starts no thread while exit handlers run
            self.run()

    def run(self) -> None:
        self._cpu_clock = _own_cpu_clock()
        try:
            self.result = self._function()
        except BaseException as error:  # a panic in a Rust library is no Exception
            self.error = error
        self._ended = time.monotonic()

    @property
    def age(self) -> float:
        return time.monotonic() - self._began

    @property
    def duration(self) -> float:
        return self.age if self._ended is None else self._ended - self._began

    def is_computing(self) -> bool:
        if not self.is_alive():
            return False
        with suppress(OSError):  # a thread's clock ends with it
            if (used := self._cpu_clock()) - self._cpu_at_step >= _STEP_SECONDS:
                self._cpu_at_step, self._stepped = used, time.monotonic()
        return time.monotonic() - self._stepped < IDLE_SECONDS

    def wait(self, age: float, closed: threading.Event) -> bool:
        """True if the call ends before it is `age` seconds old. Once `closed`, wait only while it computes."""
        while self.is_alive() and self.age < age and (self.is_computing() or not closed.is_set()):
            self.join(min(_POLL_SECONDS, age - self.age))
        return not self.is_alive()


def _own_cpu_clock() -> Callable[[], float]:
    """The calling thread's CPU time, for other threads to read. Where the system has no such clock, the process's."""
    if hasattr(time, "pthread_getcpuclockid"):
        return partial(time.clock_gettime, time.pthread_getcpuclockid(threading.get_ident()))
    return time.process_time


@atexit.register
def _settle() -> None:
    deadline, me = time.monotonic() + SETTLE_SECONDS, threading.current_thread()
    while time.monotonic() < deadline:
        calls = [thread for thread in threading.enumerate() if isinstance(thread, Call) and thread is not me]
        if not (computing := [call for call in calls if call.is_computing()]):
            break
        computing[0].join(_POLL_SECONDS)


def _before_fork() -> None:
    _starting.acquire()
    _settle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_starting.release, after_in_child=_starting.release)
