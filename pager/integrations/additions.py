"""What an exchange adds to a client's request, and which of it a refusal may be about. Stores hold these names."""

import re
from collections.abc import Set

TOOLS = "tools"  # the recall tools, and the hidden rounds that used them
USAGE = "stream_options"
MARKERS = "cache markers"

_REFUSING = (400, 404, 422)
_READ = 20_000  # characters of an error
_NAMED = {
    TOOLS: re.compile(
        r"(not|n.t) support (tool|function)|tool.{0,30} (requires|not supported)"
        r"|function calling.{0,80} (unsupported|not enabled)",
        re.IGNORECASE,
    ),
    USAGE: re.compile(r"stream_options|include_usage"),
    MARKERS: re.compile(r"cache_control|prompt_cache_breakpoint|cachePoint|allow prompt caching"),
}


def suspects(status: int | None, error: str, added: Set[str], left_out: Set[str]) -> set[str]:
    """Those of the additions to try without: what the error names, and else all, whatever its words.

    An error that names what has been `left_out` already is about something of the client's own.
    """
    named = {addition for addition, pattern in _NAMED.items() if pattern.search(error[:_READ])}
    if named & added:
        return named & added
    return set(added) if status in _REFUSING and not named & left_out else set()
