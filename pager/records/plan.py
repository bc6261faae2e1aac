"""What paging decides for one turn, and the log then records."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pager.formats.repair import Item
from pager.records.view import Incoming, MemoryBlock, ViewSpec


@dataclass(frozen=True)
class Plan:
    spec: ViewSpec
    blocks: tuple[MemoryBlock, ...]  # those of the layout
    items: list[Item]  # the view's messages
    reason: str = ""  # why this view does not extend the last one
    faulted: tuple[int, ...] = ()  # the pages that this turn brings back
    fault_block: MemoryBlock | None = None  # which quotes them
    adopts_proposal: bool = False  # the hypervisor's
    nudged_at: float | None = None  # how full the context was, if this turn adds a nudge
    ends_nudging: bool = False  # it is so empty again that the next nudge starts afresh
    variants: Mapping[int, Incoming] = field(default_factory=dict)  # the wordings that `spec.variants` names

    @property
    def tokens(self) -> int:
        return sum(item.tokens for item in self.items)
