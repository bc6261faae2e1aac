"""Anthropic Messages."""

import re
from collections.abc import Set
from typing import ClassVar

from pager.formats import FORMATS, cache
from pager.formats.base import KnownRequest
from pager.formats.http.base import INVALID_THINKING, Relay, Reply, Wire
from pager.formats.http.codec import Event, Json, decode
from pager.formats.http.content import blocks
from pager.formats.http.converse import MODEL_IN_PATH
from pager.formats.http.echo import block_ids, without_blocks
from pager.formats.http.frames import FrameReader, error_frame


def _is_ours(block: Json, ours: Set[str]) -> bool:
    return block.get("type") == "tool_use" and block.get("name") in ours


def _stop_reason(reason: str | None, shown: list[Json]) -> str | None:
    return "end_turn" if reason == "tool_use" and all(block["type"] != "tool_use" for block in shown) else reason


class MessagesRelay(Relay):
    _started = False
    _shown = 0  # the blocks that the client has seen, in all rounds

    def begin(self) -> None:
        super().begin()
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._texts: dict[tuple[int, str], list[str]] = {}
        self._indexes: dict[int, int] = {}  # of the blocks that the client sees, as it knows them

    def body(self) -> Json | None:
        if not self._message.get("stop_reason") or self.error:
            return None
        content = {index: dict(block) for index, block in self._blocks.items()}
        for (index, key), pieces in self._texts.items():
            if key == "partial_json":
                content[index]["input"] = decode("".join(pieces).encode(errors="surrogatepass")) or {}
            else:
                content[index][key] = (content[index].get(key) or "") + "".join(pieces)
        return {**self._message, "content": list(content.values())}

    def _pass(self, event: Event) -> bytes:
        data = event.data or {}
        match data.get("type"):
            case "message_start":
                self._message = dict(data["message"])
                repeated, self._started = self._started, True
                return b"" if repeated else event.raw
            case "content_block_start":
                self.has_output = True
                block = self._blocks[data["index"]] = dict(data["content_block"])
                if not _is_ours(block, self.ours):
                    self._indexes[data["index"]] = self._shown
                    self._shown += 1
            case "content_block_delta":
                self._extend(data["index"], data["delta"])
            case "content_block_stop":
                pass
            case "message_delta":
                counts = {key: value for key, value in (data.get("usage") or {}).items() if value is not None}
                self._message |= {**data["delta"], "usage": (self._message.get("usage") or {}) | counts}  # T4
                return self._hold(event)
            case "message_stop":
                return self._hold(event, last=True)
            case "error":
                self.error = data
                return self._hold(event, last=True)
            case _:
                return event.raw
        if _is_ours(self._blocks[data["index"]], self.ours):
            return b""
        return event.carrying({**data, "index": self._indexes[data["index"]]})

    def _extend(self, index: int, delta: Json) -> None:
        block = self._blocks[index]
        for key, value in delta.items():
            if key == "citation":
                block["citations"] = [*(block.get("citations") or []), value]
            elif key != "type" and isinstance(value, str):
                self._texts.setdefault((index, key), []).append(value)

    def _release(self, event: Event) -> bytes:
        data = event.data or {}
        if data["type"] != "message_delta":
            return event.raw
        if len(self._indexes) < len(self._blocks):
            reason = _stop_reason(data["delta"].get("stop_reason"), [self._blocks[index] for index in self._indexes])
            data = {**data, "delta": {**data["delta"], "stop_reason": reason}}
        return event.carrying({**data, "usage": self._message["usage"]} if self.rounds > 1 else data)


class Messages(Wire):
    format = FORMATS["anthropic"]
    relay: ClassVar[type[Relay]] = MessagesRelay
    system_field = "system"

    def without_calls(self, request: Json, ours: Set[str], model: str | None) -> Json:
        return request | {"tool_choice": {"type": "none"}}

    def is_delta(self, request: Json) -> bool:
        return bool(request.get("thread"))

    def marking(self, request: Json, host: str) -> KnownRequest:
        return KnownRequest(request.get("cache_control"))

    def cache_lifetime(self, request: Json) -> int | None:
        return cache.lifetime_of(request["cache_control"]) if request.get("cache_control") else None

    def refused_thinking(self, error: str, sent: Json) -> list[bytes]:
        if INVALID_THINKING not in error:
            return []
        binding = (sent.get("thinking") or {}).get("block_binding") or {}
        if binding.get("prefix_mismatch_behavior") == "error":  # the client has asked to be told (P14)
            return []
        found = (block for message in sent["messages"] for block in blocks(message.get("content")))
        return [id for block in found if block["type"] in ("thinking", "redacted_thinking") for id in block_ids(block)]

    def without_thinking(self, request: Json, ids: Set[bytes]) -> Json:
        return {**request, "messages": without_blocks(request["messages"], ids)}

    def result_messages(self, results: list[Json]) -> list[Json]:
        return [{"role": "user", "content": results}]

    def read(self, body: Json, ours: Set[str]) -> Reply:
        content = [block for block in body["content"] if block["type"] != "text" or block["text"].strip()]  # A7
        own = [block for block in content if _is_ours(block, ours)]
        waits = any(block["type"] == "tool_use" and block not in own for block in content)
        cut_short = body.get("stop_reason") not in ("tool_use", "end_turn")
        return Reply([{"role": "assistant", "content": content}], own, waits, cut_short, body)

    def hide(self, body: Json, ours: Set[str]) -> Json:
        shown = [block for block in body["content"] if not _is_ours(block, ours)]
        if len(shown) == len(body["content"]):
            return body
        return {**body, "content": shown, "stop_reason": _stop_reason(body.get("stop_reason"), shown)}


class MessagesOnVertex(Messages):
    model_in_path = re.compile(r"/models/([^/]+):\w+/?\Z")


class FramedMessagesRelay(MessagesRelay):
    reader = FrameReader

    def _error_event(self, error: Json) -> bytes:
        return error_frame(error)


class MessagesOnBedrock(Messages):
    """InvokeModel, with Anthropic's body (BR19)."""

    relay = FramedMessagesRelay
    stream_type = "eventstream"
    model_in_path = MODEL_IN_PATH
