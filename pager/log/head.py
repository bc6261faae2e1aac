"""The head of a history: its leading system messages, which may change from turn to turn and have no pages."""

from collections.abc import Collection, Sequence

from pager.formats import Message
from pager.formats.plain import decode, encode, fingerprint
from pager.formats.system import format_of, is_system
from pager.log import likeness, rows, transitions
from pager.log.log import Log
from pager.log.rows import end_of, key, unzipped


def is_dropped(log: Log, message: Message) -> bool:
    """Whether this system message was dropped, from the head or from further on."""
    words = _words(message)
    if is_refused(log, message) or log.transaction.get(rows.REFUSED + words) is not None:
        return True
    return any(entry.role == "system" for entry in log.tombstones().get(words, ()))


def is_refused(log: Log, message: Message) -> bool:
    """Version 1 knew a dropped system message only by its exact wording."""
    return log.transaction.get(rows.REFUSED + fingerprint(encode(message))) is not None


def erase(log: Log, ids: Collection[int]) -> set[int]:
    """Delete those of these messages that are in the head, in every wording that was stored. Returns their ids."""
    state = log.state
    chosen = {id: _words(log.text(name)) for id, name in state.head if id in ids}
    for id, words in chosen.items():
        log.transaction.put(rows.REFUSED + words, b"")
        log.transaction.delete(key(rows.METADATA, id))
    for name, data in log.transaction.scan(rows.TEXT, end_of(rows.TEXT)) if chosen else ():
        if is_system(text := decode(unzipped(data))) and _words(text) in chosen.values():
            log.transaction.delete(name)
    transitions.set_head(state, ((id, name) for id, name in state.head if log.transaction.get(rows.TEXT + name)))
    return set(chosen)


def _words(message: Message) -> bytes:
    return likeness.pieces(format_of(message).parse(message))[likeness.WORDS]


def put(log: Log, messages: Sequence[Message]) -> None:
    """Make these the head. A message takes the id of the one that stood in its place."""
    ids = [id for id, _ in log.state.head]
    ids += [transitions.take_number(log.state, "next_id") for _ in messages[len(ids) :]]
    transitions.set_head(log.state, zip(ids, map(log.put_text, messages), strict=False))


def stored(log: Log) -> list[Message]:
    return [log.text(name) for _, name in log.state.head]
