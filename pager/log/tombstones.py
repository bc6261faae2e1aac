"""Recognising a dropped message when it is sent again, in any wording and on any branch.

A tombstone is the entry of a message that has lost text to a drop. It keeps fingerprints of that text. The same words
may also be said anew, so a tombstone stands for at most one message of a history, and short words must follow what they
followed before.
"""

from collections.abc import Callable
from itertools import islice

from pager.formats import Parsed
from pager.log import likeness
from pager.log.branches import all_branches, branch_of
from pager.log.log import Log
from pager.ranges import IdSequence
from pager.records.groups import REACH
from pager.records.message import Entry

_DISTINCTIVE = 12  # characters; a shorter text, such as "yes", says nothing about which message it is


def _predecessor(log: Log, before: IdSequence) -> Entry | None:
    """What a message that follows `before` replies to. For a result that is its call, and not another result."""
    entries = log.entries(islice(reversed(before.without(log.state.hidden)), REACH))
    return next((entry for entry in entries if entry.role != "tool"), None)


def find(
    log: Log, parsed: Parsed, digest: bytes, before: IdSequence, is_free: Callable[[Entry], bool], newest: bool = False
) -> Entry | None:
    """The tombstone of a message that follows `before`. The `newest` request of a history has just been written."""
    index = log.tombstones()
    names = [digest, *sorted(likeness.identity(parsed))] if index else []
    candidates = [entry for name in names for entry in index.get(name, ()) if is_free(entry)]
    if not candidates:
        return None
    follows, branches = _predecessor(log, before), all_branches(log)
    for entry in candidates:
        branch = branch_of(entry.id, branches)
        if _are_alike(log, follows, _predecessor(log, branch.through(branch.before(entry.id)))):
            return entry
    if newest and parsed.role == "user":
        return None
    if parsed.results:
        return next((entry for entry in candidates if entry.digest == digest and _is_long(parsed)), None)
    return candidates[0] if is_distinctive(parsed) else None


def is_distinctive(parsed: Parsed) -> bool:
    """Whether its fingerprints alone identify a message. A result's is its call's id, which some servers use again."""
    return not parsed.results and _is_long(parsed)


def _is_long(parsed: Parsed) -> bool:
    return sum(len(part.text) for part in parsed.parts) >= _DISTINCTIVE


def _are_alike(log: Log, first: Entry | None, second: Entry | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.digest == second.digest or not _identity(log, first).isdisjoint(_identity(log, second))


def _identity(log: Log, entry: Entry) -> set[bytes]:
    if entry.id in log.state.dropped:
        return set(entry.erased)
    return likeness.identity(likeness.stored_message(log, entry)).union(entry.erased)
