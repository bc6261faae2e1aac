"""The agent's notes, and what others have written for it."""

from collections.abc import Iterator

from pager.paging.memory.draft import Draft
from pager.quoting import notice, quoted
from pager.records.view import EVERY_PAGE, Piece, Section

_REST = 150  # tokens that the notes must leave for the introduction and a stub


def build(draft: Draft) -> Iterator[Section]:
    overrides = draft.snapshot.overrides
    if draft.snapshot.counter.text(overrides.all_notes) < draft.most - _REST:
        yield section(overrides.notes, overrides.inherited)


def section(own: str, inherited: str) -> Section:
    pieces = (Piece(quoted(own)), Piece(quoted(inherited if own else inherited.lstrip("\n")), EVERY_PAGE))
    return Section("notes", notice("your notes"), tuple(piece for piece in pieces if piece.text))
