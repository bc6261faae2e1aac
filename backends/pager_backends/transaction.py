"""The Protocol's transaction, built from the two tables that a backend supplies for a space."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from pager_backends.protocol import BackendError, Vectors
from pager_backends.rules import AFTER_ALL_KEYS, MAX_KEY, check_row


class Table(Protocol):
    """An ordered map of bytes, within one transaction."""

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]: ...

    def scan(self, start: bytes, stop: bytes, reverse: bool, limit: int | None) -> list[tuple[bytes, bytes]]: ...

    def stream(self, start: bytes, stop: bytes) -> Iterator[bytes | memoryview]:
        """The values in key order, a few at a time and uncopied where possible. They last until the next write."""

    def put(self, key: bytes, value: bytes) -> None: ...

    def clear(self, start: bytes, stop: bytes) -> None: ...


class VectorTable(Protocol):
    def nearest(self, query: Vectors, within: Sequence[tuple[int, int]], limit: int) -> list[tuple[int, int]]: ...

    def read(self, start: int, limit: int) -> tuple[list[int], Vectors]: ...

    def add(self, ids: Sequence[int], vectors: Vectors) -> None: ...

    def delete(self, ids: Sequence[int] | None) -> None: ...


class Transaction:
    def __init__(self, rows: Table, vectors: VectorTable, *, writable: bool) -> None:
        self._rows = rows
        self._vectors = vectors
        self._writable = writable
        self._open = True

    def __enter__(self) -> "Transaction":
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        self._check()
        return self._rows.get_many([key[: MAX_KEY + 1] for key in keys])

    def scan(
        self, start: bytes, stop: bytes, *, reverse: bool = False, limit: int | None = None
    ) -> list[tuple[bytes, bytes]]:
        self._check()
        if start >= stop or (limit is not None and limit <= 0):
            return []
        return self._rows.scan(_bound(start), _bound(stop), reverse, limit)

    def nearest(self, query: Vectors, within: Sequence[tuple[int, int]], limit: int) -> list[tuple[int, int]]:
        self._check()
        return self._vectors.nearest(query, within, limit) if limit > 0 else []

    def vectors(self, start: int, limit: int) -> tuple[list[int], Vectors]:
        self._check()
        return self._vectors.read(start, max(limit, 0))

    def put(self, key: bytes, value: bytes) -> None:
        self._check(writing=True)
        check_row(key, value)
        self._rows.put(key, value)

    def delete(self, key: bytes) -> None:
        self.clear(key, key + b"\0")

    def clear(self, start: bytes, stop: bytes) -> None:
        self._check(writing=True)
        if start < stop:
            self._rows.clear(_bound(start), _bound(stop))

    def add_vectors(self, ids: Sequence[int], vectors: Vectors) -> None:
        self._check(writing=True)
        if len(ids) or len(vectors):
            self._vectors.add(ids, vectors)

    def delete_vectors(self, ids: Sequence[int] | None) -> None:
        self._check(writing=True)
        self._vectors.delete(ids)

    def _check(self, *, writing: bool = False) -> None:
        if not self._open:
            raise BackendError("this transaction has ended")
        if writing and not self._writable:
            raise BackendError("a read transaction cannot write")


def _bound(key: bytes) -> bytes:
    """No key is longer than this, so a longer bound selects the same rows."""
    return key[: len(AFTER_ALL_KEYS)]
