"""Spaces in one LMDB database.

    00 "ctxpager"      -> the store's format
    00 "h" digest      -> the number of the space with that name
    00 "s" number      -> its name
    2 * number, key    -> a row of the space
    2 * number + 1, .. -> a block of its vectors

A number is written as its length and then its bytes, so that it is short and sorts by value.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from pager_backends.blocks import Blocks
from pager_backends.folder.environment import Environment, RetryingWrite, Txn
from pager_backends.protocol import BackendError, Reader, Writer
from pager_backends.rules import AFTER_ALL_KEYS, check_rename, decode_name, encode_name, name_digest
from pager_backends.transaction import Transaction

_NUMBERS, _NAMES, _AFTER_NAMES = b"\0h", b"\0s", b"\0t"


class FolderStore:
    def __init__(self, folder: Path, *, map_size: int | None = None) -> None:
        """`map_size` is the room that the map leaves for growth. It is extended as needed."""
        self._environment: Environment | None = Environment.acquire(folder, map_size)

    @contextmanager
    def read(self, space: str) -> Iterator[Reader]:
        with self._live().read() as txn, _Space(space, txn).transaction() as reader:
            yield reader

    @contextmanager
    def write(self, space: str) -> Iterator[Writer]:
        with self._live().write() as writing, _Space(space, writing).transaction() as writer:
            yield writer

    def spaces(self, prefix: str = "") -> list[str]:
        with self._live().read() as txn:
            names = [decode_name(bytes(name)) for _, name in _walk(txn, _NAMES, _AFTER_NAMES)]
        return [name for name in names if name.startswith(prefix)]

    def rename(self, space: str, name: str) -> None:
        with self._live().write() as writing:
            old, new = _Space(space, writing), _Space(name, writing)
            check_rename(space, name, found=bool(old.number), taken=bool(new.number))
            old.unregister()
            new.register(old.number)

    def remove(self, space: str, only_if: Callable[[Reader], bool] | None = None) -> bool:
        with self._live().write() as writing:
            doomed = _Space(space, writing)
            if not doomed.number or (only_if and not only_if(doomed.transaction())):
                return False
            _Table(doomed, 0).clear(b"", AFTER_ALL_KEYS)
            _Table(doomed, 1).clear(b"", AFTER_ALL_KEYS)
            doomed.unregister()
        return True

    def close(self) -> None:
        if environment := vars(self).pop("_environment", None):  # atomic, so that two closers release once
            environment.release()

    def _live(self) -> Environment:
        environment: Environment | None = vars(self).get("_environment")
        if environment is None:
            raise BackendError("the store is closed")
        return environment


class _Space:
    def __init__(self, name: str, source: "Txn | RetryingWrite") -> None:
        self._name = name
        self._source = source
        self._key = _NUMBERS + name_digest(name)
        self.number = int.from_bytes(self.txn.get(self._key) or b"")  # 0, which holds nothing, until it exists

    @property
    def txn(self) -> Txn:
        return self._source.txn if isinstance(self._source, RetryingWrite) else self._source

    @property
    def writing(self) -> RetryingWrite:
        assert isinstance(self._source, RetryingWrite)
        return self._source

    def transaction(self) -> Transaction:
        return Transaction(_Table(self, 0), Blocks(_Table(self, 1)), writable=isinstance(self._source, RetryingWrite))

    def create(self) -> None:
        newest = next(_walk(self.txn, _NAMES, _AFTER_NAMES, reverse=True), None)
        self.register(int.from_bytes(newest[0][len(_NAMES) + 1 :]) + 1 if newest else 1)

    def register(self, number: int) -> None:
        self.number = number
        key, name = self._key, encode_name(self._name)
        self.writing.apply(lambda txn: txn.put(key, _encode(number)[1:]))
        self.writing.apply(lambda txn: txn.put(_NAMES + _encode(number), name), len(name))

    def unregister(self) -> None:
        keys = self._key, _NAMES + _encode(self.number)
        self.writing.apply(lambda txn: [txn.delete(key) for key in keys])


class _Table:
    def __init__(self, space: _Space, which: int) -> None:
        self._space = space
        self._which = which

    @property
    def _prefix(self) -> bytes:
        return _encode(2 * self._space.number + self._which)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        txn, prefix = self._space.txn, self._prefix
        return [None if (value := txn.get(prefix + key)) is None else bytes(value) for key in keys]

    def scan(self, start: bytes, stop: bytes, reverse: bool, limit: int | None) -> list[tuple[bytes, bytes]]:
        prefix = self._prefix
        rows = islice(_walk(self._space.txn, prefix + start, prefix + stop, reverse=reverse), limit)
        return [(key[len(prefix) :], bytes(value)) for key, value in rows]

    def stream(self, start: bytes, stop: bytes) -> Iterator[memoryview]:
        return (value for _, value in _walk(self._space.txn, self._prefix + start, self._prefix + stop))

    def put(self, key: bytes, value: bytes) -> None:
        if not self._space.number:
            self._space.create()
        key = self._prefix + key
        self._space.writing.apply(lambda txn: txn.put(key, value), len(key) + len(value))

    def clear(self, start: bytes, stop: bytes) -> None:
        start, stop = self._prefix + start, self._prefix + stop
        self._space.writing.apply(lambda txn: _clear(txn, start, stop))


def _encode(number: int) -> bytes:
    length = (number.bit_length() + 7) // 8 or 1
    return bytes([length]) + number.to_bytes(length)


def _walk(txn: Txn, start: bytes, stop: bytes, *, reverse: bool = False) -> Iterator[tuple[bytes, memoryview]]:
    cursor = txn.cursor()
    found = cursor.set_range(stop if reverse else start)
    if reverse:
        found = cursor.prev() if found else cursor.last()
    step = cursor.prev if reverse else cursor.next
    while found and start <= (key := bytes(cursor.key())) < stop:
        yield key, cursor.value()
        found = step()


def _clear(txn: Txn, start: bytes, stop: bytes) -> None:
    cursor = txn.cursor()
    while cursor.set_range(start) and bytes(cursor.key()) < stop:
        cursor.delete()
