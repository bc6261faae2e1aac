"""A history's outline: one short hash, or *mark*, for each thing in it. Stores hold them, so they must not change."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pager.formats.http.codec import Json, encode
from pager.formats.plain import CACHE_MARKERS
from pager.records.blanking import is_blank
from pager.records.conventions import REMINDER, REMINDER_END

# A mark is one of these bytes, then a hash.
USER, MODEL, RESULT, BLANKED = b"umrb"
ASIDE, MODEL_ASIDE, RESULT_ASIDE = b"atn"  # system messages, reminders, reasoning and extra fields, by where they stand
SIZE = 12

_Said = tuple[int, str | bytes]

_REASONING = ("reasoning", "thinking", "redacted_thinking")
_NO_EXTRAS = {
    *("content", "output", "tool_calls"),  # these have marks of their own
    *("role", "type", "status", "id", "call_id", "tool_call_id", "tool_use_id", *CACHE_MARKERS),  # these hold no text
}


def fingerprint(*parts: str | bytes) -> bytes:
    digest = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else part.encode(errors="surrogatepass")
        digest.update(len(content).to_bytes(8))
        digest.update(content)
    return digest.digest()[:16]


def blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def is_system(message: Json) -> bool:
    return message.get("role") in ("system", "developer")


def outline(message: Json) -> list[bytes]:
    """A system message has exactly one mark."""
    return [bytes([kind]) + fingerprint(text)[: SIZE - 1] for kind, text in _said(message)]


def spoken(marks: Iterable[bytes]) -> list[bytes]:
    """Without the asides, which agents change between requests (P7, P8)."""
    return [mark for mark in marks if mark[0] not in (ASIDE, MODEL_ASIDE, RESULT_ASIDE)]


def split(joined: bytes) -> Iterator[bytes]:
    return (joined[at : at + SIZE] for at in range(0, len(joined), SIZE))


def _said(message: Json) -> Iterator[_Said]:
    role, kind = message.get("role"), message.get("type") or ""
    if is_system(message):
        content = [_whole(block) for block in blocks(message.get("content"))]
        yield ASIDE, fingerprint(*content, _whole(_extras(message)))
    elif kind in _REASONING:
        yield MODEL_ASIDE, _whole(message)
    elif role in ("tool", "function") or kind.endswith("_output"):
        yield from _result(message)
    elif role is None:
        yield MODEL, _whole(message)
    else:
        speaker, aside = (MODEL, MODEL_ASIDE) if role == "assistant" else (USER, ASIDE)
        yield from _asides(aside, message)
        for block in blocks(message.get("content")):
            if block.get("type") == "tool_result":
                yield from _result(block)
            elif block.get("type") in _REASONING:
                yield aside, _whole(block)
            else:
                yield from _block_asides(aside, block)
                if text := _text(block):
                    yield speaker, text
        for call in message.get("tool_calls") or ():
            yield MODEL, _whole(call)


def _result(result: Json) -> Iterator[_Said]:
    content = result.get("content", result.get("output"))
    parts = [content] if isinstance(content, dict) else blocks(content)
    text = "".join(map(_text, parts))
    yield BLANKED if is_blank(text) else RESULT, text
    yield from _asides(RESULT_ASIDE, result)
    for part in parts:
        yield from _block_asides(RESULT_ASIDE, part)


def _text(block: Json) -> str:
    text = block.get("text")
    if not isinstance(text, str):
        return _whole(block).decode()
    first, *rest = text.split(REMINDER)
    return (first + "".join(piece.split(REMINDER_END, 1)[-1] for piece in rest)).strip()


def _block_asides(kind: int, block: Json) -> Iterator[_Said]:
    """All that `_text` leaves out."""
    if isinstance(text := block.get("text"), str):
        for piece in text.split(REMINDER)[1:]:
            if REMINDER_END in piece:
                yield kind, piece.partition(REMINDER_END)[0]
        yield from _asides(kind, block, "text")


def _asides(kind: int, holder: Json, *marked: str) -> Iterator[_Said]:
    if extras := _extras(holder, *marked):
        yield kind, _whole(extras)


def _extras(holder: Json, *marked: str) -> Json:
    """Fields such as a speaker's name, reasoning and citations."""
    return {key: value for key, value in holder.items() if value and key not in _NO_EXTRAS and key not in marked}


def _whole(value: Json) -> bytes:
    return encode([(key, value[key]) for key in sorted(value) if key != "cache_control" and value[key] is not None])


def has_reply(marks: Iterable[bytes]) -> bool:
    return any(mark[0] == MODEL for mark in marks)


def follow(old: Sequence[bytes], new: Sequence[bytes]) -> int:
    """How many of the old spoken marks the new ones hold, in order, allowing for added messages and blanked results."""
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
    while end and marks[end - 1][0] in (MODEL, MODEL_ASIDE):
        end -= 1
    return marks[:end]
