"""Copying spaces from one store to another."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from pager_backends.protocol import BackendError, Reader, Store, Writer
from pager_backends.rules import AFTER_ALL_KEYS, name_digest

UNFINISHED = "\0unfinished copy "
SCAN_ROWS = 128
BATCH_BYTES = 8 << 20


def held(store: Store) -> list[str]:
    """The names of a store's spaces, less what an interrupted copy has left."""
    return [name for name in store.spaces() if not name.startswith(UNFINISHED)]


def copy(source: Store, target: Store, spaces: Iterable[str] | None = None) -> list[str]:
    """Copy these spaces, or all, and return their names. Each is one snapshot, and arrives whole or not at all."""
    available = held(source)
    names = available if spaces is None else list(dict.fromkeys(spaces))
    present = set(target.spaces())
    if missing := set(names).difference(available):
        raise BackendError(f"the source has no space {min(missing)!r}")
    if taken := present.intersection(names):
        raise BackendError(f"the target already has the space {min(taken)!r}; nothing was copied")
    leftovers = [name for name in present if name.startswith(UNFINISHED)]
    for name in names.copy():
        stem = f"{UNFINISHED}{name_digest(name).hex()} "
        for leftover in leftovers:
            if leftover.startswith(stem):
                target.remove(leftover)
        draft = stem + uuid.uuid4().hex
        try:
            with source.read(name) as reader:
                empty = not reader.scan(b"", AFTER_ALL_KEYS, limit=1)
                _fill(reader, target, draft)
            if empty and name not in source.spaces(name):  # removed since the copy began
                target.remove(draft)
                names.remove(name)
            else:
                target.rename(draft, name)
        except BaseException:
            with suppress(BackendError):
                target.remove(draft)
            raise
    return names


def _fill(reader: Reader, target: Store, draft: str) -> None:
    """Many transactions keep memory bounded. A seal shows each of them that the draft was not cleared meanwhile."""
    seal = uuid.uuid4().bytes

    @contextmanager
    def sealed() -> Iterator[Writer]:
        with target.write(draft) as writer:
            if writer.get(seal) is None:
                raise BackendError("another copy of the same space took over")
            yield writer

    with target.write(draft) as writer:
        writer.put(seal, b"")
    for rows in _batches(reader):
        with sealed() as writer:
            for key, value in rows:
                writer.put(key, value)
    start, count = 0, BATCH_BYTES // (reader.vectors(0, 1)[1].shape[1] + 64) or 1
    while (found := reader.vectors(start, count))[0]:
        with sealed() as writer:
            writer.add_vectors(*found)
        start = found[0][-1] + 1
    with sealed() as writer:
        writer.delete(seal)


def _batches(reader: Reader) -> Iterator[list[tuple[bytes, bytes]]]:
    start, batch, size, count = b"", [], 0, 1
    while rows := reader.scan(start, AFTER_ALL_KEYS, limit=count):
        scanned = sum(len(key) + len(value) + 256 for key, value in rows)  # with Python's overhead for a row
        count = max(1, min(2 * count, SCAN_ROWS, count * BATCH_BYTES // scanned))
        start = rows[-1][0] + b"\0"
        batch += rows
        size += scanned
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
