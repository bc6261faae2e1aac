"""What the answers of the recall tools share: their size, their dates, and the record of what they quoted."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate

from pager.engine import search, users
from pager.engine.engine import Engine
from pager.errors import PagerError, StoreError
from pager.log import transitions
from pager.log.sayings import Saying
from pager.paging import elsewhere
from pager.paging.calendar import Calendar, DateLines, with_today
from pager.quoting import notice
from pager.ranges import Ranges
from pager.records.message import Page
from pager.tools.quotations import Quotation, quotations

HEADING_TOKENS = 20  # set aside for the heading of an answer, or the label of a summary
_TODAY_TOKENS = 12  # more for a heading that gives today's date
_MOST_BYTES = 15_000  # what MCP clients pass on whole (M8)


def fitting(engine: Engine, pages: Sequence[Page], in_a_row: bool, beside: str = "") -> list[Quotation]:
    """As many of the first pages as an answer has room for, and always one."""
    room = engine.run(Engine.answer_room) - engine.counter.text(beside)
    pages = pages[: _count([page.tokens for page in pages], room)]  # which spares labelling the others
    by_page: dict[int, Quotation] = {}
    for owner, readable in search.ancestry(engine):
        if own := [page for page in pages if page.id in readable]:
            labelled = owner.transact(partial(quotations, owner.log, own, readable, in_a_row))
            by_page |= {each.page.id: each for each in labelled}
    if not (found := [by_page[page.id] for page in pages if page.id in by_page]):
        raise PagerError("those pages have just been deleted")
    dates = DateLines()
    additions = [
        dates.before(each.day, each.page.text) + each.label + ("" if in_a_row else each.sequel) for each in found
    ]
    tokens = [each.page.tokens + engine.counter.text(text) for each, text in zip(found, additions, strict=True)]
    sizes = [len((each.text + each.sequel).encode()) for each in found]
    return found[
        : min(_count(tokens, room - HEADING_TOKENS - _TODAY_TOKENS), _count(sizes, _MOST_BYTES - len(beside.encode())))
    ]


def _count(sizes: Sequence[int], room: int) -> int:
    return max(1, bisect_right(list(accumulate(sizes)), room))


def text(engine: Engine, heading: str, found: Sequence[Quotation], *, with_sequels: bool) -> str:
    today, dates = engine.transact(lambda: Calendar(engine.log, engine.log.state).today), DateLines()
    quotes = (
        dates.before(each.day, each.page.text) + each.text + (each.sequel if with_sequels else "") for each in found
    )
    return f"{notice(with_today(heading, today, (each.day for each in found)))}\n{''.join(quotes)}"


def recollections(engine: Engine, sayings: Sequence[Saying]) -> str:
    """What the user said in other sessions, in half the room of an answer."""
    if not sayings:
        return ""
    room = engine.run(Engine.answer_room) // 2
    fitting = sayings[: _count([saying.tokens + elsewhere.LABEL_TOKENS for saying in sayings], room)]
    if not (lent := engine.run(users.borrowed, fitting)):
        return ""
    today = engine.transact(lambda: Calendar(engine.log, engine.log.state).today)
    heading = notice(with_today(elsewhere.TITLE, today, (each.day for each in lent)))
    return f"{heading}\n{''.join(piece.text for piece in elsewhere.pieces(lent))}"


def record(engine: Engine, found: Sequence[Quotation], reason: str) -> None:
    pages = [each.page for each in found]

    def note() -> None:
        engine.log.record("fault", Ranges.of(page.id for page in pages), reason)
        transitions.note_recall(engine.log.state, [page.id for page in pages if page.id >= engine.log.state.first_page])

    with suppress(StoreError):  # on a full disk the pages can still be read
        engine.transact(note)
