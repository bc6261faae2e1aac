"""Which sessions a user owns. A session's own state decides; this list only spares reading every state."""

import time

from pager.formats.plain import fingerprint
from pager.log import rows
from pager.log.transaction import stored_state
from pager_backends import Store

_SESSION = b"s"  # fingerprint of an id -> when it was listed, and the id


def space_of(user: str) -> str:
    """The names of the user's other spaces start with this one."""
    return f"user/{fingerprint(rows.encoded(user)).hex()}"


def add(store: Store, user: str, session: str) -> None:
    """This comes before the session's commit, so that no session of the user is ever missing."""
    with store.write(space_of(user)) as writer:
        writer.put(_key(session), rows.pack((time.time(), rows.encoded(session))))


def remove(store: Store, user: str, session: str) -> None:
    with store.write(space_of(user)) as writer:
        writer.delete(_key(session))


def forget(store: Store, user: str) -> None:
    """Remove the list, unless the user has begun another session meanwhile."""
    if not sessions_of(store, user):
        store.remove(space_of(user))


def sessions_of(store: Store, user: str) -> list[str]:
    """Oldest first."""
    found = rows.scan(store, space_of(user), _SESSION, rows.end_of(_SESSION))
    listed = sorted(rows.unpack(data, tuple[float, bytes]) for _, data in found)
    ids = (rows.decoded(id) for _, id in listed)
    return [id for id in ids if (state := stored_state(store, rows.SPACE_PREFIX + id)) and state.config.user == user]


def _key(session: str) -> bytes:
    return _SESSION + fingerprint(rows.encoded(session))
