"""Everything that a plan is made from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pager.paging.policies.policy import Policy
from pager.paging.render import Renderer
from pager.paging.settings import Settings
from pager.ranges import IdSequence, Ranges
from pager.records.message import Entry
from pager.records.view import LogReader
from pager.threads import lazy
from pager.tokens import Counter


@dataclass(frozen=True)
class Overrides:
    """What the caller, the agent or a second model has asked of the next eviction."""

    notes: str = ""
    pinned: Ranges = field(default_factory=Ranges)  # pages that stay hot
    restored: Ranges = field(default_factory=Ranges)  # pages that come back once
    omitted: Ranges = field(default_factory=Ranges)  # messages that stay cold
    tidy: bool = False  # repeated and failed calls make way


@dataclass(frozen=True)
class Snapshot:
    log: LogReader
    renderer: Renderer
    counter: Counter
    policy: Policy
    settings: Settings
    path: IdSequence  # every message of the current branch
    removed_by_caller: Ranges  # those that the caller has compacted away
    dropped: Ranges
    budget: int
    room: int  # what system text and tools leave of the budget
    overrides: Overrides
    offload: int | None  # tool results above this many tokens are clipped from the first
    recalled: Mapping[int, int]
    next_block: int
    signs_thinking: bool

    @lazy
    def branch(self) -> IdSequence:
        return self.path.without(self.dropped)

    @lazy
    def live(self) -> IdSequence:
        return self.branch.without(self.removed_by_caller)

    def path_after(self, id: int) -> IdSequence:
        return self.path.after(id).without(self.removed_by_caller)

    def offloads(self, entry: Entry) -> bool:
        return self.offload is not None and entry.role == "tool" and entry.tokens > self.offload
