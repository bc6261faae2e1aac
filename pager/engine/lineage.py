"""Starting a session from another: a fork for a sub-agent, or a handover to a successor. No page is copied."""

from typing import Any

from msgspec.structs import replace

from pager.checks import positive
from pager.engine import steering
from pager.engine.engine import Engine
from pager.engine.options import configure
from pager.errors import PagerError
from pager.log import tables, transitions


def descend(parent: Engine, child: Engine, budget: Any, takes_over: bool) -> None:
    """Runs its own transactions. The parent notes its child first, so that no later drop can miss it."""
    budget = budget if budget is None else positive("budget", budget)

    def refuse_if_taken() -> None:
        if child.log.transaction.exists:
            raise PagerError(f"session {child.id!r} already exists")

    def note_child() -> Any:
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


def hand_over_children(engine: Engine) -> None:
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
