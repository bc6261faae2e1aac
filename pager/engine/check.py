"""Verifying a stored session, and rebuilding what is derived from its log."""

from contextlib import suppress
from typing import Literal, NamedTuple

from pager.engine.indexing import Indexing
from pager.engine.services import Services, store_errors
from pager.errors import PagerError, StoreError
from pager.log import transitions
from pager.log.check import records
from pager.log.check.messages import Messages
from pager.log.check.survey import Problem, Survey
from pager.log.rows import SPACE_PREFIX
from pager.log.transaction import Conflict

Mode = Literal["verify", "repair", "rebuild"]

_ATTEMPTS = 3


class Finding(NamedTuple):
    session: str
    messages: int
    problems: list[Problem]
    repaired: bool = False  # the problems that are repairable have gone


def check(services: Services, id: str, mode: Mode = "verify") -> Finding:
    """Reads one snapshot, so the session may be in use. "rebuild" also replaces sound indexes and page tables."""
    with store_errors():
        for _ in range(_ATTEMPTS):
            with suppress(Conflict):
                return _check(services, id, mode)
    raise StoreError(f"session {id!r} keeps changing; repair it while it is idle")


def _check(services: Services, id: str, mode: Mode) -> Finding:
    store, space = services.store, SPACE_PREFIX + id
    with store.read(space) as reader:
        if not reader.scan(b"", b"\xff", limit=1):
            raise PagerError(f"there is no session {id!r}")
        survey = Survey(reader, space, services.counter)
        log = survey.log
        try:
            log.refresh()
        except StoreError:
            log.start_afresh()
        if not log.transaction.exists:
            return Finding(id, 0, [Problem("its state is missing or damaged; restore a backup, or delete it", False)])
        Messages(survey).check()
        log_stands = not any(problem.repairable for problem in survey.problems)
        table_stands = [log_stands, records.check_records(survey), records.check_page_table(survey)]
        index_stands = records.check_indexes(survey, Indexing(survey.snapshot, space, services.embeddings).index)
    due = mode == "rebuild" or (mode == "repair" and any(problem.repairable for problem in survey.problems))
    if not due or survey.misnumbered:
        problems = [Problem(text, repairable and not survey.misnumbered) for text, repairable in survey.problems]
        return Finding(id, survey.messages, problems)

    state, indexing = log.state, Indexing(store, space, services.embeddings)
    transitions.repair(state, rebuilds_page_table=mode == "rebuild" or not all(table_stands))
    if mode == "rebuild" or not (index_stands and log_stands):
        log.transaction.on_commit(indexing.index.reset)
    log.transaction.store = store
    log.transaction.commit()
    while indexing.words_step():
        pass
    return Finding(id, survey.messages, survey.problems, repaired=True)
