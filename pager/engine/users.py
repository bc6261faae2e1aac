"""Owners of sessions, and their memories. Each function runs its own transactions, as it spans several sessions."""

from collections.abc import Callable, Sequence
from functools import partial

from pager.engine.engine import Engine
from pager.engine.periods import Period
from pager.engine.services import store_errors
from pager.log import owners, tables
from pager.log.sayings import Saying
from pager.paging.snapshot import Recollected
from pager.records.dates import day_of


def start_memory(engine: Engine) -> None:
    """The first session that asks for a user's memory has all their earlier ones copied into it."""
    config, memory = engine.log.state.config, engine.user_memory
    if not (memory and config.user):
        return
    with store_errors():
        if config.user_memory and not memory.sayings.is_complete():
            memory.sayings.start(is_complete=False)
            for id in owners.sessions_of(engine.services.store, config.user):
                engine.sibling(id).share_with_user()
            memory.sayings.start(is_complete=True)
    engine.share_with_user()


def said_elsewhere(
    engine: Engine, query: str, limit: int, exact: bool = False, period: Period | None = None
) -> list[Saying]:
    """Nothing, unless the session has asked for its user's memory."""

    def search() -> list[Saying]:
        state, memory = engine.log.state, engine.user_memory
        if not (memory and state.config.user_memory):
            return []
        return (memory.containing if exact else memory.search)(query, state.uid, limit, period)

    return engine.transact(search)


def borrowed(engine: Engine, sayings: Sequence[Saying]) -> list[Recollected]:
    """These sayings, for the session to quote."""
    memory, zone = engine.user_memory, engine.log.state.config.timezone
    lent = memory.sayings.lend(sayings, engine.id) if memory and sayings else []
    return [Recollected(saying.as_page(), day_of(saying.sent_at, zone)) for saying in lent]


def with_descendants(engine_of: Callable[[str], Engine], ids: Sequence[str]) -> list[str]:
    """A fork that was made before its parent had an owner has none, and holds that owner's words all the same."""
    found, waiting = dict.fromkeys(ids), list(ids)
    while waiting:
        parent = engine_of(waiting.pop())
        for id in parent.transact(partial(tables.children, parent.log), must_exist=False):
            child = engine_of(id)
            state = child.transact(partial(getattr, child.log, "state"), must_exist=False)
            if state.parent and not state.config.user and id not in found:
                found[id] = None
                waiting.append(id)
    return list(found)
