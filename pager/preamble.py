"""What comes before the conversation in every view: system text and tools. They are sent as given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pager.formats import Format, Message
from pager.formats.plain import copy
from pager.tokens import Counter

READER = "context_read"


@dataclass(frozen=True)
class Preamble:
    messages: list[Message]
    system: Any
    tools: list[Message] | None
    tokens: int

    @classmethod
    def of(cls, head: Sequence[Message], system: Any, tools: Any, format: Format, counter: Counter) -> "Preamble":
        """Put the system text where `format` wants it."""
        messages = list(head)
        if not format.system_in_messages and head:
            blocks = [block for part in ({"content": system}, *head) for block in format.content(part)]
            messages, system = [], [block | {"type": "text"} for block in blocks if block.get("text")] or None
        elif format.name == "openai" and system:
            messages, system = [{"role": "system", "content": system}, *head], None
        messages = [_in_format(message, format) for message in messages]
        tokens = 3 + sum(map(counter.message, messages)) + (counter.message(system) if system else 0)
        return cls(messages, system, tools, tokens + counter.tools(tools, format.name == "anthropic"))

    @property
    def reader(self) -> str:
        """The name under which the model can read pages, which an MCP client may have prefixed (M7)."""
        names = (str((tool.get("function") or tool).get("name", "")) for tool in self.tools or ())
        return next((name for name in names if name.endswith(READER) and name.isascii()), "")

    def copied(self) -> tuple[list[Message], Any, list[Message] | None]:
        return copy(self.messages), copy(self.system), copy(self.tools)


def _in_format(message: Message, format: Format) -> Message:
    """Only the name of a text block differs, when a session goes on in another format."""
    content = message.get("content")
    if not isinstance(content, list) or all(block.get("type") == format.text_type for block in content):
        return message
    blocks = [format.text_block(block["text"]) if "text" in block else block for block in content]
    return {"role": message["role"], "content": blocks}
