"""Redacting messages, system text and tools, so that a provider still accepts them.

What a provider needs intact is spared only in its own place, and only in its own shape. A field that is merely called
`id` or `data` is redacted like any other.
"""

import re
from typing import Any

from pager.formats.plain import Message
from pager.formats.typed import fields
from pager.redaction import Redactor
from pager.redaction.patterns import TAINTED
from pager.redaction.redactor import is_number

ANONYMOUS = "redacted"  # providers allow no space or bracket in a name
_TOKEN = re.compile(r"[^\s@]*")
_TOOL_NAME = re.compile(r"[\w.-]{1,128}")
_CHOICE = re.compile(r"(?=.*[a-z])[a-z_./+]*\d{0,8}[a-z_]*")  # "input_text", "base64", "1h", "web_search_20250305"
_BASE64 = re.compile(r"[A-Za-z0-9+/=_\r\n-]*")
_DATA_URL = re.compile(r"(data:[\w.+-]+/[\w.+-]+)(;[^,]{0,500})?(;base64,[A-Za-z0-9+/=_\r\n-]*)")
_TOOL_TYPES = ("tool_use", "_call", "_call_output", "function", "custom_tool", "namespace", "mcp_approval_request")
_TOOL_PLACES = ("function", "function_call", "custom", "tool", "tools", "tool_calls")
_ENCODED_TYPES = ("base64", "redacted_thinking", "reasoning.encrypted")
_MEDIA_TYPES = frozenset({"media_type", "mime_type", "mimeType", "format"})


def redacted(value: Any, place: str, redactor: Redactor) -> Any:
    """`place` is the field that holds the value."""
    if isinstance(value, list):
        return _without_tainted_thinking([redacted(item, place, redactor) for item in value], value, place)
    if not isinstance(value, dict):
        return redactor.data(value)
    keys = redactor.keys(value, fields.KNOWN)
    return {keys[key]: _field(value, place, key, keys[key], redactor) for key in value}


def _field(holder: Message, place: str, key: str, new_key: str, redactor: Redactor) -> Any:
    item = holder[key]
    if _is_spared(holder, place, key, item):
        return item
    if key in fields.SCHEMAS:
        return redactor.data(item, fields.BOUNDS)
    if key not in fields.KNOWN:
        return item if _is_inline_media(item) else redactor.field(key, item, new_key=new_key)
    if not isinstance(item, str):
        return redacted(item, key, redactor) if key in fields.NESTED else redactor.field(key, item)
    if key in fields.ARGUMENTS:
        return redactor.arguments(item)
    if key in fields.ENCODED and (url := _DATA_URL.fullmatch(item)):
        return url[1] + redactor.text(url[2] or "") + url[3]
    cleaned = redactor.text(item)
    is_name = key == "role" or (key == "name" and ("role" in holder or _is_tool(holder, place)))
    return ANONYMOUS if is_name and cleaned != item else cleaned


def _is_spared(holder: Message, place: str, key: str, item: Any) -> bool:
    if isinstance(item, list):
        return key in ("bytes", "thought_signatures") and all(_is_spared(holder, place, key, each) for each in item)
    if not isinstance(item, str):
        return is_number(item) and key in fields.MEASURES and abs(item) < 2**32 and "role" not in holder
    if key in fields.CALL_IDS or (key == "id" and _is_tool(holder, place)):
        return True
    if key in fields.IDS or (key in fields.SEALS and "role" not in holder):
        return bool(_TOKEN.fullmatch(item))
    if key in fields.TOOL_NAMES or (key == "name" and _is_tool(holder, place)):
        return bool(_TOOL_NAME.fullmatch(item))
    if key in fields.CHOICES:
        return len(item) <= 100 and bool(_CHOICE.fullmatch(item))
    return item in fields.ROLES if key == "role" else _is_encoded(holder, key) and bool(_BASE64.fullmatch(item))


def _is_tool(holder: Message, place: str) -> bool:
    """Whether this is a tool's definition, a call or a result, whose name must match that of the others."""
    if "role" in holder:
        return holder["role"] in ("tool", "function")
    return place in _TOOL_PLACES or "input_schema" in holder or str(holder.get("type")).endswith(_TOOL_TYPES)


def _is_encoded(holder: Message, key: str) -> bool:
    kind = holder.get("type")
    if key == "data":
        return kind in _ENCODED_TYPES or (kind != "text" and not _MEDIA_TYPES.isdisjoint(holder))
    return (key == "file_data" and "role" not in holder) or (key, kind) == ("result", "image_generation_call")


def _is_inline_media(item: Any) -> bool:
    """Such as the `inline_data` of a provider that we do not know."""
    if not isinstance(item, dict) or len(item) != 2 or not isinstance(item.get("data"), str):
        return False
    return _is_encoded(item, "data") and all(
        isinstance(value, str) and (_BASE64 if key == "data" else _CHOICE).fullmatch(value)
        for key, value in item.items()
    )


def _without_tainted_thinking(cleaned: list[Any], original: list[Any], place: str) -> list[Any]:
    """Signed thinking cannot be edited (A9), so a message in which it holds a secret loses all of it (A16)."""
    thoughts = [_is_signed_thinking(block) for block in original]
    if not any(thought and new != old for thought, new, old in zip(thoughts, cleaned, original, strict=True)):
        return cleaned
    rest = [block for thought, block in zip(thoughts, cleaned, strict=True) if not thought]
    return [{"type": "text", "text": TAINTED}, *rest] if place == "content" else rest


def _is_signed_thinking(block: Any) -> bool:
    kind = block.get("type") if isinstance(block, dict) else None
    return kind in fields.THINKING_TYPES or (kind == "reasoning.text" and bool(block.get("signature")))
