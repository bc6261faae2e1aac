"""What a series of prompts costs at a provider that caches prefixes.

The start that a prompt shares with the one before is read from the cache, and the rest is written to it. Sharing goes
by whole messages, then by the leading content blocks of the first message that differs. Real providers hit only at
their markers and forget after a while (K1, K6), so this is the best case for any way of building prompts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pager.formats.plain import CACHE_MARKERS
from pager.ranges import common_prefix

Json = dict[str, Any]


@dataclass(frozen=True)
class Rates:
    """Prices per token, as multiples of the plain input price (K4)."""

    read: float = 0.1
    write: float = 1.25

    def cost(self, tokens: int, cached: int) -> float:
        return self.read * cached + self.write * (tokens - cached)


class Charge(NamedTuple):
    tokens: int
    cached: int
    cost: float  # in tokens at the plain input price
    rewritten: bool  # the prompt does not start with the whole previous one


class Meter:
    """Running totals, for a caller that knows how much of each prompt is unchanged."""

    def __init__(self, rates: Rates | None = None) -> None:
        self.tokens = self.cached = self.largest = 0
        self.cost = 0.0
        self._rates = rates or Rates()

    def charge(self, tokens: int, cached: int, rewritten: bool = False) -> Charge:
        cost = self._rates.cost(tokens, cached)
        self.tokens += tokens
        self.cached += cached
        self.cost += cost
        self.largest = max(self.largest, tokens)
        return Charge(tokens, cached, cost, rewritten)

    @property
    def cache_hits(self) -> float:
        """The share of all prompt tokens that were read from the cache."""
        return self.cached / (self.tokens or 1)


class Bill(Meter):
    """The charges for one conversation's prompts. `count` gives the tokens of one message."""

    def __init__(self, count: Callable[[Json], int], rates: Rates | None = None, *, by_text: bool = False) -> None:
        """`by_text` is for a local server, which has no blocks and reuses any start that two prompts share (OL10)."""
        super().__init__(rates)
        self._by_text = by_text
        self.charges: list[Charge] = []
        self._count = count
        self._messages: list[Json] = []
        self._sizes: list[int] = []

    def add(self, messages: Sequence[Json], *, fixed: int = 0) -> Charge:
        """Charge for the next prompt. `fixed` is the tokens of system text and tools that lead every prompt."""
        whole, partial = shared_prefix(self._messages, messages)
        if self._by_text and whole < min(len(messages), len(self._messages)):
            partial = _shared_text(self._messages[whole], messages[whole])
        sizes = self._sizes[:whole] + [self._count(message) for message in messages[whole:]]
        tokens = fixed + sum(sizes)
        cached = (fixed if self.charges else 0) + sum(sizes[:whole])
        if partial:
            cached += min(self._count(partial), sizes[whole])
        charge = self.charge(tokens, cached, rewritten=whole < len(self._messages))
        self._messages, self._sizes = list(messages), sizes
        self.charges.append(charge)
        return charge


def shared_prefix(before: Sequence[Json], after: Sequence[Json]) -> tuple[int, Json | None]:
    """How many whole messages two prompts start with in common, and the next one cut down to its shared blocks."""
    for position, (old, new) in enumerate(zip(before, after, strict=False)):
        if old is not new and old != new and _unmarked(old) != _unmarked(new):
            shared, key = _shared_blocks(_unmarked(old), _unmarked(new)), _content_key(new)
            return position, shared | {key: new[key]} if shared and isinstance(new[key], str) else shared
    return min(len(before), len(after)), None


def _shared_text(old: Json, new: Json) -> Json | None:
    text = new.get("content") or ""
    shared = text[: common_prefix(old.get("content") or "", text)]
    return {"role": new["role"], "content": shared} if shared and old["role"] == new["role"] else None


def _shared_blocks(old: Json, new: Json) -> Json | None:
    key = _content_key(new)
    identity: Json = {field: new[field] for field in ("role", "type", "call_id", "tool_call_id") if field in new}
    if any(old.get(field) != value for field, value in identity.items()):
        return None
    if not isinstance(old.get(key), list) or not isinstance(new.get(key), list):
        return None
    shared = []
    for old_block, new_block in zip(old[key], new[key], strict=False):
        if old_block != new_block:
            break
        shared.append(new_block)
    return {**identity, key: shared} if shared else None


def _unmarked(message: Json) -> Json:
    """The message as a provider compares it: without cache markers, and with plain text as one block."""
    key = _content_key(message)
    content = message.get(key)
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    if isinstance(content, list):
        message = {**message, key: [_plain_block(block) for block in content if not _is_cache_point(block)]}
    return {field: value for field, value in message.items() if field not in CACHE_MARKERS}


def _is_cache_point(block: Any) -> bool:
    return isinstance(block, dict) and "cachePoint" in block


def _plain_block(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    return {**_unmarked(block), "type": "text"} if block.get("type") == "input_text" else _unmarked(block)


def _content_key(message: Json) -> str:
    return next((key for key in ("output", "parts") if key in message), "content")
