"""Recognising and removing echoes. Stores hold the hashes that are made here, so they must not change.

A streamed hidden round shows the client its text and reasoning before it turns out to be hidden. The client then
sends back all the rounds as one reply, while the log already holds the hidden ones. That repetition is the *echo*.
"""

from collections.abc import Mapping, Sequence, Set
from itertools import groupby

from pager.formats.http.codec import Json, hashed
from pager.formats.http.content import blocks

_TEXT_FIELDS = ("content", "reasoning_content", "reasoning")
_ID_FIELDS = ("signature", "data", "encrypted_content", "id", "tool_use_id")


def echo_of(hidden: Sequence[Json], last: Sequence[Json]) -> tuple[dict[bytes, list[int]], list[bytes]]:
    """For messages that a client saw as one reply: how much of each text field is echo, and the echoed blocks' ids."""
    lengths = [len(_text(hidden, field).lstrip()) for field in _TEXT_FIELDS]
    parts = [part for item in hidden for part in (blocks(item.get("content")) if "role" in item else [item])]
    texts = {_reply_key([*hidden, *last]): lengths} if any(lengths) else {}
    return texts, [id for part in parts for id in block_ids(part)]


def without_echoes(history: list[Json], texts: Mapping[bytes, list[int]], ids: Set[bytes]) -> list[Json]:
    kept = []
    for is_reply, run in groupby(history, _is_reply):
        messages = list(run)
        if is_reply:
            for field, length in zip(_TEXT_FIELDS, texts.get(_reply_key(messages), ()), strict=False):
                messages = _without_start(messages, field, length)
            messages = without_blocks(messages, ids)
        kept += messages
    return kept


def block_ids(block: Json) -> list[bytes]:
    """What identifies a block or item that is neither text nor a call for the client."""
    if block.get("type") in ("tool_use", "function_call"):
        return []
    return [hashed(id) for id in map(block.get, _ID_FIELDS) if id and isinstance(id, str)]


def without_blocks(messages: list[Json], ids: Set[bytes]) -> list[Json]:
    kept = []
    for message in messages:
        if message.get("role") == "assistant" and message.get("content") and isinstance(message["content"], list):
            if content := [block for block in message["content"] if ids.isdisjoint(block_ids(block))]:  # A7
                kept.append({**message, "content": content})
        elif "role" in message or ids.isdisjoint(block_ids(message)):
            kept.append(message)
    return kept


def _is_reply(message: Json) -> bool:
    return message["role"] == "assistant" if "role" in message else not message.get("type", "").endswith("_output")


def _text(messages: Sequence[Json], field: str) -> str:
    fields = (message.get(field) for message in messages if "role" in message)
    values = (value for value in fields if isinstance(value, str | list))
    return "".join(block.get("text") or "" for value in values for block in blocks(value))


def _reply_key(messages: Sequence[Json]) -> bytes:
    ids = []
    for message in messages:
        ids += [message["call_id"]] if message.get("call_id") else []
        ids += [call["id"] for call in message.get("tool_calls") or ()]
        ids += [block["id"] for block in blocks(message.get("content")) if block.get("type") == "tool_use"]
    return hashed(_text(messages, "content").strip(), *ids)


def _without_start(messages: list[Json], field: str, length: int) -> list[Json]:
    """The messages without the first `length` characters of a field, not counting leading space."""
    whole = _text(messages, field)
    if not length or not whole:
        return messages
    length += len(whole) - len(whole.lstrip())
    kept = []
    for message in messages:
        value = message.get(field) if "role" in message else None
        if isinstance(value, str):
            message, length = {**message, field: value[length:] or None}, max(0, length - len(value))
        elif isinstance(value, list):
            rest = []
            for block in value:
                if not length or (text := block.get("text")) is None:
                    rest.append(block)
                else:
                    rest += [{**block, "text": text[length:]}] if text[length:] else []
                    length = max(0, length - len(text))
            message = {**message, field: rest or None}
        if "role" not in message or message.get("content") or message.get("tool_calls"):
            kept.append(message)
    return kept
