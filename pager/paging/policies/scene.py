"""Gathering what a policy sees at an eviction. Its size depends on the budget alone (invariant 8)."""

from collections.abc import Sequence

from pager.paging.policies.policy import Scene
from pager.paging.snapshot import Snapshot
from pager.ranges import Ranges
from pager.records.lines import Lines
from pager.records.message import Page
from pager.records.view import LogReader, ViewSpec

_PAGES_OF_A_MESSAGE = 160
_MESSAGE_TOKENS = 10  # so that a run of empty messages also reaches the horizon


def bounded_pages(log: LogReader, span: tuple[int, int]) -> Sequence[Page]:
    """The pages of a span, or only those at its two ends if it is huge."""
    start, stop = span
    if stop - start <= _PAGES_OF_A_MESSAGE:
        return log.pages(start, stop)
    half = _PAGES_OF_A_MESSAGE // 2
    return [*log.pages(start, start + half), *log.pages(stop - half, stop)]


def scene_of(snapshot: Snapshot, spec: ViewSpec, cold: Ranges, quoted: Ranges, resident: Ranges, room: int) -> Scene:
    """`cold` are the messages that `spec` leaves out, and `quoted` the pages of theirs that are shown anyway."""
    pages = _within_horizon(snapshot)
    kept = snapshot.log.entries(spec.layout.shown)
    older = (Ranges.covering(e.page_span for e in kept) | resident | Ranges.of(snapshot.state.recalled)) - Ranges.of(
        pages
    )
    branch = snapshot.branch.as_set()
    pages |= {
        page.id: page for span in older.spans for page in bounded_pages(snapshot.log, span) if page.message in branch
    }

    candidates: list[Page] = []
    recent: list[Page] = []
    barred, shown_anyway = snapshot.overrides.omitted & cold, set(quoted)
    whole = {*spec.layout.shown, *spec.tail} - spec.clips.keys()
    for _, page in sorted(pages.items()):
        if page.quotable and not (barred.spans and page.message in barred):
            (recent if page.message in whole or page.id in shown_anyway else candidates).append(page)
    clipped = (
        part.text
        for id in spec.clips
        for item in snapshot.renderer.shown(id, spec)
        for part in item.parsed.parts
        if part.kind in ("text", "result")
    )
    shown = [*(page.lines for page in recent), *map(Lines.of, clipped)]
    held = frozenset(key for lines in shown for key in lines.keys + lines.context_keys)
    return Scene(candidates, recent, frozenset(resident).intersection(pages), snapshot.state.recalled, room, held)


def _within_horizon(snapshot: Snapshot) -> dict[int, Page]:
    pages: dict[int, Page] = {}
    left = snapshot.settings.horizon * snapshot.room
    for entry in snapshot.log.entries(reversed(snapshot.branch)):
        for page in bounded_pages(snapshot.log, entry.page_span):
            pages[page.id] = page
            left -= page.tokens
        if (left := left - _MESSAGE_TOKENS) < 0:
            break
    return pages
