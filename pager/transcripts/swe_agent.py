"""The history in SWE-agent's trajectories, read as Chat Completions messages."""

from typing import Any

from pager.formats.base import arguments_object
from pager.transcripts.assembly import function_call
from pager.transcripts.transcript import Json, ParsedTranscript, Record, all_objects, keyword, object_field, text_field

_SENT = ("role", "tool_calls", "tool_call_id", "thinking_blocks")  # with the content; the rest are its own notes


def is_entry(value: Any) -> bool:
    match value:
        case {"role": _, "tool_call_ids": [_, *_]} | {"role": _, "agent": _, "message_type": _}:
            return True
        case {"role": _, "agent": _, "thought": _, "action": _}:
            return True
    return False


def read(entries: list[Record], fields: Json) -> ParsedTranscript:
    """`fields` are the trajectory's own."""
    messages, due = [], None
    for number, entry in enumerate(all_objects(entries), 1):
        message = {key: value for key, value in entry.value.items() if key == "content" or (key in _SENT and value)}
        role, command = keyword(entry.value, "role"), text_field(entry.value, "action")
        match entry.value.get("tool_call_ids"):
            case [id, *_] if role == "tool":
                message["tool_call_id"] = id
        # Without function calling, the command is part of the reply's text, and its output has the user's role.
        if role == "user" and due:
            message |= {"role": "tool", "tool_call_id": due}
        due = f"call_{number}" if role == "assistant" and command and not message.get("tool_calls") else None
        if due:
            message["content"] = entry.value.get("thought", message.get("content"))
            message["tool_calls"] = [function_call(due, "bash", {"command": command})]
        messages.append(Record(entry.place, message))
    return ParsedTranscript(messages, "openai", model=_model(fields))


def _model(fields: Json) -> str | None:
    config = object_field(fields, "replay_config") or arguments_object(text_field(fields, "replay_config") or "")
    return text_field(object_field(config, "agent", "model"), "name")
