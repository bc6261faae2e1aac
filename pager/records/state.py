"""The records that say where a session stands. Only log/transitions.py changes a State."""

import os

from msgspec import Struct, field

from pager import models
from pager.formats import DEFAULT_FORMAT, FORMATS
from pager.formats.bill import Rates
from pager.formats.prices import usual_lifetime
from pager.ranges import START, IdSequence, Ranges, common_prefix
from pager.records.plan import Plan
from pager.records.tally import Baseline
from pager.records.view import ViewSpec

# Reasons for a new layout that the planner acts on. The others are only reported.
BRANCHED = "the history changed"
EDITED = "the context file was applied"
CACHE_EXPIRED = "the cache had expired"

UNKNOWN_CEILING = 96_000  # under "auto", for a model whose window is not known

_STORED_NAMES = {
    "uid": "birth",
    "erase_token": "epoch",
    "next_block": "next_memory",
    "branch_version": "shape",
    "removed_by_caller": "retired",
    "partly_dropped": "hollowed",
    "off_branch_pages": "unseen",
    "view": "recipe",
    "first_unshown_id": "shown_below",
    "view_tokens": "counted",
    "preamble_tokens": "fixed",
    "parent_summary": "brief",
    "restored": "wanted",
}


def token() -> bytes:
    return os.urandom(8)


class Config(Struct, frozen=True):
    budget: int | None = None  # None: taken from the model. Under `auto`, a ceiling that an overflow has set.
    format: str = DEFAULT_FORMAT.name
    model: str | None = None
    policy: str = "default"
    recall: str = "balanced"
    offload: int | None = None
    nudge: float | None = None  # the share of the budget from which the agent is nudged
    tidy: bool | None = None  # None: when the compress tool is on offer
    keep_results: tuple[str, ...] = ()  # tools whose newest result outlasts evictions
    ceiling: int | None = None  # on a budget that is taken from the model, for what the requests have shown
    auto: bool = False  # evict when it pays; the budget is then only a ceiling
    rates: Rates | None = None  # the caller's cache prices, in place of the model's
    timezone: str = "UTC"
    user: str | None = None  # the owner
    realm: bytes = b""  # a hash of the proxy's credentials; one name under two of them is two memories
    user_memory: bool = False  # what the user said in other sessions may fault in
    window: int | None = None  # as a request or its server has stated it

    @property
    def is_local(self) -> bool:
        return models.is_local(self.model) or (FORMATS[self.format].is_local and not models.is_hosted(self.model))

    @property
    def priced_model(self) -> str | None:
        """A model on one's own machine is not billed, though a provider may sell one of the same name."""
        return None if self.is_local else self.model

    @property
    def model_window(self) -> int | None:
        return self.window or (models.LOCAL_WINDOW if self.is_local else models.window(self.model))

    @property
    def default_budget(self) -> int | None:
        if self.window or self.is_local:
            return models.budget_in(self.window or models.LOCAL_WINDOW)
        return models.default_budget(self.model)

    @property
    def known_budget(self) -> int | None:
        if self.budget and not self.auto:
            return min(self.budget, self.ceiling or self.budget) if self.window else self.budget
        default = self.default_budget or (UNKNOWN_CEILING if self.auto else None)
        return default and min(default, self.ceiling or default, self.budget or default)


class Parent(Struct, frozen=True, rename=_STORED_NAMES):
    """The session that this one was forked from, and the pages it had then."""

    id: bytes
    uid: bytes
    pages: Ranges
    journal: int = 1  # its entries below this number came before


class Advice(Struct, frozen=True, omit_defaults=True, rename=_STORED_NAMES):
    """What a hypervisor asks for. Pins and notes stand until its next advice; the rest holds for one eviction."""

    pinned: Ranges = Ranges()  # pages
    notes: str = ""
    restored: Ranges = Ranges()  # pages
    evicted: Ranges = Ranges()  # messages to keep out


class EventRecord(Struct, frozen=True, array_like=True):
    kind: str
    turn: int
    pages: Ranges
    reason: str
    time: float


class State(Struct, omit_defaults=True, rename=_STORED_NAMES):
    """Written by every commit, and compared by the next, so that two writers never overwrite each other."""

    uid: bytes = field(default_factory=token)
    erase_token: bytes = field(default_factory=token)  # changes when a stored record is altered, so caches must go
    version: int = 0
    updated: float = 0
    # A token from each of the last few, to settle one whose outcome is in doubt. Format 1 joined them into bytes, and a
    # process of that format cannot decode a tuple: if it still has the store open, it stops instead of misreading.
    commits: tuple[bytes, ...] | bytes = ()
    config: Config = Config()
    parent: Parent | None = None

    next_id: int = 1
    first_page: int = 1  # lower ids are the parent's
    next_page: int = 1
    next_block: int = 1
    next_summary: int = 1
    next_event: int = 1
    next_journal: int = 1
    tokens_seen: int = 0
    hour: int | None = None  # in which the message stored last was sent (log/timeline.py)
    search_tool: int = 1  # the version of context_search that views offer

    head: tuple[tuple[int, bytes], ...] = ()  # the leading system messages: id, and key of the text
    path: IdSequence = IdSequence()  # the rest of the current branch
    branch_version: int = 0  # counts the changes to the path that were not appends
    removed_by_caller: Ranges = Ranges()  # compacted away by the caller: searchable, but not shown
    hidden: Ranges = Ranges()  # shown, but never seen by the caller
    dropped: Ranges = Ranges()
    partly_dropped: Ranges = Ranges()  # stored with some content deleted, so the caller's copy is not used
    erased: Ranges = Ranges()  # pages whose text was dropped, those of ancestors included
    off_branch_pages: Ranges = Ranges()  # pages that are dropped or on other branches

    turn: int = 0
    view: ViewSpec | None = None  # of the last view
    shown: tuple[bytes, ...] = ()  # the digests of its messages
    first_unshown_id: int = 1  # `next_id` at that time
    view_tokens: int = 0  # its size before calibration
    preamble_tokens: int = 0  # how much of that was system text and tools
    countable: bool = False  # it held no media, so usage can calibrate on it
    paged: bool = False  # some view has differed from the history
    stale: str = ""  # why the next view needs a new layout
    extends: bool = False  # it starts with the whole view before it
    reused_tokens: int = 0  # how much of that one it starts with
    first_new_id: int = 1  # `next_id` at the time of that one
    cache_lifetime: int | None = None  # in seconds, as its request stated it
    cache_expires: float | None = None  # when the provider forgets it
    cache_had_lapsed: bool = False  # the provider had forgotten the one before
    rent: float = 0  # paid since the last eviction (paging/rent.py)
    baseline: Baseline = Baseline()

    factor: float | None = None  # provider's tokens per counted token, once usage has been recorded
    unmeasured: int = 0  # the provider's tokens for the media of the last reported prompt, beyond our estimate
    reported_tokens: int = 0
    reported_cached: int = 0

    notes: str = ""
    summary: str = ""
    summary_below: int = 1  # `next_page` when it was written
    summary_after: int = START  # the last message then: it holds only on branches that have that one
    parent_summary: str = ""  # the parent's summary
    takes_over: bool = False
    pinned: Ranges = Ranges()  # pages
    restored: Ranges = Ranges()  # pages, until the next eviction has taken them in
    evicted: Ranges = Ranges()  # messages that the caller has asked to keep out
    placeholders: dict[int, Ranges] = {}  # the active ones, on any branch -> their messages
    edits: dict[int, bytes] = {}  # message -> the digest of its wording in the context file, or b"" once undone
    amended: ViewSpec | None = None  # the last view as that file has changed it, until the next view
    cap: int | None = None  # on the messages shown by the last view
    nudged: float | None = None  # the fill at the last nudge
    advice: Advice = Advice()
    proposal: Advice | None = None  # advice that waits for the next eviction
    advised_at: int = 0  # the turn that the hypervisor last saw
    remembered: int = START  # the last message given to long-term memory
    remembering: float | None = None  # until this time, one process has the job of giving it more
    recalled: dict[int, int] = {}  # page -> the message at which it was last faulted in or read

    @property
    def branch(self) -> IdSequence:
        """The path without its dropped messages."""
        return self.path.without(self.dropped)

    @property
    def live(self) -> IdSequence:
        """The messages of the branch that a view may show."""
        return self.branch.without(self.removed_by_caller)

    @property
    def visible_pages(self) -> Ranges:
        return Ranges.covering([(self.first_page, self.next_page)]) - self.off_branch_pages

    @property
    def unshown(self) -> Ranges:
        """The messages of the path that have arrived since the last view."""
        return Ranges.covering([(self.first_unshown_id, self.next_id)]) & self.path.as_set()

    @property
    def placeholders_in_force(self) -> dict[int, Ranges]:
        """The active ones whose messages are all on this branch."""
        branch = self.path.as_set() if self.placeholders else Ranges()
        return {id: messages for id, messages in self.placeholders.items() if not messages - branch}

    @property
    def omitted(self) -> Ranges:
        """The messages that were evicted by hand, or that a placeholder stands for."""
        return self.evicted | Ranges.covering(span for ids in self.placeholders_in_force.values() for span in ids.spans)

    @property
    def lifetime(self) -> int:
        """For how many seconds the provider caches this session's prompts."""
        return self.cache_lifetime or usual_lifetime(self.config.model)

    def reused_by(self, plan: Plan) -> int:
        """The tokens of the messages that a plan shares with the start of the last view.

        A change of system text need not cost the cache: Claude Code's has a line that the provider takes out.
        """
        same = common_prefix(tuple(item.digest for item in plan.items), self.shown)
        return max(0, plan.tokens - sum(item.tokens for item in plan.items[same:]))

    def summary_in_force(self) -> str:
        return self.summary if self.summary and (self.summary_after == START or self.summary_after in self.path) else ""
