"""The format-neutral reading of a message, and what each wire format must supply.

Outside this package a message is opaque: it is read as `Parsed`, and counted, built and edited by its `Format`.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy as shallow_copy
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol, Self

from pager.errors import MessageError
from pager.formats.feedback import Reported
from pager.formats.plain import Message, Place, at, copy, digest, replaced
from pager.notices import NOTICES, Notices
from pager.redaction import Redactor

Role = Literal["system", "user", "assistant", "tool"]
BlockIndex = tuple[int, int]  # of a message in a view, and of a block in its content

FREE_TEXT = "input"  # the name given to a call's arguments where they are not an object


class TextCounter(Protocol):
    pdf_page_tokens: int

    def text(self, text: str) -> int: ...


class KnownRequest(NamedTuple):
    """What a wrapper or the proxy knows of the request that a view will go into."""

    automatic: Any = None  # its top-level cache marker (K2)


class Picture(NamedTuple):
    """An image, as far as a provider's limits concern it."""

    characters: int
    longest_side: int  # in pixels, or 0 if that is not known


class PictureLimits(NamedTuple):
    """For one request. docs/reference/media.md has the sources."""

    most: int
    characters: int  # of base64, which leaves room for the rest of the request
    large_side: int = 2_000  # pixels
    most_if_large: int | None = None

    def allow(self, pictures: Sequence[Picture]) -> bool:
        has_large = any(picture.longest_side > self.large_side for picture in pictures)
        most = (has_large and self.most_if_large) or self.most
        return len(pictures) <= 1 or (
            len(pictures) <= most and sum(each.characters for each in pictures) <= self.characters
        )


class Marking(NamedTuple):
    """How cache markers are to be added to a view."""

    ends: Sequence[BlockIndex]  # of the prefixes that the next turns will share, best first (K3)
    model: str | None
    has_memory: bool
    request: KnownRequest | None


@dataclass(frozen=True, slots=True)
class Part:
    kind: Literal["text", "call", "result", "thinking", "image", "file", "opaque", "document"]
    text: str = ""  # for a call, its arguments; for an image or file, its address
    place: Place = ()  # of the text or the arguments, or else of the whole block
    call: str = ""  # the id of the call that this part makes or answers
    tool: str = ""
    failed: bool = False
    essential: bool = False  # no notice may stand in for it, however large it is (A8)

    @property
    def is_text(self) -> bool:
        """Whether it is a speaker's or a tool's own words, which may be cut or edited."""
        return self.kind in ("text", "result")


@dataclass(slots=True)
class Parsed:
    role: Role  # "tool" for any message that holds results
    parts: list[Part]
    stateful: bool = False  # carries state that later turns rely on (R7, A20)
    continues: bool = False  # cannot be parted from the assistant message before it (A6)
    compacts: bool = False  # holds the provider's own summary of all that came before (A20, R7)
    loads: tuple[str, ...] = ()  # the deferred tools that it makes available (A8)
    configures: bool = False  # sets how the model replies, until another message does (A23)
    turn_scoped: bool = False  # the model reads it only until the next user message (A22)
    running: tuple[str, ...] = ()  # the calls that it leaves open, whose last result may come turns later (G4)
    signed: bool = False  # holds signed thinking in a field of its own (A10)
    speaker: str = ""  # the name of its author, among several users or assistants
    calls: list[Part] = field(init=False)
    results: list[str] = field(init=False)

    def __post_init__(self) -> None:
        self.calls = [part for part in self.parts if part.kind == "call"]
        self.results = list(dict.fromkeys(part.call for part in self.parts if part.kind == "result"))

    @property
    def text(self) -> str:
        """What the speaker wrote, without calls, results or thinking."""
        return "\n".join(part.text for part in self.parts if part.kind == "text")

    @property
    def thinks(self) -> bool:
        return self.signed or any(part.kind == "thinking" for part in self.parts)

    @property
    def only_configures(self) -> bool:
        """Such a message says nothing, and may stand anywhere (A23)."""
        return self.configures and not self.parts

    @property
    def own_parts(self) -> list[Part]:
        """Those that belong to no call or result."""
        return self.parts_of("")

    def parts_of(self, call_id: str) -> list[Part]:
        return [part for part in self.parts if part.call == call_id]

    def with_tools(self, tools: Mapping[str, str]) -> "Parsed":
        """With each result naming its tool, given the tools by call, as some formats need to write it."""
        parts = [
            replace(part, tool=tools[part.call]) if part.kind == "result" and part.call in tools else part
            for part in self.parts
        ]
        return replace(self, parts=parts)


class Format(ABC):
    """One wire format. Methods take plain values and leave them unchanged, except `set_cache_markers`."""

    name: str
    assistant_role = "assistant"
    results_share_a_message = False  # all results of a turn go in the one message after it
    turns_span_messages = False  # an assistant's turn may be a run of messages
    lists_items = False  # roles need not alternate, results may come late, and reasoning is a message of its own
    system_in_messages = True
    joins_system_messages = False
    reads_from_compaction = False  # what precedes the last compaction takes no room
    images_in_results = True
    picture_limits = PictureLimits(500, 45_000_000)
    binary_fields: tuple[str, ...] = ()  # in which a caller may give bytes
    is_local = False  # the server sets the window, whatever the model could take, and sends no bill
    notices = NOTICES

    def with_notices(self, notices: Notices) -> Self:
        """This format as it repairs and converts messages in other words."""
        reworded = shallow_copy(self)
        reworded.notices = notices
        return reworded

    # Reading and counting

    @abstractmethod
    def parse(self, message: Message) -> Parsed:
        """Read a message, or raise MessageError with what is wrong with it."""

    @abstractmethod
    def claims(self, message: Message) -> bool:
        """Whether an unchecked message has something that only this format has."""

    def reads(self, message: Message) -> bool:
        try:
            self.parse(message)
        except MessageError:
            return False
        return True

    def paired(self, message: Message, earlier: Iterable[Parsed]) -> Message:
        """With an id for each call and result that came without. `earlier` has the newest message first."""
        return message

    def sendable(self, message: Message, *, as_json: bool = False) -> Message:
        """A copy for the caller, without what `paired` added, and with bytes where the caller gave bytes."""
        copied: Message = copy(message)
        return copied

    def digest(self, message: Message) -> bytes:
        """Equal for messages that a provider takes as the same. It is stored, so it must never change."""
        return digest(message)

    @abstractmethod
    def count(self, message: Message, counter: TextCounter) -> int:
        """What a provider bills for a message (T1, T6, T7)."""

    @abstractmethod
    def count_preamble(self, system: Any, tools: Sequence[Message] | None, counter: TextCounter) -> int:
        """What a provider bills for a request apart from its messages."""

    def image_tokens(self, message: Message) -> int:
        """The part of `count` that is in the provider's own tokens, whatever its tokenizer."""
        return 0

    def pictures(self, message: Message) -> tuple[Picture, ...]:
        return ()

    def takes(self, pictures: Sequence[Picture], model: str | None) -> bool:
        """Whether a provider takes these in one request."""
        return self.picture_limits.allow(pictures)

    def document(self, message: Message, file: Part) -> tuple[str, bytes]:
        """The name of a file in a message, and its bytes if the message holds them."""
        return "", b""

    @abstractmethod
    def read_usage(self, usage: Any) -> Reported: ...

    def runs_tools(self, tools: Sequence[Message]) -> bool:
        """Whether the provider may run one of these within a request, and so read the prompt more than once (T8)."""
        return False

    # Writing

    @abstractmethod
    def write(self, parsed: Parsed) -> list[Message]:
        """Say in this format what a message of another format said, as far as that can be carried over."""

    @abstractmethod
    def text_block(self, text: str) -> Message: ...

    @abstractmethod
    def content(self, message: Message) -> list[Message]:
        """A message's content as a list of blocks."""

    @abstractmethod
    def with_content(self, message: Message, blocks: Sequence[Message]) -> Message: ...

    @abstractmethod
    def append_point(self, message: Message) -> Place | None:
        """The text or the list of blocks that more text can be added to, if there is one."""

    def say(self, role: Role, text: str) -> Message:
        speaker = self.assistant_role if role == "assistant" else role
        return self.with_content({"role": speaker}, [self.text_block(text)])

    def extended(self, message: Message, blocks: Sequence[Message]) -> Message:
        return self.with_content(message, [*self.content(message), *blocks])

    def attached(self, message: Message, text: str) -> Message:
        """Add text at the end of a user message or tool result (C3, A2, A3)."""
        place = self.append_point(message)
        assert place is not None
        content = at(message, place[:-1]).get(place[-1]) or ""
        if isinstance(content, list):
            return replaced(message, place, [*content, self.text_block(text)])
        return replaced(message, place, f"{content}\n\n{text}" if content else text)

    def image_block(self, image: Part, own: Message | None) -> Message | None:
        """An image as a block to send again, if that can be. `own` is its message, if that is in this format."""
        return None

    def with_blocks(self, message: Message, blocks: Sequence[Message]) -> Message | None:
        """Add blocks where `attached` adds text. None if the message cannot hold an image."""
        place = self.append_point(message)
        if place is None or (self.parse(message).results and not self.images_in_results):
            return None
        content = at(message, place[:-1]).get(place[-1]) or []
        return replaced(
            message, place, [*([self.text_block(content)] if isinstance(content, str) else content), *blocks]
        )

    # Cutting, erasing and redacting

    def with_text(self, message: Message, part: Part, text: str) -> Message:
        """Put `text` in place of a part that has a place. The places of the parts before it still hold."""
        return replaced(message, part.place, text if part.is_text else self.text_block(text))

    @abstractmethod
    def without_part(self, message: Message, part: Part) -> Message:
        """Take out a part that has a place. The places of the parts before it still hold."""

    @abstractmethod
    def gathered(self, message: Message) -> Message:
        """With many texts as one and no large field of unknown meaning, so that cutting its texts makes it small."""

    def erased(self, message: Message, parts: Sequence[Part], notice: str) -> Message:
        """With `notice` in place of these parts. A call stays, without its arguments."""
        for part in reversed(parts):
            if part.place and part.kind == "call":
                message = replaced(message, part.place, "{}" if isinstance(at(message, part.place), str) else {})
            elif part.place:
                message = self.with_text(message, part, notice)
        return message

    @abstractmethod
    def redacted(self, value: Any, redactor: Redactor) -> Any:
        """A message, system text, or a list of messages or tools, without secrets and still fit to be sent."""

    # System text and cache markers

    @abstractmethod
    def check_preamble(self, system: Any, tools: Any) -> None:
        """Raise MessageError unless each is None or has the shape that a request gives it."""

    @abstractmethod
    def system_message(self, system: Any) -> Message:
        """The system text of a request as a leading message."""

    @abstractmethod
    def place_system(self, head: list[Message], system: Any) -> tuple[list[Message], Any]:
        """The leading messages and the system text of a view, each where the provider wants it."""

    def placed_system(self, message: Message) -> Any:
        """The system text that `place_system` would have made this message of, if it makes messages."""
        return None

    def exported_system(self, message: Message) -> Message:
        """A leading message as an export in this format has it."""
        return message

    def set_cache_markers(self, messages: list[Message], system: Any, tools: Any, marking: Marking | None) -> None:
        """Make a view's markers valid, in place, and with a `marking` add ours."""
        return

    def cache_lifetime(self, messages: Sequence[Message]) -> int | None:
        """The seconds for which the markers in a prompt ask to have its messages cached, if they say."""
        return None

    # Tools

    @abstractmethod
    def tool(self, name: str, description: str, schema: Message) -> Message: ...

    def declarations(self, tools: Sequence[Message]) -> Sequence[Message]:
        """One object for each tool, where a request groups or wraps them."""
        return tools

    @abstractmethod
    def tool_names(self, tools: Sequence[Message]) -> list[str]: ...

    def all_tools(self, tools: Sequence[Message], head: Sequence[Message]) -> Sequence[Message]:
        """These tools, with any that they or the leading messages hold."""
        return tools

    def deferred_tokens(self, tools: Sequence[Message], counter: TextCounter) -> dict[str, int]:
        """By name, what each tool that `count_preamble` leaves out takes wherever a message loads it."""
        return {}

    def without_credentials(self, tool: Message) -> Message:
        """A tool's definition as it may be stored."""
        return tool

    @abstractmethod
    def called_tool(self, call: Message) -> str | None:
        """The tool that an unchecked call names. None if it is not a call for the client to answer."""

    @abstractmethod
    def read_call(self, call: Message, place: Place = ()) -> Part:
        """One call, which stands at `place` in its message. The part's own place is that of the arguments."""

    @abstractmethod
    def result(self, call: Message, call_id: str, text: str, failed: bool = False) -> Message | None:
        """The message that answers a call made in the message `call`. None if no text can answer it."""

    def answer(self, call: Message, text: str, failed: bool = False, images: Sequence[Message] = ()) -> Message:
        """What an agent loop adds to its history, or to its next user message, for one call."""
        message = self.result(call, self.read_call(call).call, text, failed) or {}
        message = (images and self.with_blocks(message, images)) or message
        return self.content(message)[0] if self.results_share_a_message else message

    # The rules that repair.py applies

    def repaired(self, message: Message) -> Message | None:
        """The message itself if a provider would accept it, else a repaired copy, or None if nothing is left."""
        return message

    def joined(self, first: Message, second: Message) -> Message:
        """Two neighbours of one role as one message."""
        return second | self.extended(first, self.content(second))

    def in_call_order(self, message: Message, call_ids: Sequence[str]) -> Message:
        """For a message that was joined from several, where the provider pairs results by their order."""
        return message

    def in_current_turn(self, message: Message) -> Message:
        """For an assistant's message that a view shows after a request which it once preceded."""
        return message

    def signs_thinking(self, model: str | None) -> bool:
        """Whether an edit invalidates the thinking after it (A10)."""
        return False

    def without_thinking(self, message: Message) -> Message:
        return message

    def split_compaction(self, message: Message) -> tuple[Message, Message | None]:
        """A message that compacts, as the compaction alone and whatever else it holds."""
        return message, None

    def detached(self, message: Message) -> Message | None:
        """An assistant message without what depends on the one before it (A6)."""
        return message

    def without_results(self, message: Message, call_ids: Collection[str]) -> Message | None:
        return None

    def refers_to_server(self, message: Message) -> bool:
        """Whether it stands for a message that the provider holds, and whose calls we cannot see (R8)."""
        return False

    def renamed(self, message: Message, ids: dict[str, str]) -> Message:
        """Give calls and results new ids, where the provider wants each id used once."""
        return message


def string(holder: Any, key: str) -> str:
    if not isinstance(holder, dict) or not isinstance(value := holder.get(key), str):
        raise MessageError(f"'{key}' is missing or is not a string")
    return value


def identifier(holder: Message, key: str) -> str:
    # Some servers issue empty ids. A part's `call` must be non-empty to count, so they get a stand-in.
    return string(holder, key) or "\0"


def listed(holder: Message, key: str, expected: str = "a string or a list of objects") -> list[Message]:
    value = holder.get(key)
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise MessageError(f"'{key}' must be {expected}")
    return value


def arguments_object(arguments: str) -> Message:
    """A call's arguments as an object. Free text, or JSON of another shape, goes under FREE_TEXT."""
    try:
        value = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {FREE_TEXT: arguments}
