"""The points on the curve between cost and recall. Shares are of the room that system text and tools leave."""

from dataclasses import dataclass, replace

from pager.paging.faults import FAULTS, FaultSettings


@dataclass(frozen=True)
class Settings:
    faults: FaultSettings
    low_mark: float = 0.71  # what an eviction leaves
    headroom: int = 5_300  # tokens that it leaves free if the mark would leave less: a few turns' worth
    tail: float = 0.05  # recent messages that an eviction keeps as they are
    clipped: float = 0.3  # what is shown of a newest group that takes more than half
    readahead: float = 0.07
    requests: float = 0.12
    directory: float = 0.02
    summaries: float = 0.15
    horizon: float = 8  # how far back the policy looks
    names: float = 0.16  # of the working set's room
    lead_in: float = 0.04  # of the same, for the answer that the latest request replies to

    def for_chat(self) -> "Settings":
        """Where no tools are called, the recent turns are the working set, and faults do the rest."""
        return replace(self, low_mark=0.4, tail=0.16, requests=0.08, directory=0.03, horizon=3)

    def without_cache(self) -> "Settings":
        """With no cache to keep warm, the budget is kept nearly full."""
        return replace(self, low_mark=0.85, headroom=0)


RECALL = {
    "cheap": Settings(FAULTS["cheap"], low_mark=0.5),
    "balanced": Settings(FAULTS["balanced"]),
    "thorough": Settings(FAULTS["thorough"], low_mark=0.82, headroom=3_000),
}
