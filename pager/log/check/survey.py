"""One snapshot of a session, what is wrong in it, and the writes that would put it right."""

from collections.abc import Iterator
from contextlib import nullcontext
from types import SimpleNamespace
from typing import NamedTuple, cast

from pager.log.log import Log
from pager.log.rows import end_of, scan
from pager.tokens import Counter
from pager_backends import Reader, Store


class Problem(NamedTuple):
    text: str
    repairable: bool


class Survey:
    """Repairs gather in the transaction of `log`, which is committed only on request."""

    def __init__(self, reader: Reader, space: str, counter: Counter) -> None:
        self.reader, self.counter = reader, counter
        self.snapshot = cast(Store, SimpleNamespace(read=lambda space: nullcontext(reader)))  # every read sees `reader`
        self.log = Log(self.snapshot, space, counter)
        self.problems: list[Problem] = []
        self.misnumbered = False  # a repair would give pages other ids than they had
        self.messages = 0

    def found(self, text: str, repairable: bool = True) -> None:
        self.problems.append(Problem(text, repairable))

    def table(self, name: bytes) -> Iterator[tuple[bytes, bytes]]:
        return scan(self.snapshot, self.log.transaction.space, name, end_of(name))
