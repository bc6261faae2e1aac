"""Pages as a recall tool quotes them: each under its label, with what has replaced it and where its text goes on."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from pager.log.log import Log
from pager.paging.calendar import Calendar
from pager.paging.story import Story, story_since
from pager.paging.text import heading_of_run
from pager.quoting import ended, label, notice, page_range, quoted
from pager.ranges import Ranges
from pager.records.message import Page


class Quotation(NamedTuple):
    page: Page
    label: str
    sequel: str  # the notice of where its text goes on, if it does
    day: str | None

    @property
    def text(self) -> str:
        return self.label + ended(quoted(self.page.text))


def quotations(log: Log, pages: Sequence[Page], readable: Ranges, in_a_row: bool) -> list[Quotation]:
    """A fork is told of no change beyond its `readable` pages, as it has pages of its own under those ids."""
    later = Ranges.between(_last_message(log, readable) + 1, log.state.next_id)
    story = story_since(log, log.state.branch.without(later), pages)
    row = {page.id for page in pages if in_a_row}
    labels = (label(page.id, page.id, _heading(page, story, follows=page.id - 1 in row)) for page in pages)
    day = Calendar(log, log.state).day_of_page
    return [Quotation(page, text, _sequel(log, page), day(page.id)) for page, text in zip(pages, labels, strict=True)]


def _last_message(log: Log, pages: Ranges) -> int:
    last = log.pages(pages.spans[-1][1] - 1, pages.spans[-1][1])
    return last[0].message if last else log.state.next_id


def _heading(page: Page, story: Story, follows: bool) -> str:
    remarks, step = [heading_of_run([page], story.log, story)], story.step_of.get(page.id)
    if page.call and page.call.replaced and step and not (step.failed or step in story.files.undone):
        remarks.append(f"changed by this edit, {page_range(step.page, step.call_pages[-1].id)}")
    if page.id != page.source:
        remarks.append("continued" if follows else f"starts at p{page.source}")
    return "; ".join(remarks)


def _sequel(log: Log, page: Page) -> str:
    """The rest of a text, or of a call's arguments. Bisection spares reading all of a giant one."""

    def is_another(id: int) -> bool:
        return not any(_belong_together(page, other) for other in log.pages(id, id + 1))

    following = range(page.id + 1, log.entry(page.message).page_span[1])
    count = bisect_left(following, True, key=is_another)
    return notice(f"this goes on in {page_range(page.id + 1, page.id + count)}") + "\n" if count else ""


def _belong_together(page: Page, other: Page) -> bool:
    if page.call and other.call:
        return (page.call.id, page.kind == "call") == (other.call.id, other.kind == "call")
    return page.source == other.source
