"""What every store accepts and refuses, so that they all behave alike."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pager_backends.protocol import FORMAT, BackendError, Vectors

Ids = NDArray[np.int64]

MAX_KEY = 255
MAX_VALUE = 256 << 20
MAX_WIDTH = 16_000  # pgvector's limit
MAX_ID = 2**63 - 2
AFTER_ALL_KEYS = b"\xff" * (MAX_KEY + 1)


def encode_name(space: str) -> bytes:
    return space.encode("utf-8", "surrogatepass")


def decode_name(name: bytes) -> str:
    return name.decode("utf-8", "surrogatepass")


def name_digest(space: str) -> bytes:
    """Names have any length, and the keys of an index do not."""
    return hashlib.blake2b(encode_name(space), digest_size=20).digest()


def check_format(found: int, where: str) -> None:
    if found > FORMAT:
        raise BackendError(f"{where} has store format {found}, newer than this version's {FORMAT}: upgrade ctxpager")
    if found < 1:
        raise BackendError(f"{where} is damaged: it claims store format {found}")


def check_row(key: bytes, value: bytes) -> None:
    if not isinstance(key, bytes) or not isinstance(value, bytes):
        raise BackendError(f"keys and values are bytes, not {type(key).__name__} and {type(value).__name__}")
    if not 1 <= len(key) <= MAX_KEY:
        raise BackendError(f"a key holds 1 to {MAX_KEY} bytes, not {len(key)}")
    if len(value) > MAX_VALUE:
        raise BackendError(f"a value holds at most {MAX_VALUE:,} bytes, not {len(value):,}")


def check_rename(space: str, name: str, *, found: bool, taken: bool) -> None:
    if not found:
        raise BackendError(f"there is no space {space!r}")
    if taken:
        raise BackendError(f"the space {name!r} already exists")


def check_query(query: Vectors, width: int) -> None:
    if query.dtype != np.int8 or query.shape != (width,):
        raise BackendError(f"the query must be int8 of shape ({width},), not {query.dtype} of shape {query.shape}")


def check_vectors(ids: Sequence[int], vectors: Vectors, width: int | None, last: int) -> Ids:
    """The ids as an array, if these vectors may follow stored ones of `width` whose highest id is `last`."""
    if vectors.dtype != np.int8 or vectors.ndim != 2 or len(vectors) != len(ids):
        raise BackendError(f"{len(ids)} ids need as many int8 rows, not {vectors.dtype} of shape {vectors.shape}")
    if not 1 <= vectors.shape[1] <= MAX_WIDTH:
        raise BackendError(f"a vector has 1 to {MAX_WIDTH:,} dimensions, not {vectors.shape[1]:,}")
    if width not in (None, vectors.shape[1]):
        raise BackendError(f"the stored vectors have {width} dimensions, not {vectors.shape[1]}")
    if min(ids) < 0 or max(ids) > MAX_ID:
        raise BackendError(f"vector ids lie between 0 and {MAX_ID}")
    array = np.asarray(ids, dtype=np.int64)
    if (np.diff(array, prepend=last) <= 0).any():
        raise BackendError(f"vector ids must rise, and lie above the last one stored ({last})")
    return array


def clamp_id(id: int) -> int:
    return min(max(int(id), 0), MAX_ID + 1)


def id_ranges(within: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The same ids, as sorted ranges that neither touch nor overlap and that fit 64 bits."""
    merged: list[tuple[int, int]] = []
    for start, stop in sorted((clamp_id(start), clamp_id(stop)) for start, stop in within):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], stop))
        elif start < stop:
            merged.append((start, stop))
    return merged
