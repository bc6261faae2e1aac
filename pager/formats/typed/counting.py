"""What a provider bills for typed blocks. Unknown fields are taken to be read by the model."""

from typing import Any

from pager.formats import media
from pager.formats.base import TextCounter
from pager.formats.plain import CACHE_MARKERS
from pager.formats.typed.fields import CALL_IDS

_UNREAD = frozenset({"role", "type", "id", *CACHE_MARKERS})
_SEALS = frozenset({"signature", "encrypted_content", "thought_signature", "encrypted_index", "encrypted_stdout"})
_SEALED_TYPES = ("redacted_thinking", "reasoning.encrypted")


def block_tokens(value: Any, counter: TextCounter) -> int:
    if isinstance(value, list):
        return sum(1 + block_tokens(item, counter) for item in value)
    if not isinstance(value, dict):
        return counter.text(value) if isinstance(value, str) else 0
    if media.is_media(value):
        return media.tokens(value, counter.pdf_page_tokens)
    total = sealed = 0
    for key, item in value.items():
        if isinstance(item, str) and (key in _SEALS or (key == "data" and value.get("type") in _SEALED_TYPES)):
            sealed += len(item) // 6  # base64 of encrypted text
        elif key in CALL_IDS:
            total += 3
        elif key in ("input", "tools"):
            total += 3 + data_tokens(item, counter)
        elif key not in _UNREAD:
            total += block_tokens(item, counter)
    return max(total, sealed) if value.get("type") in ("thinking", "reasoning") else total + sealed


def data_tokens(value: Any, counter: TextCounter) -> int:
    """For arguments and schemas, whose keys the model reads too."""
    if isinstance(value, dict):
        return sum(2 + counter.text(key) + data_tokens(item, counter) for key, item in value.items())
    if isinstance(value, list):
        return sum(1 + data_tokens(item, counter) for item in value)
    return counter.text(str(value))
