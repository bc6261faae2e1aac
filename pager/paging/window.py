"""A plain window over a history, with no store: the fallback when paging fails, and a baseline."""

from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from typing import Any

from pager.formats import FORMATS, Message
from pager.formats.plain import plain
from pager.records.conventions import is_request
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
    """The system messages, the task, the latest request and the newest whole groups that fit; always one group."""
    counter, wire = counter or _default_counter(), FORMATS[format]
    history: list[Message] = [plain(message) for message in messages]
    sizes = [wire.count(message, counter) for message in history]
    room = budget - wire.count_preamble(system, tools, counter)
    if sum(sizes) <= room:
        return history
    parsed = [wire.parse(message) for message in history]
    requests = [index for index, message in enumerate(parsed) if message.role == "user" and is_request(message)]
    cuts = [
        index
        for index in range(requests[0] + 1 if requests else len(history), len(history))
        if parsed[index].role == "assistant" != parsed[index - 1].role and not parsed[index].continues
    ]
    if not cuts:
        return history
    head = [*range(len(list(takewhile(lambda message: message.role == "system", parsed)))), requests[0]]
    asked, left = requests[-1], sum(sizes[cuts[0] :])
    room -= sum(sizes[index] for index in head)
    for cut, following in zip(cuts, [*cuts[1:], None], strict=True):
        if following is None or left + sizes[asked] * (requests[0] < asked < cut) <= room:
            break
        left -= sum(sizes[cut:following])
    start = [history[index] for index in head]
    if requests[0] < asked < cut:  # it joins the task, so that roles still alternate
        start[-1] = wire.extended(start[-1], wire.content(history[asked]))
    return start + [m for message in history[cut:] if (m := wire.repaired(wire.without_thinking(message)))]
