"""The three wire formats, behind one format-neutral reading."""

from collections.abc import Iterable
from typing import Any

from pager.formats.anthropic import Anthropic
from pager.formats.base import Format, Parsed, Part
from pager.formats.chat import Chat
from pager.formats.plain import Message, digest
from pager.formats.responses import Responses

__all__ = ["FORMATS", "Format", "Message", "Parsed", "Part", "detect", "digest"]

FORMATS: dict[str, Format] = {format.name: format for format in (Chat(), Anthropic(), Responses())}

_BLOCK_FORMATS = {
    **dict.fromkeys(("tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"), "anthropic"),
    **dict.fromkeys(("server_tool_use", "mcp_tool_use", "search_result", "compaction"), "anthropic"),
    **dict.fromkeys(("input_text", "output_text", "input_image", "input_file"), "responses"),
    **dict.fromkeys(("image_url", "input_audio", "file"), "openai"),
}


def detect(messages: Iterable[Any]) -> str:
    """The format that the first telling message is in. Plain text is valid in all three, and counts as "openai"."""
    for message in messages:
        if not isinstance(message, dict):
            continue
        if message.get("tool_calls") or message.get("role") == "tool":
            return "openai"
        if "role" not in message and "type" in message:
            return "responses"
        for block in message["content"] if isinstance(message.get("content"), list) else ():
            if isinstance(block, dict) and (name := _BLOCK_FORMATS.get(str(block.get("type")))):
                return name
    return "openai"
