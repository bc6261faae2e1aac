"""Everything that a plan is made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pager.paging.policies.policy import Policy
from pager.paging.render import Renderer
from pager.paging.settings import Settings
from pager.ranges import Ranges, Trail
from pager.records.message import Entry
from pager.records.view import Shelf
from pager.threads import lazy
from pager.tokens import Counter


@dataclass(frozen=True)
class Wishes:
    """What the caller, the agent or a second model has asked of the next eviction."""

    notes: str = ""
    pinned: Ranges = field(default_factory=Ranges)  # pages that stay hot
    wanted: Ranges = field(default_factory=Ranges)  # pages that come back once
    omitted: Ranges = field(default_factory=Ranges)  # messages that stay cold
    tidy: bool = False  # repeated and failed calls make way


@dataclass(frozen=True)
class Situation:
    shelf: Shelf
    renderer: Renderer
    counter: Counter
    policy: Policy
    settings: Settings
    path: Trail  # every message of the current branch
    retired: Ranges  # those that the caller has compacted away
    dropped: Ranges
    budget: int
    room: int  # what system text and tools leave of the budget
    wishes: Wishes
    offload: int | None  # tool results above this many tokens are clipped from the first
    recalled: Mapping[int, int]
    next_memory: int
    signs_thinking: bool

    @lazy
    def branch(self) -> Trail:
        return self.path.without(self.dropped)

    @lazy
    def live(self) -> Trail:
        return self.branch.without(self.retired)

    def path_after(self, id: int) -> Trail:
        return self.path.after(id).without(self.retired)

    def offloads(self, entry: Entry) -> bool:
        return self.offload is not None and entry.role == "tool" and entry.tokens > self.offload
