"""Everything that a request puts before the model, read so that it can be hashed.

Stores hold those hashes, so this reading must not change. Unlike `Parsed`, it leaves out no field that can hold text.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from pager.formats.http.codec import Json, encode, hashed
from pager.formats.plain import CACHE_MARKERS

Speaker = Literal["user", "model", "tool"]

_REASONING = ("reasoning", "thinking", "redacted_thinking")
_NOT_EXTRA = {
    *("content", "output", "tool_calls"),  # these are read on their own
    *("role", "type", "status", "id", "call_id", "tool_call_id", "tool_use_id", *CACHE_MARKERS),  # these hold no text
}
_BILLING = "x-anthropic-billing"  # this block changes with every request, and no model sees it (P4)


class Piece(NamedTuple):
    text: str = ""
    data: str = ""  # a call, or a block that is not text, as JSON
    aside: bytes = b""  # a system message, reasoning, or extra fields such as a speaker's name and citations


def blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def is_system(message: Json) -> bool:
    return message.get("role") in ("system", "developer")


def statements(message: Json) -> Iterator[tuple[Speaker, list[Piece]]]:
    """Each block, call or result of a message, with who it is from."""
    role, kind = message.get("role"), message.get("type") or ""
    if is_system(message):
        yield "user", [Piece(aside=hashed(*map(_json, [*blocks(message.get("content")), _extras(message)])))]
    elif kind in _REASONING:
        yield "model", [Piece(aside=_json(message))]
    elif role in ("tool", "function") or kind.endswith("_output"):
        yield "tool", _result(message)
    elif role is None:
        yield "model", [Piece(data=_json(message).decode())]
    else:
        speaker: Speaker = "model" if role == "assistant" else "user"
        yield speaker, [_with_extras(message)]
        for block in blocks(message.get("content")):
            if block.get("type") == "tool_result":
                yield "tool", _result(block)
            else:
                yield speaker, [Piece(aside=_json(block)) if block.get("type") in _REASONING else _piece(block)]
        for call in message.get("tool_calls") or ():
            yield "model", [Piece(data=_json(call).decode())]


def instructions(system: Any, head: Sequence[Json]) -> tuple[list[str], list[Json]]:
    """The text of each system block, and what else is there: other blocks, and tools that a message declares (R7)."""
    found = [*blocks(system), *(block for message in head for block in blocks(message.get("content")))]
    texts = [text for block in found if not (text := block.get("text", "")).startswith(_BILLING)]
    tools = [tool for message in head for tool in message.get("tools") or ()]
    return texts, [block for block in found if "text" not in block] + tools


def _result(result: Json) -> list[Piece]:
    content = result.get("content", result.get("output"))
    return [_with_extras(result), *map(_piece, [content] if isinstance(content, dict) else blocks(content))]


def _piece(block: Json) -> Piece:
    if isinstance(text := block.get("text"), str):
        return _with_extras(block | {"text": None}, text)
    return Piece(data=_json(block).decode())


def _with_extras(holder: Json, text: str = "") -> Piece:
    return Piece(text, aside=_json(extras) if (extras := _extras(holder)) else b"")


def _extras(holder: Json) -> Json:
    return {key: value for key, value in holder.items() if value and key not in _NOT_EXTRA}


def _json(value: Json) -> bytes:
    return encode([(key, value[key]) for key in sorted(value) if key != "cache_control" and value[key] is not None])
