"""A history's outline: one short hash for each thing said, blind to what agents change between requests (P7, P8)."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from pager.integrations.wires.codec import Json, encode

# A mark is one of these bytes, then a hash.
USER, MODEL, RESULT, BLANKED = b"umrb"
SIZE = 12

_REASONING = ("reasoning", "thinking", "redacted_thinking")
_BLANKED = re.compile(r"\W.{0,120}\b(cleared|compacted|elided|masked|omitted|pruned|removed|truncated)\b.{0,120}", re.I)


def fingerprint(*parts: str | bytes) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else part.encode(errors="surrogatepass")
        digest.update(len(content).to_bytes(8))
        digest.update(content)
    return digest.digest()[:16]


def blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def outline(message: Json) -> list[bytes]:
    return [bytes([kind]) + fingerprint(text)[: SIZE - 1] for kind, text in _said(message)]


def _said(message: Json) -> Iterator[tuple[int, str | bytes]]:
    role, kind = message.get("role"), message.get("type") or ""
    if role in ("system", "developer") or kind in _REASONING:
        return
    if role in ("tool", "function") or kind.endswith("_output"):
        yield _result(message.get("content", message.get("output")))
    elif role is None:
        yield MODEL, _whole(message)
    else:
        speaker = MODEL if role == "assistant" else USER
        for block in blocks(message.get("content")):
            if block.get("type") == "tool_result":
                yield _result(block.get("content"))
            elif block.get("type") not in _REASONING and (text := _text(block)):
                yield speaker, text
        for call in message.get("tool_calls") or ():
            yield MODEL, _whole(call)


def _result(content: Any) -> tuple[int, str]:
    text = "".join(map(_text, [content] if isinstance(content, dict) else blocks(content)))
    return BLANKED if len(text) < 256 and _BLANKED.fullmatch(text) else RESULT, text


def _text(block: Json) -> str:
    text = block.get("text")
    if not isinstance(text, str):
        return _whole(block).decode()
    first, *rest = text.split("<system-reminder>")
    return (first + "".join(piece.split("</system-reminder>", 1)[-1] for piece in rest)).strip()


def _whole(value: Json) -> bytes:
    return encode([(key, value[key]) for key in sorted(value) if key != "cache_control" and value[key] is not None])


def follow(old: Sequence[bytes], new: Sequence[bytes]) -> int:
    """How many of the old marks the new history holds, in order. It may have gained reminders and blanked results."""
    held = 0
    for mark in new:
        if held == len(old):
            break
        if mark == old[held] or (mark[0] == BLANKED and old[held][0] == RESULT):
            held += 1
        elif mark[0] != USER:
            break
    return held


def before_last_reply(marks: Sequence[bytes]) -> Sequence[bytes]:
    """The outline that the previous request had, if the history has only grown since."""
    end = len(marks)
    while end and marks[end - 1][0] != MODEL:
        end -= 1
    while end and marks[end - 1][0] == MODEL:
        end -= 1
    return marks[:end]
