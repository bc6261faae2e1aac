"""OpenAI Responses: a flat list of items."""

import json
from collections.abc import Sequence
from typing import Any

from pager.errors import MessageError
from pager.formats.base import Parsed, Part, Role, TextCounter, identifier, listed, string
from pager.formats.openai import OpenAIFormat, as_json, openai_parts
from pager.formats.plain import Message, Place
from pager.formats.typed.parts import content_parts, opaque

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant"}
_TEXT_CALLS = ("function_call", "custom_tool_call")
_CALLS = (*_TEXT_CALLS, "shell_call", "local_shell_call", "apply_patch_call", "computer_call")
_TEXT_OUTPUTS = tuple(f"{kind}_output" for kind in _TEXT_CALLS)
_OUTPUTS = tuple(f"{kind}_output" for kind in _CALLS)
_STATELESS = (
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call"),
    *("mcp_approval_request", "program", "program_output", "compaction_trigger"),
    *("clock_call", "clock_call_output", "current_time_reminder"),
    *("video_metadata_call", "video_metadata_call_output", "video_read_call", "video_read_call_output"),
)
_HOSTED_TOOLS = ("web_search", "file_search", "code_interpreter", "image_generation", "mcp", "tool_search", "program")


class Responses(OpenAIFormat):
    name = "responses"
    text_type = "input_text"
    own_types = ("input_text", "output_text", "input_image", "input_file")
    turns_span_messages = lists_items = True

    def claims(self, message: Message) -> bool:
        return ("role" not in message and "type" in message) or super().claims(message)

    def parse(self, message: Message) -> Parsed:
        kind = _kind(message)
        if kind == "message":
            if string(message, "role") == "tool" or message.get("tool_calls"):
                raise MessageError("it is a Chat Completions tool message or call; is the format 'openai'?")
            if message.get("content") is None:
                raise MessageError(f"a {message['role']!r} message has no 'content'")
            return Parsed(_ROLES.get(message["role"], "user"), openai_parts(message))
        if kind == "agent_message":  # from another agent; it may arrive in the middle of a turn, even after reasoning
            parts = list(content_parts(message, "content"))
            # What is sealed, as a sub-agent's task is, cannot be quoted and so must stay in place.
            return Parsed("assistant", parts, stateful=any(part.tool == "encrypted_content" for part in parts))
        if kind == "reasoning":
            summary = "\n".join(str(block.get("text", "")) for block in listed(message, "summary"))
            return Parsed("assistant", [Part("thinking", summary)])
        if kind in _CALLS:
            call, caller = self.read_call(message), message.get("caller")
            by_a_program = isinstance(caller, dict) and caller.get("type") == "program"
            running = (call.call,) if message.get("async") is True else ()
            return Parsed("assistant", [call], continues=by_a_program, running=running)
        if kind in _TEXT_OUTPUTS and message.get("call_id") is not None:
            return Parsed("tool", list(content_parts(message, "output", call=identifier(message, "call_id"))))
        if kind in _OUTPUTS and isinstance(call_id := message.get("call_id") or message.get("id"), str):
            return Parsed("tool", [Part("result", opaque({"": message.get("output")}).text, call=call_id)])
        if kind in (*_OUTPUTS, "mcp_approval_response"):
            return Parsed("tool", [opaque(message)])
        stateful, continues = kind not in _STATELESS, kind == "program_output"
        return Parsed("assistant", [opaque(message)], stateful, continues, compacts=kind == "compaction")

    def runs_tools(self, tools: Sequence[Message]) -> bool:
        kinds = (tool.get("type") for tool in tools if tool.get("execution") != "client")
        return any(str(kind).startswith(_HOSTED_TOOLS) for kind in kinds)

    def count_preamble(self, system: Any, tools: Sequence[Message] | None, counter: TextCounter) -> int:
        return super().count_preamble(system, list(map(_before_loading, tools or ())), counter)

    def read_call(self, call: Message, place: Place = ()) -> Part:
        call_id, kind = identifier(call, "call_id"), call.get("type", "function_call")
        if kind in _TEXT_CALLS:
            key = "arguments" if kind == "function_call" else "input"
            return Part("call", string(call, key), (*place, key), call_id, string(call, "name"))
        action = json.dumps(call.get("action") or call.get("operation") or {}, ensure_ascii=False)
        return Part("call", action, call=call_id, tool=string(call, "type").removesuffix("_call"))

    def write(self, parsed: Parsed) -> list[Message]:
        items: list[Message] = []
        for call_id in parsed.results:
            output = self.blocks_of(parsed.parts_of(call_id))
            items.append({"type": "function_call_output", "call_id": call_id, "output": output or ""})
        if parsed.role == "assistant" and parsed.text.strip():
            items.append(self.say("assistant", parsed.text))
        elif parsed.role != "assistant" and (content := self.blocks_of(parsed.own_parts)):
            items.append({"role": "system" if parsed.role == "system" else "user", "content": content})
        return items + [
            {"type": "function_call", "call_id": call.call, "name": call.tool, "arguments": as_json(call)}
            for call in parsed.calls
        ]

    def result(self, call: Message, call_id: str, text: str, failed: bool = False) -> Message | None:
        kind = call.get("type", "function_call")
        item: Message = {"type": f"{kind}_output", "call_id": call_id.strip("\0"), "output": text}
        match kind:
            case "shell_call":
                return item | {"output": [{"stdout": "", "stderr": text, "outcome": {"type": "exit", "exit_code": 1}}]}
            case "local_shell_call":
                return item | {"id": call_id}
            case "apply_patch_call":
                return item | {"status": "failed"}
            case "computer_call":
                return None  # only a screenshot answers it
        return item

    def erased(self, message: Message, parts: Sequence[Part], notice: str) -> Message:
        if not parts or any(part.place or part.kind == "call" for part in parts):
            return super().erased(message, parts, notice)
        call = {"type": message["type"].removesuffix("_output")}  # an output of its own shape is written anew
        return self.result(call, parts[0].call, notice) or message | {"output": {"type": "computer_screenshot"}}

    def refers_to_server(self, message: Message) -> bool:
        return _kind(message) == "item_reference"

    def tool(self, name: str, description: str, schema: Message) -> Message:
        return {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}

    def image(self, address: str) -> Message:
        return {"type": "input_image", "image_url": address, "detail": "auto"}

    def append_point(self, message: Message) -> Place | None:
        if message.get("type") in _TEXT_OUTPUTS:
            return ("output",)
        return ("content",) if _kind(message) == "message" else None


def _before_loading(tool: Message) -> Message:
    """What the model reads of a tool from the start. The item that loads a deferred one holds all of it (R10)."""
    if tool.get("defer_loading"):
        return {key: item for key, item in tool.items() if key in ("name", "description")}
    if tool.get("type") == "namespace" and isinstance(members := tool.get("tools"), list):
        return tool | {
            "tools": [each for each in members if not (isinstance(each, dict) and each.get("defer_loading"))]
        }
    return tool


def _kind(item: Message) -> str:
    """An item's type, which a message and a reference may leave out (R1, R8)."""
    if item.get("type") is not None:
        return string(item, "type")
    return "item_reference" if item.keys() - {"type"} == {"id"} else "message"
