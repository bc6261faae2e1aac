"""Lets transactions run side by side, and holds them all back while the map is replaced or the process forks."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Gate:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside: dict[int, int] = {}  # thread -> open transactions
        self._keeper: int | None = None

    def is_empty(self) -> bool:
        return not self._inside

    def after_fork(self) -> None:
        """Forget the threads that the child does not have."""
        self._changed = threading.Condition()
        self._inside = {thread: depth for thread, depth in self._inside.items() if thread == threading.get_ident()}

    @contextmanager
    def shared(self) -> Iterator[None]:
        me = threading.get_ident()
        with self._changed:
            while self._keeper is not None and me not in self._inside:
                self._changed.wait()
            self._inside[me] = self._inside.get(me, 0) + 1
        try:
            yield
        finally:
            with self._changed:
                self._inside[me] -= 1
                if not self._inside[me]:
                    del self._inside[me]
                    if self._keeper is not None:
                        self._changed.notify_all()

    @contextmanager
    def alone(self, timeout: float | None = None) -> Iterator[None]:
        """Wait until no other thread is inside. The caller steps out meanwhile, so two callers cannot deadlock."""
        me = threading.get_ident()
        with self._changed:
            depth = self._inside.pop(me, 0)
            self._changed.notify_all()
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._keeper is None)
                self._keeper = me
                self._changed.wait_for(lambda: not self._inside, timeout)
            yield
        finally:
            with self._changed:
                if depth:
                    self._inside[me] = depth
                if self._keeper == me:
                    self._keeper = None
                self._changed.notify_all()
