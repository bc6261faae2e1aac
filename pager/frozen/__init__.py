"""How earlier versions read, repaired and worded things, where today's code differs. Never change what these give.

Every stored view and message says which version made it. Only what they stored leads here.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from pager.formats import FORMATS, Format, Parsed
from pager.frozen import messages
from pager.ranges import Ranges
from pager.records.message import Call, Entry, Page
from pager.records.split import describe

Describe = Callable[[Parsed, Entry, Mapping[str, Call]], tuple[Entry, list[Page], Ranges | None]]

_FIRST = {
    format.name: format for format in (messages.FirstAnthropic(), messages.FirstChat(), messages.FirstResponses())
}


class Rules(NamedTuple):
    formats: Mapping[str, Format]  # which parse and repair messages
    describe: Describe  # which splits one into pages


def rules(version: int) -> Rules:
    if version == 1:
        return Rules(FORMATS | _FIRST, messages.describe)
    return Rules(FORMATS, describe)
