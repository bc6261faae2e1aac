"""Copying sessions from one store to another."""

from collections.abc import Sequence
from typing import NamedTuple

from pager.errors import PagerError
from pager.log import owners
from pager.log.rows import SPACE_PREFIX, STATE
from pager.log.transaction import stored_state
from pager_backends import Store, copy
from pager_backends.transfer import held


class Copied(NamedTuple):
    sessions: list[str]
    present: list[str]  # that the target had already


def copy_sessions(source: Store, target: Store, ids: Sequence[str] = ()) -> Copied:
    """Copy these sessions and their ancestors, or else all that the store holds. Nothing is ever overwritten."""
    spaces = held(source)
    if ids:
        wanted = _with_ancestors(source, [SPACE_PREFIX + id for id in ids], set(spaces))
        spaces = [space for space in spaces if space in wanted]
    taken = set(target.spaces()).intersection(spaces)
    for space in sorted(taken):
        if _contents(source, space) != _contents(target, space):
            what = f"session {_id(space)!r}" if space.startswith(SPACE_PREFIX) else f"set of records {space!r}"
            raise PagerError(f"the target has a different {what}, so nothing was copied; delete it, or use a new store")
    for space in (space for space in spaces if ids):  # a whole copy brings the lists of owners along
        if (state := stored_state(source, space)) and state.config.user:
            owners.add(target, state.config.user, _id(space))
    copied = copy(source, target, [space for space in spaces if space not in taken])
    return Copied(_ids(copied), _ids([space for space in spaces if space in taken]))


def _with_ancestors(store: Store, spaces: Sequence[str], existing: set[str]) -> set[str]:
    wanted = set()
    for space in spaces:
        if space not in existing:
            raise PagerError(f"there is no session {_id(space)!r}")
        wanted.add(space)
        state = stored_state(store, space)
        while state and (parent := state.parent):
            space = SPACE_PREFIX + parent.id.decode("utf-8", "surrogatepass")
            state = stored_state(store, space)
            if not state or state.uid != parent.uid or space in wanted:  # deleted, and its name perhaps reused
                break
            wanted.add(space)
    return wanted


def _contents(store: Store, space: str) -> object:
    """A session's state stands for all of it, as every change rewrites that."""
    with store.read(space) as reader:
        return reader.get(STATE) or reader.scan(b"", b"\xff" * 256)


def _id(space: str) -> str:
    return space.removeprefix(SPACE_PREFIX)


def _ids(spaces: Sequence[str]) -> list[str]:
    return [_id(space) for space in spaces if space.startswith(SPACE_PREFIX)]
