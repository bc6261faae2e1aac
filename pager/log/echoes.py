"""Echoes: ctxpager's own text, in a view that a caller has changed and passed back as its history.

An echo is never stored. It would stand as the user's words, and hold quotations that no drop could reach.
"""

import re

from pager.formats import Format, Message, Parsed
from pager.notices import NOTICES

_MEMORY = re.compile(r"(?<!\\)\[ctxpager: memory[.,] ")
_REQUEST = re.compile(r"\[ctxpager: the user's [a-z ]+ follows\]")  # in any version's words
_IMAGE = re.compile(r"\[ctxpager: the image p\d+\]")  # before one that a view has brought back
_CUT = re.compile(
    r"\n?\[ctxpager: (?:[\d,]+ more characters are paged out here|paged out, intact): p(\d+)[^\]\n]*\]\n?"
)
# Quoted text is escaped, so it cannot end an addition early. One that has lost its end runs to the end of the text.
_ADDITION = re.compile(
    rf"\s*(?<!\\)(?:{_MEMORY.pattern}.*?(?:{re.escape(NOTICES.end_of_memory)}|\Z)"
    rf"|{re.escape(NOTICES.end_of_memory)}|{_REQUEST.pattern}.*"
    r"|\[ctxpager: earlier pages that may be relevant.*?(?:(?<!\\)\[ctxpager: end of quoted pages\]|\Z)"
    r"|\[ctxpager: a tool result whose call is not shown.*"
    r"|\[ctxpager: (?:the context is|the messages that the summary replaces) [^\]]*\]"
    r"|\[ctxpager: (?:this message is from|the reply above) [^\]]*\]"
    rf"|{_IMAGE.pattern}|{re.escape(NOTICES.left_out)})",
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
    ends = next((index + 1 for index, part in enumerate(parts) if _REQUEST.search(part.text)), len(parts))
    for index, part in reversed(list(enumerate(parts))):
        if (index >= ends and holds_memory(parsed)) or (
            part.kind == "image" and index and _IMAGE.fullmatch(parts[index - 1].text)
        ):  # the latest request, which the view had moved here
            bare = format.without_part(bare, part)
        elif part.is_text and (text := _ADDITION.sub("", part.text)) != part.text:
            bare = format.with_text(bare, part, text) if text else format.without_part(bare, part)
    return bare if bare is message or parsed.results or format.content(bare) else None
