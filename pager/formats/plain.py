"""Messages as plain JSON values: copying them, editing copies, and telling them apart."""

import base64
import hashlib
import json
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, cast

from pager import limits
from pager.errors import MessageError

Message = dict[str, Any]
Place = tuple[str | int, ...]  # the keys and indexes that lead to a value inside a message

CACHE_MARKERS = ("cache_control", "prompt_cache_breakpoint")
TEXT_TYPES = ("text", "input_text", "output_text")
BYTES = "\0bytes:"  # before the base64 of what a caller gave as bytes, and is to get back as bytes
_LONGEST_NUMBER = 14_000  # bits; Python will not write more than 4,300 digits


def plain(value: Any, binary_fields: Collection[str] = ()) -> Any:
    """A checked copy made of JSON types alone. The SDKs' objects become what the SDKs would send."""
    characters = values = 0

    def convert(value: Any, depth: int, field: str = "") -> Any:
        nonlocal characters, values
        if (values := values + 1) > limits.MESSAGE_VALUES:
            raise MessageError(f"larger than the limit of {limits.MESSAGE_VALUES:,} values")
        if isinstance(value, str):
            if (characters := characters + len(value)) > limits.MESSAGE_CHARACTERS:
                raise MessageError(f"larger than the limit of {limits.MESSAGE_CHARACTERS:,} characters")
            return value if type(value) is str else str.__str__(value)
        if value is None or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, int):
            if value.bit_length() > _LONGEST_NUMBER:
                raise MessageError("a number is too long to be written as JSON")
            return value
        if depth > limits.NESTING:
            raise MessageError(f"nested deeper than the limit of {limits.NESTING} levels")
        if isinstance(value, (list, tuple)):
            return [convert(item, depth + 1, field) for item in value]
        if isinstance(value, (dict, Mapping)):
            if not all(isinstance(key, str) for key in value):
                raise MessageError("an object has a key that is not a string")
            return {convert(key, depth): convert(item, depth + 1, key) for key, item in value.items()}
        if hasattr(value, "model_dump") and not isinstance(value, type):
            fields = value.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
            return convert(_sendable(value, fields) if isinstance(fields, dict) else fields, depth)
        if isinstance(value, bytes | bytearray) and field in binary_fields:
            return convert(BYTES + as_base64(value), depth)
        raise MessageError(f"{value if isinstance(value, float) else type(value).__name__} is not a JSON value")

    return convert(value, 0)


def as_base64(content: bytes | bytearray) -> str:
    """How JSON holds the bytes that a view may have."""
    return base64.b64encode(content).decode()


def _sendable(model: Any, fields: Message) -> Message:
    """Leave out what an SDK adds to a reply for the caller's sake and a provider refuses in a request."""
    if fields.get("type") == "message" and "usage" in fields:
        return {"role": model.role, "content": model.content}
    for key in ("parsed", "parsed_arguments", "parsed_output"):
        fields.pop(key, None)
    for key, item in fields.items():
        inner = getattr(model, key, None)
        if hasattr(inner, "model_dump") or (isinstance(item, list) and isinstance(inner, list)):
            fields[key] = inner
    return fields


def copy(value: Any) -> Any:
    """A deep copy of a value that is already plain."""
    if type(value) is dict:
        return {key: item if type(item) is str else copy(item) for key, item in value.items()}
    return [copy(item) for item in value] if type(value) is list else value


def replaced(value: Any, place: Place, new: Any) -> Message:
    """`value` with `new` at `place`. Only the containers on the way there are copied."""
    result = value.copy()
    result[place[0]] = replaced(value[place[0]], place[1:], new) if place[1:] else new
    return cast(Message, result)


def at(value: Any, place: Place) -> Any:
    for step in place:
        value = value[step]
    return value


def blocks(message: Message, place: Place = ()) -> Iterator[tuple[Place, Message]]:
    """A message and every content block in it, in the order that a provider reads them."""
    for key in ("content", "output"):
        if isinstance(content := message.get(key), list):
            for index, block in enumerate(content):
                if isinstance(block, dict):
                    yield from blocks(block, (*place, key, index))
    yield place, message


def encode(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode("utf-8", "surrogatepass")


def decode(data: bytes) -> Any:
    return json.loads(data.decode("utf-8", "surrogatepass"))


def fingerprint(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:12]


def digest(message: Message) -> bytes:
    """Equal for messages that differ only in cache markers, key order, empty fields or a string for a text block."""
    return fingerprint(json.dumps(_essence(message), sort_keys=True).encode())


def _essence(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    kept = {key: item for key, item in block.items() if item not in (None, [], "") and key not in CACHE_MARKERS}
    if kept.get("type") == "message":
        del kept["type"]
    if kept.get("type") in TEXT_TYPES and kept.keys() == {"type", "text"}:
        return kept["text"]
    for key in ("content", "output"):
        if key in kept:
            kept[key] = [_essence(item) for item in (kept[key] if isinstance(kept[key], list) else [kept[key]])]
    return kept


def json_value(name: str, value: Any, binary_fields: Collection[str] = ()) -> Any:
    """A checked copy."""
    try:
        return plain(value, binary_fields)
    except MessageError as error:
        raise MessageError(f"{name} is not valid: {error}") from None
