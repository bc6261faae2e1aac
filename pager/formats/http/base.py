"""What an exchange needs to know of an API."""

from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import dataclass
from typing import Any, ClassVar

from pager.formats.http.codec import Event, EventReader, Json, decode, sse

# What reading JSON of an unexpected shape raises.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True, slots=True)
class Reply:
    messages: list[Json]  # as they go back into a history
    ours: list[Json]  # its calls to ctxpager's tools
    waits_for_client: bool
    cut_short: bool  # so its last call may be incomplete


class Relay(ABC):
    """Joins the streams of an exchange's rounds into one, without ctxpager's calls.

    Everything passes at once but the events that end a round, which wait until it is known to be the last.
    """

    def __init__(self, ours: Set[str], request: Json) -> None:
        self.ours = ours
        self.request = request  # the client's
        self.rounds = 0

    def begin(self) -> None:
        self.rounds += 1
        self.ended = False
        self.error: Json | None = None
        self.has_output = False
        self._held: list[Event] = []
        self._reader = EventReader()

    def feed(self, chunk: bytes) -> bytes:
        """What the client gets for this chunk."""
        passed = []
        for event in self._reader.feed(chunk):
            try:
                passed.append(self._pass(event))
            except MALFORMED:
                passed.append(event.raw)
        return b"".join(passed)

    def flush(self) -> bytes:
        """The upstream has closed. Some leave out the blank line after their last event."""
        rest = bytes(self._reader.rest)
        last = rest.rpartition(b"data:")[2].strip()
        return self.feed(b"\n\n") if last == b"[DONE]" or decode(last) is not None else b""

    def close(self) -> bytes:
        """The events that end the last round."""
        passed = []
        for event in self._held:
            try:
                passed.append(self._release(event))
            except MALFORMED:
                passed.append(event.raw)
        return b"".join(passed) + self._reader.rest

    def fail(self, status: int, content: bytes) -> bytes:
        """An error response, as an event: a stream that has begun cannot change its status."""
        error = (decode(content) or {}).get("error")
        if not isinstance(error, dict):
            error = {"type": "api_error", "message": f"HTTP {status}: {content[:2000].decode(errors='replace')}"}
        return self._error_event(error)

    def _error_event(self, error: Json) -> bytes:
        return sse({"type": "error", "error": error}, "error")

    def _hold(self, event: Event, *, last: bool = False) -> bytes:
        self._held.append(event)
        self.ended |= last
        return b""

    @abstractmethod
    def body(self) -> Json | None:
        """The round's reply as it would have come unstreamed, or None if it did not finish."""

    @abstractmethod
    def _pass(self, event: Event) -> bytes: ...

    @abstractmethod
    def _release(self, event: Event) -> bytes: ...


class Wire(ABC):
    format: ClassVar[str]
    relay: ClassVar[type[Relay]]
    history_field: ClassVar[str] = "messages"
    system_field: ClassVar[str | None] = None
    no_calls: ClassVar[object] = "none"  # as a tool_choice

    def history(self, request: Json) -> Any:
        return request.get(self.history_field)

    def is_delta(self, request: Json) -> bool:
        """Whether the provider holds the history, and the request only what is new (P11)."""
        return False

    def can_recall(self, request: Json) -> bool:
        """Whether the response will be one reply, which another round can follow."""
        return True

    def with_tools(self, request: Json, tools: list[Json]) -> Json:
        return {**request, "tools": tools}

    def usage_fields(self, request: Json) -> Json:
        """What a request lacks for its response to report usage."""
        return {}

    def result_messages(self, results: list[Json]) -> list[Json]:
        return results

    @abstractmethod
    def read(self, body: Json, ours: Set[str]) -> Reply: ...

    @abstractmethod
    def hide(self, body: Json, ours: Set[str]) -> Json:
        """A response without any trace of ctxpager's tools."""


def tool_name(tool: Json) -> str | None:
    """The name in a tool's definition, or in a call to it, in any format."""
    name = (tool.get("function") or tool.get("custom") or tool).get("name")
    return name if isinstance(name, str) else None
