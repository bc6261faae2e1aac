"""The conversations in ChatGPT's data export, read as Chat Completions messages."""

from typing import Any

from pager.transcripts.assembly import Assembly
from pager.transcripts.transcript import (
    Json,
    ParsedTranscript,
    Record,
    all_objects,
    ancestry,
    keyword,
    last_model,
    object_field,
    text_field,
    times_of,
)

_DISPLAY_ONLY = ("thoughts", "reasoning_recap")  # summaries of the reasoning, for the user to read
_INSTRUCTIONS = ("user_editable_context", "model_editable_context")  # custom instructions, and saved memories
_TEXT_KEYS = ("title", "url", "text", "result", "user_profile", "user_instructions", "model_set_context")


def recognises(value: Json) -> bool:
    nodes = object_field(value, "mapping").values()
    is_tree = any(isinstance(node, dict) and "author" in object_field(node, "message") for node in nodes)
    return is_tree or {"mapping", "current_node"} <= value.keys()


def read(record: Record) -> list[ParsedTranscript]:
    messages, assembly = _shown_branch(record), Assembly()
    call = None
    for message in messages:
        content = object_field(message.value, "content")
        role, kind = keyword(object_field(message.value, "author"), "role"), keyword(content, "content_type")
        recipient, text = text_field(message.value, "recipient") or "all", _text(content)
        if not role:
            raise message.error('the message has no "author" with a role')
        if role == "tool":
            assembly.result(message, call, [text], failed=kind == "system_error")
        elif role == "assistant" and recipient != "all":
            if not assembly.due():
                assembly.say(message, role, [])
            call = assembly.call(message, None, recipient, text)
        elif text and kind not in _DISPLAY_ONLY:
            assembly.say(message, "system" if kind in _INSTRUCTIONS else role, [text])
            call = None
    transcript = assembly.transcript(
        times_of(messages),
        name=text_field(record.value, "title"),
        id=text_field(record.value, "conversation_id") or text_field(record.value, "id"),
        model=last_model((message.get("metadata") for _, message in messages), "model_slug"),
    )
    return [transcript]


def _shown_branch(record: Record) -> list[Record]:
    """Editing a prompt or asking for another reply starts a branch. The conversation names the one on show."""
    mapping = object_field(record.value, "mapping")
    nodes = all_objects(record.inside("node", list(mapping.values())))
    if not nodes:
        return []
    positions = {id: position for position, id in enumerate(mapping)}
    parents = [positions.get(text_field(node, "parent") or "") for _, node in nodes]
    messages = [Record(place, object_field(node, "message")) for place, node in nodes]
    leaf = positions.get(text_field(record.value, "current_node") or "")
    if leaf is None:
        leaves = set(range(len(nodes))).difference(parents) or {len(nodes) - 1}
        leaf = max(leaves, key=lambda position: (_created(messages[position].value), position))
    return [messages[position] for position in ancestry(parents, leaf) if messages[position].value]


def _created(message: Json) -> float:
    return time if isinstance(time := message.get("create_time"), int | float) else 0


def _text(content: Json) -> str:
    parts = content["parts"] if isinstance(content.get("parts"), list) else []
    return "\n".join(filter(None, [*(text_field(content, key) for key in _TEXT_KEYS), *map(_part_text, parts)]))


def _part_text(part: Any) -> str | None:
    """Images and sound are files beside the conversation. Speech comes with its transcription."""
    if not isinstance(part, dict):
        return part if isinstance(part, str) else None
    return "[image]" if keyword(part, "content_type").startswith("image") else text_field(part, "text")
