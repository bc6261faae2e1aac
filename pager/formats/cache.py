"""Anthropic's cache markers: keep the caller's valid, and add ours while there are slots (K1-K3)."""

from collections.abc import Sequence
from typing import Any

from pager.formats.base import Marking
from pager.formats.plain import Message, blocks
from pager.formats.prices import AN_HOUR, FIVE_MINUTES

_MOST = 4
_MARKABLE = ("text", "image", "document", "search_result", "tool_use", "tool_result")  # some others refuse a marker


def settle(
    messages: list[Message], preamble: Sequence[Any], stable: Sequence[Message], marking: Marking | None
) -> None:
    """Mark the end of the prompt and the `stable` blocks while slots last. Edits `messages`, a private copy."""
    request = marking.request if marking else None
    automatic = request.automatic if request else None
    end = _end(messages, unless_marked=request is not None) if marking and not automatic else []
    ours = [block for block in stable if block["type"] in _MARKABLE]
    every = [block for message in messages for _, block in blocks(message)]
    theirs = [block for block in reversed(every) if block.get("cache_control")]

    slots = _MOST - sum(1 for block in preamble if isinstance(block, dict) and block.get("cache_control"))
    if request is None:  # it may have a top-level marker, for which one slot stays free
        slots = min(slots, max(slots - 1, len(theirs), 1))
    elif automatic:
        slots -= 1
    if marking and request and not marking.has_memory:
        ranked = [*theirs, *end, *ours]
    else:  # the caller's older markers give way, or those in a view that is passed back would soon fill every slot
        ranked = [*end, *theirs[:1], *ours[:1], *theirs[1:], *ours[1:]]
    ids = list(dict.fromkeys(map(id, ranked)))
    chosen = ids[: max(slots, 0)]

    ttl = {"ttl": "1h"} if _lasts_an_hour(automatic) else {}  # which every marker before such a one must have too
    for block in (block for block in reversed(every) if id(block) in ids):
        if id(block) not in chosen:
            block.pop("cache_control", None)
        elif _lasts_an_hour(block.get("cache_control")):
            ttl = {"ttl": "1h"}
        elif ttl or not block.get("cache_control"):
            block["cache_control"] = {"type": "ephemeral", **ttl}


def _end(messages: list[Message], unless_marked: bool) -> list[Message]:
    """The last block that takes a marker. A message for one turn takes none (A22)."""
    for message in reversed(messages):
        if not message.get("content") or message.get("clear_at") == "next_user_message":
            continue
        if unless_marked and any(block.get("cache_control") for _, block in blocks(message)):
            return []
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        if markable := [block for block in message["content"] if block["type"] in _MARKABLE]:
            return markable[-1:]
    return []


def lifetime(messages: Sequence[Message]) -> int:
    """That of the last marker, which decides for how long the whole prompt can be read again."""
    every = (block for message in reversed(messages) for _, block in reversed(list(blocks(message))))
    return lifetime_of(next((block["cache_control"] for block in every if block.get("cache_control")), None))


def lifetime_of(marker: Any) -> int:
    return AN_HOUR if _lasts_an_hour(marker) else FIVE_MINUTES


def _lasts_an_hour(marker: Any) -> bool:
    return isinstance(marker, dict) and marker.get("ttl") == "1h"
