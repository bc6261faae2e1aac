"""The head of a history: its leading system messages, which may change from turn to turn and have no pages."""

from collections.abc import Collection
from typing import Any

from pager.formats import FORMATS, Message
from pager.formats.plain import decode, encode, fingerprint
from pager.log import likeness
from pager.log import transaction as rows
from pager.log.log import Log
from pager.log.transaction import end_of, key, unzipped


def is_dropped(log: Log, message: Message) -> bool:
    """Whether this system message was dropped, from the head or from further on."""
    words = _words(message)
    names = [rows.REFUSED + words, rows.REFUSED + fingerprint(encode(message))]  # earlier releases kept the second
    refused = any(row is not None for row in log.transaction.get_many(names))
    return refused or any(entry.role == "system" for entry in log.tombstones().get(words, ()))


def erase(log: Log, ids: Collection[int]) -> set[int]:
    """Delete those of these messages that are in the head, in every wording that was stored. Returns their ids."""
    state = log.state
    chosen = {id: _words(log.text(name)) for id, name in state.head if id in ids}
    for id, words in chosen.items():
        log.transaction.put(rows.REFUSED + words, b"")
        log.transaction.delete(key(rows.METADATA, id))
    for name, data in log.transaction.scan(rows.TEXT, end_of(rows.TEXT)) if chosen else ():
        if _is_message(text := decode(unzipped(data))) and _words(text) in chosen.values():
            log.transaction.delete(name)
    state.head = tuple((id, name) for id, name in state.head if log.transaction.get(rows.TEXT + name))
    return set(chosen)


def _is_message(text: Any) -> bool:
    return isinstance(text, dict) and "role" in text


def _words(message: Message) -> bytes:
    """A head outlasts a change of format, and Responses reads the system messages of all three."""
    return likeness.pieces(FORMATS["responses"].parse(message))[likeness.WORDS]
