"""Read-ahead: an agent that has edited one place in a file tends to edit the next."""

from collections.abc import Sequence
from itertools import islice, takewhile

from pager.paging.settings import READ_AHEAD_SHARE
from pager.paging.snapshot import Snapshot
from pager.ranges import Ranges
from pager.records.message import Page
from pager.records.view import ViewSpec, blocks_of, hot_pages

_BEHIND, _AHEAD = 1, 5  # pages around the edited one
_NEW_MESSAGES = 16
_PAGES_SOUGHT = 500
_SURE = 3  # shared lines that place an edit; among such pages, the newest is the file as it stands


def read_ahead(snapshot: Snapshot) -> Sequence[Page]:
    pages, log, last = _around_new_edit(snapshot, snapshot.last), snapshot.log, snapshot.last
    hot = hot_pages(last, blocks_of(last, log), log, partly=True) if pages else Ranges()
    return [page for page in pages if page.id not in hot]


def _around_new_edit(snapshot: Snapshot, last: ViewSpec) -> Sequence[Page]:
    """The pages near the text that a call made since the `last` view has edited."""
    new = takewhile(
        lambda entry: entry.id > last.tail.last, snapshot.log.entries(islice(reversed(snapshot.live), _NEW_MESSAGES))
    )
    entry, file = next(((entry, call.file) for entry in new for call in entry.calls if call.writes), (None, ""))
    if entry is None or not last.tail:
        return ()
    start = entry.first_page
    own = snapshot.log.pages(start, min(entry.page_span[1], start + _AHEAD))
    edited = {key for page in own if page.call and page.call.file == file for key in page.lines.keys if key}
    pages = [
        page
        for page in snapshot.log.pages(max(1, start - _PAGES_SOUGHT), start)
        if page.call and page.call.file == file and page.editable and not (page.ends and page.id == page.source)
    ]
    shared = ((min(_SURE, len(edited.intersection(page.lines.keys))), index) for index, page in enumerate(pages))
    count, index = max(shared, default=(0, 0))
    near = pages[max(0, index - _BEHIND) : index + 1 + _AHEAD] if count else []
    near = [page for page in near if page.source == pages[index].source and page.quotable]
    if not near or near[0].message not in snapshot.branch or near[0].message in snapshot.overrides.omitted:
        return ()
    return near[: int(READ_AHEAD_SHARE * snapshot.room) // max(page.tokens for page in near)]
