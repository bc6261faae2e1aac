"""Forks, handovers and hard deletion. Each runs its own transactions, as it spans a session and its descendants."""

from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from pager.checks import named, positive
from pager.engine import steering
from pager.engine.engine import Engine
from pager.engine.options import checked_budget, configure
from pager.engine.services import store_errors
from pager.engine.user_memory import UserMemory
from pager.errors import PagerError
from pager.log import owners, tables, transitions
from pager.log.erase import erase, erase_inherited
from pager.log.log import Log
from pager.quoting import ELSEWHERE, encodable
from pager.ranges import Ranges
from pager.records.message import Entry, Page
from pager.records.state import State


def drop(engine: Engine, ids: Ranges, tool: Any, first: Any, last: Any) -> list[int]:
    """One transaction for this session, then one for each session that descends from it."""
    if tool is not None and not (isinstance(tool, str) and tool):
        raise PagerError(f"tool must be a tool's name, not {named(tool)}")
    if (first is None) != (last is None):
        raise PagerError("a range needs both its first and its last message id")
    span = None if first is None else (positive("first", first), positive("last", last) + 1)
    if span and span[0] >= span[1]:
        raise PagerError(f"message {last} comes before message {first}")
    changed = engine.transact(partial(_drop, engine, ids, tool, span))
    # Descendants are told of all that was ever dropped, so that repeating a drop completes one that was cut short.
    _tell(engine, engine.transact(partial(_heirs, engine)))
    state = engine.transact(lambda: replace(engine.log.state))
    _recall_loans(engine, state, state.erased)
    return changed


def _tell(engine: Engine, waiting: list[tuple[str, Ranges]]) -> None:
    """Have these sessions, and their descendants, delete their copies of these pages."""
    seen = set()
    while waiting:
        if (news := waiting.pop()) not in seen and news[0] != engine.id:
            seen.add(news)
            other = engine.sibling(news[0])
            waiting += other.transact(partial(_drop_inherited, other, news[1]), must_exist=False)


def _recall_loans(engine: Engine, state: State, pages: Ranges | None) -> None:
    """Take these pages, or all, out of the user's memory, and out of the sessions that have quoted them from there."""
    if not state.config.user:
        return
    memory = UserMemory(engine.services, state.config)
    with store_errors():
        memory.forget(state.uid, pages)
        loans = list(memory.sayings.loans(state.uid, pages))
        by_borrower = groupby(sorted((borrower, ELSEWHERE + number) for _, number, borrower in loans), itemgetter(0))
        _tell(engine, [(borrower, Ranges.of(id for _, id in own)) for borrower, own in by_borrower])
        memory.sayings.settle(name for name, _, _ in loans)


def release(engine: Engine, state: State) -> None:
    """Undo what the user's other sessions have of this one. It comes before a deletion, which can then be repeated."""
    _recall_loans(engine, state, None)


def delete(engine: Engine) -> None:
    store, state = engine.services.store, engine.transact(lambda: replace(engine.log.state))
    _hand_over_children(engine)
    release(engine, state)
    engine.transact(lambda: store.remove(engine.log.transaction.space))
    if state.config.user:
        release(engine, state)  # another process may have added to the user's memory meanwhile
        with store_errors():
            owners.remove(store, state.config.user, engine.id)


def _drop(engine: Engine, ids: Ranges, tool: str | None, span: tuple[int, int] | None) -> list[int]:
    log, state = engine.log, engine.log.state
    head = Ranges.of(id for id, _ in state.head)
    for id in ids - head:
        if id >= state.next_id or not log.stored_ids(id, id + 1):
            raise PagerError(f"session {engine.id!r} has no message {id}")
    reasons = ["by id"] if ids else []
    if span:
        ids |= log.stored_ids(*span) | (head & Ranges.between(*span))
        reasons.append("by range")
    ids, pieces = ids - state.dropped, list[tuple[int, str]]()
    if tool:
        whole, pieces = _uses_of(log, tool)
        ids |= whole
        reasons.append(f"by tool ({engine.services.clean(encodable(tool))})")
    if not (ids or pieces):
        return []
    dropped = state.dropped
    gone = erase(log, set(ids), pieces)
    _forget(engine, gone, f"asked for {' and '.join(reasons)}")
    return list(ids | (state.dropped - dropped) | Ranges.of(page.message for page in gone))


def _forget(engine: Engine, gone: list[Page], reason: str) -> None:
    pages = Ranges.of(page.id for page in gone)
    engine.log.transaction.on_commit(lambda writer: engine.indexing.forget(writer, gone))
    engine.log.record("drop", pages, reason)


def _uses_of(log: Log, tool: str) -> tuple[Ranges, list[tuple[int, str]]]:
    """The messages that hold nothing but this tool's calls, and the (message, call id) pairs that share theirs."""
    whole, pieces = [], []
    for entry in log.entries(log.stored_ids()):
        pages = log.pages(*entry.page_span) if entry.calls or entry.results else []
        if own := [page.call.id for page in pages if page.call and page.call.tool == tool]:
            if entry.calls and len(own) == len([page for page in pages if page.call or page.text.strip()]):
                whole.append(entry.id)
            else:
                pieces += [
                    (entry.id, id) for id in {page.call.id for page in pages if page.call and page.text} & set(own)
                ]
        elif _is_stray_result_of(tool, log, entry, pages):
            whole.append(entry.id)
    return Ranges.of(whole), pieces


def _is_stray_result_of(tool: str, log: Log, entry: Entry, pages: list[Page]) -> bool:
    """A result that has no call may say which tool it is from."""
    if any(page.call for page in pages) or not any(page.text for page in pages):
        return False
    holders = (log.message(entry.id), tables.metadata(log, entry.id))
    return any(isinstance(holder, dict) and tool in (holder.get("name"), holder.get("tool_name")) for holder in holders)


def _heirs(engine: Engine) -> list[tuple[str, Ranges]]:
    """The sessions that may hold copies of this one's erased pages, each with those pages."""
    erased = engine.log.state.erased
    return [(id, erased) for id in tables.children(engine.log)] if erased else []


def _drop_inherited(child: Engine, pages: Ranges) -> list[tuple[str, Ranges]]:
    if not (child.log.state.parent or child.log.state.config.user):
        return []
    if gone := erase_inherited(child.log, pages):
        _forget(child, gone, "they quoted pages that another session dropped")
    return _heirs(child)


def descend(parent: Engine, child: Engine, budget: Any, takes_over: bool) -> None:
    """No page is copied. The parent notes its child first, so that no later drop can miss it."""
    budget = budget if budget is None else checked_budget(budget)

    def refuse_if_taken() -> None:
        if child.log.transaction.exists:
            raise PagerError(f"session {child.id!r} already exists")

    def note_child() -> tuple[State, str | None]:
        tables.add_child(parent.log, child.id)
        return replace(parent.log.state), steering.summary(parent)

    def create() -> None:
        refuse_if_taken()
        transitions.descend(child.log.state, parent.id, old, summary, takes_over)
        configure(child, budget=budget)

    child.transact(refuse_if_taken, must_exist=False)
    old, summary = parent.transact(note_child)
    child.transact(create, must_exist=False)
    child.own_policy = parent.own_policy


def _hand_over_children(engine: Engine) -> None:
    """Before a session is deleted its parent takes on its children, so that later drops still reach their copies."""
    parent, orphans = engine.transact(lambda: (engine.log.state.parent, tables.children(engine.log)))
    if not parent:
        return
    elder = engine.sibling(parent.id.decode("utf-8", "surrogatepass"))

    def adopt() -> None:
        if elder.log.state.uid == parent.uid:
            tables.remove_child(elder.log, engine.id)  # another session may come to have this name
            for id in orphans:
                tables.add_child(elder.log, id)

    elder.transact(adopt, must_exist=False)
