"""Clocks, a memory gauge and a stand-in embedder."""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pager import Session
from pager_bench.workloads import Message
from pager_retrieval import AssetError, Assets
from pager_retrieval.models import MiniLM

T = TypeVar("T")

BUDGET = 32_000
WIDTH = 384


class Time(NamedTuple):
    """Milliseconds. The processor's time, of all threads, is the steadier figure on a busy machine."""

    wall: float
    cpu: float


def timed(work: Callable[[], T]) -> tuple[Time, T]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return Time(1e3 * (time.perf_counter() - wall), 1e3 * (time.process_time() - cpu)), result


def middle(times: Sequence[Time]) -> Time | None:
    return Time(median(t.wall for t in times), median(t.cpu for t in times)) if times else None


def apart(work: Callable[..., T], *arguments: object) -> T:
    """Run in a new process, which has nothing cached and no memory to reuse."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def own_megabytes() -> float | None:
    """Resident memory that is not a mapped file. Only Linux tells the two apart."""
    with suppress(OSError):
        for line in Path("/proc/self/status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                return int(line.split()[1]) * 1024 / 1e6
    return None


def file_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.iterdir())


def append_all(session: Session, messages: Sequence[Message]) -> None:
    """What `append` does for each message, in one commit."""
    engine = session._engine
    engine.transact(lambda: [engine.intake.append(message) for message in messages])


class StandIn:
    """Pages get random vectors as wide as MiniLM's, which cost the same to keep and search. Queries get MiniLM's."""

    name = "random vectors"

    def __init__(self, real_queries: bool) -> None:
        self._model = None
        with suppress(AssetError):
            self._model = MiniLM(Assets(None, False)) if real_queries else None
        self.real_queries = self._model is not None

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return np.random.default_rng().standard_normal((len(texts), WIDTH), np.float32)

    def embed_query(self, text: str) -> NDArray[np.float32]:
        vector: NDArray[np.float32] = (self._model or self).embed([text])[0]
        return vector
