"""Background work that calls a user's code. A failure is reported and tried again later, and never fails a turn."""

import time
from abc import ABC, abstractmethod

from pager.engine.calls import CallFailed
from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.threads import Worker

_LONGEST_PAUSE = 300  # seconds


class Job(ABC):
    name: str

    def __init__(self, engine: Engine, worker: Worker) -> None:
        self._engine, self._worker = engine, worker
        self._failures, self._paused_until, self._stopped = 0, 0.0, False

    @abstractmethod
    def work(self) -> bool:
        """Do one piece, and say whether more may remain."""

    def start(self) -> None:
        self._worker.submit(self._step)

    def finish(self) -> None:
        self._paused_until = 0
        self._worker.finish(self._step)

    def stop(self) -> None:
        self._stopped = True

    def _step(self) -> bool:
        if self._stopped or time.monotonic() < self._paused_until:
            return False
        engine = self._engine
        try:
            more = self.work()
        except CallFailed as error:
            self._paused_until = time.monotonic() + min(_LONGEST_PAUSE, 2 ** min(self._failures, 10) - 1)
            self._failures += 1
            if not engine.services.closed:
                engine.services.degraded(f"session {engine.id!r}: {self.name} failed, as {error}")
            return False
        except PagerError:
            if engine.log.transaction.exists and not engine.services.closed:
                raise
            return False  # the session has been deleted, or the pager closed
        self._failures = 0
        return more
