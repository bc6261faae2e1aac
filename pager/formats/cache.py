"""Anthropic's cache markers: keep the caller's valid, and add ours while there are slots (K1-K3)."""

from collections.abc import Sequence
from typing import Any

from pager.formats.plain import Message, blocks
from pager.formats.typed.fields import THINKING_TYPES

_MOST = 4
_SHARED = 3  # with ours added, one slot stays free for a request's top-level marker


def settle(messages: list[Message], preamble: Sequence[Any], wanted: Sequence[Message]) -> None:
    """Mark the `wanted` blocks, best first, while slots last. Edits `messages`, which must be a private copy."""
    fixed = sum(1 for block in preamble if isinstance(block, dict) and block.get("cache_control"))
    every = [block for message in messages for _, block in blocks(message)]
    theirs = [block for block in reversed(every) if block.get("cache_control")]
    ours = [block for block in wanted if block["type"] not in THINKING_TYPES]
    slots = min(_MOST - fixed, max(_SHARED - fixed, len(theirs), 1))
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
