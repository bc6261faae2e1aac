"""What comes before the conversation in every view: system text and tools. They are sent as given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pager.formats import Format, Message
from pager.formats.plain import TEXT_TYPES, copy
from pager.threads import lazy
from pager.tokens import Counter

READ_TOOL = "context_read"


@dataclass(frozen=True)
class Preamble:
    messages: list[Message]
    system: Any
    tools: list[Message] | None
    tokens: int
    keys: tuple[bytes, ...] = ()  # under which the log holds the system text, the tools and the leading messages

    @classmethod
    def of(cls, head: Sequence[Message], system: Any, tools: Any, format: Format, counter: Counter) -> "Preamble":
        """Put the system text where `format` wants it."""
        messages = [
            _in_format(message, format) for message in head if "content" in message or format.name == "responses"
        ]
        if not format.system_in_messages and messages:
            blocks = [block for part in ({"content": system}, *messages) for block in format.content(part)]
            messages, system = [], [block for block in blocks if block.get("text", "").strip()] or None
        elif format.name == "openai" and system:
            messages, system = [_in_format({"role": "system", "content": system}, format), *messages], None
        tokens = 3 + sum(map(counter.message, messages)) + (counter.message(system) if system else 0)
        return cls(messages, system, tools, tokens + counter.tools(tools, format.name == "anthropic"))

    @lazy
    def read_tool(self) -> str:
        """The name under which the model can read pages, which an MCP client may have prefixed (M7)."""
        offered = [{"tools": self.tools}, *self.messages]  # Responses can offer tools in an item too (R7)
        names = (str((tool.get("function") or tool).get("name", "")) for tool in _tools_in(offered))
        return next((name for name in names if name.endswith(READ_TOOL) and name.isascii()), "")

    @lazy
    def compress_tool(self) -> str:
        names = (str((tool.get("function") or tool).get("name")) for tool in self.tools or ())
        return next((name for name in names if name.endswith("context_compress") and name.isascii()), "")

    def copied(self) -> tuple[list[Message], Any, list[Message] | None]:
        return copy(self.messages), copy(self.system), copy(self.tools)


def _tools_in(holders: Sequence[Any]) -> Iterator[Message]:
    """The definitions under the key "tools", at any depth, as a namespace holds its own."""
    for holder in holders:
        tools = holder.get("tools")
        for tool in tools if isinstance(tools, list) else ():
            if isinstance(tool, dict) and isinstance(tool.get("function") or tool, dict):
                yield tool
                yield from _tools_in([tool])


def _in_format(message: Message, format: Format) -> Message:
    """Only the name of a text block differs, when a session goes on in another format."""
    content = message.get("content")
    others = [kind for kind in TEXT_TYPES if kind != format.text_type]
    if not isinstance(content, list) or not any(block.get("type") in others for block in content):
        return message
    blocks = [format.text_block(block["text"]) if "text" in block else block for block in content]
    return {"role": message["role"], "content": blocks}
