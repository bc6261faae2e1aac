"""A store that lasts as long as its object."""

import os
import threading
import weakref
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from pager_backends.blocks import Blocks
from pager_backends.protocol import BackendError, Reader, Writer
from pager_backends.rules import check_rename
from pager_backends.transaction import Transaction

LEAF_ROWS = 512


class _Leaf:
    def __init__(self, keys: list[bytes], values: dict[bytes, bytes]) -> None:
        self.keys = keys
        self.values = values


class _Tree:
    """A two-level ordered map. A draft shares its leaves with the original until it changes them."""

    def __init__(self, original: "_Tree | None" = None) -> None:
        self._starts: list[bytes] = original._starts.copy() if original else [b""]
        self._leaves: list[_Leaf] = original._leaves.copy() if original else [_Leaf([], {})]
        self._own: set[_Leaf] = set()
        self.was_put = False

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return [self._leaves[self._find(key)].values.get(key) for key in keys]

    def scan(self, start: bytes, stop: bytes, reverse: bool, limit: int | None) -> list[tuple[bytes, bytes]]:
        return list(islice(self._rows(start, stop, -1 if reverse else 1), limit))

    def stream(self, start: bytes, stop: bytes) -> Iterator[bytes]:
        return (value for _, value in self._rows(start, stop, 1))

    def put(self, key: bytes, value: bytes) -> None:
        self.was_put = True
        at = self._find(key)
        leaf = self._edit(at)
        if key not in leaf.values:
            insort(leaf.keys, key)
        leaf.values[key] = value
        if len(leaf.keys) > LEAF_ROWS:
            leaf.keys, moved = leaf.keys[: LEAF_ROWS // 2], leaf.keys[LEAF_ROWS // 2 :]
            self._starts.insert(at + 1, moved[0])
            self._leaves.insert(at + 1, _Leaf(moved, {key: leaf.values.pop(key) for key in moved}))

    def clear(self, start: bytes, stop: bytes) -> None:
        for at in range(self._find(stop), self._find(start) - 1, -1):
            leaf = self._edit(at)
            span = slice(bisect_left(leaf.keys, start), bisect_left(leaf.keys, stop))
            for key in leaf.keys[span]:
                del leaf.values[key]
            del leaf.keys[span]
            if at and not leaf.keys:
                del self._starts[at], self._leaves[at]

    def _find(self, key: bytes) -> int:
        return bisect_right(self._starts, key) - 1

    def _edit(self, at: int) -> _Leaf:
        leaf = self._leaves[at]
        if leaf not in self._own:
            leaf = self._leaves[at] = _Leaf(leaf.keys.copy(), leaf.values.copy())
            self._own.add(leaf)
        return leaf

    def _rows(self, start: bytes, stop: bytes, step: int) -> Iterator[tuple[bytes, bytes]]:
        for at in range(self._find(start), self._find(stop) + 1)[::step]:
            leaf = self._leaves[at]
            for key in leaf.keys[bisect_left(leaf.keys, start) : bisect_left(leaf.keys, stop)][::step]:
                yield key, leaf.values[key]


class MemoryStore:
    _busy: bool

    def __init__(self) -> None:
        self._spaces: dict[str, tuple[_Tree, _Tree]] | None = {}
        self._reset_lock()
        _stores.add(self)

    @contextmanager
    def read(self, space: str) -> Iterator[Reader]:
        rows, vectors = self._live().get(space) or (_Tree(), _Tree())
        with Transaction(rows, Blocks(vectors), writable=False) as reader:
            yield reader

    @contextmanager
    def write(self, space: str) -> Iterator[Writer]:
        with self._writing() as spaces:
            rows, vectors = map(_Tree, spaces.get(space, (None, None)))
            with Transaction(rows, Blocks(vectors), writable=True) as writer:
                yield writer
            if space in spaces or rows.was_put or vectors.was_put:
                spaces[space] = rows, vectors

    def spaces(self, prefix: str = "") -> list[str]:
        return [name for name in self._live().copy() if name.startswith(prefix)]

    def rename(self, space: str, name: str) -> None:
        with self._writing() as spaces:
            check_rename(space, name, found=space in spaces, taken=name in spaces)
            self._spaces = {name if old == space else old: trees for old, trees in spaces.items()}

    def remove(self, space: str, only_if: Callable[[Reader], bool] | None = None) -> bool:
        with self._writing() as spaces, self.read(space) as reader:
            if space not in spaces or (only_if and not only_if(reader)):
                return False
            del spaces[space]
        return True

    def close(self) -> None:
        with self._lock:
            self._spaces = None

    def _live(self) -> dict[str, tuple[_Tree, _Tree]]:
        if self._spaces is None:
            raise BackendError("the store is closed")
        return self._spaces

    @contextmanager
    def _writing(self) -> Iterator[dict[str, tuple[_Tree, _Tree]]]:
        with self._lock:
            if self._busy:
                raise BackendError("write transactions cannot be nested")
            self._busy = True
            try:
                yield self._live()
            finally:
                self._busy = False

    def _reset_lock(self) -> None:
        self._lock = threading.RLock()
        self._busy = False


_stores: "weakref.WeakSet[MemoryStore]" = weakref.WeakSet()


def _after_fork() -> None:
    for store in _stores:
        store._reset_lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
