"""OpenAI Chat Completions, and the servers that copy it."""

import json

from pager.errors import MessageError
from pager.formats.base import Format, Parsed, Part, Role, arguments_object, content_parts, identifier, listed, string
from pager.formats.plain import Message

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant", "tool": "tool"}
_UNNUMBERED = "function_"  # the older function calling has no ids, and pairs by name


class Chat(Format):
    name = "openai"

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
        parts = [Part("thinking", message[key]) for key in ("reasoning_content",) if isinstance(message.get(key), str)]
        parts += openai_parts(message)
        calls = listed(message, "tool_calls")
        if function := message.get("function_call"):
            calls = [*calls, {"id": _UNNUMBERED + string(function, "name"), "function": function}]
        if calls and role != "assistant":
            raise MessageError(f"a {message['role']!r} message cannot call tools")
        return Parsed(role, parts + [self.read_call(call) for call in calls])

    def read_call(self, call: Message) -> Part:
        body = call.get("function") or call.get("custom")
        if not isinstance(body, dict):
            raise MessageError("a tool call has no 'function'")
        arguments = body.get("arguments", body.get("input")) or ""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        return Part("call", text, call=identifier(call, "id"), tool=string(body, "name"))

    def write(self, parsed: Parsed) -> list[Message]:
        messages = [
            {"role": "tool", "tool_call_id": call_id, "content": self._words(parsed, call_id)}
            for call_id in parsed.results
        ]
        own = [part for part in parsed.parts if not part.call]
        role = "user" if parsed.role == "tool" else parsed.role
        content = self.blocks_of(own) if role == "user" and any(p.kind == "image" for p in own) else self._words(parsed)
        message: Message = {"role": role, "content": content or None}
        if parsed.calls:
            message["tool_calls"] = [
                {"id": call.call, "type": "function", "function": {"name": call.tool, "arguments": as_json(call)}}
                for call in parsed.calls
            ]
        return [*messages, message] if content or parsed.calls else [*messages]

    def _words(self, parsed: Parsed, call_id: str = "") -> str:
        parts = [part for part in parsed.parts if part.call == call_id]
        return "\n".join(block["text"] for block in self.blocks_of(parts, images=False))

    def result(self, call: Message, call_id: str, text: str, failed: bool = False) -> Message:
        if call.get("function_call") and call_id.startswith(_UNNUMBERED):
            return {"role": "function", "name": call_id.removeprefix(_UNNUMBERED), "content": text}
        return {"role": "tool", "tool_call_id": call_id.strip("\0"), "content": text}

    def tool(self, name: str, description: str, schema: Message) -> Message:
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def image(self, address: str) -> Message:
        return {"type": "image_url", "image_url": {"url": address}}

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
        texts = [m["content"] for m in (first, second) if m.get("content")]
        if all(isinstance(text, str) for text in texts):
            message = second | first | {"content": "\n\n".join(texts) or None}
        else:
            message = super().joined(first, second)
        calls = listed(first, "tool_calls") + listed(second, "tool_calls")
        return message | {"tool_calls": calls} if calls else message


def openai_parts(message: Message) -> list[Part]:
    parts = list(content_parts(message, "content"))
    if any(part.kind == "opaque" and part.tool in ("tool_use", "tool_result") for part in parts):
        raise MessageError("it holds Anthropic tool blocks; is the format 'anthropic'?")
    return parts


def as_json(call: Part) -> str:
    """A call's arguments as the text of a JSON object."""
    value = arguments_object(call.text)
    return json.dumps(value, ensure_ascii=False) if value.get("input") is call.text or not call.text else call.text
