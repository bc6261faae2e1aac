"""Vectors packed into blocks in an ordered map, and exact search over them.

A block is keyed by its last id. New vectors gather in small blocks at the end, which are joined into one once they
fill it: an append rewrites little, and a search reads long runs.
"""

import struct
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pager_backends.protocol import Vectors
from pager_backends.rules import AFTER_ALL_KEYS, Ids, check_query, check_vectors, clamp_id, id_ranges
from pager_backends.transaction import Table

Scores = NDArray[np.floating[Any]]

BLOCK_BYTES = 256 << 10
SMALL_BLOCK_BYTES = 8 << 10
GROUP_BLOCKS = 16  # ranked together: few enough that a search allocates little

# NumPy multiplies floats faster than integers. Up to this width, float32 holds every sum of int8 products exactly.
_FLOAT32_WIDTH = 2**24 // 128**2
_HEAD_KEY = b"\0"
_HEAD = struct.Struct("<4q")


class _Head(NamedTuple):
    width: int
    last: int  # the highest id ever added
    loose_from: int  # the small blocks hold the ids from here on
    loose_rows: int


class Blocks:
    def __init__(self, table: Table) -> None:
        self._table = table

    def nearest(self, query: Vectors, within: Sequence[tuple[int, int]], limit: int) -> list[tuple[int, int]]:
        head = self._head()
        if head is None:
            return []
        check_query(query, head.width)
        ranges = id_ranges(within)
        if not ranges:
            return []
        edges, row = np.ravel(ranges), query.astype(np.float32 if head.width <= _FLOAT32_WIDTH else np.float64)
        blocks = self._blocks(head, ranges[0][0], ranges[-1][1])
        scored = ((ids, np.vecdot(vectors.astype(row.dtype), row)) for ids, vectors in blocks)
        best: tuple[Ids, Scores] = np.empty(0, dtype=np.int64), np.empty(0)
        while group := list(islice(scored, GROUP_BLOCKS)):
            ids, scores = map(np.concatenate, zip(*group, strict=True))
            if len(best[0]) == limit:
                better = scores > best[1][-1]
                ids, scores = ids[better], scores[better]
            wanted = np.searchsorted(edges, ids, side="right") % 2 == 1
            best = _best(np.append(best[0], ids[wanted]), np.append(best[1], scores[wanted]), limit)
        return list(zip(best[0].tolist(), map(int, best[1]), strict=True))

    def read(self, start: int, limit: int) -> tuple[list[int], Vectors]:
        found: list[int] = []
        rows = []
        if head := self._head():
            for ids, vectors in self._blocks(head, clamp_id(start), head.last + 1):
                chosen = np.flatnonzero(ids >= clamp_id(start))[: limit - len(found)]
                found += ids[chosen].tolist()
                rows.append(vectors[chosen])
                if len(found) == limit:
                    break
        return found, np.concatenate(rows) if found else np.empty((0, 0), dtype=np.int8)

    def add(self, ids: Sequence[int], vectors: Vectors) -> None:
        head = self._head()
        new = check_vectors(ids, vectors, head.width if head else None, head.last if head else -1)
        width, last, loose_from, loose_rows = head or _Head(vectors.shape[1], -1, 0, 0)
        full = BLOCK_BYTES // (8 + width)
        loose_rows += len(new)
        if loose_rows >= full:
            joined = self._table.scan(_key(loose_from), AFTER_ALL_KEYS, False, None)
        else:
            newest = self._table.scan(_key(max(last, loose_from)), AFTER_ALL_KEYS, False, 1)
            joined = [row for row in newest if len(row[1]) < SMALL_BLOCK_BYTES]
        if joined:
            self._table.clear(joined[0][0], AFTER_ALL_KEYS)
            old = [_unpack(value, width) for _, value in joined]
            new = np.concatenate([*(block[0] for block in old), new])
            vectors = np.concatenate([*(block[1] for block in old), vectors])
        for at in range(0, len(new), full):
            self._put(new[at : at + full], vectors[at : at + full])
        if loose_rows >= full:
            loose_rows = len(new) % full
            loose_from = int(new[-loose_rows]) if loose_rows else int(new[-1]) + 1
        self._table.put(_HEAD_KEY, _HEAD.pack(width, int(new[-1]), loose_from, loose_rows))

    def delete(self, ids: Sequence[int] | None) -> None:
        if ids is None:
            self._table.clear(b"", AFTER_ALL_KEYS)
            return
        head = self._head()
        if head is None:
            return
        doomed = np.unique(np.array([id for id in ids if 0 <= id <= head.last], dtype=np.int64))
        while len(doomed) and (rows := self._table.scan(_key(int(doomed[0])), AFTER_ALL_KEYS, False, 1)):
            key, value = rows[0]
            held, vectors = _unpack(value, head.width)
            here, doomed = np.split(doomed, [np.searchsorted(doomed, held[-1], side="right")])
            kept = ~np.isin(held, here)
            if not kept.all():
                self._table.clear(key, key + b"\0")
                if kept.any():
                    self._put(held[kept], vectors[kept])

    def _head(self) -> _Head | None:
        [value] = self._table.get_many([_HEAD_KEY])
        return None if value is None else _Head(*_HEAD.unpack(value))

    def _blocks(self, head: _Head, start: int, stop: int) -> Iterator[tuple[Ids, Vectors]]:
        for value in self._table.stream(_key(start), AFTER_ALL_KEYS):
            ids, vectors = _unpack(value, head.width)
            yield ids, vectors
            if ids[-1] + 1 >= stop:
                return

    def _put(self, ids: Ids, vectors: Vectors) -> None:
        self._table.put(_key(int(ids[-1])), ids.astype("<i8").tobytes() + vectors.tobytes())


def _key(id: int) -> bytes:
    return b"\1" + id.to_bytes(8)


def _unpack(value: bytes | memoryview, width: int) -> tuple[Ids, Vectors]:
    rows = len(value) // (8 + width)
    return np.ndarray(rows, "<i8", value), np.ndarray((rows, width), np.int8, value, 8 * rows)


def _best(ids: Ids, scores: Scores, limit: int) -> tuple[Ids, Scores]:
    """Among equal scores, the earlier entry wins."""
    if len(scores) > limit:
        good = scores >= np.partition(scores, -limit)[-limit]
        ids, scores = ids[good], scores[good]
    order = np.argsort(-scores, kind="stable")[:limit]
    return ids[order], scores[order]
