"""When each new message was sent: as the caller says, else as the history last announced, else when it arrived."""

import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import pairwise

from pager.log import timeline
from pager.log.log import Log
from pager.paging.story import bounded_pages
from pager.ranges import START, Ranges
from pager.records import dates
from pager.records.message import Entry
from pager.records.voices import in_result


def date_new_messages(log: Log, first: int, given: Mapping[int, float], *, are_fresh: bool = False) -> None:
    """Date the messages from the id `first` on. `given` has times by id. With `are_fresh`, all are just written.

    A history shows a reply only with the next request, perhaps weeks later, so a reply takes its request's time.
    """
    state, now = log.state, time.time()
    if not (new := list(log.entries(state.path.as_set() & Ranges.between(first, state.next_id)))):
        return
    is_live = are_fresh or _is_one_exchange(new) or _was_today(log, _before(log, new[0]), now)
    for entry in new:
        before = _before(log, entry)
        last, announced = (before.sent_at, before.announced) if before else (None, False)
        if entry.id in given:
            sent_at: float | None = given[entry.id]
            announced = False
        elif stated := _stated(log, entry):
            zone = stated.tzinfo or dates.zone(state.config.timezone)
            sent_at, announced = stated.replace(tzinfo=zone).timestamp(), True
        elif announced or given or (is_live and before and entry.role == "assistant" and not are_fresh):
            sent_at = last
        else:
            sent_at = now if is_live else None
        timeline.date(log, entry, sent_at, announced)


def _before(log: Log, entry: Entry) -> Entry | None:
    return None if (before := log.state.path.before(entry.id)) == START else log.entry(before)


def _is_one_exchange(new: Sequence[Entry]) -> bool:
    """If not, a history has arrived all at once, and nobody knows how old it is."""
    return not any(earlier.role != "assistant" == later.role for earlier, later in pairwise(new))


def _was_today(log: Log, entry: Entry | None, now: float) -> bool:
    zone = log.state.config.timezone
    return entry is not None and dates.day_of(entry.sent_at, zone) == dates.day_of(now, zone)


def _stated(log: Log, entry: Entry) -> datetime | None:
    """A tool's output says nothing of today, though a harness may add to it."""
    pages = bounded_pages(log, entry.page_span)
    spoken = next((page.text for page in pages if page.kind in ("user", "assistant")), "")
    if stamp := dates.stamp(spoken):
        return stamp.when
    told = ["".join(page.text for page in pages if page.kind in ("harness", "system", "turn-scoped"))]
    ends = (page.text for page in pages if page.kind == "result" and page.ends)
    told += (text for end in ends for author, text in in_result(end) if author == "harness")
    return dates.announcement("\n".join(told))
