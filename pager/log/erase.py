"""Deleting messages for good, with everything derived from them. Only fingerprints stay, to refuse a resent copy."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace as changed

from msgspec.structs import replace

from pager.errors import MessageError, StoreError
from pager.formats import FORMATS, Part
from pager.log import head, likeness, rows, tombstones, transitions
from pager.log.branches import all_branches, branch_of
from pager.log.likeness import WORDS
from pager.log.log import Log
from pager.log.rows import end_of, key, number_of, unpack
from pager.log.views import stored_variants
from pager.quoting import ELSEWHERE, notice
from pager.ranges import IdSequence, Ranges
from pager.records.groups import answers, calls_answered, with_reasoning
from pager.records.message import Call, Entry, Page, call_key
from pager.records.view import Piece, Section

DELETED = notice("deleted")
_ROWS_OF_A_MESSAGE = (
    rows.MESSAGE,
    rows.REQUEST,
    rows.RULE,
    rows.CORRECTION,
    rows.ANCHOR,
    rows.CITES,
    rows.VARIANT,
    rows.METADATA,
)


def erase(log: Log, ids: Collection[int], pieces: Collection[tuple[int, str]] = ()) -> list[Page]:
    """Delete the messages `ids`, and single calls and results (message, call id). Returns the pages that have gone.

    Calls and results stay paired: a call takes its results along, and a result leaves a notice in its place.
    """
    state, erased_before = log.state, log.state.dropped | log.state.partly_dropped
    ids = set(ids) - head.erase(log, ids)
    whole = {
        id
        for entry in log.entries(id for id in ids if id not in state.dropped)
        for id in with_reasoning(log, _branch_of(log, entry), entry)
    } - set(state.dropped)
    partly: dict[int, set[str]] = {}
    for id, call_id in pieces:
        partly.setdefault(id, set()).add(call_id)
    for entry in list(log.entries(whole)):
        for answer in answers(log, _branch_of(log, entry), entry):
            if answer.request:  # the user's words beside the results stay
                partly.setdefault(answer.id, set()).update(answer.results)
            else:
                whole.add(answer.id)
    answered = {answer.id for entry in log.entries(whole) for answer in answers(log, _branch_of(log, entry), entry)}
    for entry in list(log.entries(whole - answered)):
        if entry.results and calls_answered(log, _branch_of(log, entry).through(entry.id), entry.results):
            whole.remove(entry.id)
            partly[entry.id] = {*entry.results, WORDS}
    gone = [page for entry in log.entries(sorted(whole)) for page in _remove(log, entry)]
    gone += [page for id in sorted(partly.keys() - whole) for page in erase_pieces(log, log.entry(id), partly[id])]
    gone += _erase_twins(log, ((state.dropped | state.partly_dropped) - erased_before) | Ranges.of(partly))
    gone += _erase_recalls(log, Ranges.of(page.id for page in gone))
    _erase_derived(log, gone, Ranges())
    return gone


def erase_inherited(log: Log, pages: Ranges) -> list[Page]:
    """Delete this session's copies of pages that an ancestor, or another session of its user, has dropped."""
    state = log.state
    if not (pages := pages - Ranges.between(state.first_page, ELSEWHERE) - state.erased):
        return []
    transitions.erase_pages(state, pages)
    log.transaction.delete_range(rows.FRESH, end_of(rows.FRESH))
    gone = _erase_recalls(log, pages)
    if gone or state.parent_summary or pages.spans[-1][1] > ELSEWHERE:
        _erase_derived(log, gone, pages)
    return gone


def _erase_twins(log: Log, erased: Ranges) -> Iterator[Page]:
    """A message is stored again when it is sent on another branch, or after the caller has compacted it away.

    Two messages that the current history holds side by side are not twins: someone wrote the second.
    """
    state, branches = log.state, all_branches(log)
    live = state.path.as_set() - state.removed_by_caller
    stored = Ranges.of(
        number_of(name) for name, _ in log.transaction.scan(rows.ENTRY, end_of(rows.ENTRY)) if state.branch_version
    )
    for entry in log.entries((stored if erased - live else stored - live) - state.dropped - erased):
        branch = branch_of(entry.id, branches)
        twins = erased - live if entry.id in live else erased
        yield from _erase_if_twin(log, entry, branch.through(branch.before(entry.id)), twins)


def _erase_if_twin(log: Log, entry: Entry, before: IdSequence, twins: Ranges) -> Sequence[Page]:
    try:
        parsed = likeness.stored_message(log, entry)
    except (StoreError, MessageError):  # a damaged message must not keep others from being dropped
        return []
    if not (twin := tombstones.find(log, parsed, entry.digest, before, lambda other: other.id in twins)):
        return []
    if twin.id in log.state.dropped and likeness.is_variant(log, twin, parsed, rewordings=True):
        return _remove(log, entry)
    return erase_pieces(log, entry, likeness.erased_pieces(twin, parsed))


def _branch_of(log: Log, entry: Entry) -> IdSequence:
    on_path = entry.id in log.state.path
    return log.state.path if on_path else branch_of(entry.id, all_branches(log))


def _remove(log: Log, entry: Entry) -> Sequence[Page]:
    pages = log.pages(*entry.page_span)
    try:
        parsed = likeness.stored_message(log, entry)
        erased = entry.erased + likeness.fingerprints(parsed, likeness.pieces(parsed))
    except (StoreError, MessageError):  # dropping it is the way to be rid of a damaged message
        erased = entry.erased
    log.transaction.delete_range(*(key(rows.PAGES, id) for id in entry.page_span))
    for table in _ROWS_OF_A_MESSAGE:
        log.transaction.delete_range(key(table, entry.id), key(table, entry.id + 1))
    log.put_entry(replace(entry, calls=(), results=(), failed=(), request=False, erased=erased))
    transitions.drop_message(log.state, entry.id)
    return pages


def erase_pieces(log: Log, entry: Entry, call_ids: Collection[str]) -> list[Page]:
    """Put a notice in place of these results, and take out these calls' arguments. WORDS names all the rest."""
    format, message = FORMATS[entry.format], log.message(entry.id)
    parsed = format.parse(message)
    parts = [part for part in parsed.parts if call_key(part.call) in call_ids]
    erased = tuple(dict.fromkeys(entry.erased + likeness.fingerprints(parsed, call_ids)))
    message = format.erased(message, parts, DELETED)
    calls = tuple(Call(call.id, call.tool) if call.id in call_ids else call for call in entry.calls)
    pages = log.pages(*entry.page_span)
    gone = [page for page in pages if page.text and _is_piece(page, call_ids, parts)]
    ids = {page.id for page in gone}
    log.put_pages(
        [changed(page, text="", tokens=0, call=None, speaker="") if page.id in ids else page for page in pages]
    )
    log.put_message(entry.id, message)
    request = entry.request and WORDS not in call_ids
    tokens = format.count(message, log.counter)
    log.put_entry(replace(entry, tokens=tokens, calls=calls, request=request, erased=erased))
    for table in (rows.VARIANT, rows.METADATA):
        log.transaction.delete_range(key(table, entry.id), key(table, entry.id + 1))
    transitions.erase_pieces(log.state, entry.id)
    transitions.erase_pages(log.state, Ranges.of(ids))
    return gone


def _is_piece(page: Page, call_ids: Collection[str], parts: Sequence[Part]) -> bool:
    if page.call:
        return page.call.id in call_ids
    if page.kind == "result":  # of a call that the log lacks
        return any(page.text in part.text for part in parts)
    return WORDS in call_ids


def _erase_recalls(log: Log, pages: Ranges) -> list[Page]:
    """A recall tool's answer is a copy of the pages that it quotes, and a later answer may quote it in turn."""
    gone: list[Page] = []
    for name, data in log.transaction.scan(rows.CITES, end_of(rows.CITES)):
        if unpack(data, Ranges) & pages:
            entry = log.entry(number_of(name))
            recalls = {page.call.id for page in log.pages(*entry.page_span) if page.kind == "recall" and page.call}
            log.transaction.delete(name)
            gone += (copies := erase_pieces(log, entry, recalls))
            pages |= Ranges.of(page.id for page in copies)
    return gone


def _erase_derived(log: Log, gone: Sequence[Page], inherited: Ranges) -> None:
    pages, state = Ranges.of(page.id for page in gone) | inherited, log.state
    text = "\n".join(f"{page.text}\n{page.call.target if page.call else ''}" for page in gone)

    def cleaned(section: Section, piece: Piece) -> Piece | None:
        """A piece that cites nothing may still be a copy."""
        if not (piece.cites & pages if piece.cites else piece.text.strip() in text):
            return piece
        return Piece(piece.remainder) if piece.remainder else None

    transitions.erase_pages(state, pages)
    log.transaction.delete_range(rows.FRESH, end_of(rows.FRESH))
    for _, data in log.transaction.table(rows.MEMORY):
        block = log.read_block(data)
        if (edited := block.edited(cleaned)) != block:
            log.put_block(edited)
    _erase_summaries(log, pages - inherited)
    transitions.forget_erased(state, pages, stored_variants(log, state.edits))
    log.rebranch(state.path)


def _erase_summaries(log: Log, pages: Ranges) -> None:
    """The placeholders that were nested in a deleted one take its place."""
    summaries = log.stored_summaries()
    gone = {summary.id for summary in summaries if summary.pages & pages}
    transitions.forget_placeholders(log.state, gone)
    for summary in summaries:
        if summary.id in gone:
            log.transaction.delete(key(rows.SUMMARY, summary.id))
        elif summary.nested_in in gone:
            log.put_summary(replace(summary, active=summary.deactivated is None, nested_in=None))
