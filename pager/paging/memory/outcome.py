"""The results of a newest step that was too large to show."""

from collections.abc import Iterator

from pager.paging.memory.draft import Draft
from pager.paging.story import bounded_pages
from pager.paging.text import quotations
from pager.quoting import notice
from pager.records.view import Section

_LABEL_TOKENS = 27
_MOST_MESSAGES = 200


def build(draft: Draft) -> Iterator[Section]:
    """The first and last pages of each result, then the second from each end, and so on."""
    log, room = draft.snapshot.log, draft.most // 3
    results = (entry for entry in log.entries(draft.kept.unshown_step[-_MOST_MESSAGES:]) if entry.results)
    pages = [page for entry in results for page in bounded_pages(log, entry.page_span)]
    last = {page.source: page.id for page in pages}
    chosen = []
    for page in sorted(pages, key=lambda page: min(page.id - page.source, last[page.source] - page.id + 0.5)):
        if page.kind in ("result", "recall") and page.tokens + _LABEL_TOKENS <= room:
            chosen.append(page)
            room -= page.tokens + _LABEL_TOKENS
    title = notice("your latest step was too large to show; it has run, and this is its outcome")
    yield Section(
        "outcome", title, tuple(quotations(sorted(chosen, key=lambda page: page.id), draft.snapshot.log, None))
    )
