"""Anthropic Messages."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from pager import models
from pager.errors import MessageError
from pager.formats import cache
from pager.formats.base import Marking, Parsed, Part, Role, TextCounter, arguments_object, identifier, listed, string
from pager.formats.plain import Message, Place
from pager.formats.typed.counting import data_tokens
from pager.formats.typed.fields import THINKING_TYPES
from pager.formats.typed.format import CLAUDE_PICTURES, TypedFormat
from pager.formats.typed.parts import block_part, content_parts

_ROLES: dict[str, Role] = {"system": "system", "user": "user", "assistant": "assistant"}
_STATEFUL = ("compaction", "tool_addition", "tool_removal")
_UNREPORTED_SERVER_TOOLS = ("code_execution", "tool_search_tool", "mcp_toolset", "advisor")  # usage counts the web's


class Anthropic(TypedFormat):
    name = "anthropic"
    own_types = (
        *("tool_use", "tool_result", "server_tool_use", "mcp_tool_use", *THINKING_TYPES),
        *("image", "document", "search_result", "compaction"),
    )
    tools_framing = 350  # the hidden instructions for tool use (T2)
    results_share_a_message = True
    system_in_messages = False
    reads_from_compaction = True
    picture_limits = CLAUDE_PICTURES

    def parse(self, message: Message) -> Parsed:
        if "role" not in message and "type" in message:
            raise MessageError(f"a {message['type']!r} item has no 'role'; is the format 'responses'?")
        if string(message, "role") == "tool" or message.get("tool_calls"):
            raise MessageError("it is a Chat Completions tool message or call; is the format 'openai'?")
        configures = _configures(message)
        if message.get("content") is None and not configures:
            raise MessageError(f"a {message['role']!r} message has no 'content'")
        role = _ROLES.get(message["role"], "user")
        turn_scoped = role == "system" and message.get("clear_at") == "next_user_message"
        if isinstance(message.get("content"), str):
            text = list(content_parts(message, "content")) if message["content"] or not configures else []
            return Parsed(role, text, configures=configures, turn_scoped=turn_scoped)
        parts: list[Part] = []
        blocks = listed(message, "content")
        for index, block in enumerate(blocks):
            kind, place = block.get("type"), ("content", index)
            if kind in ("tool_use", "tool_result") and (kind == "tool_use") != (role == "assistant"):
                raise MessageError(f"a {kind} block cannot stand in a {message['role']!r} message")
            if kind == "tool_use":
                parts.append(self.read_call(block, place))
            elif kind == "tool_result":
                role = "tool"
                parts += content_parts(
                    block, "content", place, identifier(block, "tool_use_id"), bool(block.get("is_error"))
                )
            elif kind in THINKING_TYPES:
                parts.append(Part("thinking", str(block.get("thinking") or "")))
            else:
                parts.append(block_part(block, place))
        return Parsed(
            role,
            parts,
            stateful=any(block.get("type") in _STATEFUL for block in blocks),
            continues=role == "assistant" and any(_dependent(blocks)),
            compacts=any(map(_compacts, blocks)),
            loads=tuple(_referenced_tools(blocks)),
            configures=configures,
            turn_scoped=turn_scoped,
            running=tuple(identifier(block, "tool_use_id") for block in blocks if _is_running(block)),
        )

    def count_preamble(self, system: Any, tools: Sequence[Message] | None, counter: TextCounter) -> int:
        return super().count_preamble(system, [tool for tool in tools or () if not tool.get("defer_loading")], counter)

    def deferred_tokens(self, tools: Sequence[Message], counter: TextCounter) -> dict[str, int]:
        return {str(tool.get("name")): data_tokens(tool, counter) for tool in tools if tool.get("defer_loading")}

    def runs_tools(self, tools: Sequence[Message]) -> bool:
        return any(str(tool.get("type")).startswith(_UNREPORTED_SERVER_TOOLS) for tool in tools)

    def read_call(self, call: Message, place: Place = ()) -> Part:
        arguments = json.dumps(call.get("input", {}), ensure_ascii=False)
        place = (*place, "input") if "input" in call else ()
        return Part("call", arguments, place, identifier(call, "id"), string(call, "name"))

    def write(self, parsed: Parsed) -> list[Message]:
        content: list[Message] = []
        for call_id in parsed.results:
            blocks = self.blocks_of(parsed.parts_of(call_id))
            content.append({"type": "tool_result", "tool_use_id": _legal(call_id), "content": blocks})
        content += self.blocks_of(parsed.own_parts, parsed.role != "assistant")
        content += [
            {"type": "tool_use", "id": _legal(call.call), "name": call.tool, "input": arguments_object(call.text)}
            for call in parsed.calls
        ]
        return [{"role": "assistant" if parsed.role == "assistant" else "user", "content": content}] if content else []

    def result(self, call: Message, call_id: str, text: str, failed: bool = False) -> Message:
        block: Message = {"type": "tool_result", "tool_use_id": call_id.strip("\0"), "content": text}
        made = next((each for each in (call, *self.content(call)) if each.get("id") == call_id), {})
        if made.get("toolset_name"):  # A8
            block["toolset_name"] = made["toolset_name"]
        return {"role": "user", "content": [block | {"is_error": True} if failed else block]}

    def tool(self, name: str, description: str, schema: Message) -> Message:
        return {"name": name, "description": description, "input_schema": schema}

    def image(self, address: str) -> Message:
        if not address.startswith("data:"):
            return {"type": "image", "source": {"type": "url", "url": address}}
        kind, _, data = address.removeprefix("data:").partition(";base64,")
        return {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}

    def place_system(self, head: list[Message], system: Any) -> tuple[list[Message], Any]:
        if not head:
            return [], system
        head, _ = super().place_system(head, system)
        blocks = [block for message in (self.system_message(system), *head) for block in self.content(message)]
        return [], [block for block in blocks if block.get("text", "").strip()] or None

    def exported_system(self, message: Message) -> Message:
        return super().exported_system(message | {"role": "system"})

    def set_cache_markers(self, messages: list[Message], system: Any, tools: Any, marking: Marking | None) -> None:
        preamble = [*(system if isinstance(system, list) else ()), *(tools or ())]
        cache.settle(messages, preamble, list(self.blocks_at(messages, marking.ends if marking else ())), marking)

    def cache_lifetime(self, messages: Sequence[Message]) -> int:
        return cache.lifetime(messages)

    def signs_thinking(self, model: str | None) -> bool:
        return models.checks_thinking(model)

    def repaired(self, message: Message) -> Message | None:
        blocks = self.content(message)
        kept = sorted(_without_blanks(blocks), key=lambda block: block["type"] != "tool_result")  # A2, A7
        if not kept and _configures(message):
            return message | {"content": []} if blocks else message
        if not kept:  # without the user's turn, the assistant's would be last, and be taken for a prefill
            return message | {"content": self.notices.empty_message} if message["role"] == "user" else None
        return message if kept == blocks else message | {"content": kept}

    def without_thinking(self, message: Message) -> Message:
        return message | {"content": [block for block in self.content(message) if block["type"] not in THINKING_TYPES]}

    def split_compaction(self, message: Message) -> tuple[Message, Message | None]:
        blocks = self.content(message)
        rest = [block for block in blocks if block["type"] != "compaction"]
        alone = {"role": "assistant", "content": list(filter(_compacts, blocks))[-1:]}
        return alone, message | {"content": rest} if rest else None

    def detached(self, message: Message) -> Message | None:
        blocks, kept = self.content(message), []
        for block, depends in zip(blocks, _dependent(blocks), strict=True):
            if not depends or "tool_use_id" not in block:
                kept.append({key: value for key, value in block.items() if not (depends and key == "caller")})
        return message | {"content": kept} if kept else None

    def without_results(self, message: Message, call_ids: Collection[str]) -> Message | None:
        kept = [
            block
            for block in self.content(message)
            if block["type"] != "tool_result" or identifier(block, "tool_use_id") not in call_ids
        ]
        return message | {"content": kept} if kept else None

    def renamed(self, message: Message, ids: dict[str, str]) -> Message:
        keys = {"tool_use": "id", "tool_result": "tool_use_id"}
        content = [
            block | {key: ids[block[key]]} if (key := keys.get(block["type"])) and block[key] in ids else block
            for block in self.content(message)
        ]
        return message | {"content": content}

    def joined(self, first: Message, second: Message) -> Message:
        return self.repaired(super().joined(first, second)) or first

    def append_point(self, message: Message) -> Place | None:
        blocks = self.content(message)
        if blocks[-1]["type"] != "tool_result":
            return ("content",)
        inner = blocks[-1].get("content")
        if isinstance(inner, list) and any(block["type"] in ("tool_reference", "search_result") for block in inner):
            return None  # these cannot be mixed with text
        return ("content", len(blocks) - 1, "content")


def _configures(message: Message) -> bool:
    return message["role"] == "system" and bool(message.get("output_config"))


def _is_running(block: Message) -> bool:
    return block.get("type") == "tool_result" and block.get("status") == "running"


def _compacts(block: Message) -> bool:
    """A compaction that failed has no content, and the provider passes over it."""
    return block.get("type") == "compaction" and block.get("content") is not None


def _referenced_tools(value: Any) -> Iterator[str]:
    """The tools that a search has found, or that a change of tools adds."""
    if isinstance(value, list):
        for item in value:
            yield from _referenced_tools(item)
    elif isinstance(value, dict) and value.get("type") == "tool_reference":
        yield str(value.get("tool_name") or value.get("name"))
    elif isinstance(value, dict) and value.get("type") != "tool_removal":
        yield from _referenced_tools([value.get(key) for key in ("content", "tool_references", "tool", "tool_changes")])


def _dependent(blocks: list[Message]) -> Iterator[bool]:
    """For each block, whether it is the result of a server tool that an earlier message called, or a call by one."""
    made = {str(block.get("id")) for block in blocks}
    for block in blocks:
        caller = block.get("caller")
        needs = block.get("tool_use_id") or (caller.get("tool_id") if isinstance(caller, dict) else None)
        yield needs is not None and str(needs) not in made


def _without_blanks(blocks: list[Message]) -> list[Message]:
    def filled(blocks: list[Message]) -> list[Message]:
        return [block for block in blocks if block["type"] != "text" or block["text"].strip()]

    return [
        block | {"content": filled(block["content"])}
        if block["type"] == "tool_result" and isinstance(block.get("content"), list)
        else block
        for block in filled(blocks)
    ]


def _legal(call_id: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)
