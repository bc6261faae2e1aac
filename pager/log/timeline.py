"""Finding pages by when their messages were sent. A row marks each message that starts another hour."""

from itertools import pairwise

from msgspec.structs import replace

from pager.log import rows, transitions
from pager.log.log import Log
from pager.log.rows import key, number_of, pack, unpack
from pager.ranges import Ranges
from pager.records.message import Entry
from pager.records.view import pages_of

_HOUR = 3_600


def date(log: Log, entry: Entry, sent_at: float | None, announced: bool) -> None:
    """Give the messages their times in the order in which they were stored."""
    if sent_at is not None:
        log.put_entry(replace(entry, sent_at=sent_at, announced=announced))
    if (hour := None if sent_at is None else int(sent_at // _HOUR)) != log.state.hour:
        log.transaction.put(key(rows.HOUR, entry.id), pack([] if hour is None else [hour]))
        transitions.start_hour(log.state, hour)


def pages_between(log: Log, since: float, until: float) -> Ranges:
    """The pages of the branch's messages that were sent from `since` up to and including `until`."""
    marks = [(number_of(name), unpack(data, list[int])) for name, data in log.transaction.table(rows.HOUR)]
    branch, spans = log.state.branch.as_set(), list[tuple[int, int]]()
    for (first, hour), (stop, _) in pairwise([*marks, (log.state.next_id, [])]):
        if hour and since - _HOUR < (start := hour[0] * _HOUR) <= until:
            ids = branch & Ranges.between(first, stop)
            if not since <= start <= until - _HOUR:
                ids = Ranges.of(each.id for each in log.entries(ids) if since <= (each.sent_at or 0) <= until)
            spans += pages_of(ids, log).spans
    return Ranges.covering(spans)
