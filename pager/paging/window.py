"""A plain window over a history, with no store: the fallback when paging fails, and a baseline."""

from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from typing import Any

from pager.formats import FORMATS, Message
from pager.formats.plain import plain
from pager.records.conventions import is_request
from pager.records.groups import starts_turn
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
    history: list[Message] = [plain(message) for message in messages]
    sizes = [wire.count(message, counter) for message in history]
    room = budget - wire.count_preamble(system, tools, counter)
    if sum(sizes) <= room:
        return history
    parsed = [wire.parse(message) for message in history]
    requests = [index for index, message in enumerate(parsed) if message.role == "user" and is_request(message)]
    if not requests:
        return history
    task, request = requests[0], requests[-1]
    cuts = [index for index in range(task + 1, len(history)) if starts_turn(parsed[index - 1], parsed[index], wire)]
    if not cuts:
        return history
    head = [*takewhile(lambda index: parsed[index].role == "system", range(task)), task]
    room -= sum(sizes[index] for index in head)
    cut, tail_tokens = cuts[0], sum(sizes[cuts[0] :])
    for later in cuts[1:]:
        if tail_tokens + (sizes[request] if task < request < cut else 0) <= room:
            break
        cut, tail_tokens = later, tail_tokens - sum(sizes[cut:later])
    start = [history[index] for index in head]
    if task < request < cut:  # it joins the task, so that roles still alternate
        start[-1] = wire.extended(start[-1], wire.content(history[request]))
    return start + list(filter(None, (wire.repaired(wire.without_thinking(message)) for message in history[cut:])))
