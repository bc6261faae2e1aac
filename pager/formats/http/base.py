"""What an exchange needs to know of an API."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, ClassVar
from urllib.parse import unquote

from pager.formats import Format
from pager.formats.base import KnownRequest
from pager.formats.http import content, echo
from pager.formats.http.codec import Event, EventReader, Json, decode, sse
from pager.formats.prices import A_DAY, TWELVE_HOURS
from pager.redaction import Redactor

# What reading JSON of an unexpected shape raises.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)

INVALID_THINKING = "bound to a different conversation"  # A11

_REPLY_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_PROMPT_FIELDS = (
    *("functions", "mcp_servers", "prompt", "documents", "prediction"),
    *("response_format", "text", "output_config", "output_format", "user", "safety_identifier"),
)
_BREAKPOINT_HOSTS = (".api.openai.com", ".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_FORCING = ("required", "any")  # choices of tool that demand a call


@dataclass(frozen=True, slots=True)
class Reply:
    messages: list[Json]  # as they go back into a history
    ours: list[Json]  # its calls to ctxpager's tools
    waits_for_client: bool
    cut_short: bool  # so its last call may be incomplete
    body: Json

    @property
    def dropped_reasoning(self) -> object:
        """The provider's account of the reasoning that it left out of the prompt (A18, R6)."""
        return self.body.get("input_transformations")

    @property
    def filled_window(self) -> bool:
        return "model_context_window_exceeded" in (self.body.get("stop_reason"), self.body.get("stopReason"))


class Relay(ABC):
    """Joins the streams of an exchange's rounds into one, without ctxpager's calls.

    Everything passes at once but the events that end a round, which wait until it is known to be the last.
    """

    reader: ClassVar[type[EventReader]] = EventReader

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
        self._reader = self.reader()

    def feed(self, chunk: bytes) -> bytes:
        """What the client gets for this chunk."""
        return _relayed(self._reader.feed(chunk), self._pass)

    def flush(self) -> bytes:
        """What the client gets once the upstream has closed."""
        return _relayed(self._reader.flush(), self._pass)

    def close(self) -> bytes:
        """The events that end the last round."""
        return _relayed(self._held, self._release) + self._reader.rest

    def fail(self, status: int, response: bytes) -> bytes:
        """An error response, as an event: a stream that has begun cannot change its status."""
        error = (decode(response) or {}).get("error")
        if not isinstance(error, dict):
            error = {"type": "api_error", "message": f"HTTP {status}: {response[:2000].decode(errors='replace')}"}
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


def _relayed(events: Iterable[Event], convert: Callable[[Event], bytes]) -> bytes:
    """An event of an unexpected shape goes to the client as it came."""
    passed = []
    for event in events:
        try:
            passed.append(convert(event))
        except MALFORMED:
            passed.append(event.raw)
    return b"".join(passed)


class Wire(ABC):
    """One API's requests and responses. The defaults hold what the APIs have in common."""

    format: ClassVar[Format]
    relay: ClassVar[type[Relay]]
    history_field: ClassVar[str] = "messages"
    system_field: ClassVar[str | None] = None
    stream_type: ClassVar[str] = "event-stream"  # a part of a stream's content type
    model_in_path: ClassVar[re.Pattern[str] | None] = None

    is_system = staticmethod(content.is_system)

    def statements(self, message: Json) -> Iterator[tuple[content.Speaker, list[content.Piece]]]:
        return content.statements(message)

    def instructions(self, system: Any, head: Sequence[Json]) -> tuple[list[str], list[Json]]:
        return content.instructions(system, head)

    def echo_of(self, hidden: Sequence[Json], last: Sequence[Json]) -> tuple[dict[bytes, list[int]], list[bytes]]:
        return echo.echo_of(hidden, last)

    def without_echoes(self, history: list[Json], texts: Mapping[bytes, list[int]], ids: Set[bytes]) -> list[Json]:
        return echo.without_echoes(history, texts, ids)

    def history(self, request: Json) -> Any:
        return request.get(self.history_field)

    def system(self, request: Json) -> Any:
        return request.get(self.system_field) if self.system_field else None

    def tools(self, request: Json) -> list[Json]:
        return request.get("tools") or []

    def model(self, request: Json, path: str) -> str | None:
        found = self.model_in_path and self.model_in_path.search(unquote(path))
        return found[1] if found else request.get("model") or None

    def window(self, request: Json) -> int | None:
        """The window that a request asks its server for."""
        return None

    def has_no_prompt(self, request: Json) -> bool:
        """Whether it rightly has nothing to page."""
        return False

    def streams(self, request: Json) -> bool:
        return bool(request.get("stream"))

    def prompt_fields(self, request: Json) -> list[Json]:
        """The other fields that put text before the model, or say whom it is for."""
        return [{field: request[field]} for field in _PROMPT_FIELDS if request.get(field)]

    def reply_limit(self, request: Json) -> int:
        """The tokens that a request reserves for the reply."""
        return max([0, *(limit for limit in map(request.get, _REPLY_LIMITS) if isinstance(limit, int))])

    def marking(self, request: Json, host: str) -> KnownRequest | None:
        """How to add cache markers, if this host is known to take them. Other servers refuse OpenAI's (K7)."""
        return KnownRequest() if f".{host}".endswith(_BREAKPOINT_HOSTS) else None

    def cache_lifetime(self, request: Json) -> int | None:
        """The seconds for which a request asks to be cached, if it says so outside its messages."""
        options = request.get("prompt_cache_options")
        if isinstance(options, dict) and options.get("ttl") == "12h":
            return TWELVE_HOURS
        return A_DAY if request.get("prompt_cache_retention") == "24h" else None

    def demands_a_call(self, request: Json) -> bool:
        choice = request.get("tool_choice")
        return (choice.get("type") if isinstance(choice, dict) else choice) in _FORCING

    def redacted(self, request: Json, redactor: Redactor | None) -> Json:
        """For a request that passes through no session: itself, unless its history or system text holds a secret."""
        texts = request.keys() & {self.history_field, self.system_field}
        cleaned = request | {field: self.format.redacted(request[field], redactor) for field in texts if redactor}
        return request if cleaned == request else cleaned

    def is_delta(self, request: Json) -> bool:
        """Whether the provider holds the history, and the request only what is new (P11)."""
        return False

    def can_recall(self, request: Json, model: str | None) -> bool:
        """Whether ctxpager's tools can be offered, and the response will be one reply that another round can follow."""
        return True

    def with_prompt(self, request: Json, messages: list[Json], system: Any, tools: list[Json] | None) -> Json:
        given = {field: value for field, value in (("tools", tools), (self.system_field, system)) if field and value}
        same = messages == self.history(request)  # which the client may have given in a shorter form
        return {**request, **({} if same else {self.history_field: messages}), **given}

    def without_calls(self, request: Json, ours: Set[str], model: str | None) -> Json:
        """The request for an answer, after the last hidden round."""
        return request | {"tool_choice": "none"}

    def with_usage(self, request: Json) -> Json:
        """The request with whatever it takes for the response to report usage."""
        return request

    def refused_thinking(self, error: str, sent: Json) -> list[bytes]:
        """The ids of the thinking that the error complains of, if the request may go on without it."""
        return []

    def without_thinking(self, request: Json, ids: Set[bytes]) -> Json:
        return request

    def result_messages(self, results: list[Json]) -> list[Json]:
        return results

    @abstractmethod
    def read(self, body: Json, ours: Set[str]) -> Reply: ...

    @abstractmethod
    def hide(self, body: Json, ours: Set[str]) -> Json:
        """A response without any trace of ctxpager's tools."""


def refuses_signature(error: str) -> bool:
    """Whether Claude complains of its thinking, at a host that may reword the error."""
    return INVALID_THINKING in error or "Invalid `signature`" in error


def tool_name(tool: Json) -> str | None:
    """The name in a tool's definition, or in a call to it, in any format."""
    name = (tool.get("function") or tool.get("custom") or tool).get("name")
    return name if isinstance(name, str) else None
