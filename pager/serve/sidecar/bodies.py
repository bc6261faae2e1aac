"""Requests and responses. Those that clients of context-manager use may gain fields, and never lose any."""

import operator
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from pager import Hit
from pager.formats import FORMATS
from pager.formats.http.codec import Json

Count = Annotated[int, Field(ge=1, le=10**9)]
MessageId = str | int  # a string of digits; a number will do


class Health(BaseModel):
    ok: bool
    version: str
    db_path: str


class Sessions(BaseModel):
    sessions: list[str] = Field(description="Newest first.")


class Done(BaseModel):
    ok: bool


class Append(BaseModel):
    role: str = Field(min_length=1, examples=["user"])
    content: str | list[Json] | None = None
    tool_name: str | None = None
    tool_calls: list[Json] | None = None
    tool_call_id: str | None = None
    metadata: Json | None = Field(default=None, description="Stored with the message, and shown to no model.")


class Appended(BaseModel):
    message_id: int


class Build(BaseModel):
    recent_n: Count = Field(default=200, description="The most messages to show word for word.")
    fill_ratio: float | None = Field(
        default=None,
        ge=0,
        le=1_000,
        description="Your own measure of how full the context is, which decides on a nudge.",
    )


class Outbound(BaseModel):
    messages: list[Json]
    placeholder_count: int
    nudge_emitted: bool


class Compress(BaseModel):
    summary: str = Field(description="What the messages established: facts, decisions, paths.")
    mode: Literal["range", "message"] = "range"
    start_message_id: MessageId | None = Field(default=None, description="For mode range.")
    end_message_id: MessageId | None = Field(default=None, description="For mode range; included.")
    message_ids: list[MessageId] | None = Field(default=None, description="For mode message.")


class Compressed(BaseModel):
    placeholder_id: int
    tool_result_text: str
    tokens_removed: int
    tokens_summary: int
    items_messages: int
    items_tools: int


class Usage(BaseModel):
    active_tokens: int
    total_seen: int
    window_size: int | None
    window_pct: float | None = Field(description="A fraction of the window; null for an unknown model.")
    calibrated: bool
    missing_estimates: int = Field(description="Always 0: every message is counted as it is stored.")
    budget: int | None


class SetModel(BaseModel):
    model: str = Field(min_length=1, examples=["gpt-4o"])


class Placeholder(BaseModel):
    id: int
    kind: str
    span_start: int | None
    span_end: int | None
    msg_ids: list[int]
    summary_preview: str
    active: bool
    created_at: float
    deactivated_at: float | None
    nested_in_id: int | None


class ParentSummary(BaseModel):
    summary: str | None


class Fit(BaseModel):
    messages: list[Json] = Field(min_length=1, examples=[[{"role": "user", "content": "Hello."}]])
    system: str | list[Json] | None = None
    tools: list[Json] | None = None
    budget: Count | Literal["auto", "window"] | None = None
    format: Literal[*FORMATS] | None = None  # type: ignore[valid-type]
    model: str | None = None
    recall_tools: bool = Field(
        default=False, description="Add context_search and context_read, which `recall` answers."
    )
    mark_cache: bool = False
    cache: Literal["warm", "expired", "none"] = "warm"
    diverged: Literal["branch", "continue"] | None = None
    times: list[str | float | None] | None = Field(default=None, description="When each message was sent.")


class View(BaseModel):
    messages: list[Json]
    system: str | list[Json] | None
    tools: list[Json] | None
    tokens: int
    evicted: list[int]
    faulted: list[int]
    turn: int


class Search(BaseModel):
    query: str
    limit: int = Field(default=5, ge=1, le=1_000)
    exact: bool = Field(default=False, description="Find this very text, newest first.")
    since: str | None = Field(default=None, description="A date or a time, in ISO form.")
    until: str | None = None


class Hits(BaseModel):
    hits: list[Hit]
    partial: bool = Field(
        default=False, exclude_if=operator.not_, description="Given if many pages were not indexed yet."
    )


class Read(BaseModel):
    page: int | str = Field(description="A page or a range.", examples=["p1", "p1-p4"])


class Text(BaseModel):
    text: str


class Recall(BaseModel):
    name: Literal["context_search", "context_read"]
    arguments: Json


class Answer(BaseModel):
    text: str
    failed: bool


class Drop(BaseModel):
    message_ids: list[MessageId] = []
    start_message_id: MessageId | None = None
    end_message_id: MessageId | None = None
    tool_name: str | None = Field(default=None, description="Every call to this tool, with its result.")


class Dropped(BaseModel):
    message_ids: list[int]


class Problem(BaseModel):
    error: str
    tool_result_text: str = Field(description="The same, worded for a model.")


class Failure(BaseModel):
    detail: Problem
