"""Remarks on the date, for the messages that a paged view shows as messages."""

from collections.abc import Iterable

from pager.paging.snapshot import Snapshot
from pager.records.message import Entry
from pager.records.view import ViewSpec


def with_changes_of_date(snapshot: Snapshot, spec: ViewSpec, ids: Iterable[int]) -> ViewSpec:
    """A remark joins a message when it is first shown, and so costs no cache. The memory block dates the first one."""
    for entry in snapshot.log.entries(ids):
        if entry.role in ("user", "tool") and (text := _change(snapshot, spec, entry)):
            spec = spec.with_remark(entry.id, text)
    return spec


def _change(snapshot: Snapshot, spec: ViewSpec, entry: Entry) -> str:
    """Nothing can be added to the assistant's words, so the next message tells of a reply on another day."""
    day, told, reply = snapshot.calendar.day(entry), None, None
    for earlier in snapshot.log.entries(reversed(spec.tail.through(spec.tail.before(entry.id)))):
        told = snapshot.calendar.day(earlier)
        if earlier.role in ("user", "tool"):
            break
        reply = reply or told
    if not (day and told):  # a view that has given no date so far is not the worse for lacking this one
        return ""
    if reply and reply != told:
        return (
            f"the reply above and this message are from {day}"
            if reply == day
            else (f"the reply above is from {reply}, and this message from {day}")
        )
    return f"this message is from {day}" if day != told else ""
