"""One embedder for all rows."""

import logging
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from pager_retrieval import AssetError, Assets, Embedder
from pager_retrieval.models import MiniLM


class MirrorJob:
    """The default model. A page is embedded once for all rows; a query every time, because that is timed."""

    name = MiniLM.name

    def __init__(self) -> None:
        self._model = MiniLM(Assets(None, False))
        self._remembered = lru_cache(maxsize=50_000)(self.embed_query)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return np.stack([self._remembered(text) for text in texts])

    def embed_query(self, text: str) -> NDArray[np.float32]:
        vector: NDArray[np.float32] = self._model.embed([text])[0]
        return vector


def default_embedder() -> Embedder | None:
    try:
        return MirrorJob()
    except AssetError as error:
        logging.getLogger("pager").warning("search goes by words alone: %s", error)
        return None
