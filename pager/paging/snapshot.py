"""Everything that a plan may depend on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice, takewhile
from typing import Any, NamedTuple

from msgspec.structs import replace

from pager.formats import Format
from pager.formats.base import KnownRequest
from pager.formats.repair import Item
from pager.paging.calendar import Calendar
from pager.paging.policies.policy import Policy
from pager.paging.preamble import Preamble
from pager.paging.render import Renderer
from pager.paging.settings import Settings
from pager.paging.story import Reading, Story, reach_of
from pager.ranges import IdSequence, Ranges
from pager.records import VERSION
from pager.records.message import Page
from pager.records.state import State
from pager.records.view import LogReader, ViewSpec, blocks_of
from pager.threads import lazy
from pager.tokens import Counter

_CHAT = 100  # so many messages without a tool call make a conversation a chat


class ViewOptions(NamedTuple):
    """What a caller asks of one view."""

    system: Any = None
    tools: Any = None
    mark_cache: bool | KnownRequest = False
    cache: str = "warm"  # or "expired" or "none"
    cap: int | None = None  # on the messages shown
    fill: float | None = None  # the caller's own measure of how full the context is
    # What a wrapper or the proxy has read in the request.
    cache_lifetime: int | None = None
    ceiling: int | None = None  # on a budget that is taken from the model
    window: int | None = None  # of a local server, which holds any budget to that ceiling


class Recollected(NamedTuple):
    """What the user said in another session."""

    page: Page
    day: str | None


@dataclass(frozen=True)
class Overrides:
    """What the caller, the agent or a second model has asked of the next layout."""

    notes: str = ""  # the agent's own
    inherited: str = ""  # summaries and notes that others wrote
    pinned: Ranges = field(default_factory=Ranges)  # pages that stay hot
    restored: Ranges = field(default_factory=Ranges)  # pages that come back once
    omitted: Ranges = field(default_factory=Ranges)  # messages that stay cold
    tidy: bool = False  # repeated and failed calls make way

    @property
    def all_notes(self) -> str:
        return (self.notes + self.inherited).lstrip("\n")


@dataclass(frozen=True)
class Snapshot:
    state: State  # only read
    log: LogReader
    renderer: Renderer
    reading: Reading
    counter: Counter
    policy: Policy
    preamble: Preamble
    options: ViewOptions
    budget: int  # in counted tokens, before the model's factor
    working_budget: int  # what an eviction shares out: the budget, or under "auto" less
    cache_is_lost: bool
    settings: Settings
    overrides: Overrides
    stale: str  # why the last view must be rearranged; empty if it can simply be extended
    notices: bytes  # the key of today's notices
    redacts: bool = False
    factor: float = 1.0  # the provider's tokens for each counted one
    adopts_proposal: bool = False
    recollected: Sequence[Recollected] = ()  # for the new request

    @property
    def room(self) -> int:
        """What the shares in settings.py are shares of."""
        return self.working_budget - self.preamble.tokens

    @property
    def limit(self) -> int:
        """The most that a view's messages may take."""
        return self.budget - self.preamble.tokens

    @lazy
    def eviction_settings(self) -> Settings:
        calls_tools = any(entry.calls for entry in self.log.entries(islice(reversed(self.live), _CHAT)))
        return self.settings.for_room(self.room) if calls_tools else self.settings.for_chat()

    @property
    def format(self) -> Format:
        return self.renderer.format

    @property
    def signs_thinking(self) -> bool:
        return self.format.signs_thinking(self.state.config.model)

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.log, self.state)

    @lazy
    def branch(self) -> IdSequence:
        return self.state.branch

    @lazy
    def live(self) -> IdSequence:
        return self.state.live

    @lazy
    def last(self) -> ViewSpec:
        """The view that this turn starts from."""
        spec = self.state.amended or self.state.view or self.blank_spec()
        return replace(spec, format=self.format.name, read_tool=self.preamble.read_tool)

    @lazy
    def story(self) -> Story:
        pieces = (piece for block in blocks_of(self.last, self.log) for piece in block.pieces)
        carried = Ranges.covering(span for piece in pieces for span in piece.carried.spans)
        # Counted from the start of the tail, so that the story only grows until the next eviction.
        newest = self.log.entries(reversed(self.branch.without(Ranges.between(0, self.last.layout.last_cold + 1))))
        since = takewhile(lambda tokens: tokens < self.limit + self.room, accumulate(map(reach_of, newest)))
        horizon = self.settings.horizon * self.room + max(since, default=0)
        return Story(self.log, self.branch, horizon, carried | Ranges.of(self.state.recalled), self.reading)

    def takes_images_of(self, items: Iterable[Item]) -> bool:
        """Whether the provider takes so many images in one request, however few tokens they are."""
        return self.format.takes([picture for item in items for picture in item.pictures], self.state.config.model)

    def blank_spec(self) -> ViewSpec:
        """A view with no layout, under today's rules and in today's words."""
        return ViewSpec(self.format.name, read_tool=self.preamble.read_tool, version=VERSION, notices=self.notices)

    def with_tail(self, spec: ViewSpec) -> ViewSpec:
        return with_tail(spec, self.state)


def with_tail(spec: ViewSpec, state: State) -> ViewSpec:
    """`spec` with every message that follows its cold part."""
    following = state.path.after(spec.layout.last_cold).without(state.removed_by_caller)
    left_out = spec.layout.omitted | state.dropped
    tail = following.without(left_out)
    starts = (start for start, _ in (*following.spans, *tail.spans)) if tail != following else ()
    gaps = Ranges.of(id for id in starts if id not in left_out and following.before(id) in left_out)
    return replace(spec, tail=tail, gaps=gaps)
