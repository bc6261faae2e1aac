"""From what a caller names to sets of pages and messages."""

import re
from collections.abc import Iterable
from typing import Any

from pager.checks import named, positive
from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.log.log import Log
from pager.quoting import page_range
from pager.ranges import Ranges

Pages = int | str | Iterable[int | str]  # 12, "p12", "p12-p40", "p3, p9-p12", or a list of them

_ADDRESS = re.compile(r"\W*(?:pages? ?|p)?(\d{1,12})(?:\s*(?:-|–|to|\.\.)\s*p?(\d{1,12}))?\b", re.IGNORECASE)


def address(page: object) -> tuple[int, int]:
    """The span of page ids that 12, "p12" or "p12-p40" names."""
    text = page if isinstance(page, str) else named(page) if isinstance(page, int) else ""
    if text.startswith("-") or not (found := _ADDRESS.match(text)):
        raise PagerError(f"{named(page)} is not a page or a range of pages, such as p12 or p12-p40")
    first, last = sorted((int(found[1]), int(found[2] or found[1])))
    return first, last + 1


def addressed(pages: Any) -> Ranges:
    items = pages if isinstance(pages, Iterable) and not isinstance(pages, str | bytes) else [pages]
    single = (part for item in items for part in (item.split(",") if isinstance(item, str) else [item]))
    return Ranges.covering(map(address, single))


def own_pages(engine: Engine, pages: Ranges) -> Ranges:
    """A range may run past the pages that exist, but each must hold some."""
    visible = engine.log.state.visible_pages
    for start, stop in pages.spans:
        if not Ranges.between(start, stop) & visible:
            raise PagerError(f"session {engine.id!r} has no page {page_range(start, stop - 1)} of its own")
    return pages & visible


def messages_of(log: Log, pages: Ranges) -> Ranges:
    ends = ((log.pages(start, start + 1)[0], log.pages(stop - 1, stop)[0]) for start, stop in pages.spans)
    return Ranges.covering((first.message, last.message + 1) for first, last in ends) & log.state.branch.as_set()


def message_ids(ids: Any) -> Ranges:
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise PagerError(f"ids must be a list of message ids, not {type(ids).__name__}")
    return Ranges.of(positive("a message id", id) for id in ids)


def named_ranges(pages: Ranges, most: int = 6) -> str:
    spans = pages.spans if len(pages.spans) <= most else [(pages.spans[0][0], pages.spans[-1][1])]
    return ", ".join(page_range(start, stop - 1) for start, stop in spans)
