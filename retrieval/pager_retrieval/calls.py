"""Calls that may hang, made on threads that can be left behind."""

import atexit
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

EXIT_SECONDS = 3.0


class Call(threading.Thread, Generic[T]):
    """Starts at once. When it is no longer alive it has a `result` or an `error`, or neither after a fork."""

    def __init__(self, function: Callable[[], T]) -> None:
        super().__init__(name="ctxpager-embedder", daemon=True)
        self._function = function
        self._began = time.monotonic()
        self._ended: float | None = None
        self.result: T | None = None
        self.error: BaseException | None = None
        self.start()

    def run(self) -> None:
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

    def wait(self, age: float, cancelled: threading.Event) -> bool:
        """Wait until the call is `age` seconds old at most. True if it has ended."""
        while self.is_alive() and self.age < age and not cancelled.is_set():
            self.join(min(0.05, age - self.age))
        return not self.is_alive()


@atexit.register
def _let_calls_end() -> None:
    """Native code that returns into a dying interpreter can abort the process."""
    deadline = time.monotonic() + EXIT_SECONDS
    for thread in threading.enumerate():
        if isinstance(thread, Call):
            thread.join(deadline - time.monotonic())
