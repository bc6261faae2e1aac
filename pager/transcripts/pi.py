"""The pi agent's session files, read as Anthropic messages (F9, F10)."""

import re
from typing import Any

from pager.transcripts.transcript import (
    Json,
    ParsedTranscript,
    Record,
    ancestry,
    content_blocks,
    keyword,
    last_model,
    text_field,
    times_of,
)


def recognises(line: Json) -> bool:
    if keyword(line, "type") == "session":
        return "id" in line or "version" in line
    return keyword(line, "type") == "message" and "message" in line and "role" not in line


def read(records: list[Record]) -> list[ParsedTranscript]:
    sessions: list[tuple[str | None, list[Record]]] = [(None, [])]
    for record in records:
        if keyword(record.value, "type") == "session":
            sessions.append((text_field(record.value, "id"), []))
        else:
            sessions[-1][1].append(record)
    return [_transcript(id, _live_branch(entries)) for id, entries in sessions if entries]


def _transcript(id: str | None, entries: list[Record]) -> ParsedTranscript:
    model = last_model(entry.get("message") for _, entry in entries)
    return ParsedTranscript(_messages(entries), "anthropic", id=id, times=times_of(entries), model=model)


def _live_branch(entries: list[Record]) -> list[Record]:
    """Entries without a link that resolves, as all are in version 1, follow the one before."""
    positions = {id: position for position, (_, entry) in enumerate(entries) if (id := text_field(entry, "id"))}
    parents = [
        None if entry.get("parentId", "") is None else positions.get(text_field(entry, "parentId") or "", position - 1)
        for position, (_, entry) in enumerate(entries)
    ]
    return [entries[position] for position in ancestry(parents, len(entries) - 1)]


def _messages(entries: list[Record]) -> list[Record]:
    messages: list[Record] = []
    gathering = False
    for entry in entries:
        role, blocks = _convert(entry, first=not messages)
        if not blocks:
            continue
        if role == "toolresult" and gathering:
            messages[-1].value["content"] += blocks
        else:
            speaker = "assistant" if role == "assistant" else "user"
            messages.append(Record(entry.place, {"role": speaker, "content": blocks}))
        gathering = role == "toolresult"
    return messages


def _convert(entry: Record, *, first: bool) -> tuple[str, list[Json]]:
    """The entry's role, and the blocks with which it reaches the model."""
    role, message = keyword(entry.value, "type"), entry.value
    if role == "message" or isinstance(message.get("message"), dict):
        message = entry.value.get("message")
        if not isinstance(message, dict) or not (role := keyword(message, "role")):
            raise entry.error('"message" is missing or has no role')
    elif role not in ("custom_message", "branch_summary", "compaction"):
        return role, []
    match role:
        case "user" | "assistant" | "custom" | "hookmessage" | "custom_message":
            return role, _blocks(entry, message)
        case "toolresult":
            result = {"type": "tool_result", "tool_use_id": _call_id(entry, message.get("toolCallId"))}
            return role, [{**result, "content": _blocks(entry, message), "is_error": bool(message.get("isError"))}]
        case "bashexecution" if not message.get("excludeFromContext"):
            status = f"\n(exit status {code})" if (code := message.get("exitCode")) else ""
            text = f"$ {message.get('command', '')}\n{message.get('output', '')}{status}"
            return role, content_blocks(entry, text)
        case "branch_summary" | "compaction" if role == "branch_summary" or first:  # else we have the originals
            return role, content_blocks(entry, text_field(message, "summary") or "")
    return role, []


def _blocks(entry: Record, message: Json) -> list[Json]:
    blocks = []
    for block in content_blocks(entry, message.get("content")):
        match block.get("type"):
            case "text":
                blocks += content_blocks(entry, block.get("text"))
            case "thinking":
                blocks += _thinking(block, message)
            case "image":
                source = {"type": "base64", "media_type": block.get("mimeType"), "data": block.get("data")}
                blocks.append({"type": "image", "source": source})
            case "toolCall":
                call = {"type": "tool_use", "id": _call_id(entry, block.get("id")), "name": block.get("name")}
                blocks.append({**call, "input": block.get("arguments") or {}})
            case _:
                blocks.append(block)
    return blocks


def _thinking(block: Json, message: Json) -> list[Json]:
    """Anthropic takes only thinking that it signed, so another provider's becomes text."""
    text, signature = text_field(block, "thinking"), text_field(block, "thinkingSignature")
    if not signature or message.get("api", "anthropic-messages") != "anthropic-messages":
        return [{"type": "text", "text": text}] if text else []
    if block.get("redacted"):
        return [{"type": "redacted_thinking", "data": signature}]
    return [{"type": "thinking", "thinking": text or "", "signature": signature}]


def _call_id(entry: Record, id: Any) -> str:
    """Other providers' ids can hold characters that Anthropic refuses."""
    if not isinstance(id, str) or not id:
        raise entry.error("a tool call or result has no id")
    return re.sub(r"[^a-zA-Z0-9_-]", "_", id)
