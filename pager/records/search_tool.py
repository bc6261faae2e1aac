"""The definitions that context_search has had. A change of tools costs the cache, so it waits for an eviction (G9)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pager.formats import Format, Message

NAME = "context_search"


class Definition(NamedTuple):
    description: str
    schema: dict[str, Any]


_DESCRIPTION = (
    "Search this whole conversation, including the parts that are paged out of your context. "
    "Returns the best matching pages, word for word. Use it before repeating a call or asking the user again."
)
_FIRST_ARGUMENTS = {
    "query": {"type": "string", "description": "Words, names or a question."},
    "exact": {"type": "boolean", "description": "Find this exact text, newest first."},
}
_DATES = {
    "since": {"type": "string", "description": "Only from this date on, as YYYY-MM-DD."},
    "until": {"type": "string", "description": "Only up to and including this date."},
}

DEFINITIONS = {
    version: Definition(_DESCRIPTION, {"type": "object", "properties": arguments, "required": ["query"]})
    for version, arguments in ((1, _FIRST_ARGUMENTS), (2, _FIRST_ARGUMENTS | _DATES))
}
NEWEST = max(DEFINITIONS)


def in_version(tools: Sequence[Message], format: Format, version: int) -> list[Message]:
    """These tools, with ours as `version` defines it. What the caller has added to it, such as a marker, stays."""
    known = [format.tool(NAME, *definition) for definition in DEFINITIONS.values()]
    wanted = format.tool(NAME, *DEFINITIONS[version])
    return [tool | wanted if any(ours.items() <= tool.items() for ours in known) else tool for tool in tools]
