"""OpenAI Responses."""

from collections.abc import Set
from typing import Any

from pager.formats import FORMATS
from pager.formats.http.base import Relay, Reply, Wire
from pager.formats.http.codec import Event, Json, sse

_DEFAULT_NAMESPACE = "functions"
_CLIENT_CALLS = {  # R5
    "apply_patch_call",
    "computer_call",
    "custom_tool_call",
    "function_call",
    "local_shell_call",
    "mcp_approval_request",
    "shell_call",
}


def _is_ours(item: Json, ours: Set[str]) -> bool:
    is_function = item.get("type") in ("function", "function_call")
    return is_function and item.get("name") in ours and item.get("namespace") in (None, "", _DEFAULT_NAMESPACE)


def _others(items: list[Json], ours: Set[str]) -> list[Json]:
    return [item for item in items if not _is_ours(item, ours)]


def _hide(response: Json, ours: Set[str]) -> Json:
    return response | {key: _others(response[key], ours) for key in ("output", "tools") if response.get(key)}


class ResponsesRelay(Relay):
    def __init__(self, ours: Set[str], request: Json) -> None:
        super().__init__(ours, request)
        self._first: Json = {}  # the response as the client first saw it; SDKs insist that its id stays
        self._earlier: list[Json] = []  # the items shown in earlier rounds
        self._items: list[Json] = []
        self._shown = 0
        self._sequence: int | None = None

    def begin(self) -> None:
        super().begin()
        self._earlier += _others(self._items, self.ours)
        self._items = []
        self._response: Json | None = None
        self._offset = self._shown
        self._hidden_indexes: set[int] = set()
        self._hidden_ids: set[str] = set()

    def body(self) -> Json | None:
        if self._response is None or self.error:
            return None
        return {**self._response, "output": self._items}

    def _pass(self, event: Event) -> bytes:
        if event.data is None:
            return self._hold(event) if event.payload == b"[DONE]" else event.raw
        data, kind = event.data, event.data.get("type")
        if kind in ("response.created", "response.queued", "response.in_progress"):
            self._first = self._first or data["response"]
            return b"" if self.rounds > 1 else self._emit(event, response=_hide(data["response"], self.ours))
        if kind == "error":
            self.error = {"error": data.get("error") or data}
            return self._hold(event)
        if kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = response = data["response"]
            self._items = response.get("output") or self._items  # some servers list the items only as they go
            if kind == "response.failed":
                self.error = {"error": response.get("error")}
            return self._hold(event, last=True)
        return self._pass_output(event, data)

    def _pass_output(self, event: Event, data: Json) -> bytes:
        item, index = data.get("item") or {}, data.get("output_index")
        self.has_output |= bool(item)
        if data.get("type") == "response.output_item.done":
            self._items.append(item)
        if _is_ours(item, self.ours):
            self._hidden_ids |= {item[key] for key in ("id", "call_id") if item.get(key)}
            self._hidden_indexes |= {index} if index is not None else set()
            return b""
        if index in self._hidden_indexes or data.get("item_id") in self._hidden_ids:
            return b""
        if index is None:
            return self._emit(event)
        index += self._offset - len([hidden for hidden in self._hidden_indexes if hidden < index])
        self._shown = max(self._shown, index + 1)
        return self._emit(event, output_index=index)

    def _emit(self, event: Event, **changes: Any) -> bytes:
        data = {**(event.data or {}), **changes}
        if "sequence_number" in data:
            self._sequence = data["sequence_number"] if self._sequence is None else self._sequence + 1
            data["sequence_number"] = self._sequence
        return event.carrying(data)

    def _release(self, event: Event) -> bytes:
        if event.data is None:
            return event.raw
        if "response" not in event.data:
            return self._emit(event)
        response = _hide(event.data["response"], self.ours)
        if self.rounds > 1:
            response["id"] = self._first.get("id", response.get("id"))
            response["output"] = self._earlier + _others(self._items, self.ours)
        return self._emit(event, response=response)

    def _error_event(self, error: Json) -> bytes:
        number = (self._sequence or 0) + 1
        failed = {**_hide(self._first, self.ours), "status": "failed", "error": error}
        return sse({**error, "type": "error", "error": error, "sequence_number": number}, "error") + sse(
            {"type": "response.failed", "response": failed, "sequence_number": number + 1}, "response.failed"
        )


class Responses(Wire):
    format = FORMATS["responses"]
    relay = ResponsesRelay
    history_field = "input"
    system_field = "instructions"

    def history(self, request: Json) -> Any:
        history = request.get("input")
        return [{"role": "user", "content": history}] if isinstance(history, str) else history

    def is_delta(self, request: Json) -> bool:  # R8
        if request.get("previous_response_id") or request.get("conversation"):
            return True
        items = request.get("input")
        return isinstance(items, list) and any(
            isinstance(item, dict) and (item.get("type") == "item_reference" or item.keys() == {"id"}) for item in items
        )

    def can_recall(self, request: Json, model: str | None) -> bool:
        return not request.get("background")

    def with_prompt(self, request: Json, messages: list[Json], system: Any, tools: list[Json] | None) -> Json:
        """A client that declares its tools in a first item, as Codex does, gets ours declared there too."""
        if not tools or request.get("tools") or messages[0].get("type") != "additional_tools":
            return super().with_prompt(request, messages, system, tools)
        first, *rest = messages
        declared = [
            {**tool, "tools": [*tool["tools"], *tools]} if tool.get("name") == _DEFAULT_NAMESPACE else tool
            for tool in first["tools"]
        ]
        declared += tools if declared == first["tools"] else []
        return super().with_prompt(request, [{**first, "tools": declared}, *rest], system, None)

    def read(self, body: Json, ours: Set[str]) -> Reply:
        items = body["output"]
        others = _others(items, ours)
        waits = any(item.get("type") in _CLIENT_CALLS or item.get("execution") == "client" for item in others)
        cut_short = body.get("status", "completed") != "completed"
        return Reply(items, [item for item in items if _is_ours(item, ours)], waits, cut_short, body)

    def hide(self, body: Json, ours: Set[str]) -> Json:
        return _hide(body, ours)
