"""What requests cost, and what they would have cost without paging."""

import operator

from msgspec import Struct
from msgspec.structs import astuple

from pager.ranges import Ranges


class Tally(Struct, frozen=True, omit_defaults=True):
    """Counts that add up. A `cost` is in tokens at the plain input price, and so needs no price list."""

    # Measured, from the usage that the provider returned
    requests: int = 0
    hidden_rounds: int = 0  # those of them that only went on after a call to a recall tool
    unpriced: int = 0  # those of them that are in no sum of dollars, as their model is not known
    tokens: int = 0
    cached: int = 0
    cost: float = 0
    dollars: float = 0
    # Estimated
    unpaged_tokens: int = 0
    unpaged_cost: float = 0
    unpaged_dollars: float = 0
    # What ctxpager did
    evictions: int = 0
    faults: int = 0
    recall_calls: int = 0
    failures: int = 0  # requests that went on unpaged, as paging failed
    unreported: int = 0  # replies without usage, which are in no other count

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*map(operator.add, astuple(self), astuple(other)))


class TallyRecord(Struct, frozen=True, array_like=True):
    time: float
    model: str | None
    tally: Tally


class Baseline(Struct, frozen=True, omit_defaults=True):
    """The last reported request, as it would have been without paging. Sizes are in counted tokens."""

    turn: int = 0
    tools: bytes = b""  # the key of its tools
    tool_tokens: int = 0  # of the recall tools among them
    recalls: Ranges = Ranges()  # the calls to those tools, and their results
    compacted: int = 0  # what the client would have had to take out of its history by then
    cache_works: bool = True  # the last request that could show it found the one before in the cache
