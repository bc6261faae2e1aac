"""The text in a Chat Completions message, and the pieces of it that an agent reuses."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from pager_bench.workloads import Message

SHORTEST_LINE = 30  # characters; shorter lines recur by chance
SHORTEST_NAME = 8

_LINE_NUMBER = re.compile(r"^ *\d+(?:\t|→|[:|])", re.MULTILINE)
_MARGIN = re.compile(r"(?:\s*(?:[\w./-]+[:-])?\d+(?:\t|→|[:|-]))?[+-]?")  # of listings, grep and diffs
_WORD = re.compile(r"\w[\w./-]*\w", re.ASCII)
_NAME_SIGN = re.compile(r"[_/]|[a-z][A-Z]|[a-z]\.[a-z]|^(?=.*\d)(?=.*[a-f])[0-9a-f]+$")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")
_REPLACED_TEXT = re.compile(r"old_?(str|string|text)|search", re.IGNORECASE)
_HUNK = re.compile(r"^(?:@@|\*\*\* Update File:).*\n((?:(?!--- )[ +-].*\n?)+)", re.MULTILINE)


def content(message: Message) -> str:
    value = message.get("content") or ""
    return value if isinstance(value, str) else "\n".join(part.get("text", "") for part in value)


def arguments(message: Message) -> list[tuple[str, str]]:
    """Every string in the message's tool calls, decoded, with its key."""
    found: list[tuple[str, str]] = []
    for call in message.get("tool_calls") or ():
        encoded = call["function"]["arguments"]
        try:
            found += list(_strings("", json.loads(encoded)))
        except (ValueError, RecursionError):
            found.append(("", encoded))
    return found


def whole(message: Message) -> str:
    return "\n".join([content(message), *(value for _, value in arguments(message))])


def flat(text: str) -> str:
    """The form in which quotes are compared: the same however they are wrapped, or their accents encoded."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def lines(text: str) -> set[str]:
    """The long lines, without margins and indentation."""
    bare = (_MARGIN.sub("", line, count=1).strip() for line in text.split("\n") if len(line) >= SHORTEST_LINE)
    return {line for line in bare if len(line) >= SHORTEST_LINE}


def names(text: str) -> set[str]:
    """Paths, identifiers and hashes: what cannot be guessed."""
    return {word for word in set(_WORD.findall(text)) if len(word) >= SHORTEST_NAME and _NAME_SIGN.search(word)}


def sentences(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, _SENTENCE_END.split(text))))


def half_remembered(item: str) -> str:
    """A query for a line or a name that the asker does not have: the later half of its words."""
    words = re.findall(r"[^\W_]+", item)
    return " ".join(words[len(words) // 2 :]) or item


def edit_targets(message: Message) -> list[str]:
    """Passages of several lines that the message's calls replace, by search and replace or by a patch."""
    passages = []
    for key, value in arguments(message):
        if _REPLACED_TEXT.fullmatch(key):
            passages.append(value)
        else:
            for hunk in _HUNK.findall(value):
                passages.append("\n".join(line[1:] for line in hunk.split("\n") if not line.startswith("+")))
    return [passage.strip("\n") for passage in passages if "\n" in passage.strip()]


def holds_passage(text: str, passage: str) -> bool:
    """Is the passage there in one piece, with its spacing? Line numbers may stand before its lines."""
    longest_line = max(passage.split("\n"), key=len)
    return longest_line in text and (passage in text or passage in _LINE_NUMBER.sub("", text))


def _strings(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict):
        for inner_key, inner in value.items():
            yield from _strings(inner_key, inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(key, inner)
