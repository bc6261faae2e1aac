"""The part of a Format that follows from its having typed blocks."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from pager import models
from pager.errors import MessageError
from pager.formats import feedback, media
from pager.formats.base import BlockIndex, Format, Part, Picture, PictureLimits, TextCounter
from pager.formats.plain import CACHE_MARKERS, TEXT_TYPES, Message, at, replaced
from pager.formats.plain import blocks as blocks_in
from pager.formats.typed import fields, redaction
from pager.formats.typed.counting import block_tokens, data_tokens
from pager.redaction import Redactor

MESSAGE_FRAMING = 4
REPLY_FRAMING = 3
FEW_TEXTS = 3
LARGE_FIELD = 500  # characters
_NEEDED_FIELDS = ("content", "output", "text", "source", "role", *fields.CALL_IDS)
_CREDENTIALS = ("authorization", "authorization_token", "headers")  # of a hosted MCP tool's server
_SERVER_CALLS = ("mcp_tool_use", "server_tool_use", "mcp_call")


CLAUDE_PICTURES = PictureLimits(100, 28_000_000, most_if_large=20)


class TypedFormat(Format):
    text_type = "text"
    own_types: tuple[str, ...]  # of blocks that no other format has
    tools_framing = 16

    def claims(self, message: Message) -> bool:
        blocks = message["content"] if isinstance(message.get("content"), list) else ()
        return any(isinstance(block, dict) and block.get("type") in self.own_types for block in blocks)

    def count(self, message: Message, counter: TextCounter) -> int:
        return MESSAGE_FRAMING + block_tokens(message, counter)

    def count_preamble(self, system: Any, tools: Sequence[Message] | None, counter: TextCounter) -> int:
        system_tokens = self.count(self.system_message(system), counter) if system else 0
        tool_tokens = self.tools_framing + data_tokens(tools, counter) if tools else 0
        return REPLY_FRAMING + system_tokens + tool_tokens

    def image_tokens(self, message: Message) -> int:
        found = (block for _, block in blocks_in(message) if media.is_media(block) and media.is_image(block))
        return sum(map(media.image_tokens, found))

    def pictures(self, message: Message) -> tuple[Picture, ...]:
        found = [block for _, block in blocks_in(message)]
        found += [message["output"]] if isinstance(message.get("output"), dict) else []  # a computer's screenshot
        return tuple(media.picture(block) for block in found if media.is_media(block) and media.is_image(block))

    def takes(self, pictures: Sequence[Picture], model: str | None) -> bool:
        return (CLAUDE_PICTURES if models.is_claude(model) else self.picture_limits).allow(pictures)

    def document(self, message: Message, file: Part) -> tuple[str, bytes]:
        return media.document(at(message, file.place))

    def image_block(self, image: Part, own: Message | None) -> Message | None:
        if own is None:
            return self.image(image.text) if image.text.startswith(("data:", "http")) else None
        return {key: item for key, item in at(own, image.place).items() if key not in CACHE_MARKERS}

    def read_usage(self, usage: Any) -> feedback.Reported:
        return feedback.read_usage(usage)

    @abstractmethod
    def image(self, address: str) -> Message: ...

    def text_block(self, text: str) -> Message:
        return {"type": self.text_type, "text": text}

    def content(self, message: Message) -> list[Message]:
        content = message.get("content") or []
        return [self.text_block(content)] if isinstance(content, str) else list(content)

    def with_content(self, message: Message, blocks: Sequence[Message]) -> Message:
        return message | {"content": list(blocks)}

    def blocks_of(self, parts: Sequence[Part], images: bool = True) -> list[Message]:
        """Text and images from another format as content blocks."""
        found = []
        for part in parts:
            if part.is_text and part.text.strip():
                found.append(self.text_block(part.text))
            elif part.kind == "image" and images and part.text.startswith(("data:", "http")):
                found.append(self.image(part.text))
            elif part.kind in ("image", "file"):
                found.append(self.text_block(self.notices.cannot_carry.format(kind=part.kind)))
        return found

    def blocks_at(self, messages: list[Message], indexes: Sequence[BlockIndex]) -> Iterator[Message]:
        """The blocks themselves, to be marked. Only a block can be, so a string there becomes one."""
        for message, block in indexes:
            if blocks := self.content(messages[message]):
                messages[message]["content"] = blocks
                yield blocks[block]

    def without_part(self, message: Message, part: Part) -> Message:
        place = part.place[:-1] if part.place[-1] == "text" else part.place
        if isinstance(index := place[-1], str):  # the text is not a block of a list
            return replaced(message, place, "")
        blocks = at(message, place[:-1])
        return replaced(message, place[:-1], blocks[:index] + blocks[index + 1 :])

    def gathered(self, message: Message) -> Message:
        kept = {key: item for key, item in message.items() if key in _NEEDED_FIELDS or len(str(item)) <= LARGE_FIELD}
        for key in ("content", "output"):
            if are_objects(kept.get(key)):
                kept[key] = blocks = [self.gathered(block) for block in kept[key]]
                texts = [block for block in blocks if block.get("type") in TEXT_TYPES and "text" in block]
                if len(texts) > FEW_TEXTS:
                    others = [block for block in blocks if block.get("type") not in TEXT_TYPES]
                    kept[key] = [*others, texts[-1] | {"text": "\n".join(str(block["text"]) for block in texts)}]
        return kept

    def redacted(self, value: Any, redactor: Redactor) -> Any:
        return redaction.redacted(value, "content", redactor)

    def check_preamble(self, system: Any, tools: Any) -> None:
        is_blocks = are_objects(system) and all(isinstance(block.get("text"), str) for block in system)
        if not (system is None or isinstance(system, str) or is_blocks):
            raise MessageError("system must be a string or a list of text blocks")
        if not (tools is None or (are_objects(tools) and are_objects([tool.get("function", {}) for tool in tools]))):
            raise MessageError("tools must be a list of tool definitions")

    def system_message(self, system: Any) -> Message:
        return {"role": "system", "content": system}

    def place_system(self, head: list[Message], system: Any) -> tuple[list[Message], Any]:
        return list(map(self._with_own_text_type, head)), system

    def _with_own_text_type(self, message: Message) -> Message:
        """Only the name of a text block differs, when a session goes on in another of these formats."""
        content = message.get("content")
        others = [kind for kind in TEXT_TYPES if kind != self.text_type]
        if not isinstance(content, list) or not any(block.get("type") in others for block in content):
            return message
        blocks = [self.text_block(block["text"]) if "text" in block else block for block in content]
        return {"role": message["role"], "content": blocks}

    def exported_system(self, message: Message) -> Message:
        blocks = self.content(message)
        if all(block.get("type") == self.text_type for block in blocks):
            return message
        return self.say("system", "\n".join(str(block.get("text", "")) for block in blocks))

    def tool_names(self, tools: Sequence[Message]) -> list[str]:
        return [name for tool in tools if (name := _name(tool))]

    def all_tools(self, tools: Sequence[Message], head: Sequence[Message]) -> Sequence[Message]:
        return [tool for holder in ({"tools": list(tools)}, *head) for tool in _tools_in(holder)]

    def without_credentials(self, tool: Message) -> Message:
        return {key: item for key, item in tool.items() if key not in _CREDENTIALS}

    def called_tool(self, call: Message) -> str | None:
        return None if call.get("type") in _SERVER_CALLS else _name(call)


def _name(tool: Message) -> str | None:
    """The name in a function's definition, or in a call to it."""
    body = tool.get("function") or tool
    return name if isinstance(body, dict) and isinstance(name := body.get("name"), str) else None


def _tools_in(holder: Message) -> Iterator[Message]:
    """At any depth: Responses can offer tools in an item (R7), and a namespace holds its own."""
    for tool in holder["tools"] if isinstance(holder.get("tools"), list) else ():
        if isinstance(tool, dict):
            yield tool
            yield from _tools_in(tool)


def are_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
