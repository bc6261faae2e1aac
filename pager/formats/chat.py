"""OpenAI Chat Completions, and the servers that copy it."""

import json
from typing import Any

from pager import models
from pager.errors import MessageError
from pager.formats.base import Parsed, Part, Role, identifier, listed, string
from pager.formats.openai import OpenAIFormat, as_json, openai_parts
from pager.formats.plain import Message, Place
from pager.formats.typed.parts import content_parts

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant", "tool": "tool"}
_UNNUMBERED = "function_"  # the older function calling has no ids, and pairs by name
_REASONING = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks")


class Chat(OpenAIFormat):
    name = "openai"
    own_types = ("image_url", "input_audio", "file")
    images_in_results = False  # C2

    def claims(self, message: Message) -> bool:
        return bool(message.get("tool_calls")) or message.get("role") == "tool" or super().claims(message)

    def parse(self, message: Message) -> Parsed:
        if "role" not in message and "type" in message:
            raise MessageError(f"a {message['type']!r} item has no 'role'; is the format 'responses'?")
        role = _ROLES.get(string(message, "role"), "user")  # an unknown role passes through (G6)
        if role == "tool":
            return Parsed(role, list(content_parts(message, "content", call=identifier(message, "tool_call_id"))))
        if message["role"] == "function":
            return Parsed("tool", list(content_parts(message, "content", call=_UNNUMBERED + string(message, "name"))))
        if role != "assistant" and message.get("content") is None:
            raise MessageError(f"a {message['role']!r} message has no 'content'")
        parts = [Part("thinking", thought)] if isinstance(thought := message.get("reasoning_content"), str) else []
        parts += openai_parts(message)
        calls, function = listed(message, "tool_calls", "a list of objects"), message.get("function_call")
        if (calls or function) and role != "assistant":
            raise MessageError(f"a {message['role']!r} message cannot call tools")
        parts += [self.read_call(call, ("tool_calls", index)) for index, call in enumerate(calls)]
        if function:
            parts.append(_call(function, _UNNUMBERED + string(function, "name"), ("function_call",)))
        speaker = name if isinstance(name := message.get("name"), str) else ""
        return Parsed(role, parts, signed=bool(signatures(message)), speaker=speaker)

    def read_call(self, call: Message, place: Place = ()) -> Part:
        key = "function" if call.get("function") else "custom"
        if not isinstance(call.get(key), dict):
            raise MessageError("a tool call has no 'function'")
        return _call(call[key], identifier(call, "id"), (*place, key))

    def write(self, parsed: Parsed) -> list[Message]:
        messages = [
            {"role": "tool", "tool_call_id": call_id, "content": self._words(parsed.parts_of(call_id))}
            for call_id in parsed.results
        ]
        own = parsed.own_parts
        role = "user" if parsed.role == "tool" else parsed.role
        has_image = role == "user" and any(part.kind == "image" for part in own)
        content = self.blocks_of(own) if has_image else self._words(own)
        message: Message = {"role": role, "content": content or None}
        if parsed.calls:
            message["tool_calls"] = [
                {"id": call.call, "type": "function", "function": {"name": call.tool, "arguments": as_json(call)}}
                for call in parsed.calls
            ]
        return [*messages, message] if content or parsed.calls else [*messages]

    def _words(self, parts: list[Part]) -> str:
        return "\n".join(block["text"] for block in self.blocks_of(parts, images=False))

    def result(self, call: Message, call_id: str, text: str, failed: bool = False) -> Message:
        if call.get("function_call") and call_id.startswith(_UNNUMBERED):
            return {"role": "function", "name": call_id.removeprefix(_UNNUMBERED), "content": text}
        return {"role": "tool", "tool_call_id": call_id.strip("\0"), "content": text}

    def tool(self, name: str, description: str, schema: Message) -> Message:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def image(self, address: str) -> Message:
        return {"type": "image_url", "image_url": {"url": address}}

    def append_point(self, message: Message) -> Place | None:
        return ("content",)

    def place_system(self, head: list[Message], system: Any) -> tuple[list[Message], Any]:
        """There is no place for system text but the first message."""
        if system:
            head, system = [self.system_message(system), *head], None
        return super().place_system(head, system)

    def placed_system(self, message: Message) -> Any:
        return message["content"]

    def signs_thinking(self, model: str | None) -> bool:
        return models.is_claude(model) and models.checks_thinking(model)

    def without_thinking(self, message: Message) -> Message:
        unwanted = _REASONING if signatures(message) else ()
        return {key: value for key, value in message.items() if key not in unwanted} if unwanted else message

    def repaired(self, message: Message) -> Message | None:
        if message.get("tool_calls") == []:  # C2
            message = {key: value for key, value in message.items() if key != "tool_calls"}
        if message["role"] == "tool" and message.get("content") in (None, []):
            return message | {"content": ""}
        says = any(message.get(key) for key in ("tool_calls", "function_call", "refusal", "audio"))
        if says or message["role"] == "function" or message.get("content") not in (None, []):
            return message
        return message | {"content": ""} if message["role"] == "user" else None

    def joined(self, first: Message, second: Message) -> Message:
        texts = [message["content"] for message in (first, second) if message.get("content")]
        if all(isinstance(text, str) for text in texts):
            message = second | first | {"content": "\n\n".join(texts) or None}
        else:
            message = super().joined(first, second)
        calls = listed(first, "tool_calls") + listed(second, "tool_calls")
        return message | {"tool_calls": calls} if calls else message


def signatures(message: Message) -> list[str]:
    """Of Claude's thinking, as OpenRouter and LiteLLM pass it on. Other models need their reasoning back (C6)."""
    fields = (message.get(key) for key in ("reasoning_details", "thinking_blocks"))
    blocks = (block for field in fields if isinstance(field, list) for block in field if isinstance(block, dict))
    claudes = (block for block in blocks if str(block.get("format") or "anthropic").startswith("anthropic"))
    return [seal for block in claudes if isinstance(seal := block.get("signature") or block.get("data"), str)]


def _call(function: Message, call_id: str, place: Place) -> Part:
    key = "arguments" if "arguments" in function else "input"
    arguments = function.get(key) or ""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return Part("call", text, (*place, key) if key in function else (), call_id, string(function, "name"))
