"""Cache markers: keep the caller's valid, and place ours where an eviction leaves the prefix standing (K1-K3, K7)."""

from collections.abc import Sequence
from typing import Any

from pager.formats.plain import Message, blocks

MOST = 4
_SHARED = 3  # with ours added, one slot stays free for a request's top-level marker
_UNMARKABLE = ("thinking", "redacted_thinking")


def settle_anthropic(messages: list[Message], preamble: Sequence[Any], wanted: Sequence[Message]) -> None:
    """Mark the `wanted` blocks, best first, while slots last. Edits `messages`, which must be a private copy."""
    fixed = sum(isinstance(block, dict) and bool(block.get("cache_control")) for block in preamble)
    every = [block for message in messages for _, block in blocks(message)]
    marked = [block for block in every if block.get("cache_control")]
    for rank, block in enumerate(wanted):
        has_room = fixed + len(marked) < _SHARED or (rank == 0 and (marked or fixed < MOST))
        if has_room and not block.get("cache_control") and block["type"] not in _UNMARKABLE:
            block["cache_control"] = {"type": "ephemeral"}
            marked.append(block)
    marked = [block for block in every if block.get("cache_control")]
    while marked and fixed + len(marked) > MOST:
        del marked.pop(0)["cache_control"]
    # A one-hour marker may not follow a five-minute one.
    long_lived = [index for index, block in enumerate(marked) if _lasts_an_hour(block)]
    for block in marked[: max(long_lived, default=0)]:
        if any(block is ours for ours in wanted):
            block["cache_control"] = {"type": "ephemeral", "ttl": "1h"}


def _lasts_an_hour(block: Message) -> bool:
    return isinstance(marker := block["cache_control"], dict) and marker.get("ttl") == "1h"


def mark_openai(wanted: Sequence[Message]) -> None:
    for block in wanted:
        block.setdefault("prompt_cache_breakpoint", {"mode": "explicit"})
