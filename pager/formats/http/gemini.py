"""Gemini's generateContent, at Google's own API and at Vertex."""

import json
import re
from collections.abc import Sequence, Set
from typing import Any, ClassVar

from pager.formats import FORMATS
from pager.formats.gemini import STAND_IN, as_list, camel, get, key_in
from pager.formats.http.base import Relay, Reply
from pager.formats.http.codec import Event, Json, hashed, sse
from pager.formats.http.keyed import ChunkRelay, KeyedWire
from pager.redaction import Redactor

_REFUSED_SIGNATURE = re.compile(r"thought.?signature", re.IGNORECASE)
_UNSIGNED = hashed("")  # stands for every call that has no signature
_BEFORE_3 = re.compile(r"gemini-[12]\.")


def _is_ours(part: Json, ours: Set[str]) -> bool:
    return part.get("functionCall", {}).get("name") in ours


def _parts(body: Json) -> list[Json]:
    return (body["candidates"][0].get("content") or {}).get("parts") or []


def _with_parts(body: Json, parts: list[Json], without: Sequence[str] = ()) -> Json:
    candidate = {key: value for key, value in body["candidates"][0].items() if key not in without}
    return body | {"candidates": [candidate | {"content": {"role": "model", "parts": parts or [{"text": ""}]}}]}


def _shown(parts: Sequence[Json], ours: Set[str]) -> list[Json]:
    """Only a turn's first call is signed. If that is ours, the client's first needs a stand-in (GM11)."""
    calls = [part for part in parts if "functionCall" in part]
    theirs = next((part for part in calls if not _is_ours(part, ours)), None)
    needs_one = theirs and "thoughtSignature" in calls[0] and "thoughtSignature" not in theirs
    shown = (part for part in parts if not _is_ours(part, ours))
    return [part | {"thoughtSignature": STAND_IN} if needs_one and part is theirs else part for part in shown]


def _joined(parts: Sequence[Json]) -> list[Json]:
    """A stream's pieces of text as whole texts. A signed part stays as it is (GM8)."""
    joined: list[Json] = []
    for part in parts:
        if "text" not in part or not part.keys() <= {"text", "thought"}:
            joined.append(part)
        elif joined and joined[-1] | {"text": ""} == part | {"text": ""} and "text" in joined[-1]:
            joined[-1] = part | {"text": joined[-1]["text"] + part["text"]}
        elif part["text"]:
            joined.append(part)
    return joined


def _has_one_reply(request: Json) -> bool:
    return (get(get(request, "generationConfig"), "candidateCount") or 1) == 1


class GeminiRelay(ChunkRelay):
    """The stream has no end marker, so it is read until it closes (GM19)."""

    def begin(self) -> None:
        super().begin()
        self._parts: list[Json] = []
        self._finish: str | None = None
        self._usage: Json = {}

    def body(self) -> Json | None:
        if self._finish is None or self.error:
            return None
        candidate = {"content": {"role": "model", "parts": self._parts}, "finishReason": self._finish}
        return {"candidates": [candidate], "usageMetadata": self._usage}

    def _pass_chunk(self, event: Event, chunk: Json) -> bytes:
        self._usage |= chunk.get("usageMetadata") or {}  # GM18
        if not chunk.get("candidates"):
            return self._hold(event) if self._finish else event.raw
        self._finish = chunk["candidates"][0].get("finishReason") or self._finish
        if not _has_one_reply(self.request):
            return event.raw
        before = len(_shown(self._parts, self.ours))
        self._parts += _parts(chunk)
        self.has_output |= bool(self._parts)
        if not any(_is_ours(part, self.ours) for part in self._parts):
            return self._hold(event) if self._finish else event.raw
        if self._finish:
            self._hold(Event(event.carrying(_with_parts(chunk, [])), b"", None))
        shown = [part for part in _shown(self._parts, self.ours)[before:] if part != {"text": ""}]
        return event.carrying(_with_parts(chunk, shown, ("finishReason", "finishMessage"))) if shown else b""

    def _error_event(self, error: Json) -> bytes:
        return sse({"error": error})


class ArrayRelay(GeminiRelay):
    """Without `alt=sse`, a stream is one JSON array. It passes as it comes, and is read only for its usage."""

    def begin(self) -> None:
        super().begin()
        self._content = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        self._content += chunk
        return chunk

    def body(self) -> Json | None:
        try:
            usage = {key: count for chunk in json.loads(self._content) for key, count in chunk["usageMetadata"].items()}
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            return None
        return {"candidates": [{}], "usageMetadata": usage}


class Gemini(KeyedWire):
    format = FORMATS["gemini"]
    relay: ClassVar[type[Relay]] = GeminiRelay
    history_field = "contents"
    system_field = "systemInstruction"
    model_in_path = re.compile(r"/(?:models|tunedModels|endpoints)/([^/:]+):")

    def history(self, request: Json) -> Any:
        return as_list(request.get("contents"))

    def system(self, request: Json) -> Any:
        return get(request, "systemInstruction")

    def tools(self, request: Json) -> list[Json]:
        return as_list(request.get("tools")) or []

    def prompt_fields(self, request: Json) -> list[Json]:
        config = get(request, "generationConfig")
        return [{name: schema} for name in ("responseSchema", "responseJsonSchema") if (schema := get(config, name))]

    def reply_limit(self, request: Json) -> int:
        return limit if isinstance(limit := get(get(request, "generationConfig"), "maxOutputTokens"), int) else 0

    def redacted(self, request: Json, redactor: Redactor | None) -> Json:
        texts = [key for key in request if camel(key) in ("contents", "systemInstruction")]
        cleaned = request | {key: self.format.redacted(request[key], redactor) for key in texts if redactor}
        return request if cleaned == request else cleaned

    def is_delta(self, request: Json) -> bool:
        return bool(get(request, "cachedContent"))  # GM17

    def can_recall(self, request: Json, model: str | None) -> bool:
        """GM15."""
        calling = get(get(request, "toolConfig"), "functionCallingConfig")
        is_steered = str(get(calling, "mode")).upper() == "ANY" or get(calling, "streamFunctionCallArguments")
        is_typed = get(get(request, "generationConfig"), "responseMimeType") not in (None, "text/plain")
        has_built_ins = any(not key_in(tool, "functionDeclarations") for tool in self.tools(request))
        can_mix = bool(model and "gemini" in model and not _BEFORE_3.search(model))
        return _has_one_reply(request) and not is_steered and (can_mix or not (is_typed or has_built_ins))

    def with_prompt(self, request: Json, messages: list[Json], system: Any, tools: list[Json] | None) -> Json:
        given = {key_in(request, "systemInstruction") or "systemInstruction": system} if system else {}
        return super().with_prompt(request, messages, None, tools) | given

    def without_calls(self, request: Json, ours: Set[str], model: str | None) -> Json:
        key = key_in(request, "toolConfig") or "toolConfig"
        others = {
            name: item for name, item in (request.get(key) or {}).items() if camel(name) != "functionCallingConfig"
        }
        return request | {key: others | {"functionCallingConfig": {"mode": "NONE"}}}

    def refused_thinking(self, error: str, sent: Json) -> list[bytes]:
        if not _REFUSED_SIGNATURE.search(error):
            return []
        parts = (part for message in self.history(sent) for part in self.format.content(message))
        return [_UNSIGNED, *(hashed(signature) for part in parts if (signature := get(part, "thoughtSignature")))]

    def without_thinking(self, request: Json, ids: Set[bytes]) -> Json:
        """A call cannot go without its signature, so it gets the stand-in (GM12)."""

        def unsigned(part: Json) -> Json:
            key = key_in(part, "thoughtSignature")
            return (
                {name: item for name, item in part.items() if name != key} if key and hashed(part[key]) in ids else part
            )

        def allowed(message: Json) -> Json:
            parts = list(map(unsigned, self.format.content(message)))
            return self.format.in_current_turn(self.format.with_content(message, parts))

        return request | {"contents": list(map(allowed, self.history(request)))}

    def result_messages(self, results: list[Json]) -> list[Json]:
        return [{"role": "user", "parts": results}]

    def read(self, body: Json, ours: Set[str]) -> Reply:
        parts = _joined(_parts(body)) if body.get("candidates") else []  # a blocked prompt has none
        calls = [part for part in parts if "functionCall" in part]
        own = [part for part in calls if _is_ours(part, ours)]
        cut_short = bool(own) and body["candidates"][0].get("finishReason", "STOP") != "STOP"  # GM20
        return Reply([{"role": "model", "parts": parts}], own, len(calls) > len(own), cut_short, body)

    def hide(self, body: Json, ours: Set[str]) -> Json:
        shown = _shown(_parts(body), ours)
        return body if len(shown) == len(_parts(body)) else _with_parts(body, shown)


class GeminiArray(Gemini):
    relay = ArrayRelay
    stream_type = "json"

    def can_recall(self, request: Json, model: str | None) -> bool:
        return False
