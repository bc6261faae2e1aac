"""Storing a new message, less anything in it that has been dropped."""

from collections.abc import Container

from pager.formats import Parsed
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
    if _names_erased_pages(log, answer):
        log.transaction.put(_voucher(answer), b"")


def _store(log: Log, arrival: Incoming, before: IdSequence) -> Entry:
    """A recall tool's answer may have been on its way while the pages that it quotes were dropped."""
    entry = log.add(arrival, before)
    if log.state.erased and entry.results and log.transaction.get(key(rows.CITES, entry.id)) is not None:
        recalls = {page.call.id for page in log.pages(*entry.page_span) if page.kind == "recall" and page.call}
        if outdated := {call for call in recalls if _is_outdated(log, log.parse(arrival.message), call)}:
            erase_pieces(log, entry, outdated)
    return log.entry(entry.id)


def _is_outdated(log: Log, parsed: Parsed, call_id: str) -> bool:
    answer = likeness.result_text(parsed, call_id)
    return _names_erased_pages(log, answer) and log.transaction.get(_voucher(answer)) is None


def _names_erased_pages(log: Log, answer: str) -> bool:
    return bool(log.state.erased and log.state.erased & Ranges.covering(cited_pages(answer)))


def _voucher(answer: str) -> bytes:
    return rows.FRESH + fingerprint(encode(answer.strip()))
