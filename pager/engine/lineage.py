"""Starting a session from another: a fork for a sub-agent, or a handover to a successor. No page is copied."""

from typing import Any

from msgspec.structs import replace

from pager.checks import positive
from pager.engine import steering
from pager.engine.engine import Engine
from pager.engine.options import configure
from pager.errors import PagerError
from pager.formats.plain import fingerprint
from pager.log import transaction as rows
from pager.log.log import Log
from pager.log.transaction import end_of
from pager.records.quoting import page_range
from pager.records.state import Parent


def descend(parent: Engine, child: Engine, budget: Any, takes_over: bool) -> None:
    """Runs its own transactions. The parent notes its child first, so that no later drop can miss it."""
    budget = budget if budget is None else positive("budget", budget)

    def refuse_if_taken() -> None:
        if child.log.transaction.exists:
            raise PagerError(f"session {child.id!r} already exists")

    def note_child() -> Any:
        _adopt(parent.log, child.id)
        return replace(parent.log.state), parent.log.visible_pages(), steering.summary(parent)

    def create() -> None:
        refuse_if_taken()
        new = child.log.state
        new.config, new.factor = old.config, old.factor
        new.first_page = new.next_page = old.next_page
        new.erased = old.erased
        new.parent = Parent(parent.id.encode("utf-8", "surrogatepass"), old.uid, pages, old.next_journal)
        new.parent_summary = summary or (old.parent_summary if takes_over else "")
        new.notes, new.takes_over = old.notes * takes_over, takes_over
        configure(child, budget=budget)
        if new.parent_summary or takes_over:
            new.stale = f"the session starts from {page_range(1, max(1, old.next_page - 1))} of another"

    child.transact(refuse_if_taken, must_exist=False)
    old, pages, summary = parent.transact(note_child)
    child.transact(create, must_exist=False)
    child.own_policy = parent.own_policy


def children(log: Log) -> list[str]:
    return [id.decode("utf-8", "surrogatepass") for _, id in log.transaction.scan(rows.CHILD, end_of(rows.CHILD))]


def hand_over_children(engine: Engine) -> None:
    """Before a session is deleted its parent takes on its children, so that later drops still reach their copies."""
    parent, orphans = engine.transact(lambda: (engine.log.state.parent, children(engine.log)))
    if not parent:
        return
    elder = engine.sibling(parent.id.decode("utf-8", "surrogatepass"))

    def adopt() -> None:
        if elder.log.state.uid == parent.uid:
            elder.log.transaction.delete(_child_key(engine.id))  # another session may come to have this name
            for id in orphans:
                _adopt(elder.log, id)

    elder.transact(adopt, must_exist=False)


def _adopt(log: Log, child: str) -> None:
    log.transaction.put(_child_key(child), child.encode("utf-8", "surrogatepass"))


def _child_key(child: str) -> bytes:
    return rows.CHILD + fingerprint(child.encode("utf-8", "surrogatepass"))
