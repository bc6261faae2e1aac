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


@dataclass(frozen=True)
class Hit:
    page: int
    text: str
    score: float
    label: str


@dataclass(frozen=True)
class PageInfo:
    id: int
    hot: bool  # shown whole, word for word
    tokens: int
    message: int
    label: str


@dataclass(frozen=True)
class Event:
    kind: str  # "evict", "fault", "drop", "compress", "degraded", ...
    reason: str
    time: float
    session: str | None = None
    turn: int = 0  # the latest view at the time
    pages: list[int] = field(default_factory=list)
