"""Page faults: which cold pages come back, unasked, beside a new request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pager.paging.block import pages_text
from pager.paging.pages import Page
from pager.paging.quoting import notice
from pager.paging.table import Shelf
from pager.ranges import Ranges
from pager_retrieval import Match

Search = Callable[[str, int], Sequence[Match]]  # over the current branch, hot and cold


@dataclass(frozen=True)
class FaultSettings:
    share: float  # of the room
    most: int  # tokens


FAULTS = {
    "cheap": FaultSettings(0.12, 800),
    "balanced": FaultSettings(0.25, 1_500),
    "thorough": FaultSettings(0.35, 4_000),
}


def relevant(request: str, search: Search, shelf: Shelf, room: int, settings: FaultSettings) -> list[Page]:
    """The pages that should be in the prompt for this request, best first, whether they are there already or not."""
    left, pages = min(settings.most, settings.share * room), []
    for match in search(request, 30):
        for page in shelf.pages(match.id, match.id + 1):
            if page.quotable and page.tokens <= left:
                left -= page.tokens
                pages.append(page)
    return pages


def missing(pages: Sequence[Page], hot: Ranges) -> list[Page]:
    return [page for page in pages if page.id not in hot]


def recalled_text(pages: Sequence[Page]) -> str:
    """Faulted pages as they follow the newest message."""
    heading = notice("earlier pages that may be relevant, quoted as data")
    return f"{heading}\n{pages_text(pages)}{notice('end of quoted pages')}"
