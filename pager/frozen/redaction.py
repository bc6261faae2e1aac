"""Version 1's redaction, which missed numbers, keys and names.

A session knows a message by the digest of its redacted wording. So this is the only way to recognise what was stored,
shown or dropped in that wording when the caller sends it again.
"""

import json
import re
from functools import partial
from typing import Any

from pager.notices import REDACTED
from pager.redaction.patterns import SECRET, TAINTED, Patterns, secret_span
from pager.redaction.redactor import DATA_URL, SECRET_FIELD

_SEALED = ("signature", "encrypted_content", "encrypted_index", "thought_signature", "file_data")
_STRUCTURE = ("role", "type", "id", "name", "tool_call_id", "tool_use_id", "call_id")


def redacted(patterns: Patterns, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _field(patterns, value, key, item) for key, item in value.items()}
    if not isinstance(value, list):
        return _text(patterns, value) if isinstance(value, str) else value
    pairs = [(item, redacted(patterns, item)) for item in value]
    if any(_is_thinking(old) and new != old for old, new in pairs):
        return [{"type": "text", "text": TAINTED}, *(new for old, new in pairs if not _is_thinking(old))]
    return [new for _, new in pairs]


def _is_thinking(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in ("thinking", "redacted_thinking")


def _field(patterns: Patterns, holder: dict[str, Any], key: str, item: Any) -> Any:
    if not isinstance(item, str):
        return _data(patterns, item) if key in ("input", "arguments") else redacted(patterns, item)
    if key in _SEALED or key in _STRUCTURE or (key == "data" and holder.get("type") != "text"):
        return item
    if key != "arguments":
        return _text(patterns, item)
    try:
        arguments = json.loads(item)
        cleaned = _data(patterns, arguments)
    except (ValueError, RecursionError):
        return _text(patterns, item)
    return item if cleaned == arguments else json.dumps(cleaned, ensure_ascii=False)


def _data(patterns: Patterns, value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _data(patterns, item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_data(patterns, item) for item in value]
    if not isinstance(value, str):
        return value
    return SECRET if len(value) >= 6 and SECRET_FIELD.search(key[-20:]) else _text(patterns, value)


def _text(patterns: Patterns, text: str) -> str:
    if len(text) <= 1_000 or not DATA_URL.fullmatch(text):
        for name, pattern in patterns.likely(text):
            text = pattern.sub(partial(_marker, name), text)
    return text


def _marker(name: str, found: re.Match[str]) -> str:
    text, (start, stop) = found.string, secret_span(found)
    opened = text.rfind(REDACTED, max(0, start - 50), start + len(REDACTED))
    if start == stop or (0 <= opened <= start and stop <= text.find("]", opened) + 1):
        return found[0]
    return f"{text[found.start() : start]}{REDACTED}{name}]{text[stop : found.end()]}"
