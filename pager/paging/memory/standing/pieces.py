"""What the parts of the standing have in common: their room, and their two kinds of piece."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, takewhile

from pager.paging.memory.draft import Draft
from pager.quoting import GAP, label, quoted
from pager.ranges import Ranges
from pager.records.message import Page
from pager.records.view import Piece

_CHARACTERS_A_TOKEN = 3.8
_LEAST_EXCERPT = 200  # characters; less of a text only misleads


def characters(draft: Draft, share: float) -> int:
    return int(share * draft.room * _CHARACTERS_A_TOKEN)


def is_cold(draft: Draft, pages: Sequence[Page]) -> bool:
    return pages[0].message in draft.cold and pages[0].message not in draft.snapshot.overrides.omitted


def fitting(sizes: Iterable[int], room: int) -> int:
    """How many of the first sizes there is room for."""
    return len(list(takewhile(lambda total: total <= room, accumulate(sizes))))


def line(text: str, pages: Iterable[int]) -> Piece:
    ids = Ranges.of(pages)
    return Piece(f"{quoted(text)}\n", ids, carried=ids)


def quotation(title: str, text: str, pages: Sequence[Page], room: int, carried: Iterable[int] = ()) -> Piece:
    """As much of a text as there is room for, and always where to find it. `carried` has its other sources."""
    text, first, last = _start(text, room), pages[0].id, pages[-1].id
    hot = Ranges.of(page.id for page in pages if page.text.strip() in text)
    sources = Ranges.of([first, *carried])
    heading, cites = label(first, last, title).rstrip(), Ranges.between(first, last + 1) | sources
    return Piece(f"{heading} {quoted(text).rstrip()}\n", cites, hot, carried=sources)


def _start(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    if room < _LEAST_EXCERPT:
        return "[…] left out for room"
    line_end = text.rfind("\n", room // 2, room)
    return f"{text[: room if line_end < 0 else line_end].rstrip()}\n{GAP}"
