"""Which pages are hot. It is read off a view's own messages, so it holds whatever has cut or reworded them."""

from collections.abc import Iterator, Sequence

from pager.formats import Parsed
from pager.quoting import encodable, quoted
from pager.ranges import Ranges
from pager.records.message import Page
from pager.records.plan import Plan
from pager.records.split import texts_of
from pager.records.view import EVERY_PAGE, LogReader, Piece, pages_in


def hot_pages(plan: Plan, log: LogReader, among: Ranges = EVERY_PAGE) -> Ranges:
    """Those of these pages whose whole text is in the view. A memory block may leave out a tool's line numbers."""
    spans: list[tuple[int, int]] = []
    for piece in (piece for block in plan.blocks for piece in block.pieces if piece.hot):
        pages = pages_in(piece.hot & among, log)
        spans += [(page.id, page.id + 1) for page in pages if piece.quotes or piece.image or _is_quoted(page, piece)]
    for item in plan.items:
        for entry in log.entries(item.entries):
            if item.digest == entry.digest:
                spans.append(entry.page_span)
            else:
                pages = pages_in(Ranges.between(*entry.page_span) & among, log)
                spans += [(page.id, page.id + 1) for page in _shown_in(item.parsed, pages)]
            spans += [(id, id + 1) for id in plan.spec.faults.get(entry.id, ())]
    return Ranges.covering(spans) & among


def _shown_in(message: Parsed, pages: Sequence[Page]) -> Iterator[Page]:
    """Thinking is compared only with thinking, as a page of it may have no text to look for."""
    texts = [(part.kind == "thinking", text) for part in message.parts if pages for _, text in texts_of(part)]
    for page in pages:
        if any(_holds(text, page.text) for is_thinking, text in texts if is_thinking == (page.kind == "thinking")):
            yield page


def _is_quoted(page: Page, piece: Piece) -> bool:
    """A piece names the pages that it means to show whole, but it may have been reworded or divided since."""
    return _holds(piece.text, page.text) or _holds(piece.text, "".join(page.lines.texts))


def _holds(text: str, words: str) -> bool:
    return any(wording.strip() in text for wording in (words, encodable(words))) or quoted(words).strip() in text
