"""The part of a Format that can be said in terms of parts, whatever a message's keys are."""

import base64
import json
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from pager.errors import MessageError
from pager.formats import feedback, media
from pager.formats.base import Format, Part, Picture, Role, TextCounter
from pager.formats.keyed import redaction
from pager.formats.keyed.pairing import PAIRED_AS
from pager.formats.plain import BYTES, Message, Place, at, fingerprint, replaced
from pager.formats.typed.counting import data_tokens
from pager.formats.typed.format import FEW_TEXTS, MESSAGE_FRAMING, REPLY_FRAMING, are_objects
from pager.formats.typed.parts import readable
from pager.redaction import Redactor

_GIVEN_AS_BYTES = re.compile(rf"{BYTES}(?:[A-Za-z0-9+/]{{4}})*+(?:[A-Za-z0-9+/]{{2}}==|[A-Za-z0-9+/]{{3}}=)?")
_CALL_FRAMING = 6
_RESULT_FRAMING = 3
_SEALED_CHARACTERS = 6  # of base64, for each token of the thinking that it encrypts


class KeyedFormat(Format):
    """A block of text is `{"text": ...}`."""

    blocks_field: str
    fields: redaction.Fields
    system_in_messages = False
    tools_framing = 16

    def sendable(self, message: Message, *, as_json: bool = False) -> Message:
        def convert(value: Any, field: str) -> Any:
            if isinstance(value, dict):
                return {key: convert(item, key) for key, item in value.items() if key != PAIRED_AS}
            if isinstance(value, list):
                return [convert(item, field) for item in value]
            if field in self.binary_fields and isinstance(value, str) and _GIVEN_AS_BYTES.fullmatch(value):
                return value.removeprefix(BYTES) if as_json else base64.b64decode(value.removeprefix(BYTES))
            return value

        converted: Message = convert(message, "")
        return converted

    def digest(self, message: Message) -> bytes:
        return fingerprint(json.dumps(self.essence(self.sendable(message, as_json=True)), sort_keys=True).encode())

    def essence(self, message: Message) -> Any:
        """What a provider reads in a message, however it is spelt."""
        return filled(message) | {self.blocks_field: list(map(filled, self.content(message)))}

    def count(self, message: Message, counter: TextCounter) -> int:
        parsed = self.parse(message)
        thinking = sum(counter.text(part.text) for part in parsed.parts if part.kind == "thinking")
        sealed = sum(map(len, self.seals(message))) // _SEALED_CHARACTERS
        others = sum(self._tokens(message, part, counter) for part in parsed.parts if part.kind != "thinking")
        return MESSAGE_FRAMING + _RESULT_FRAMING * len(parsed.results) + max(thinking, sealed) + others

    def _tokens(self, message: Message, part: Part, counter: TextCounter) -> int:
        match part.kind:
            case "image":
                return self.tokens_of_image(message, part)
            case "file":
                return self.tokens_of_file(message, part, counter)
            case "call":
                arguments = at(message, part.place) if part.place else {}
                return _CALL_FRAMING + counter.text(part.tool) + data_tokens(arguments, counter)
        return 1 + counter.text(part.text)

    def seals(self, message: Message) -> Iterator[str]:
        """The signatures in a message, which hold its thinking."""
        return iter(())

    def tokens_of_image(self, message: Message, image: Part) -> int:
        return media.image_tokens(media.block_of(image.text, "image"))

    def tokens_of_file(self, message: Message, file: Part, counter: TextCounter) -> int:
        media_type, data = media.split_data_url(file.text)
        if media_type.startswith("text/"):
            return len(data) // 4  # three bytes, about a token
        return media.tokens(media.block_of(file.text, "file"), counter.pdf_page_tokens)

    def count_preamble(self, system: Any, tools: Sequence[Message] | None, counter: TextCounter) -> int:
        system_tokens = self.count(self.system_message(system), counter) if system else 0
        return REPLY_FRAMING + system_tokens + (self.tools_framing + data_tokens(tools, counter) if tools else 0)

    def _images(self, message: Message) -> list[Part]:
        return [part for part in self.parse(message).parts if part.kind == "image"]

    def image_tokens(self, message: Message) -> int:
        return sum(self.tokens_of_image(message, image) for image in self._images(message))

    def pictures(self, message: Message) -> tuple[Picture, ...]:
        return tuple(media.picture(media.block_of(image.text, "image")) for image in self._images(message))

    def document(self, message: Message, file: Part) -> tuple[str, bytes]:
        return media.document(media.block_of(file.text, "file"))

    def read_usage(self, usage: Any) -> feedback.Reported:
        return feedback.read_usage(usage)

    @abstractmethod
    def image(self, media_type: str, data: str) -> Message | None:
        """A block for an image in base64, if the provider takes its type."""

    def image_block(self, image: Part, own: Message | None) -> Message | None:
        if own is not None:
            block: Message = at(own, image.place)
            return block
        media_type, data = media.split_data_url(image.text)
        return self.image(media_type, data) if data else None

    def blocks_of(self, parts: Sequence[Part], images: bool = True) -> list[Message]:
        """Text and images from another format."""
        found = []
        for part in parts:
            if part.is_text and part.text.strip():
                found.append(self.text_block(part.text))
            elif part.kind in ("image", "file"):
                carried = self.image_block(part, None) if images and part.kind == "image" else None
                found.append(carried or self.text_block(self.notices.cannot_carry.format(kind=part.kind)))
        return found

    def text_block(self, text: str) -> Message:
        return {"text": text}

    def with_content(self, message: Message, blocks: Sequence[Message]) -> Message:
        return message | {self.blocks_field: list(blocks)}

    def append_point(self, message: Message) -> Place:
        return (self.blocks_field,)

    @abstractmethod
    def with_blocks(self, message: Message, blocks: Sequence[Message]) -> Message | None: ...

    def attached(self, message: Message, text: str) -> Message:
        return self.with_blocks(message, [self.text_block(text)]) or message

    def without_part(self, message: Message, part: Part) -> Message:
        place = part.place[:-1] if part.place[-1] == "text" else part.place
        if isinstance(index := place[-1], str):  # it is not a block of a list
            return self.with_text(message, part, "")
        blocks = at(message, place[:-1])
        return replaced(message, place[:-1], blocks[:index] + blocks[index + 1 :])

    def gathered(self, message: Message) -> Message:
        return self.with_content({"role": message.get("role", "user")}, gathered_texts(self.content(message)))

    def redacted(self, value: Any, redactor: Redactor) -> Any:
        return redaction.redacted(value, "", self.fields, redactor)

    def check_preamble(self, system: Any, tools: Any) -> None:
        try:
            is_text = system is None or not self.parse(self.system_message(system)).results
        except MessageError:
            is_text = False
        if not is_text:
            raise MessageError(f"system must be a string, or system text as a {self.name} request has it")
        if not (tools is None or are_objects(tools)):
            raise MessageError("tools must be a list of tool definitions")

    def tool_names(self, tools: Sequence[Message]) -> list[str]:
        return [name for each in self.declarations(tools) if isinstance(name := each.get("name"), str)]

    def _system_blocks(self, head: Sequence[Message], system: Any) -> list[Message]:
        """For a format that has system text only beside its messages."""
        messages = [*([self.system_message(system)] if system else []), *head]
        return [block for message in messages for block in self.content(message) if block.get("text", "-").strip()]

    def _with_nothing_said(self, message: Message, role: Role) -> Message | None:
        """Without the user's turn, the assistant's would be last, and be taken for a prefill."""
        return self.with_content(message, [self.text_block(self.notices.empty_message)]) if role == "user" else None


def filled(holder: Message) -> Message:
    """Without the empty fields that the SDKs' dumps are full of."""
    return {key: item for key, item in holder.items() if item not in (None, [], "")}


def is_plain_text(block: Message) -> bool:
    return isinstance(block.get("text"), str) and filled(block).keys() <= {"text"}


def gathered_texts(blocks: Sequence[Message]) -> list[Message]:
    texts = [block["text"] for block in blocks if is_plain_text(block)]
    if len(texts) <= FEW_TEXTS:
        return list(blocks)
    return [*(block for block in blocks if not is_plain_text(block)), {"text": "\n".join(texts)}]


def opaque(block: Message, place: Place, call: str = "") -> Part:
    """A block that is passed on untouched. Its readable strings can still be searched."""
    kind, body = next(iter(filled(block).items()), ("", None))
    return Part("opaque", "\n".join(readable(body)), place, call, tool=kind)


def member(holder: Message, key: str) -> Message:
    if not isinstance(value := holder.get(key), dict):
        raise MessageError(f"'{key}' is missing or is not an object")
    return value


def as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
