"""The values that a session returns."""

from dataclasses import dataclass, field
from typing import Any

from pager.formats import Message


@dataclass(frozen=True)
class View:
    """A prompt that fits. `messages`, `system` and `tools` are plain JSON values, and the caller's to keep."""

    messages: list[Message]
    system: Any
    tools: list[Message] | None
    tokens: int
    evicted: list[int]
    faulted: list[int]
    turn: int
    placeholders: int = 0  # how many it shows
    nudged: bool = False  # this call added a nudge


@dataclass(frozen=True)
class Hit:
    page: int
    text: str
    score: float
    label: str


class Hits(list[Hit]):
    partial = False  # many pages were not indexed yet, and were searched only for the query's words as spelt


@dataclass(frozen=True)
class PageInfo:
    id: int
    hot: bool  # shown whole, word for word
    tokens: int
    message: int
    label: str
    pinned: bool = False


@dataclass(frozen=True)
class MessageInfo:
    id: int
    role: str
    kind: str  # "text", "call" or "result"
    tools: list[str]
    tokens: int
    preview: str
    first_page: int | None  # system text at the start has no pages, and no time
    last_page: int | None
    time: float | None
    metadata: Any


@dataclass(frozen=True)
class Usage:
    active_tokens: int  # about what the next view will take
    history_tokens: int  # the whole current branch
    total_seen: int  # all that was ever stored
    messages: int
    turns: int
    budget: int | None
    model: str | None
    window: int | None
    window_share: float | None
    calibrated: bool  # by `record_usage`
    reported_tokens: int  # sums over all recorded usage
    cached_tokens: int


@dataclass(frozen=True)
class Placeholder:
    id: int
    kind: str  # "range" or "message"
    messages: list[int]
    summary: str
    tokens_summary: int
    tokens_removed: int
    tool_calls: int
    active: bool
    created: float
    deactivated: float | None
    nested_in: int | None
    receipt: str  # what to tell the model that asked for it


@dataclass(frozen=True)
class Event:
    kind: str  # "evict", "fault", "drop", "compress", "degraded", ...
    reason: str
    time: float
    session: str | None = None
    turn: int = 0  # the latest view at the time
    pages: list[int] = field(default_factory=list)
