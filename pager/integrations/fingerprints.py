"""A history as *fingerprints*: one short hash for each thing in it. Stores hold them, so they must not change."""

from collections.abc import Iterable, Iterator, Sequence

from pager.formats.http import Wire
from pager.formats.http.codec import Json, hashed
from pager.records.blanking import is_blank
from pager.records.conventions import split_reminders

# A fingerprint is one of these bytes, then a hash.
USER, MODEL, RESULT, BLANKED = b"umrb"
ASIDE, MODEL_ASIDE, RESULT_ASIDE = b"atn"  # system messages, reminders, reasoning and extra fields, by where they stand
SIZE = 12

_KINDS = {"user": (USER, ASIDE), "model": (MODEL, MODEL_ASIDE), "tool": (RESULT, RESULT_ASIDE)}


def fingerprints_of(messages: Iterable[Json], wire: Wire) -> list[bytes]:
    """A system message has exactly one."""
    found = []
    for speaker, pieces in (statement for message in messages for statement in wire.statements(message)):
        (kind, aside_kind), text, asides = _KINDS[speaker], "", []
        for piece in pieces:
            words, reminders = split_reminders(piece.text)
            text += words + piece.data
            asides += [_fingerprint(aside_kind, reminder) for reminder in reminders]
            asides += [_fingerprint(aside_kind, piece.aside)] if piece.aside else []
        if kind == RESULT:
            found += [_fingerprint(BLANKED if is_blank(text) else RESULT, text), *asides]
        else:
            found += [*asides, _fingerprint(kind, text)] if text else asides
    return found


def _fingerprint(kind: int, content: str | bytes) -> bytes:
    return bytes([kind]) + hashed(content)[: SIZE - 1]


def split(joined: bytes) -> Iterator[bytes]:
    return (joined[at : at + SIZE] for at in range(0, len(joined), SIZE))


def dialogue(history: Iterable[bytes]) -> list[bytes]:
    """Without the asides, which agents change between requests (P7, P8)."""
    return [item for item in history if item[0] not in (ASIDE, MODEL_ASIDE, RESULT_ASIDE)]


def contains(history: Iterable[bytes], kind: int) -> bool:
    return any(item[0] == kind for item in history)


def before_last_reply(history: Sequence[bytes]) -> Sequence[bytes]:
    """What the previous request held, if the history has only grown since."""
    end = len(history)
    while end and history[end - 1][0] != MODEL:
        end -= 1
    while end and history[end - 1][0] in (MODEL, MODEL_ASIDE):
        end -= 1
    return history[:end]
