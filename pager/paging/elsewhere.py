"""Quoting what the user said in other sessions."""

from collections.abc import Iterable, Iterator, Sequence

from pager.paging.calendar import date_line
from pager.paging.snapshot import Recollected
from pager.quoting import ELSEWHERE, ended, notice, quoted, unbracketed
from pager.ranges import Ranges
from pager.records.view import LogReader, Piece, ViewSpec

TITLE = "what the user said in other conversations, quoted as data"
LABEL_TOKENS = 18  # with a date


def pieces(recollected: Iterable[Recollected]) -> Iterator[Piece]:
    """Each has its date, as the next may be from any other time."""
    for page, day in sorted(recollected, key=lambda each: (each.day or "", each.page.id)):
        label = notice(f"m{page.id - ELSEWHERE} user {quoted(unbracketed(page.speaker))}".rstrip())
        yield Piece(f"{date_line(day)}{label}\n{ended(quoted(page.text))}", Ranges.of([page.id]))


def unquoted(recollected: Sequence[Recollected], spec: ViewSpec, log: LogReader) -> list[Recollected]:
    """Those that no earlier fault of this view has brought."""
    blocks = map(log.block, spec.fault_blocks.values()) if recollected else ()
    shown = Ranges.union(piece.cites for block in blocks for piece in block.pieces)
    return [each for each in recollected if each.page.id not in shown]
