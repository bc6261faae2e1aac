"""An embedder behind a guard: whatever it does, a search goes on, by BM25 alone if need be."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pager_backends.protocol import Vectors
from pager_retrieval import telemetry
from pager_retrieval.assets import Assets
from pager_retrieval.calls import Call
from pager_retrieval.models import MiniLM, SentenceModel
from pager_retrieval.vectors import SCALE
from pager_retrieval.words import ends

TEXT_CHARACTERS = 2_000
MAX_WIDTH = 16_000
_KNOWN_TEXTS = 4_000

QUERY_SECONDS = 1.5  # the longest that a search waits
SLOW_QUERY_SECONDS = 0.05  # and how long, once the embedder has shown itself slow
BATCH_SECONDS = 60.0  # the longest that indexing waits, for the model or for one batch
RETRY_SECONDS = 30.0  # between attempts to load, and before a hanging call is given up


class Embedder(Protocol):
    """Turns texts into vectors. It may also have `embed_query(text)`, giving one vector, for queries."""

    @property
    def name(self) -> str:
        """Changes whenever the vectors would: a new name makes sessions embed their pages again."""

    def embed(self, texts: Sequence[str]) -> ArrayLike:
        """One vector per text. Called from several threads."""


_loads: dict[tuple[object, ...], Call[Embedder]] = {}  # models are shared by the whole process


class Embeddings:
    """`spec` is "default", a sentence-transformers model or its name, an Embedder, or None for no vectors."""

    def __init__(self, spec: object, assets: Assets, on_degraded: Callable[[str], None]) -> None:
        self.name, self._make = _resolve(spec, assets)
        self._loads = _loads if isinstance(spec, str) else {}
        self._key = (self.name, assets.folder, assets.offline)
        self._on_degraded = on_degraded
        self._closed = threading.Event()
        self._failing: set[str] = set()  # of "documents" and "query"
        self._late: dict[str, Call[Vectors]] = {}  # by the same kinds: the last call, if it was not waited out
        self._unrelated = 0.0
        self._known: dict[bytes, Vectors] = {}  # by the text's hash, so that no deleted text stays in memory

    def documents(self, texts: Sequence[str], width: int = 0) -> Vectors | None:
        """One row per text, or None if the embedder fails. `width` is that of the vectors stored so far.

        A text that has lately been embedded, as when an agent reads a file twice, is not embedded again.
        """
        clean = [_clean(text) for text in texts]
        keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in clean]
        found = {key: vector for key in keys if (vector := self._known.get(key)) is not None and len(vector) == width}
        if new := {key: text for key, text in zip(keys, clean, strict=True) if key not in found}:
            rows = self._run("documents", BATCH_SECONDS, partial(_embed, list(new.values()), width))
            if rows is None:
                return None
            found.update(zip(new, rows, strict=True))
        if len(self._known) > _KNOWN_TEXTS:
            self._known = {}
        self._known.update(found)
        return np.stack([found[key] for key in keys])

    def query(self, text: str, width: int = 0) -> Vectors | None:
        """One vector, or None if the embedder fails or is slow."""

        def embed(model: Embedder) -> Vectors:
            special = getattr(model, "embed_query", None)
            values = np.reshape(special(_clean(text)), (1, -1)) if special else model.embed([_clean(text)])
            return _quantise(values, 1, width).ravel()

        return self._run("query", QUERY_SECONDS, embed)

    def similarities(self, cosines: NDArray[np.float64]) -> NDArray[np.float64]:
        """Cosines on a scale where unrelated texts are near 0."""
        return np.minimum(1.0, (cosines - self._unrelated) / (1 - self._unrelated))

    def forget(self) -> None:
        """After a deletion, of which a remembered vector would be a trace."""
        self._known = {}

    def close(self) -> None:
        """Take no more work, and wait for the work under way only while the embedder computes."""
        self._closed.set()

    def _run(self, kind: str, timeout: float, work: Callable[[Embedder], Vectors]) -> Vectors | None:
        model = None if self.name is None or self._closed.is_set() else self._model(kind, timeout)
        if model is None:
            return None
        late = self._late.get(kind)
        if late and late.is_alive() and late.age < timeout + RETRY_SECONDS:
            return None
        slow = kind == "query" and late is not None and late.duration >= timeout
        call = Call(lambda: work(model))
        if not call.wait(SLOW_QUERY_SECONDS if slow else timeout, self._closed):
            self._late[kind] = call
            self._fail(kind, f"gave no answer in {timeout:g} s")
        elif call.error:
            self._fail(kind, f"failed ({_describe(call.error)})")
        else:
            self._late.pop(kind, None)
            self._failing.discard(kind)
            return call.result
        return None

    def _model(self, kind: str, timeout: float) -> Embedder | None:
        load = self._loads.get(self._key)
        if load is None or not (load.is_alive() or load.result is not None or _failed_lately(load)):
            load = self._loads[self._key] = Call(self._make)
        # The timeout runs from the start of the load, so a long download holds up one search at most.
        if not load.wait(timeout, self._closed):
            self._fail(kind, "is still loading")
        elif load.error:
            self._fail(kind, f"cannot be loaded ({_describe(load.error)})")
        elif isinstance(load.result, SentenceModel):
            self._unrelated = min(load.result.unrelated, 0.95)
        return load.result

    def _fail(self, kind: str, problem: str) -> None:
        first = not self._failing
        self._failing.add(kind)
        if first and not self._closed.is_set():
            self._on_degraded(f"the embedder {self.name} {problem}; search goes by words alone meanwhile")


def _resolve(spec: Any, assets: Assets) -> tuple[str | None, Callable[[], Embedder]]:
    """The embedder's name, and how to make it."""
    if isinstance(spec, str) and spec.strip():
        if spec == "default":
            telemetry.opt_out(telemetry.ONNXRUNTIME)
            return MiniLM.name, lambda: MiniLM(assets)
        telemetry.opt_out(telemetry.HUB, telemetry.ONNXRUNTIME)  # the library imports onnxruntime for some models
        return spec, lambda: SentenceModel.load(spec, assets)
    if any(base.__name__ == "SentenceTransformer" for base in type(spec).__mro__):
        name = SentenceModel.name_of(spec)
        return name, lambda: SentenceModel(name, spec)
    own_name = getattr(spec, "name", None)
    if spec is None or (callable(getattr(spec, "embed", None)) and isinstance(own_name, str) and own_name):
        return own_name, lambda: spec
    raise TypeError(
        'embedder must be "default", None, a sentence-transformers model or its name, '
        f"or an object with a name and embed(texts), not this {type(spec).__name__}"
    )


def _failed_lately(load: Call[Embedder]) -> bool:
    return load.error is not None and load.age - load.duration < RETRY_SECONDS


def _clean(text: str) -> str:
    return ends(text, TEXT_CHARACTERS).encode(errors="replace").decode()  # tokenizers refuse lone surrogates


def _embed(texts: Sequence[str], width: int, model: Embedder) -> Vectors:
    return _quantise(model.embed(texts), len(texts), width)


def _quantise(values: ArrayLike, count: int, width: int) -> Vectors:
    vectors = np.asarray(values, np.float64)
    if vectors.ndim != 2 or len(vectors) != count or not 0 < vectors.shape[1] <= MAX_WIDTH:
        raise ValueError(f"it gave shape {vectors.shape} for {count} texts")
    if width and vectors.shape[1] != width:
        raise ValueError(f"its vectors had {width} values and now have {vectors.shape[1]}: give it a new name")
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not np.isfinite(norms).all():
        raise ValueError("it gave values that are not finite")
    scaled: Vectors = np.rint(SCALE * vectors / np.where(norms > 0, norms, 1)).astype(np.int8)
    return scaled


def _describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:400]
