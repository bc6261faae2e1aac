"""The format-neutral reading of a message, and what each wire format must supply."""

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pager.errors import MessageError
from pager.formats import media
from pager.formats.plain import TEXT_TYPES, Message, Place, at, replaced
from pager.notices import NOTICES, Notices

Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True, slots=True)
class Part:
    kind: Literal["text", "call", "result", "thinking", "image", "file", "opaque"]
    text: str = ""  # for a call, its arguments; for an image or file, its address
    place: Place = ()  # of the text, or of the whole block where there is no text to shorten
    call: str = ""  # the id of the call that this part makes or answers
    tool: str = ""
    failed: bool = False


@dataclass(slots=True)
class Parsed:
    role: Role  # "tool" for any message that holds results
    parts: list[Part]
    stateful: bool = False  # carries state that later turns rely on (R7, A20)
    continues: bool = False  # cannot be parted from the assistant message before it (A6)
    calls: list[Part] = field(init=False)
    results: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.calls = [part for part in self.parts if part.kind == "call"]
        self.results = list(dict.fromkeys(part.call for part in self.parts if part.kind == "result"))

    @property
    def text(self) -> str:
        """What the speaker wrote, without calls, results or thinking."""
        return "\n".join(part.text for part in self.parts if part.kind == "text")


class Format(ABC):
    """One wire format. Every method takes plain messages and leaves them unchanged."""

    name: str
    text_type = "text"
    results_share_a_message = False  # all results of a turn go in the one message after it
    turns_span_messages = False  # an assistant turn is a run of items, and its results may come late
    system_in_messages = True
    notices = NOTICES

    def with_notices(self, notices: Notices) -> Self:
        """This format as it repairs and converts messages in other words."""
        reworded = copy.copy(self)
        reworded.notices = notices
        return reworded

    @abstractmethod
    def parse(self, message: Message) -> Parsed:
        """Read a message, or raise MessageError with what is wrong with it."""

    @abstractmethod
    def write(self, parsed: Parsed) -> list[Message]:
        """Say in this format what a message of another format said, as far as that can be carried over."""

    @abstractmethod
    def result(self, call: Message, call_id: str, text: str, failed: bool = False) -> Message | None:
        """The message that answers a call made in the message `call`. None if no text can answer it."""

    @abstractmethod
    def tool(self, name: str, description: str, schema: Message) -> Message: ...

    @abstractmethod
    def read_call(self, call: Message) -> Part:
        """One call as an agent loop meets it, apart from its message."""

    @abstractmethod
    def image(self, address: str) -> Message: ...

    def answer(self, call: Message, text: str, failed: bool = False) -> Message:
        """What an agent loop adds to its history, or to its next user message, for one call."""
        return self.result(call, self.read_call(call).call, text, failed) or {}

    def repaired(self, message: Message) -> Message | None:
        """The message itself if a provider would accept it, else a repaired copy, or None if nothing is left."""
        return message

    def without_thinking(self, message: Message) -> Message:
        """Remove the thinking that an earlier edit invalidates."""
        return message

    def detached(self, message: Message) -> Message | None:
        """An assistant message without what depends on the one before it (A6)."""
        return message

    def without_results(self, message: Message, call_ids: Collection[str]) -> Message | None:
        return None

    def may_repeat(self, message: Message, call_id: str) -> bool:
        """Whether this result leaves its call open for more."""
        return False

    def renamed(self, message: Message, ids: dict[str, str]) -> Message:
        """Give calls and results new ids, where the provider wants each id used once."""
        return message

    def say(self, role: Role, text: str) -> Message:
        return {"role": role, "content": text}

    def text_block(self, text: str) -> Message:
        return {"type": self.text_type, "text": text}

    def content(self, message: Message) -> list[Message]:
        """A message's content as a list of blocks."""
        content = message.get("content") or []
        return [self.text_block(content)] if isinstance(content, str) else list(content)

    def extended(self, message: Message, blocks: Sequence[Message]) -> Message:
        return message | {"content": [*self.content(message), *blocks]}

    def joined(self, first: Message, second: Message) -> Message:
        """Two neighbours of one role as one message."""
        return second | self.extended(first, self.content(second))

    def append_point(self, message: Message) -> Place | None:
        """The content that text can be added to, if there is one."""
        return ("content",)

    def attached(self, message: Message, text: str) -> Message:
        """Add text at the end of a user message or tool result (C3, A2, A3)."""
        place = self.append_point(message)
        assert place is not None
        content = at(message, place[:-1]).get(place[-1]) or ""
        if isinstance(content, list):
            return replaced(message, place, [*content, self.text_block(text)])
        return replaced(message, place, f"{content}\n\n{text}" if content else text)

    def blocks_of(self, parts: Sequence[Part], images: bool = True) -> list[Message]:
        """Text and images from another format as content blocks."""
        found = []
        for part in parts:
            if part.kind in ("text", "result") and part.text.strip():
                found.append(self.text_block(part.text))
            elif part.kind == "image" and images and part.text.startswith(("data:", "http")):
                found.append(self.image(part.text))
            elif part.kind in ("image", "file"):
                found.append(self.text_block(self.notices.cannot_carry.format(kind=part.kind)))
        return found


def content_parts(holder: Message, key: str, place: Place = (), call: str = "", failed: bool = False) -> Iterator[Part]:
    """The parts of a content field: a string, or a list of blocks. With `call`, they are that call's result."""
    kind: Literal["text", "result"] = "result" if call else "text"
    content = holder.get(key)
    if call and not isinstance(content, str):
        yield Part("result", call=call, failed=failed)
    if isinstance(content, str):
        yield Part(kind, content, (*place, key), call, failed=failed)
    elif content is not None:
        for index, block in enumerate(listed(holder, key)):
            yield block_part(block, (*place, key, index), call, failed)


def block_part(block: Message, place: Place, call: str = "", failed: bool = False) -> Part:
    kind: Literal["text", "result"] = "result" if call else "text"
    if media.is_media(block):
        return Part("image" if media.is_image(block) else "file", media.payload(block), place, call)
    if block.get("type") in TEXT_TYPES:
        return Part(kind, string(block, "text"), (*place, "text"), call, failed=failed)
    if block.get("type") == "document" and isinstance(data := block["source"].get("data"), str):
        return Part(kind, data, (*place, "source", "data"), call, failed=failed)
    if not isinstance(block.get("type"), str):
        raise MessageError("a content block has no 'type'")
    return opaque(block, place, call)


def opaque(block: Message, place: Place = (), call: str = "") -> Part:
    """A block that is passed on untouched. Its readable strings can still be searched."""
    return Part("opaque", "\n".join(_readable(block)), place, call, tool=str(block.get("type", "")))


def _readable(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _readable(item)
    elif isinstance(value, dict) and not media.is_media(value):
        for key, item in value.items():
            if key not in ("type", "id", "signature", "cache_control") and not key.startswith("encrypted"):
                yield from _readable(item)


def string(holder: Any, key: str) -> str:
    if not isinstance(holder, dict) or not isinstance(value := holder.get(key), str):
        raise MessageError(f"'{key}' is missing or is not a string")
    return value


def identifier(holder: Message, key: str) -> str:
    # Some servers issue empty ids. A part's `call` must be non-empty to count, so they get a stand-in.
    return string(holder, key) or "\0"


def listed(holder: Message, key: str) -> list[Message]:
    value = holder.get(key)
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise MessageError(f"'{key}' must be {'a string or ' * (key != 'tool_calls')}a list of objects")
    return value


def arguments_object(arguments: str) -> Message:
    """A call's arguments as an object. Free text, or JSON of another shape, goes under "input"."""
    try:
        value = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {"input": arguments}
