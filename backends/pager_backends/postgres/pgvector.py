"""Vectors in a pgvector column, searched exactly and on the server. Half floats hold every int8."""

import struct
from collections.abc import Sequence

import numpy as np

from pager_backends.postgres.tables import Rows, Space
from pager_backends.protocol import Vectors
from pager_backends.rules import AFTER_ALL_KEYS, MAX_ID, check_query, check_vectors, clamp_id, id_ranges

INSERT_ROWS = 512
EXACT_FLOAT32_WIDTH = 1024  # 1024 * 128 * 128 = 2**24, the last of float32's consecutive integers

_HEAD_KEY = b"\0"
_HEAD = struct.Struct("<2q")  # width, highest id ever added
_NUMBERS = np.array([str(number) for number in (*range(128), *range(-128, 0))], dtype=object)


class PgVectors:
    def __init__(self, space: Space, schema: str) -> None:
        self._space = space
        self._notes = Rows(space, -1)
        self._schema = schema.replace("%", "%%")

    def nearest(self, query: Vectors, within: Sequence[tuple[int, int]], limit: int) -> list[tuple[int, int]]:
        width, _ = self._head()
        if width is None:
            return []
        check_query(query, width)
        edges = [edge for span in id_ranges(within) for edge in span]
        if not edges:
            return []
        # pgvector sums in float32, so a wide vector is multiplied in slices that it gets exactly right.
        step, schema = EXACT_FLOAT32_WIDTH, self._schema
        starts = range(0, width, step)
        slices = [f"{schema}.subvector(embedding, {at + 1}, {step})" if width > step else "embedding" for at in starts]
        score = " + ".join(f"{schema}.inner_product({part}, (SELECT %s::{schema}.halfvec))" for part in slices)
        return self._space.query(
            f"""SELECT id, ({score})::bigint AS score FROM ctxpager_vectors
            WHERE space = %s::bigint AND id >= %s::bigint AND id < %s::bigint AND width_bucket(id, %b::bigint[]) & 1 = 1
            ORDER BY score DESC, id LIMIT %s::bigint""",
            *(_text(query[at : at + step]) for at in starts),
            *(self._space.number, edges[0], edges[-1], edges, min(limit, MAX_ID)),
        )

    def read(self, start: int, limit: int) -> tuple[list[int], Vectors]:
        rows = self._space.query(
            """SELECT id, embedding FROM ctxpager_vectors
            WHERE space = %s::bigint AND id >= %s::bigint ORDER BY id LIMIT %s::bigint""",
            *(self._space.number, clamp_id(start), min(limit, MAX_ID)),
        )
        if not rows:
            return [], np.empty((0, 0), dtype=np.int8)
        vectors = np.array([np.frombuffer(embedding, ">f2", offset=4) for _, embedding in rows])
        return [id for id, _ in rows], vectors.astype(np.int8)

    def add(self, ids: Sequence[int], vectors: Vectors) -> None:
        new = check_vectors(ids, vectors, *self._head()).tolist()
        insert = f"""INSERT INTO ctxpager_vectors
            SELECT %s::bigint, id, text::{self._schema}.halfvec FROM unnest(%b::bigint[], %b::text[]) new (id, text)"""
        for at in range(0, len(new), INSERT_ROWS):
            send = self._space.later if at + INSERT_ROWS >= len(new) else self._space.query
            texts = [_text(vector) for vector in vectors[at : at + INSERT_ROWS]]
            send(insert, self._space.create(), new[at : at + INSERT_ROWS], texts)
        self._notes.put(_HEAD_KEY, _HEAD.pack(vectors.shape[1], new[-1]))

    def delete(self, ids: Sequence[int] | None) -> None:
        delete = "DELETE FROM ctxpager_vectors WHERE space = %s::bigint"
        if ids is None:
            self._notes.clear(b"", AFTER_ALL_KEYS)
            self._space.later(delete, self._space.number)
        elif possible := [int(id) for id in ids if 0 <= id <= MAX_ID]:
            self._space.later(f"{delete} AND id = ANY(%b::bigint[])", self._space.number, possible)

    def _head(self) -> tuple[int | None, int]:
        [value] = self._notes.get_many([_HEAD_KEY])
        return (None, -1) if value is None else _HEAD.unpack(value)


def _text(vector: Vectors) -> str:
    return f"[{','.join(_NUMBERS[vector].tolist())}]"
