"""Echoes: ctxpager's own text, in a view that a caller has changed and passed back as its history.

An echo is never stored. It would stand as the user's words, and hold quotations that no drop could reach.
"""

import re

from pager.formats import Format, Message, Parsed
from pager.formats.plain import Place, at, replaced
from pager.notices import NOTICES

_MEMORY = re.compile(r"(?<!\\)\[ctxpager: memory[.,] ")
_CUT = re.compile(
    r"\n?\[ctxpager: (?:[\d,]+ more characters are paged out here|paged out, intact): p(\d+)[^\]\n]*\]\n?"
)
# Quoted text is escaped, so it cannot end an addition early. One that has lost its end runs to the end of the text.
_ADDITION = re.compile(
    rf"\s*(?<!\\)(?:{_MEMORY.pattern}.*?(?:{re.escape(NOTICES.end_of_memory)}|\Z)|{re.escape(NOTICES.end_of_memory)}|{re.escape(NOTICES.latest_request)}.*"
    r"|\[ctxpager: earlier pages that may be relevant.*?(?:(?<!\\)\[ctxpager: end of quoted pages\]|\Z)"
    r"|\[ctxpager: a tool result whose call is not shown.*"
    rf"|\[ctxpager: the context is [^\]]*\]|{re.escape(NOTICES.left_out)})",
    re.DOTALL,
)


def holds_memory(parsed: Parsed) -> bool:
    return parsed.role == "user" and bool(_MEMORY.search(parsed.text))


def cut_page(parsed: Parsed) -> int | None:
    """A page of the stored message, if this is a copy that a view cut short."""
    return next((int(found[1]) for part in parsed.parts if (found := _CUT.search(part.text))), None)


def uncut_pieces(text: str) -> list[str]:
    """What stands around the markers of cuts."""
    return _CUT.split(text)[::2]


def without_additions(message: Message, format: Format) -> Message | None:
    """The message less what a view added to it: the same object if that is nothing, and None if it is all."""
    parsed = format.parse(message)
    if invented := [part.call for part in parsed.parts if part.kind == "result" and part.text == NOTICES.no_result]:
        rest = format.without_results(message, invented)
        return rest and without_additions(rest, format)
    if parsed.role == "assistant":
        return None if parsed.text == NOTICES.left_out and not parsed.calls else message

    bare, parts = message, [part for part in parsed.parts if part.place]
    ends = next((index + 1 for index, part in enumerate(parts) if NOTICES.latest_request in part.text), len(parts))
    for index, part in reversed(list(enumerate(parts))):
        is_text = part.kind in ("text", "result")
        if index >= ends and holds_memory(parsed):  # the latest request, which the view had moved here
            bare = _without(bare, part.place)
        elif is_text and (text := _ADDITION.sub("", part.text)) != part.text:
            bare = replaced(bare, part.place, text) if text else _without(bare, part.place)
    return bare if bare is message or parsed.results or format.content(bare) else None


def _without(message: Message, place: Place) -> Message:
    """Take out the block that `place` lies in, or empty the text if it is not in one."""
    place = place[:-1] if place[-1] == "text" else place
    if isinstance(index := place[-1], str):
        return replaced(message, place, "")
    blocks = at(message, place[:-1])
    return replaced(message, place[:-1], blocks[:index] + blocks[index + 1 :])
