"""The page table, the search indexes, and the records that are not derived from messages."""

from collections.abc import Callable
from functools import partial

from pager.formats.plain import fingerprint
from pager.log import rows, transitions
from pager.log.branches import Branch
from pager.log.check.survey import Survey
from pager.log.rows import if_sound, number_of, unpack, unpack_json, unzipped
from pager.ranges import Ranges
from pager.records.state import EventRecord
from pager.records.tally import TallyRecord
from pager.records.view import MemoryBlock, Summary, ViewSpec
from pager_backends import BackendError
from pager_retrieval import Index

_VECTORS_AT_ONCE = 20_000

# A damaged row of these tables cannot be made again, but the session works without it.
_EXPENDABLE: dict[bytes, tuple[str, Callable[[bytes], object]]] = {
    rows.BRANCH: ("the record of an abandoned branch", partial(unpack, type=Branch)),
    rows.EVENT: ("an event", partial(unpack, type=EventRecord)),
    rows.HOUR: ("a record of when messages were sent", partial(unpack, type=list[int])),
    rows.JOURNAL: ("an entry of the journal", partial(unpack, type=tuple[float, str, str])),
    rows.METADATA: ("a message's metadata", lambda data: [unpack_json(data)]),  # which may be null
    rows.SUMMARY: ("a summary", partial(unpack, type=Summary)),
    rows.TALLY: ("a record of usage", partial(unpack, type=TallyRecord)),
    rows.VARIANT: ("a rewording of a message", unpack_json),
}


def check_records(survey: Survey) -> bool:
    """True if the page table can stand."""
    state, stands = survey.log.state, True
    for table, (what, read) in _EXPENDABLE.items():
        for name, data in survey.table(table):
            if if_sound(read, data) is None:
                survey.found(f"{what} is damaged, and a repair removes it")
                survey.log.transaction.delete(name)
                stands = stands and table in (rows.EVENT, rows.TALLY)
                if table == rows.SUMMARY:
                    transitions.forget_placeholders(state, [number_of(name)])
    texts = set()
    for name, data in survey.table(rows.TEXT):
        if fingerprint(if_sound(unzipped, data) or b"") == name[1:]:
            texts.add(name[1:])
        else:
            survey.found("a system text or a list of tools is damaged, and a repair removes it")
            survey.log.transaction.delete(name)
    for id, name in state.head:
        if name not in texts:
            survey.found(f"system message {id} is lost; a repair removes it, and `fit` stores it again")
    transitions.set_head(state, ((id, name) for id, name in state.head if name in texts))
    return stands


def check_page_table(survey: Survey) -> bool:
    """True if the current one is whole. Those of past turns are history, and cannot be made again."""
    state, transaction, blocks = survey.log.state, survey.log.transaction, set()
    for name, data in survey.table(rows.MEMORY):
        block = if_sound(unpack, if_sound(unzipped, data), MemoryBlock)
        if block and block.number == number_of(name):
            blocks.add(block.number)
        else:
            survey.found(f"part {number_of(name)} of the page table is damaged")
            transaction.delete(name)

    def is_whole(spec: ViewSpec) -> bool:
        has_notices = not spec.notices or transaction.get(rows.TEXT + spec.notices) is not None
        return has_notices and blocks.issuperset([*spec.layout.blocks, *spec.fault_blocks.values()])

    lost = []
    for name, data in survey.table(rows.TURN):
        spec = if_sound(unpack, data, ViewSpec)
        if not (spec and is_whole(spec)):
            lost.append(number_of(name))
            transaction.delete(name)
    for start, stop in Ranges.of(lost).spans:
        turns = f"turn {start}" if stop == start + 1 else f"turns {start} to {stop - 1}"
        survey.found(f"the record of {turns} is damaged, and a repair removes it")
    if state.view and not is_whole(state.view):
        survey.found("the page table is incomplete")
        return False
    return True


def check_indexes(survey: Survey, index: Index) -> bool:
    """True if they are whole, as far as they go. Pages that wait to be indexed are no fault."""
    next_page, start = survey.log.state.next_page, 0
    try:
        index.verify()
        while ids := survey.reader.vectors(start, _VECTORS_AT_ONCE)[0]:
            if ids != sorted(set(ids)) or ids[0] < start:
                raise ValueError("the ids do not rise")
            start = ids[-1] + 1
        sound = max(start - 1, *index.pending()) < next_page
    except Exception as error:  # damaged arrays fail in many ways
        if isinstance(error, BackendError):
            survey.reader.get(rows.STATE)  # raises if it is the store that has failed
        sound = False
    if not sound:
        survey.found("the search index is damaged")
    return sound
