"""Ids for calls and results that come without, as Gemini's and Ollama's may (GM4, OL3).

Everything above the formats pairs a result with its call by id. So such a message is *paired* when it arrives: each
call or result that needs it gets a field of ours, which digests ignore and no caller ever sees.
"""

import json
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

from pager.formats.base import Parsed, Part
from pager.formats.plain import Message, Place, at, fingerprint, replaced

PAIRED_AS = "ctxpager_call"
_INVENTED = "ctxpager_"


class Link(NamedTuple):
    """A call or a result, as far as pairing concerns it."""

    place: Place  # of the object that holds its id
    id: str  # the one that it came with, or ""
    tool: str
    arguments: object = None


def is_invented(call_id: str) -> bool:
    return call_id.startswith(_INVENTED)


def id_of(holder: Message, key: str, number: int) -> str:
    """`number` tells apart those in one message, for as long as it has not been paired."""
    return str(holder.get(PAIRED_AS) or holder.get(key) or f"{_INVENTED}{number}")


def id_fields(call_id: str, key: str) -> Message:
    """For a call or a result that we write. A provider is never sent an id that we made up."""
    return {PAIRED_AS if is_invented(call_id) else key: call_id}


def with_call_ids(message: Message, calls: Iterable[Link], earlier: Iterable[Parsed]) -> Message:
    """An id comes from the call's content, so it is the same wherever the call is seen again."""
    if not (nameless := [call for call in calls if not call.id]):
        return message
    taken = {call.call for call in _open_calls(earlier, same_turn=True)}
    for call in nameless:
        content = fingerprint(json.dumps([call.tool, call.arguments or {}], sort_keys=True).encode()).hex()[:12]
        taken.add(id := next(id for repeat in count() if (id := f"{_INVENTED}{content}_{repeat}") not in taken))
        message = _paired_as(message, call, id)
    return message


def with_result_ids(message: Message, results: list[Link], earlier: Iterable[Parsed]) -> Message:
    """A result answers the call with its id, and else the first open call to its tool."""
    calls = list(_open_calls(earlier))
    ids, given = {call.call for call in calls}, {result.id for result in results}
    waiting = [call for call in calls if call.call not in given]
    for result in results:
        candidates = (call for call in waiting if result.tool in ("", call.tool))
        if result.id in ids:
            message = _paired_as(message, result, result.id) if PAIRED_AS in at(message, result.place) else message
        elif call := next((call for call in candidates if not result.id or is_invented(call.call)), None):
            waiting.remove(call)
            message = _paired_as(message, result, call.call)
    return message


def _open_calls(earlier: Iterable[Parsed], same_turn: bool = False) -> Iterator[Part]:
    """Those of the last turn of the assistant that have no result yet. `earlier` has the newest message first."""
    answered, turn = set[str](), list[Parsed]()
    for message in earlier:
        if message.role == "assistant":
            turn.append(message)
        elif message.results and not (turn or same_turn):
            answered.update(message.results)
        else:
            break
    return (call for message in reversed(turn) for call in message.calls if call.call not in answered)


def _paired_as(message: Message, link: Link, id: str) -> Message:
    holder: Message = at(message, link.place) | {PAIRED_AS: id}
    return replaced(message, link.place, holder) if link.place else holder
