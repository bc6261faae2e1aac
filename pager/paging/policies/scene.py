"""Gathering what a policy sees at an eviction. Its size depends on the budget alone (invariant 8)."""

from collections.abc import Sequence

from pager.paging.policies.policy import Scene
from pager.paging.snapshot import Situation
from pager.ranges import Ranges
from pager.records.lines import Lines
from pager.records.message import Page
from pager.records.view import Recipe, Shelf

_PAGES_OF_A_MESSAGE = 160
_MESSAGE_TOKENS = 10  # so that a run of empty messages also reaches the horizon


def bounded_pages(shelf: Shelf, span: tuple[int, int]) -> Sequence[Page]:
    """The pages of a span, or only those at its two ends if it is huge."""
    start, stop = span
    if stop - start <= _PAGES_OF_A_MESSAGE:
        return shelf.pages(start, stop)
    half = _PAGES_OF_A_MESSAGE // 2
    return [*shelf.pages(start, start + half), *shelf.pages(stop - half, stop)]


def scene_of(s: Situation, recipe: Recipe, cold: Ranges, quoted: Ranges, resident: Ranges, room: int) -> Scene:
    """`cold` are the messages that `recipe` leaves out, and `quoted` the pages of theirs that are shown anyway."""
    pages = _within_horizon(s)
    kept = s.shelf.entries(filter(None, [*recipe.layout.kept, recipe.layout.folded]))
    older = (Ranges.covering(e.page_span for e in kept) | resident | Ranges.of(s.recalled)) - Ranges.of(pages)
    branch = s.branch.as_set()
    pages |= {page.id: page for span in older.spans for page in bounded_pages(s.shelf, span) if page.message in branch}

    candidates: list[Page] = []
    recent: list[Page] = []
    barred, shown_anyway = s.wishes.omitted & cold, set(quoted)
    whole = {*recipe.layout.kept, recipe.layout.folded, *recipe.tail} - recipe.clips.keys()
    for _, page in sorted(pages.items()):
        if page.quotable and not (barred.spans and page.message in barred):
            (recent if page.message in whole or page.id in shown_anyway else candidates).append(page)
    clipped = (
        part.text
        for id in recipe.clips
        for item in s.renderer.shown(id, recipe)
        for part in item.parsed.parts
        if part.kind in ("text", "result")
    )
    shown = [*(page.lines for page in recent), *map(Lines.of, clipped)]
    held = frozenset(key for lines in shown for key in lines.keys + lines.places)
    return Scene(candidates, recent, frozenset(resident).intersection(pages), s.recalled, room, held)


def _within_horizon(s: Situation) -> dict[int, Page]:
    pages: dict[int, Page] = {}
    left = s.settings.horizon * s.room
    for entry in s.shelf.entries(reversed(s.branch)):
        for page in bounded_pages(s.shelf, entry.page_span):
            pages[page.id] = page
            left -= page.tokens
        if (left := left - _MESSAGE_TOKENS) < 0:
            break
    return pages
