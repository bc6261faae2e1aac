"""Ollama's /api/chat, and what its server says of the models that it has loaded."""

import re
from collections.abc import Set
from typing import Any

from pager.formats import FORMATS
from pager.formats.http.base import Reply, tool_name
from pager.formats.http.codec import Event, Json, LineReader, decode, encode
from pager.formats.http.keyed import ChunkRelay, KeyedWire

PORT = 11_434

_ROUTE = re.compile(r"(/api/chat|/v1/(chat/completions|responses|messages))/?\Z")


def loaded_models_path(path: str) -> str | None:
    """Where the server that has this route lists them."""
    return _ROUTE.sub("/api/ps", path) if _ROUTE.search(path) else None


def loaded_window(listing: bytes, model: str) -> int | None:
    """The window that a model was loaded with (OL5)."""
    name = re.sub(r"^ollama(_chat)?/", "", model.lower())  # as LiteLLM names it
    loaded, names = (decode(listing) or {}).get("models"), (name, f"{name}:latest")
    found = (each for each in loaded if isinstance(each, dict)) if isinstance(loaded, list) else ()
    return positive(next((each.get("context_length") for each in found if str(each.get("name")).lower() in names), 0))


def positive(value: Any) -> int | None:
    return value if type(value) is int and value > 0 else None


def _without_our_calls(message: Json, ours: Set[str]) -> Json:
    calls = [call for call in message.get("tool_calls") or () if tool_name(call) not in ours]
    if len(calls) == len(message.get("tool_calls") or ()):
        return message
    rest = {key: value for key, value in message.items() if key != "tool_calls"}
    return rest | {"tool_calls": calls} if calls else rest


class OllamaRelay(ChunkRelay):
    reader = LineReader

    def begin(self) -> None:
        super().begin()
        self._messages: list[Json] = []
        self._last: Json | None = None

    def body(self) -> Json | None:
        if self._last is None or self.error:
            return None
        texts = {key: "".join(each.get(key) or "" for each in self._messages) for key in ("content", "thinking")}
        calls = [call for each in self._messages for call in each.get("tool_calls") or ()]
        return self._last | {"message": {"role": "assistant", **texts, "tool_calls": calls}}

    def _pass_chunk(self, event: Event, chunk: Json) -> bytes:
        self._messages.append(message := chunk.get("message") or {})
        shown = _without_our_calls(message, self.ours)
        says = any(shown.get(key) for key in ("content", "thinking", "tool_calls"))
        self.has_output |= says or shown is not message
        if not chunk.get("done"):
            return event.carrying(chunk | {"message": shown}) if says or shown is message else b""
        self._last = chunk
        if not any(_without_our_calls(each, self.ours) is not each for each in self._messages):
            return self._hold(event, last=True)
        self._hold(
            Event(event.carrying(chunk | {"message": {"role": "assistant", "content": ""}}), b"", None), last=True
        )
        going_on = {key: chunk[key] for key in ("model", "created_at") if key in chunk} | {"done": False}
        return event.carrying(going_on | {"message": shown}) if says else b""

    def _error_event(self, error: Json) -> bytes:
        return encode({"error": str(error.get("message"))}) + b"\n"  # OL14


class Ollama(KeyedWire):
    format = FORMATS["ollama"]
    relay = OllamaRelay
    stream_type = "ndjson"

    def streams(self, request: Json) -> bool:
        return request.get("stream") is not False  # OL13

    def window(self, request: Json) -> int | None:
        return _option(request, "num_ctx")

    def reply_limit(self, request: Json) -> int:
        return _option(request, "num_predict") or 0

    def prompt_fields(self, request: Json) -> list[Json]:
        return [{"format": request["format"]}] if request.get("format") else []

    def has_no_prompt(self, request: Json) -> bool:
        return "model" in request and not request.get("messages")  # it loads or unloads the model (OL14)

    def can_recall(self, request: Json, model: str | None) -> bool:
        return not request.get("format")  # which holds the reply to a grammar that has no calls

    def with_prompt(self, request: Json, messages: list[Json], system: Any, tools: list[Json] | None) -> Json:
        """An error is better than losing the task in silence (OL6, OL7)."""
        return {"truncate": False} | super().with_prompt(request, messages, system, tools)

    def without_calls(self, request: Json, ours: Set[str], model: str | None) -> Json:
        return request | {"tools": [tool for tool in request["tools"] if tool_name(tool) not in ours]}  # OL4

    def reply_blocks(self, message: Json) -> list[Json]:
        return [{"text": message.get("thinking"), "thought": True}, {"text": message.get("content")}]

    def with_reply_blocks(self, message: Json, blocks: list[Json]) -> Json | None:
        texts = {"thinking" if block.get("thought") else "content": block["text"] for block in blocks if block["text"]}
        rest = {key: value for key, value in message.items() if key != "thinking"}
        return rest | {"content": ""} | texts if texts or message.get("tool_calls") else None

    def read(self, body: Json, ours: Set[str]) -> Reply:
        message = {"content": ""} | {key: value for key, value in body["message"].items() if value}
        calls: Any = message.get("tool_calls", [])
        own = [call for call in calls if tool_name(call) in ours]
        if own:  # whose results come first, and results go by order (OL3)
            message["tool_calls"] = [*own, *(call for call in calls if tool_name(call) not in ours)]
        return Reply([message], own, len(calls) > len(own), body.get("done_reason") == "length", body)

    def hide(self, body: Json, ours: Set[str]) -> Json:
        return body | {"message": _without_our_calls(body["message"], ours)}


def _option(request: Json, name: str) -> int | None:
    return positive(request["options"].get(name)) if isinstance(request.get("options"), dict) else None
