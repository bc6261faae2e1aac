"""The state of a space's vector table, and searching it."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from pager_backends.protocol import Reader, Vectors, Writer
from pager_retrieval.fusion import Ids, Scores
from pager_retrieval.segments import read_state

SCALE = 127  # the length of a stored vector
THEME_VECTORS = 100  # fewer show no common theme
THEME_DISCOUNT = 0.7

_KEY = b"xv"
_SKIPPED, _SKIPPED_END = b"xs", b"xt"  # rows of bits, one for each id, set if the document is to have no vector
_IDS_IN_A_ROW = 4_096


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


def skip(writer: Writer, ids: Sequence[int]) -> None:
    """Note that these documents, in rising order, get no vector, so that a search does not hold that against them."""
    for row, some in groupby(ids, lambda id: id // _IDS_IN_A_ROW):
        key = _SKIPPED + row.to_bytes(8)
        bits = int.from_bytes(writer.get(key) or b"", "little") | sum(1 << id % _IDS_IN_A_ROW for id in some)
        writer.put(key, bits.to_bytes(_IDS_IN_A_ROW // 8, "little"))


def skipped(reader: Reader, ids: Ids) -> NDArray[np.bool_]:
    rows, places = np.unique(ids // _IDS_IN_A_ROW, return_inverse=True)
    stored = reader.get_many([_SKIPPED + row.to_bytes(8) for row in rows.tolist()])
    data = b"".join(bits or bytes(_IDS_IN_A_ROW // 8) for bits in stored)
    bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
    return np.array(bits[places * _IDS_IN_A_ROW + ids % _IDS_IN_A_ROW], bool)


def clear(writer: Writer) -> None:
    writer.delete_vectors(None)
    writer.clear(_SKIPPED, _SKIPPED_END)


def forget(writer: Writer, ids: Sequence[int]) -> None:
    writer.delete_vectors(ids)
    table = Table.read(writer)
    skip(writer, [id for id in ids if id <= table.indexed])
    table._replace(summed=0, total=b"").write(writer)  # the sum is a trace of them too
