"""Deleting messages for good, with everything derived from them. Only fingerprints stay, to refuse a resent copy."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace as changed
from itertools import islice, takewhile
from typing import Any

from msgspec.structs import replace

from pager.errors import MessageError, StoreError
from pager.formats import FORMATS, Part
from pager.formats.base import notice
from pager.formats.plain import replaced
from pager.log import head, likeness, tombstones
from pager.log import transaction as rows
from pager.log.likeness import WORDS
from pager.log.log import Log
from pager.log.transaction import end_of, key, number_of, unpack, unzipped
from pager.ranges import IdSequence, Ranges
from pager.records.message import Call, Entry, Page
from pager.records.quoting import one_line
from pager.records.state import Advice, own_notes, token
from pager.records.view import MemoryBlock, Stub, Summary

DELETED = notice("deleted")
_TURN = 512  # how many messages a turn's calls and results may span


def erase(log: Log, ids: Collection[int], pieces: Collection[tuple[int, str]] = ()) -> list[Page]:
    """Delete the messages `ids`, and single calls and results (message, call id). Returns the pages that have gone.

    Calls and results stay paired: a call takes its results along, and a result leaves a notice in its place.
    """
    state, erased_before = log.state, log.state.dropped | log.state.partly_dropped
    ids = set(ids) - head.erase(log, ids)
    whole = {id for entry in log.entries(i for i in ids if i not in state.dropped) for id in _turn_of(log, entry)}
    partly: dict[int, set[str]] = {}
    for id, call_id in pieces:
        partly.setdefault(id, set()).add(call_id)
    for entry in list(log.entries(whole)):
        for answer in _answers(log, entry):
            if answer.request:  # the user's words beside the results stay
                partly.setdefault(answer.id, set()).update(answer.results)
            else:
                whole.add(answer.id)
    answered = {answer.id for entry in log.entries(whole) for answer in _answers(log, entry)}
    for entry in list(log.entries(whole - answered)):
        if entry.results and _has_call(log, entry):
            whole.remove(entry.id)
            partly[entry.id] = {*entry.results, WORDS}
    gone = [page for entry in log.entries(sorted(whole)) for page in _remove(log, entry)]
    gone += [page for id in sorted(partly.keys() - whole) for page in erase_pieces(log, log.entry(id), partly[id])]
    gone += _erase_twins(log, ((state.dropped | state.partly_dropped) - erased_before) | Ranges.of(partly))
    gone += _erase_recalls(log, Ranges.of(page.id for page in gone))
    _erase_derived(log, gone)
    return gone


def erase_inherited(log: Log, pages: Ranges) -> list[Page]:
    """Delete this session's copies of pages that an ancestor has dropped."""
    state = log.state
    if not (pages := (pages & Ranges(((0, state.first_page),))) - state.erased):
        return []
    state.erased |= pages
    gone = _erase_recalls(log, pages)
    if gone or state.parent_summary:
        state.parent_summary = ""
        _erase_derived(log, gone)
    else:
        _withdraw_vouchers(log)
    return gone


def _erase_twins(log: Log, erased: Ranges) -> Iterator[Page]:
    """A message is stored again when it is sent on another branch, or after the caller has compacted it away.

    Two messages that the current history holds side by side are not twins: someone wrote the second.
    """
    state, branches = log.state, tombstones.all_branches(log)
    live = state.path.as_set() - state.removed_by_caller
    stored = Ranges.of(
        number_of(name) for name, _ in log.transaction.scan(rows.ENTRY, end_of(rows.ENTRY)) if state.branch_version
    )
    for entry in log.entries((stored if erased - live else stored - live) - state.dropped - erased):
        branch = tombstones.branch_of(entry.id, branches)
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


def _turn_of(log: Log, entry: Entry) -> Iterator[int]:
    """The message, and the item that it cannot be parted from if either is reasoning (R3)."""
    yield entry.id
    if entry.reasoning and entry.format == "responses":
        for later in log.entries(islice(_branch_of(log, entry).after(entry.id), _TURN)):
            yield from [later.id] * (later.role == "assistant" and later.id not in log.state.dropped)
            if not later.reasoning:
                break
    if entry.role == "assistant" and entry.format == "responses":
        before = log.entries(islice(reversed(_branch_of(log, entry).through(entry.id)), 1, _TURN))
        yield from (e.id for e in takewhile(lambda e: e.reasoning and e.id not in log.state.dropped, before))


def _branch_of(log: Log, entry: Entry) -> IdSequence:
    on_path = entry.id in log.state.path
    return log.state.path if on_path else tombstones.branch_of(entry.id, tombstones.all_branches(log))


def _answers(log: Log, entry: Entry) -> Iterator[Entry]:
    waiting = {call.id for call in entry.calls}
    for later in log.entries(islice(_branch_of(log, entry).after(entry.id), _TURN if waiting else 0)):
        waiting -= {call.id for call in later.calls}
        if waiting.intersection(later.results):
            waiting.difference_update(later.results)
            yield later
        if not waiting:
            return


def _has_call(log: Log, entry: Entry) -> bool:
    before = log.entries(islice(reversed(_branch_of(log, entry).through(entry.id)), _TURN))
    return any(call.id in entry.results for earlier in before for call in earlier.calls)


def _remove(log: Log, entry: Entry) -> Sequence[Page]:
    pages = log.pages(*entry.page_span)
    try:
        parsed = likeness.stored_message(log, entry)
        erased = entry.erased + likeness.fingerprints(parsed, likeness.pieces(parsed))
    except (StoreError, MessageError):  # dropping it is the way to be rid of a damaged message
        erased = entry.erased
    _delete_rows(log, rows.PAGES, *entry.page_span)
    for table in (rows.MESSAGE, rows.REQUEST, rows.ANCHOR, rows.CITES, rows.VARIANT, rows.METADATA):
        _delete_rows(log, table, entry.id, entry.id + 1)
    log.put_entry(replace(entry, calls=(), results=(), failed=(), request=False, erased=erased))
    log.state.dropped |= Ranges.of([entry.id])
    return pages


def _delete_rows(log: Log, table: bytes, start: int, stop: int) -> None:
    for name, _ in log.transaction.scan(key(table, start), key(table, stop)):
        log.transaction.delete(name)


def erase_pieces(log: Log, entry: Entry, call_ids: Collection[str]) -> list[Page]:
    """Put a notice in place of these results, and take out these calls' arguments. WORDS names all the rest."""
    format, message = FORMATS[entry.format], log.message(entry.id)
    parsed = format.parse(message)
    parts = [part for part in parsed.parts if one_line(part.call, 256) in call_ids]
    erased = tuple(dict.fromkeys(entry.erased + likeness.fingerprints(parsed, call_ids)))
    for part in (part for part in parts if part.place):
        is_text = part.kind in ("text", "result")
        message = replaced(message, part.place, DELETED if is_text else format.text_block(DELETED))
    calls = tuple(Call(call.id, call.tool) if call.id in call_ids else call for call in entry.calls)
    if calls:
        message = _without_arguments(message, {part.call for part in parts})
    elif parts and not any(part.place for part in parts) and format.turns_span_messages:  # a result of its own shape
        call = {"type": message["type"].removesuffix("_output")}
        message = format.result(call, parts[0].call, DELETED) or message | {"output": {"type": "computer_screenshot"}}
    pages = log.pages(*entry.page_span)
    gone = [page for page in pages if page.text and _is_piece(page, call_ids, parts)]
    ids = {page.id for page in gone}
    log.put_pages([changed(page, text="", tokens=0, call=None) if page.id in ids else page for page in pages])
    log.put_message(entry.id, message)
    request = entry.request and WORDS not in call_ids
    log.put_entry(replace(entry, tokens=log.count(message), calls=calls, request=request, erased=erased))
    for table in (rows.VARIANT, rows.METADATA):
        _delete_rows(log, table, entry.id, entry.id + 1)
    log.state.partly_dropped |= Ranges.of([entry.id])
    log.state.erased |= Ranges.of(ids)
    return gone


def _is_piece(page: Page, call_ids: Collection[str], parts: Sequence[Part]) -> bool:
    if page.call:
        return page.call.id in call_ids
    if page.kind == "result":  # of a call that the log lacks
        return any(page.text in part.text for part in parts)
    return WORDS in call_ids


def _without_arguments(value: Any, call_ids: Collection[str], chosen: bool = False) -> Any:
    if isinstance(value, list):
        return [_without_arguments(item, call_ids) for item in value]
    if not isinstance(value, dict):
        return value
    chosen = chosen or str(value.get("id")) in call_ids
    blank = {name: "{}" if isinstance(value.get(name), str) else {} for name in ("arguments", "input") if chosen}
    return {
        name: blank[name] if name in blank else _without_arguments(v, call_ids, chosen) for name, v in value.items()
    }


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


def _withdraw_vouchers(log: Log) -> None:
    for name, _ in log.transaction.scan(rows.FRESH, end_of(rows.FRESH)):
        log.transaction.delete(name)


def _erase_derived(log: Log, gone: Sequence[Page]) -> None:
    pages, state = Ranges.of(page.id for page in gone), log.state
    text = "\n".join(f"{page.text}\n{page.call.target if page.call else ''}" for page in gone)
    state.erased |= pages
    _withdraw_vouchers(log)
    _erase_summaries(log, pages)
    for _, data in log.transaction.scan(rows.MEMORY, end_of(rows.MEMORY)):
        memory = unpack(unzipped(data), MemoryBlock)
        stubs = tuple(
            Stub(stub.first_page, stub.last_page, "")
            if Ranges(((stub.first_page, stub.last_page + 1),)) & pages
            else stub
            for stub in memory.stubs
        )
        excerpts = tuple(excerpt for excerpt in memory.excerpts if excerpt.page not in pages)
        names = tuple(name for name in memory.names if name not in text)
        notes = own_notes(memory.notes)
        if (cleaned := replace(memory, stubs=stubs, excerpts=excerpts, names=names, notes=notes)) != memory:
            log.put_block(cleaned)
    state.pinned, state.restored = state.pinned - pages, state.restored - pages
    state.advice, state.proposal = Advice(state.advice.pinned - pages), None
    state.edits = {
        id: digest for id, digest in state.edits.items() if log.transaction.get(key(rows.VARIANT, id, digest))
    }
    state.erase_token, state.paged, state.stale = token(), True, "messages were dropped"
    log.reshape(state.path, state.stale)


def _erase_summaries(log: Log, pages: Ranges) -> None:
    """The placeholders that were nested in a deleted one take its place."""
    state = log.state
    if pages and pages.spans[0][0] < state.summary_below:
        state.summary = ""
    summaries = [unpack(data, Summary) for _, data in log.transaction.scan(rows.SUMMARY, end_of(rows.SUMMARY))]
    gone = {summary.id for summary in summaries if summary.pages & pages}
    state.placeholders = {id: messages for id, messages in state.placeholders.items() if id not in gone}
    for summary in summaries:
        if summary.id in gone:
            log.transaction.delete(key(rows.SUMMARY, summary.id))
        elif summary.nested_in in gone:
            log.put_summary(replace(summary, active=summary.deactivated is None, nested_in=None))
