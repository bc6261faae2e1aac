"""Bedrock's Converse and ConverseStream."""

import re
from collections.abc import Set
from typing import Any

from pager import models
from pager.formats import FORMATS
from pager.formats.base import KnownRequest
from pager.formats.bedrock import signature
from pager.formats.http.base import Relay, Reply, refuses_signature
from pager.formats.http.codec import Event, Json, decode, hashed
from pager.formats.http.frames import FrameReader, error_frame
from pager.formats.http.keyed import KeyedWire
from pager.quoting import notice

MODEL_IN_PATH = re.compile(r"/model/(.+)/[a-z-]+/?\Z")

_STOP_SEARCHING = notice("no more searches or reads are possible now; answer with what you have")


def _is_ours(block: Json, ours: Set[str]) -> bool:
    return block.get("toolUse", {}).get("name") in ours


def _stop_reason(reason: str | None, shown: list[Json]) -> str | None:
    return "end_turn" if reason == "tool_use" and all("toolUse" not in block for block in shown) else reason


class ConverseRelay(Relay):
    """Usage comes after the message has stopped, so the stream is read until it closes (BR15)."""

    reader = FrameReader
    _started = False
    _shown = 0  # the blocks that the client has seen, in all rounds

    def begin(self) -> None:
        super().begin()
        self._reply: Json = {}
        self._blocks: dict[int, Json] = {}  # as they started
        self._pieces: dict[int, dict[str, list[str]]] = {}
        self._indexes: dict[int, int] = {}  # of the blocks that the client sees, as it knows them

    def body(self) -> Json | None:
        if "stopReason" not in self._reply or self.error:
            return None
        content = list(filter(None, map(self._whole, self._blocks)))
        return self._reply | {"output": {"message": {"role": "assistant", "content": content}}}

    def _whole(self, index: int) -> Json | None:
        block, texts = self._blocks[index], {key: "".join(pieces) for key, pieces in self._pieces[index].items()}
        if "toolUse" in block:
            arguments = decode(texts.get("input", "").encode(errors="surrogatepass")) or {}
            return {"toolUse": block["toolUse"] | {"input": arguments}}
        if "reasoningContent" not in block:
            return {"text": texts["text"]} if "text" in texts else None
        return {"reasoningContent": texts if "redactedContent" in texts else {"reasoningText": {"text": ""} | texts}}

    def _pass(self, event: Event) -> bytes:
        if (event.data or {}).get("type") == "error":
            self.error = event.data
            return self._hold(event, last=True)
        [(kind, data)] = (event.data or {}).items()
        if kind == "messageStart":
            repeated, self._started = self._started, True
            return b"" if repeated else event.raw
        if kind in ("messageStop", "metadata"):
            self._reply |= data
            return self._hold(event)
        index, delta = data["contentBlockIndex"], data.get("delta") or {}
        if index not in self._blocks:  # text and reasoning have no start
            self._open(index, data.get("start") or {key: {} for key in delta})
        inner = delta.get("toolUse") or delta.get("reasoningContent") or delta
        for key, piece in inner.items():
            self._pieces[index].setdefault(key, []).extend([piece] if isinstance(piece, str) else [])
        if index not in self._indexes:
            return b""
        return event.carrying({kind: data | {"contentBlockIndex": self._indexes[index]}})

    def _open(self, index: int, block: Json) -> None:
        self.has_output = True
        self._blocks[index], self._pieces[index] = block, {}
        if not _is_ours(block, self.ours):
            self._indexes[index] = self._shown
            self._shown += 1

    def _release(self, event: Event) -> bytes:
        stop = (event.data or {}).get("messageStop")
        if not stop or len(self._indexes) == len(self._blocks):
            return event.raw
        reason = _stop_reason(stop["stopReason"], [self._blocks[index] for index in self._indexes])
        return event.carrying({"messageStop": stop | {"stopReason": reason}})

    def _error_event(self, error: Json) -> bytes:
        return error_frame(error)


class Converse(KeyedWire):
    format = FORMATS["bedrock"]
    relay = ConverseRelay
    system_field = "system"
    stream_type = "eventstream"
    model_in_path = MODEL_IN_PATH

    def tools(self, request: Json) -> list[Json]:
        return (request.get("toolConfig") or {}).get("tools") or []

    def prompt_fields(self, request: Json) -> list[Json]:
        return [{field: request[field]} for field in ("promptVariables", "outputConfig") if request.get(field)]

    def reply_limit(self, request: Json) -> int:
        return limit if isinstance(limit := (request.get("inferenceConfig") or {}).get("maxTokens"), int) else 0

    def marking(self, request: Json, host: str) -> KnownRequest:
        return KnownRequest()

    def demands_a_call(self, request: Json) -> bool:
        return "any" in ((request.get("toolConfig") or {}).get("toolChoice") or {})

    def with_prompt(self, request: Json, messages: list[Json], system: Any, tools: list[Json] | None) -> Json:
        given = {"toolConfig": (request.get("toolConfig") or {}) | {"tools": tools}} if tools else {}
        return super().with_prompt(request, messages, system, None) | given

    def without_calls(self, request: Json, ours: Set[str], model: str | None) -> Json:
        """No choice of tool forbids calls, and the tools must stay while the history calls them (BR6, BR7)."""
        if models.is_claude(model) and "toolChoice" not in request["toolConfig"]:
            fields = request.get("additionalModelRequestFields") or {}
            return request | {"additionalModelRequestFields": fields | {"tool_choice": {"type": "none"}}}
        *earlier, last = request["messages"]
        return request | {"messages": [*earlier, self.format.attached(last, _STOP_SEARCHING)]}

    def block_ids(self, block: Json) -> list[bytes]:
        return [hashed(seal)] if (seal := signature(block)) else []

    def refused_thinking(self, error: str, sent: Json) -> list[bytes]:
        blocks = (block for message in sent["messages"] for block in message["content"])
        return [id for block in blocks for id in self.block_ids(block)] if refuses_signature(error) else []

    def without_thinking(self, request: Json, ids: Set[bytes]) -> Json:
        return request | {"messages": self.without_blocks(request["messages"], ids)}

    def result_messages(self, results: list[Json]) -> list[Json]:
        return [{"role": "user", "content": results}]

    def read(self, body: Json, ours: Set[str]) -> Reply:
        content = [block for block in body["output"]["message"]["content"] if block.get("text", "-").strip()]
        own = [block for block in content if _is_ours(block, ours)]
        waits = any("toolUse" in block and block not in own for block in content)
        cut_short = body.get("stopReason") not in ("tool_use", "end_turn")
        return Reply([{"role": "assistant", "content": content}], own, waits, cut_short, body)

    def hide(self, body: Json, ours: Set[str]) -> Json:
        message = body["output"]["message"]
        shown = [block for block in message["content"] if not _is_ours(block, ours)]
        if len(shown) == len(message["content"]):
            return body
        reason = _stop_reason(body.get("stopReason"), shown)
        return body | {"output": {"message": message | {"content": shown}}, "stopReason": reason}
