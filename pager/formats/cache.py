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
    theirs = [block for block in reversed(every) if block.get("cache_control")]
    ours = [block for block in wanted if block["type"] not in _UNMARKABLE]
    slots = min(MOST - fixed, max(_SHARED - fixed, len(theirs), 1))
    # The caller's older markers give way, or those in a view that is passed back would soon fill every slot.
    ranked = dict.fromkeys(map(id, [*ours[:1], *theirs[:1], *ours[1:2], *theirs[1:], *ours[2:]]))
    chosen = list(ranked)[: max(slots, 0)]
    ttl: dict[str, str] = {}
    for block in (block for block in reversed(every) if id(block) in ranked):
        if id(block) not in chosen:
            block.pop("cache_control", None)
        elif not block.get("cache_control") or (ttl and not _lasts_an_hour(block)):
            block["cache_control"] = {"type": "ephemeral", **ttl}
        elif _lasts_an_hour(block):
            ttl = {"ttl": "1h"}  # which every marker before it must have too


def _lasts_an_hour(block: Message) -> bool:
    return isinstance(marker := block["cache_control"], dict) and marker.get("ttl") == "1h"


def mark_openai(wanted: Sequence[Message]) -> None:
    for block in wanted:
        block.setdefault("prompt_cache_breakpoint", {"mode": "explicit"})
