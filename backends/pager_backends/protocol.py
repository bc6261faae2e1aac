"""What ctxpager asks of a store: named spaces, each an ordered map of bytes and a table of vectors."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.int8]

# One number for the whole store: the backends' layout and what callers keep in it. Format 2 added new kinds of rows.
# Older rows are read as they are, so a store migrates by taking this number, in the commit of its next write.
FORMAT = 2


class BackendError(Exception):
    """The store cannot be opened, read or written. The message names the cause."""


class CommitInDoubt(BackendError):
    """The connection broke during a commit. The space's next writer sees for certain whether it was stored."""


class Reader(Protocol):
    """One space as it stood when the transaction began. A space that does not exist reads as empty."""

    def get(self, key: bytes) -> bytes | None: ...

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]: ...

    def scan(
        self, start: bytes, stop: bytes, *, reverse: bool = False, limit: int | None = None
    ) -> list[tuple[bytes, bytes]]:
        """The rows with `start <= key < stop`, in key order, or from the last one backwards."""

    def nearest(self, query: Vectors, within: Sequence[tuple[int, int]], limit: int) -> list[tuple[int, int]]:
        """The best (id, dot product) pairs among ids in the sorted half-open ranges; ties go to the lower id."""

    def vectors(self, start: int, limit: int) -> tuple[list[int], Vectors]:
        """The first `limit` ids from `start` on, and their vectors."""


class Writer(Reader, Protocol):
    """A transaction that sees its own writes. Keys hold 1 to 255 bytes."""

    def put(self, key: bytes, value: bytes) -> None: ...

    def delete(self, key: bytes) -> None: ...

    def clear(self, start: bytes, stop: bytes) -> None:
        """Delete the rows with `start <= key < stop`."""

    def add_vectors(self, ids: Sequence[int], vectors: Vectors) -> None:
        """Store one row of `vectors` per id. Ids rise, within a call and from call to call."""

    def delete_vectors(self, ids: Sequence[int] | None) -> None:
        """Delete these vectors, or all of them, after which ids and width may start afresh."""


class Store(Protocol):
    """Safe to share between threads. Transactions are short and are never nested."""

    def read(self, space: str) -> AbstractContextManager[Reader]: ...

    def write(self, space: str) -> AbstractContextManager[Writer]:
        """Exclude the space's other writers, in any process. Commit durably on exit, or not at all on an error."""

    def spaces(self, prefix: str = "") -> list[str]:
        """The names that start with `prefix`, oldest first. A space exists from its first `put`."""

    def rename(self, space: str, name: str) -> None:
        """Give an existing space a name that is not in use."""

    def remove(self, space: str, only_if: Callable[[Reader], bool] | None = None) -> bool:
        """True if the space has gone. No writer comes between the condition and the removal."""

    def close(self) -> None: ...
