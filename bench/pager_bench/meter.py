"""Token counts, the same for every row."""

import logging
from collections.abc import Sequence
from functools import cache

from pager.formats import DEFAULT_FORMAT, Format
from pager.tokens import Counter
from pager_bench.workloads import Message


@cache
def _counter() -> Counter:
    return Counter(on_degraded=logging.getLogger("pager").warning)


class Meter:
    """Counts each message object once."""

    def __init__(self, format: Format = DEFAULT_FORMAT) -> None:
        self._format, self._counter = format, _counter()
        self._counted: dict[int, tuple[int, Message]] = {}  # holding the message keeps its id from being reused

    def text(self, text: str) -> int:
        return self._counter.text(text)

    def message(self, message: Message) -> int:
        if id(message) not in self._counted:
            self._counted[id(message)] = self._format.count(message, self._counter), message
        return self._counted[id(message)][0]

    def prompt(self, messages: Sequence[Message]) -> int:
        return sum(map(self.message, messages))
