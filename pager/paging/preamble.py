"""What comes before the conversation in every view: system text and tools. They are sent as given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pager.formats import Format, Message
from pager.formats.system import in_format
from pager.tokens import Counter


@dataclass(frozen=True)
class Preamble:
    messages: list[Message]
    system: Any
    tools: list[Message] | None
    tokens: int
    deferred: dict[str, int]  # the size of each tool that counts only where a message loads it
    read_tool: str  # the name under which context_read is on offer, if it is
    compress_tool: str
    keys: tuple[bytes, ...]  # under which the log holds the system text, the tools and the leading messages

    @classmethod
    def of(
        cls,
        head: Sequence[Message],
        system: Any,
        tools: Any,
        format: Format,
        counter: Counter,
        keys: tuple[bytes, ...] = (),
    ) -> "Preamble":
        messages, system = format.place_system(list(in_format(head, format)), system)
        head_tokens = sum(format.count(message, counter) for message in messages)
        return cls(
            messages=messages,
            system=system,
            tools=tools,
            tokens=format.count_preamble(system, tools, counter) + head_tokens,
            deferred=format.deferred_tokens(tools or (), counter),
            read_tool=_offered("context_read", format.tool_names(format.all_tools(tools or (), messages))),
            compress_tool=_offered("context_compress", format.tool_names(tools or ())),
            keys=keys,
        )


def _offered(tool: str, names: Sequence[str]) -> str:
    """An MCP client may have put a prefix before the name (M7)."""
    return next((name for name in names if name.endswith(tool) and name.isascii()), "")
