"""What the readers take in and give back."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pager.errors import MessageError

Json = dict[str, Any]

_TIME_KEYS = ("timestamp", "created_at", "createdAt", "create_time", "time", "ts")
KINDS = (
    "message lists and request bodies, ShareGPT, ChatGPT's data export, ATIF, and the files of Claude Code, Cline,"
    " Codex, Gemini CLI, opencode, OpenHands, pi and SWE-agent"
)


class ShapeError(MessageError):
    """The file is not what a reader expects. It may well be a sound file of another kind."""


@dataclass(frozen=True)
class Transcript:
    """One recorded conversation, in one of the wire formats."""

    name: str
    format: str
    messages: list[Json]
    system: str | list[Json] | None = None
    tools: list[Json] | None = None
    id: str | None = None  # the id that the recording agent gave the conversation
    # What the file says besides, if it does. Two recordings of one conversation are equal whatever these are.
    times: list[float | None] | None = field(default=None, compare=False)  # when each message was sent
    timezone: str | None = field(default=None, compare=False)
    model: str | None = field(default=None, compare=False)  # the last that it names
    user: str | None = field(default=None, compare=False)  # the owner, in an export


class Record(NamedTuple):
    """A JSON value, and where it stands in its file: "line 3", or "line 3, message 2"."""

    place: str
    value: Any

    def error(self, problem: str) -> ShapeError:
        return ShapeError(f"{self.place}: {problem}" if self.place else problem)

    def inside(self, noun: str, values: list[Any]) -> list["Record"]:
        outer = f"{self.place}, " if self.place else ""
        return [Record(f"{outer}{noun} {number}", value) for number, value in enumerate(values, 1)]

    def objects(self, key: str, noun: str) -> list["Record"]:
        """The objects that this object lists under `key`, if it lists any."""
        if not isinstance(values := self.value.get(key) or [], list):
            raise self.error(f'"{key}" is not a list')
        return all_objects(self.inside(noun, values))


class ParsedTranscript(NamedTuple):
    """A conversation whose messages are not checked yet. What its file does not say is None."""

    messages: list[Record]
    format: str | None = None
    system: Any = None
    tools: Any = None
    name: str | None = None
    id: str | None = None
    times: Mapping[str, Any] = {}  # as the file has them, by the place of a message
    timezone: str | None = None
    model: str | None = None
    user: str | None = None


def text_field(value: Json, key: str) -> str | None:
    """The field if it is text that is not empty. Ids and type names of any other kind count as absent."""
    found = value.get(key)
    return found if found and isinstance(found, str) else None


def object_field(value: Json, *keys: str) -> Json:
    """The object that the keys lead to, or else an empty one."""
    for key in keys:
        value = found if isinstance(found := value.get(key), dict) else {}
    return value


def all_objects(records: list[Record]) -> list[Record]:
    for record in records:
        if not isinstance(record.value, dict):
            raise record.error("not a JSON object")
    return records


def times_of(records: Iterable[Record]) -> dict[str, Any]:
    """For records that hold their time beside their message, or in it."""
    objects = ((place, value) for place, value in records if isinstance(value, dict))
    return {place: next(filter(None, map(value.get, _TIME_KEYS)), None) for place, value in objects}


def last_model(holders: Iterable[Any], key: str = "model") -> str | None:
    names = [name for holder in holders if isinstance(holder, dict) and (name := text_field(holder, key))]
    return names[-1] if names else None


def keyword(value: Json, key: str) -> str:
    """A role or a type name, however it was capitalised or padded."""
    return unicodedata.normalize("NFKC", text_field(value, key) or "").strip().rstrip(".:").lower()


def content_blocks(record: Record, content: Any) -> list[Json]:
    """Content as a list of blocks, whether it was saved as text or as blocks."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    if not isinstance(content, list) or not all(isinstance(block, dict) for block in content):
        raise record.error("the message's content is neither text nor a list of blocks")
    return content


def ancestry(parents: Sequence[int | None], leaf: int) -> list[int]:
    """The positions from the root down to `leaf`. Where links form a cycle, file order takes over (F4).

    Agents' logs are trees: a rewind leaves the old lines in the file and goes on from an earlier one.
    """
    path: dict[int, None] = {}
    position: int | None = leaf
    earliest = leaf
    while position is not None and position >= 0:
        path[position] = None
        earliest = min(earliest, position)
        position = parents[position]
        if position in path:
            position = earliest - 1
    return list(reversed(path))
