"""ctxpager itself, on a durable store, called as an agent loop would call it."""

import shutil
import tempfile
from typing import Any

from pager import Pager
from pager_bench.managers.base import Manager, Setting
from pager_bench.policies.oracle import Oracle
from pager_bench.workloads import Message


class Paged(Manager):
    def __init__(self, setting: Setting, **options: Any) -> None:
        super().__init__(setting)
        self.folder = tempfile.mkdtemp(prefix="ctxpager-bench-")
        self.pager = Pager(self.folder, embedder=setting.embedder)
        self.session = self.pager.session("bench", format=setting.format.name, **{"budget": setting.budget, **options})
        self.budget, self._times, self._format = self.session.budget, setting.times, setting.format

    def fit(self, history: list[Message]) -> list[Message]:
        view = self.session.fit(history, times=self._times and self._times[: len(history)])
        return [self._format.system_message(view.system), *view.messages] if view.system else view.messages

    def rest(self) -> None:
        self.session.flush()

    def search(self, query: str) -> list[str]:
        # A question is in the log by now, and matches itself best.
        return [hit.text for hit in self.session.search(query, limit=6) if hit.text != query][:5]

    def close(self) -> None:
        self.pager.close()
        shutil.rmtree(self.folder)


class Auto(Paged):
    """ctxpager left to choose when to evict, under a window that no conversation here fills."""

    def __init__(self, setting: Setting, read_rate: float | None = None) -> None:
        read, write = setting.rates.read if read_rate is None else read_rate, setting.rates.write
        super().__init__(setting, budget="auto", model="gpt-4.1", cache_prices=(min(read, write), write))


class Foreseeing(Paged):
    """ctxpager with the oracle as its policy."""

    def __init__(self, setting: Setting) -> None:
        self.oracle = Oracle(setting.future)
        super().__init__(setting, policy=self.oracle)

    def rest(self) -> None:
        super().rest()
        self.oracle.turn += 1
