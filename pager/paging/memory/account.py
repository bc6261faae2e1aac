"""The account: one story in the order of time that covers every cold page, in the conversation's own words."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from pager.paging.calendar import DateLines
from pager.paging.memory import findings, quotes, stubs, summaries
from pager.paging.memory.draft import Draft
from pager.paging.text import summary_piece
from pager.quoting import notice
from pager.ranges import Ranges
from pager.records.view import Piece, Section, pages_of

SINCE_THE_REQUEST = "account since the request"


def build(draft: Draft) -> Iterator[Section]:
    """Two sections, so that the open request can stand between them, at its own time."""
    log, request = draft.snapshot.log, draft.kept.spec.layout.inlined_request
    written = summaries.chosen(draft)
    summarised = Ranges.covering(span for summary in written for span in summary.pages.spans)
    told = quotes.chosen(draft, summarised)
    told += findings.chosen(draft, summarised | _cited(told))
    pieces = [*map(summary_piece, written), *told]

    # The open request is shown without any results that share its message.
    beside = [page for page in (draft.story.pages.get(request, ()) if request else ()) if page.call]
    results = Ranges.between(beside[0].id, beside[-1].id + 1) if beside else Ranges()
    gaps = _gaps((pages_of(draft.cold, log) | results) - summarised - _cited(told), draft)
    pieces += stubs.for_gaps(draft, gaps)
    pieces.sort(key=lambda piece: piece.cites.spans[0][0])

    turn = len(pieces)
    if request:
        first_page = beside[-1].id + 1 if beside else log.entry(request).first_page
        turn = bisect_left(pieces, first_page, key=lambda piece: piece.cites.spans[0][0])
    calendar, lines = draft.snapshot.calendar, DateLines()
    before = [*_date_of_task(draft, pieces), *calendar.dated(pieces[:turn], lines)]
    if request and (line := lines.before(calendar.day(log.entry(request)))):
        before.append(Piece(line))
    yield Section("account", "", tuple(before))
    yield Section(SINCE_THE_REQUEST, "", tuple(calendar.dated(pieces[turn:], lines)))


def _date_of_task(draft: Draft, pieces: Sequence[Piece]) -> Iterator[Piece]:
    calendar, task = draft.snapshot.calendar, draft.kept.spec.layout.task
    day = calendar.day(draft.snapshot.log.entry(task)) if task else None
    if day and not (pieces and calendar.day_of_page(pieces[0].cites.spans[0][0]) == day):
        yield Piece(notice(f"the message above is from {day}") + "\n")


def date_of_tail(draft: Draft) -> Iterator[Section]:
    """It ends the block, so that no date in a quote seems to hold for what follows."""
    calendar, tail = draft.snapshot.calendar, draft.kept.spec.tail
    if day := calendar.day(draft.snapshot.log.entry(next(iter(tail)))) if tail else calendar.today:
        text = f"the messages after this memory start on {day}" if tail else f"the newest message is from {day}"
        yield Section("date", "", (Piece(notice(text) + "\n"),))


def _cited(pieces: Sequence[Piece]) -> Ranges:
    return Ranges.covering(span for piece in pieces for span in piece.cites.spans)


def _gaps(pages: Ranges, draft: Draft) -> list[tuple[int, int]]:
    """Runs of these pages that nothing shown divides. Pages on other branches do not."""
    others = draft.snapshot.state.visible_pages - pages
    gaps: list[tuple[int, int]] = []
    for start, stop in pages.spans:
        if gaps and not others & Ranges.between(gaps[-1][1], start):
            start = gaps.pop()[0]
        gaps.append((start, stop))
    return gaps
