"""Chat Completions messages, put together from a recording that is in no provider's format."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pager.formats.base import arguments_object
from pager.transcripts.transcript import Json, ParsedTranscript, Record

Piece = str | Json  # text, or an image block

# Marks what a tool returned where only the user's role can hold it. `agents.OUTPUT_TEXT` knows these words.
_OUTPUT = "Tool output:"


@dataclass
class _Turn:
    place: str
    role: str
    pieces: list[Piece]
    reasoning: str | None = None
    calls: list[Json] = field(default_factory=list)
    results: dict[str, Record] = field(default_factory=dict)  # the pieces of each, by the id of its call


class Assembly:
    """Takes what was said in the order of the file. A result is put after its call, however late it comes."""

    def __init__(self) -> None:
        self._turns: list[_Turn] = []
        self._callers: dict[str, _Turn] = {}  # by call id; where an agent uses an id again, the latest

    def say(self, record: Record, role: str, pieces: Iterable[Piece | None], reasoning: str | None = None) -> None:
        self._turns.append(_Turn(record.place, role, list(filter(None, pieces)), reasoning))

    def call(self, record: Record, id: str | None, name: str | None, arguments: Any) -> str:
        """Add a call to the reply that was said last. Returns its id, which is made up if the file has none."""
        if not name:
            raise record.error("a tool call has no name")
        if not self._turns or self._turns[-1].role != "assistant":
            self.say(record, "assistant", [])
        id = id or f"call_{len(self._callers) + 1}"
        arguments = arguments_object(arguments) if isinstance(arguments, str) else arguments or {}
        self._turns[-1].calls.append(function_call(id, name, arguments))
        self._callers[id] = self._turns[-1]
        return id

    def result(self, record: Record, id: str | None, pieces: Iterable[Piece | None], *, failed: bool = False) -> None:
        """Add to a call's result. What answers no known call still counts as a tool's output."""
        kept = list(filter(None, pieces))
        if failed:  # the format has no flag for it
            first = str(kept.pop(0)) if kept and isinstance(kept[0], str) else ""
            kept.insert(0, first if first.lower().startswith("error") else f"Error: {first}".rstrip())
        if id is not None and id in self._callers:
            self._callers[id].results.setdefault(id, Record(record.place, [])).value.extend(kept)
        elif kept:
            self.say(record, "user", [f"{_OUTPUT}\n{_text(kept)}".rstrip(), *_images(kept)])

    def is_answered(self, id: str | None) -> bool:
        return id is not None and id in self._callers and id in self._callers[id].results

    def due(self, name: str | None = None) -> list[str]:
        """The calls of the last message that have no result yet: all, or those of one tool."""
        calls = self._turns[-1].calls if self._turns else []
        ids = (call["id"] for call in calls if name in (None, call["function"]["name"]))
        return [id for id in ids if not self.is_answered(id)]

    def transcript(self, times: Mapping[str, Any], **stated: Any) -> ParsedTranscript:
        messages = [message for turn in self._turns for message in _messages(turn)]
        return ParsedTranscript(messages, "openai", times=times, **stated)


def media(kind: str | None, address: str | None) -> Piece:
    """An image that a model could be sent. Anything else, such as a path on the recording machine, is only named."""
    kind = kind or "file"
    if kind.startswith("image") and address and address.startswith(("data:", "http://", "https://")):
        return {"type": "image_url", "image_url": {"url": address}}
    return f"[{kind}]"


def inline_media(kind: str | None, data: str | None) -> Piece:
    return media(kind, data and f"data:{kind};base64,{data}")


def function_call(id: str, name: str, arguments: Any) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": as_text(arguments)}}


def function_tools(tools: Iterable[Json]) -> list[Json]:
    return [tool if "function" in tool else {"type": "function", "function": tool} for tool in tools]


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _messages(turn: _Turn) -> list[Record]:
    message: Json = {"role": turn.role, "content": _content(turn.pieces, turn.role)}
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    if turn.calls:
        message["tool_calls"] = turn.calls
    messages = [Record(turn.place, message)] if message["content"] or turn.calls else []
    for id, (place, pieces) in turn.results.items():
        messages.append(Record(place, {"role": "tool", "tool_call_id": id, "content": _text(pieces)}))
    # The format allows no image in a result (C2).
    if images := [image for _, pieces in turn.results.values() for image in _images(pieces)]:
        messages.append(Record(messages[-1].place, {"role": "user", "content": _content([_OUTPUT, *images], "user")}))
    return messages


def _content(pieces: list[Piece], role: str) -> str | list[Json] | None:
    """The user's texts stay apart, since a harness may have written some of them."""
    if role != "user":
        return "\n".join(piece if isinstance(piece, str) else "[image]" for piece in pieces) or None
    if len(pieces) == 1 and isinstance(pieces[0], str):
        return pieces[0]
    return [{"type": "text", "text": piece} if isinstance(piece, str) else piece for piece in pieces]


def _text(pieces: list[Piece]) -> str:
    return "\n".join(piece for piece in pieces if isinstance(piece, str))


def _images(pieces: list[Piece]) -> list[Json]:
    return [piece for piece in pieces if not isinstance(piece, str)]
