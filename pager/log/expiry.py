"""Removing the sessions that nobody has written to for a while."""

import time
from collections.abc import Iterator
from datetime import timedelta
from functools import partial

from pager.checks import named
from pager.errors import PagerError, StoreError
from pager.log.rows import STATE, unpack
from pager.records.state import State
from pager_backends import Reader, Store


def expire(store: Store, prefix: str, age: timedelta | float, dry_run: bool) -> list[str]:
    """A session that stays keeps its ancestors, whose pages it can read. So the youngest go first."""
    seconds = age.total_seconds() if isinstance(age, timedelta) else age
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
        raise PagerError(f"the age must be a timedelta or a number of seconds, not below 0; got {named(age)}")
    cutoff, spaces = time.time() - min(seconds, 1e12), store.spaces(prefix)
    old: dict[str, bytes] = {}  # space -> birth
    parents: dict[bytes, bytes] = {}  # by birth, as a name may be used again
    needed: set[bytes] = set()

    def keep(uid: bytes | None) -> None:
        while uid and uid not in needed:
            needed.add(uid)
            uid = parents.get(uid)

    def survey(spaces: list[str]) -> Iterator[bytes]:
        for space in spaces:
            with store.read(space) as reader:
                state = _state(reader)
            if state and state.parent:
                parents[state.uid] = state.parent.uid
            if state and state.updated < cutoff:
                old[space] = state.uid
            elif state:
                yield state.uid

    for uid in list(survey(spaces)):
        keep(uid)
    gone = []
    for space, uid in reversed(old.items()):
        if uid not in needed and (dry_run or store.remove(space, partial(_older, cutoff))):
            gone.append(space.removeprefix(prefix))
        else:
            keep(uid)
    return gone[::-1]


def _state(reader: Reader) -> State | None:
    """A damaged session has no age, and is left for `ctxpager check` to report."""
    try:
        return unpack(reader.get(STATE) or b"", State)
    except StoreError:
        return None


def _older(cutoff: float, reader: Reader) -> bool:
    return (state := _state(reader)) is not None and state.updated < cutoff
