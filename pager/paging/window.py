"""A plain window over a history, with no store: the fallback when paging fails, and a baseline."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, takewhile
from typing import Any

from pager.formats import FORMATS, Format, Message, Parsed
from pager.formats.plain import plain
from pager.formats.system import is_system
from pager.records.conventions import is_request, lasts
from pager.records.groups import starts_turn
from pager.threads import lazy
from pager.tokens import Counter


@cache
def _default_counter() -> Counter:
    return Counter()


def legal_window(
    messages: Sequence[Any],
    format: str,
    budget: int,
    *,
    system: Any = None,
    tools: Any = None,
    counter: Counter | None = None,
) -> list[Message]:
    """The system messages, the task, the open request and the newest whole groups that fit; always one group."""
    counter, wire = counter or _default_counter(), FORMATS[format]
    room = budget - wire.count_preamble(system, tools, counter)
    return list(map(wire.sendable, Windows(messages, wire, counter).at(len(messages), room)))


class Windows:
    """The windows of one history as it grows. Each message is read and counted once for all of them."""

    def __init__(self, messages: Sequence[Any], wire: Format, counter: Counter) -> None:
        self._wire, self._counter = wire, counter
        self._history = [plain(message, wire.binary_fields) for message in messages]
        self._sizes = [wire.count(message, counter) for message in self._history]

    @lazy
    def _parsed(self) -> list[Parsed]:
        return list(map(self._wire.parse, self._history))

    def at(self, end: int, room: int) -> list[Message]:
        """Of the first `end` messages. Those that it returns must not be modified."""
        history, sizes = self._history[:end], self._sizes[:end]
        if sum(sizes) <= room:
            return history
        return _window(history, self._parsed[:end], sizes, self._wire, room, self._counter)


def _window(
    history: list[Message], parsed: list[Parsed], sizes: list[int], wire: Format, room: int, counter: Counter
) -> list[Message]:
    requests = [index for index, message in enumerate(parsed) if message.role == "user" and is_request(message)]
    if not requests:
        return history
    task, request = requests[0], requests[-1]
    cuts = [index for index in range(task + 1, len(history)) if starts_turn(parsed[index - 1], parsed[index], wire)]
    if not cuts:
        return history
    head = [*takewhile(lambda index: is_system(history[index]), range(task)), task]
    compaction, history = _compaction_apart(history, parsed, wire)
    room -= sum(sizes[index] for index in head) + sum(wire.count(message, counter) for message in compaction)
    systems = _system_messages(parsed, sizes, len(head) - 1, room // 2)
    room -= sum(sizes[index] for index in systems)
    cut, tail_tokens = cuts[0], sum(sizes[cuts[0] :])
    for later in cuts[1:]:
        if tail_tokens + (sizes[request] if task < request < cut else 0) <= room:
            break
        cut, tail_tokens = later, tail_tokens - sum(sizes[cut:later])
    start = [*(history[index] for index in head[:-1]), *compaction, history[task]]
    if task < request < cut:  # it joins the task, so that roles still alternate
        start[-1] = wire.extended(start[-1], wire.content(history[request]))
    rest = filter(None, [*(history[index] for index in systems if index < cut), *history[cut:]])
    return start + list(filter(None, (wire.repaired(wire.without_thinking(message)) for message in rest)))


def _compaction_apart(
    history: list[Message], parsed: Sequence[Parsed], wire: Format
) -> tuple[list[Message], list[Message]]:
    """The newest compaction, which must precede the task (A20), and the history with none. Indexes still hold."""
    newest, rest = [], list(history)
    for index in (index for index, message in enumerate(parsed) if message.compacts):
        alone, others = wire.split_compaction(history[index])
        newest, rest[index] = [alone], others or {}
    return newest, rest


def _system_messages(parsed: Sequence[Parsed], sizes: Sequence[int], start: int, room: int) -> list[int]:
    """From `start` on, the newest that still hold and fit, and in any case the last that configures."""
    newest = [index for index in reversed(range(start, len(parsed))) if parsed[index].role == "system"]
    lasting = [index for index in newest if lasts(parsed[index])]
    totals = accumulate(sizes[index] for index in lasting)
    fitting = (index for index, total in zip(lasting, totals, strict=True) if total <= room)
    return sorted({*fitting, *[index for index in newest if parsed[index].configures][:1]})
