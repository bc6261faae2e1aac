"""Removing the sessions that nobody has written to for a while."""

import time
from collections.abc import Callable
from datetime import timedelta

from pager.checks import named
from pager.errors import PagerError
from pager.log.rows import STATE, if_sound, unpack
from pager.log.transaction import stored_state
from pager.records.state import State
from pager_backends import Reader, Store


def expire(
    store: Store, prefix: str, age: timedelta | float, dry_run: bool, before_removal: Callable[[str, State], None]
) -> list[str]:
    """A session that stays keeps its ancestors, whose pages it can read. So the youngest go first."""
    seconds = age.total_seconds() if isinstance(age, timedelta) else age
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
        raise PagerError(f"the age must be a timedelta or a number of seconds, not below 0; got {named(age)}")
    cutoff = time.time() - min(seconds, 1e12)
    old: dict[str, State] = {}  # by space
    parents: dict[bytes, bytes] = {}  # by uid, as a name may be used again
    young, needed = [], set[bytes]()
    for space in store.spaces(prefix):
        if not (state := stored_state(store, space)):
            continue  # a damaged session has no age, and is left for `ctxpager check` to report
        if state.parent:
            parents[state.uid] = state.parent.uid
        if state.updated < cutoff:
            old[space] = state
        else:
            young.append(state.uid)

    def keep(uid: bytes | None) -> None:
        while uid and uid not in needed:
            needed.add(uid)
            uid = parents.get(uid)

    def is_still_old(reader: Reader) -> bool:
        return (state := if_sound(unpack, reader.get(STATE), State)) is not None and state.updated < cutoff

    for uid in young:
        keep(uid)
    gone = []
    for space, state in reversed(old.items()):
        if not (dry_run or state.uid in needed):
            before_removal(space.removeprefix(prefix), state)
        if state.uid not in needed and (dry_run or store.remove(space, is_still_old)):
            gone.append(space.removeprefix(prefix))
        else:
            keep(state.uid)
    return gone[::-1]
