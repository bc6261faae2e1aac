"""One snapshot of a session, what is wrong in it, and the writes that would put it right."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple, TypeVar, cast

from pager.errors import PagerError
from pager.log.log import Log
from pager.log.rows import end_of
from pager.tokens import Counter
from pager_backends import Reader, Store

T = TypeVar("T")

_ROWS_AT_ONCE = 256


class Problem(NamedTuple):
    text: str
    repairable: bool


class _Snapshot:
    """A store whose every read is the same transaction."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def read(self, space: str) -> AbstractContextManager[Reader]:
        return nullcontext(self._reader)


class Survey:
    """Repairs gather in the draft of `log`, which is committed only on request."""

    def __init__(self, reader: Reader, space: str, counter: Counter) -> None:
        self.reader, self.counter = reader, counter
        self.snapshot = cast(Store, _Snapshot(reader))
        self.log = Log(self.snapshot, space, counter)
        self.problems: list[Problem] = []
        self.misnumbered = False  # a repair would give pages other ids than they had
        self.messages = 0

    def found(self, text: str, repairable: bool = True) -> None:
        self.problems.append(Problem(text, repairable))

    def table(self, name: bytes) -> Iterator[tuple[bytes, bytes]]:
        start = name
        while rows := self.reader.scan(start, end_of(name), limit=_ROWS_AT_ONCE):
            yield from rows
            start = rows[-1][0] + b"\0"


def decoded(decode: Callable[[bytes], T], data: bytes | None) -> T | None:
    """None for a row that is missing or damaged."""
    try:
        return None if data is None else decode(data)
    except (PagerError, ValueError, MemoryError, RecursionError):
        return None
