"""Storing transcripts so that none is stored twice and none lands in another's session."""

from collections.abc import Collection, Iterator
from itertools import count
from typing import NamedTuple

from pager.formats import digest
from pager.pager import Pager
from pager.ranges import common_prefix
from pager.transcripts.transcript import Json, Transcript

_NAME_CHARACTERS = 100


class Imported(NamedTuple):
    session: str
    messages: int
    added: int


def store(pager: Pager, transcript: Transcript, taken: Collection[str]) -> Imported:
    """Continue the session that holds this conversation, or start one. `taken` is the ids of the stored sessions."""
    system = [{"role": "system", "content": transcript.system}] if transcript.system else []
    wanted = _digests([*system, *transcript.messages], transcript)
    for id in session_ids(transcript):
        if id in taken and transcript.user and pager.session(id)._log.state.config.user not in (None, transcript.user):
            continue
        held = _digests(pager.session(id).history(), transcript) if id in taken else []
        shared = common_prefix(held, wanted)
        # An agent's own id proves that this is the same conversation, even if it has been rewound since.
        if shared < min(len(held), len(wanted)) and not (transcript.id and shared):
            continue
        pager.session(id, user=transcript.user)
        if shared < len(wanted) or id not in taken:
            session = pager.session(id, format=transcript.format, timezone=transcript.timezone)
            session.store(transcript.messages, system=transcript.system, diverged="branch", times=transcript.times)
        total = len(transcript.messages)
        return Imported(id, total, min(total, len(wanted) - shared) if held else total)
    raise AssertionError("the ids never run out")


def session_ids(transcript: Transcript) -> Iterator[str]:
    """The ids that a transcript's session may have, in order of choice: talk, talk~2, talk~3..."""
    name = "".join(c if c.isprintable() else "_" for c in transcript.id or transcript.name)[:_NAME_CHARACTERS]
    yield name
    yield from (f"{name}~{number}" for number in count(2))


def _digests(messages: list[Json], transcript: Transcript) -> list[bytes]:
    """System text tells apart conversations that have no id."""
    ignored = ("system", "developer") if transcript.id else ()
    return [digest(message) for message in messages if message.get("role") not in ignored]
