"""What paging decides for one turn, and the log then records."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from pager.formats import FORMATS
from pager.formats.repair import Item
from pager.records.view import Incoming, MemoryBlock, ViewSpec
from pager.threads import lazy


@dataclass(frozen=True)
class Plan:
    spec: ViewSpec
    blocks: tuple[MemoryBlock, ...]  # those of the layout
    items: list[Item]  # the view's messages
    reason: str = ""  # why this view does not extend the last one
    faulted: tuple[int, ...] = ()  # the pages that this turn brings back
    fault_block: MemoryBlock | None = None  # which quotes them
    rent: float = 0  # paid since the last eviction, under "auto"
    adopts_proposal: bool = False  # the hypervisor's
    nudged_at: float | None = None  # how full the context was, if this turn adds a nudge
    ends_nudging: bool = False  # it is so empty again that the next nudge starts afresh
    variants: Mapping[int, Incoming] = field(default_factory=dict)  # the wordings that `spec.variants` names
    deferred: Mapping[str, int] = field(default_factory=dict)  # the size of each tool that a message may load
    factor: float = 1.0  # which turns `tokens` into the provider's

    @lazy
    def tokens(self) -> int:
        """Of what the model reads."""
        total, ends_at_compaction = 0, FORMATS[self.spec.format].reads_from_compaction
        for item in reversed(self.items):
            total += item.tokens_with(self.deferred)
            if item.image_tokens:  # these are the provider's already
                total -= item.image_tokens - math.ceil(item.image_tokens / self.factor)
            if item.parsed.compacts and ends_at_compaction:
                break
        return total
