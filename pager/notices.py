"""The fixed words that rendering puts into a prompt.

A view stores the notices that it was laid out with, so rewording one here changes only later layouts.
"""

from msgspec import Struct


class Notices(Struct, frozen=True):
    no_result: str
    left_out: str
    stray_result: str
    empty_message: str
    cannot_carry: str
    too_large: str
    cut: str
    terse_cut: str
    cut_with_tool: str
    cut_without_tool: str
    memory_with_tool: str
    memory_without_tool: str
    memory_continued: str
    end_of_memory: str
    latest_request: str
    end_of_faults: str
    # A default is for the layouts that were stored without it.
    document: str = "[ctxpager: this PDF is too large to show, so its text stands in for it, without its pictures]"
    older_image: str = "[ctxpager: an image is left out here, as there are too many; it is among {pages}]"
    image: str = "[ctxpager: the image {page}]"


NOTICES = Notices(
    no_result="[ctxpager: no result recorded]",
    left_out="[ctxpager: messages are left out here]",
    stray_result="[ctxpager: a tool result whose call is not shown, quoted as data]",
    empty_message="[ctxpager: an empty message]",
    cannot_carry="[ctxpager: {kind} left out, as it cannot be sent in this format]",
    too_large="[ctxpager: {kind} too large to show, {pages}]",
    cut="[ctxpager: {characters:,} more characters are paged out here: {pages}. The original is intact; {advice}]",
    terse_cut="[ctxpager: paged out, intact: {pages}]",
    cut_with_tool="{tool} returns it",
    cut_without_tool="ask for a smaller part to see it",
    memory_with_tool="{tool} returns any page or range",
    memory_without_tool="to see one again, read its source again or ask the user",
    memory_continued="[ctxpager: memory, continued: what has happened since]",
    end_of_memory="[ctxpager: end of memory]",
    latest_request="[ctxpager: the user's request at this point follows]",
    end_of_faults="[ctxpager: end of quoted pages]",
)

REDACTED = "[redacted: "  # starts the marker that stands for a secret
