"""Storing a new message, less anything in it that has been dropped."""

from collections.abc import Container

from pager.formats.plain import encode, fingerprint
from pager.log import likeness, rows, tombstones, transitions
from pager.log.erase import erase_pieces
from pager.log.log import Log
from pager.log.rows import key
from pager.quoting import cited_pages
from pager.ranges import IdSequence, Ranges
from pager.records.message import Entry
from pager.records.view import Incoming


def append(log: Log, arrival: Incoming) -> int:
    """Put a message that has just been written at the end of the branch."""
    id = _store(log, arrival, log.state.path).id
    transitions.append(log.state, id)
    return id


def admit(log: Log, arrival: Incoming, before: IdSequence, taken: Container[int], newest: bool) -> int:
    """The id for a message of a history that follows `before`. Its other messages have the ids `taken`.

    It may be the id of a dropped message, even of one that the path holds at another place.
    """

    def is_free(entry: Entry) -> bool:
        return entry.id not in taken and not (newest and entry.role == "user" and entry.id in before)

    if not log.tombstones():
        return _store(log, arrival, before).id
    parsed = log.parse(arrival.message)
    tombstone = tombstones.find(log, parsed, arrival.digest, before, is_free, newest)
    if not tombstone:
        return _store(log, arrival, before).id
    if tombstone.digest == arrival.digest or likeness.is_variant(log, tombstone, parsed, rewordings=True):
        return tombstone.id
    entry = _store(log, arrival, before)  # as only a part of it was dropped, and the rest is new
    erase_pieces(log, entry, likeness.erased_pieces(tombstone, parsed))
    return entry.id


def vouch_for(log: Log, answer: str) -> None:
    """Note that a recall tool gave this answer after the last drop, so that it quotes nothing which was dropped."""
    if _needs_voucher(log, answer):
        log.transaction.put(_voucher(answer), b"")


def _store(log: Log, arrival: Incoming, before: IdSequence) -> Entry:
    """A recall tool's answer may have been on its way while the pages that it quotes were dropped."""
    entry = log.add(arrival, before)
    if log.state.erased and entry.results and log.transaction.get(key(rows.CITES, entry.id)) is not None:
        recalls = {page.call.id for page in log.pages(*entry.page_span) if page.kind == "recall" and page.call}
        parsed = log.parse(arrival.message)
        if outdated := {call for call in recalls if _needs_voucher(log, likeness.result_text(parsed, call))}:
            erase_pieces(log, entry, outdated)
    return log.entry(entry.id)


def _needs_voucher(log: Log, answer: str) -> bool:
    """Whether the answer names erased pages, and nobody has vouched for it yet."""
    erased = log.state.erased and log.state.erased & Ranges.covering(cited_pages(answer))
    return bool(erased) and log.transaction.get(_voucher(answer)) is None


def _voucher(answer: str) -> bytes:
    return rows.FRESH + fingerprint(encode(answer.strip()))
