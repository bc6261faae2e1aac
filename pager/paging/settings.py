"""The points on the curve between cost and recall. Shares are of the room that system text and tools leave."""

from dataclasses import dataclass, replace

from pager.paging.faults import FAULTS, FaultSettings


@dataclass(frozen=True)
class Settings:
    faults: FaultSettings
    low_mark: float = 0.55  # what a full eviction leaves
    tail: float = 0.08  # recent messages that an eviction keeps as they are
    addition: float = 0.1  # what a small eviction adds to the memory block
    high_mark: float = 0.75  # a small eviction must leave less than this, or a full one takes its place
    clipped: float = 0.3  # what is shown of a newest group that takes more than half
    requests: float = 0.08
    directory: float = 0.025
    summaries: float = 0.15
    names: tuple[float, float] = (0.12, 0.12)  # of the working set's room, at a full and at a small eviction
    horizon: float = 8  # how far back the policy looks

    def without_cache(self) -> "Settings":
        """With no cache to keep warm, the budget is kept nearly full and every eviction chooses afresh."""
        return replace(self, low_mark=0.85, high_mark=0)


RECALL = {
    "cheap": Settings(FAULTS["cheap"], low_mark=0.4, high_mark=0.6),
    "balanced": Settings(FAULTS["balanced"]),
    "thorough": Settings(FAULTS["thorough"], low_mark=0.7, high_mark=0.85),
}
