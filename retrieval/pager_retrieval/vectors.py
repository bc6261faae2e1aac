"""The state of a space's vector table, and searching it."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from pager_backends.protocol import Reader, Vectors, Writer
from pager_retrieval.fusion import Scores
from pager_retrieval.segments import read_state

SCALE = 127  # the length of a stored vector
THEME_VECTORS = 100  # fewer show no common theme
THEME_DISCOUNT = 0.7

_KEY = b"xv"


class Table(NamedTuple):
    embedder: str = ""
    width: int = 0
    indexed: int = 0  # the last id that it has seen
    summed: int = 0  # how many vectors are in `total`
    total: bytes = b""

    @classmethod
    def read(cls, reader: Reader) -> "Table":
        return read_state(reader, _KEY, cls)

    def write(self, writer: Writer) -> None:
        writer.put(_KEY, msgspec.json.encode(self))

    def counting(self, vectors: Vectors) -> "Table":
        total = vectors.sum(axis=0) + (np.frombuffer(self.total, "<i4") if self.summed else 0)
        summed = self.summed + len(vectors)
        return self._replace(width=len(total), summed=summed, total=total.astype("<i4").tobytes())

    def nearest(self, reader: Reader, query: Vectors, within: Sequence[tuple[int, int]], limit: int) -> Scores:
        """Ids and cosines. What all the documents share, such as the speakers' names, counts for less."""
        level = 0.0
        if self.summed >= THEME_VECTORS and any(self.total):
            theme = np.frombuffer(self.total, "<i4") / self.summed
            level = THEME_DISCOUNT * float(query @ theme)  # given back to all, so that the mean cosine stays
            query = np.rint(query - level / (theme @ theme) * theme).clip(-SCALE, SCALE).astype(np.int8)
        ids, products = np.array(reader.nearest(query, within, limit), np.int64).reshape(-1, 2).T
        return ids, (products + level) / SCALE**2


def forget(writer: Writer, ids: Sequence[int]) -> None:
    writer.delete_vectors(ids)
    Table.read(writer)._replace(summed=0, total=b"").write(writer)  # the sum is a trace of them too
