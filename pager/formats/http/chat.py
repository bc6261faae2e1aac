"""Chat Completions."""

import json
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

from pager.formats import FORMATS
from pager.formats.chat import signatures
from pager.formats.http.base import Relay, Reply, Wire, refuses_signature, tool_name
from pager.formats.http.codec import Event, Json, hashed, sse

_REASONING_TEXTS = {"reasoning.text": "text", "reasoning.summary": "summary"}


@dataclass
class _Call:
    whole: Json = field(default_factory=dict)
    index: int | None = None  # as the client knows it


class ChatRelay(Relay):
    _id: str | None = None  # of the first round, which the client has seen

    def begin(self) -> None:
        super().begin()
        self._message: Json = {"role": "assistant", "content": None}
        self._calls: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}
        self._finish: str | None = None
        self._usage: Json | None = None

    def body(self) -> Json | None:
        if self._finish is None or self.error:
            return None
        calls = [{"type": "function", **call.whole} for call in self._calls]
        message = {**self._message, "tool_calls": calls}
        if details := message.get("reasoning_details"):
            message["reasoning_details"] = _joined_reasoning(details)
        return {"choices": [{"message": message, "finish_reason": self._finish}], "usage": self._usage}

    def _pass(self, event: Event) -> bytes:
        chunk = event.data
        if chunk is None:
            return self._hold(event, last=True) if event.payload == b"[DONE]" else event.raw
        if chunk.get("error"):
            self.error = chunk
            return self._hold(event, last=True)
        self._usage = chunk.get("usage") or self._usage
        self._id = self._id or chunk.get("id")
        if not chunk["choices"]:
            return self._hold(event) if chunk.get("usage") else event.raw
        choice = chunk["choices"][0]
        self._finish = choice.get("finish_reason") or self._finish
        if not _has_one_reply(self.request):
            return event.raw
        delta = self._filter(choice.get("delta") or {})
        if self._finish and not self._calls:
            return self._hold(Event(event.carrying(self._with(chunk, delta)), b"", None))
        if not self._finish:
            return event.carrying(self._with(chunk, delta)) if delta or not choice.get("delta") else b""
        # Some servers send a whole reply in the chunk that finishes it.
        ending = self._with(chunk, {})
        self._hold(Event(event.carrying(ending), b"", ending))
        return sse({**self._with(chunk, delta, finish_reason=None), "usage": None}) if delta else b""

    def _with(self, chunk: Json, delta: Json, **changes: object) -> Json:
        chunk = {**chunk, "choices": [{**chunk["choices"][0], "delta": delta, **changes}]}
        return {**chunk, "id": self._id} if self.rounds > 1 else chunk

    def _filter(self, delta: Json) -> Json:
        said = {key: value for key, value in delta.items() if key != "tool_calls"}
        _extend(self._message, said)
        self.has_output |= any(value for key, value in delta.items() if key != "role")
        if self.rounds > 1:
            said.pop("role", None)  # some clients join every string they are sent
        pieces = [shown for piece in delta.get("tool_calls") or [] if (shown := self._call_piece(piece))]
        if self._finish:
            unshown = [call for call in self._calls if call.index is None]
            pieces += [self._show(call) for call in unshown if tool_name(call.whole) not in self.ours]
        return {**said, "tool_calls": pieces} if pieces else said

    def _call_piece(self, piece: Json) -> Json | None:
        call = self._by_index.get(piece.get("index"))
        # Some servers give every call the same index, or none.
        if call is None or (piece.get("id") and tool_name(piece) and piece["id"] != call.whole.get("id", piece["id"])):
            call = self._by_index[piece.get("index")] = _Call()
            self._calls.append(call)
        known = tool_name(call.whole)
        _extend(call.whole, {key: value for key, value in piece.items() if key != "index"})
        if known and known == tool_name(piece):  # repeated, not continued
            (call.whole.get("function") or call.whole["custom"])["name"] = known
        if call.index is not None:
            return {**piece, "index": call.index}
        name = tool_name(call.whole) or ""  # it too may come in pieces
        return None if any(ours.startswith(name) for ours in self.ours) else self._show(call)

    def _show(self, call: _Call) -> Json:
        call.index = len([other for other in self._calls if other.index is not None])
        shown: Json = {"index": call.index}
        _extend(shown, call.whole)
        return shown

    def _release(self, event: Event) -> bytes:
        chunk = event.data
        if chunk is None or chunk.get("error"):
            return event.raw
        if not chunk["choices"]:
            wants_usage = (self.request.get("stream_options") or {}).get("include_usage")
            return event.carrying({**chunk, "id": self._id}) if wants_usage else b""
        if chunk["choices"][0].get("finish_reason") == "tool_calls" and all(c.index is None for c in self._calls):
            return event.carrying(self._with(chunk, {}, finish_reason="stop"))
        return event.raw

    def _error_event(self, error: Json) -> bytes:
        return sse({"error": error})


def _extend(whole: Json, delta: Json) -> None:
    for key, value in delta.items():
        if isinstance(value, dict):
            _extend(whole.setdefault(key, {}), value)
        elif isinstance(value, str | list) and whole.get(key) and key not in ("role", "id", "type"):
            whole[key] = whole[key] + value
        elif value is not None and not whole.get(key):
            whole[key] = value


def _joined_reasoning(fragments: list[Json]) -> list[Json]:
    """A signature covers a whole text, and comes last. OpenRouter's `index` does not say which fragments make one."""
    blocks: list[Json] = []
    for fragment in fragments:
        key = _REASONING_TEXTS.get(fragment.get("type", ""))
        if key and blocks and blocks[-1].get("type") == fragment["type"] and not blocks[-1].get("signature"):
            text = (blocks[-1].get(key) or "") + (fragment.get(key) or "")
            blocks[-1] = fragment | {name: value for name, value in blocks[-1].items() if value or value == 0}
            blocks[-1][key] = text
        else:
            blocks.append(fragment)
    return blocks


def _has_one_reply(request: Json) -> bool:
    return (request.get("n") or 1) == 1


class Chat(Wire):
    format = FORMATS["openai"]
    relay = ChatRelay

    def can_recall(self, request: Json, model: str | None) -> bool:
        return _has_one_reply(request) and not request.get("functions")

    def with_usage(self, request: Json) -> Json:
        if not self.streams(request):
            return request
        return {**request, "stream_options": {**(request.get("stream_options") or {}), "include_usage": True}}  # T5

    def refused_thinking(self, error: str, sent: Json) -> list[bytes]:
        if not refuses_signature(error):
            return []
        return [hashed(signature) for message in sent["messages"] for signature in signatures(message)]

    def without_thinking(self, request: Json, ids: Set[bytes]) -> Json:
        def allowed(message: Json) -> Json:
            is_refused = not ids.isdisjoint(map(hashed, signatures(message)))
            return self.format.without_thinking(message) if is_refused else message

        return {**request, "messages": list(map(allowed, request["messages"]))}

    def read(self, body: Json, ours: Set[str]) -> Reply:
        choice = body["choices"][0]
        message = {key: value for key, value in choice["message"].items() if value not in (None, [], "")}
        if choice["message"].get("reasoning_content") == "":  # DeepSeek wants the field back, even if it is empty (C7)
            message["reasoning_content"] = ""
        calls = message.get("tool_calls", [])
        own = [call for call in calls if tool_name(call) in ours]
        cut_short = choice.get("finish_reason") in ("length", "content_filter")
        return Reply([{"content": None, **message}], own, len(calls) > len(own), cut_short, body)

    def hide(self, body: Json, ours: Set[str]) -> Json:
        choice = dict(body["choices"][0])
        message = choice["message"] = dict(choice["message"])
        calls = message.pop("tool_calls", None) or []
        kept = [call for call in calls if tool_name(call) not in ours]
        if len(kept) == len(calls):
            return body
        if kept:
            message["tool_calls"] = kept
        else:
            message["content"] = message.get("content") or ""
            if choice.get("finish_reason") == "tool_calls":
                choice["finish_reason"] = "stop"
        return {**body, "choices": [choice]}


def loose_message(role: str, content: object, calls: list[Json], call_id: str | None, tool: str | None) -> Json:
    """A message from whichever of its fields a client has to give."""
    message: Json = {"role": role, "content": content if calls else content or ""}
    if calls:
        message["tool_calls"] = [call if "custom" in call else _loose_call(call) for call in calls]
    if role == "tool":
        message |= {"tool_call_id": call_id or "", **({"name": tool} if tool else {})}
    return message


def _loose_call(call: Json) -> Json:
    function: Any = call.get("function") or {"name": call.get("name")}
    if isinstance(function, dict):
        given = (holder[key] for holder in (function, call) for key in ("arguments", "args", "input") if key in holder)
        arguments = next(given, None) or {}
        function = function | {"arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
    others = {key: value for key, value in call.items() if key not in ("name", "arguments", "args", "input")}
    return others | {"id": call.get("id") or "", "type": "function", "function": function}
