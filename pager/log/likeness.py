"""Guessing what a caller did to a stored message: reworded it, which continues the branch, or edited it."""

from collections.abc import Callable, Collection

from pager.formats import FORMATS, Parsed, Part
from pager.formats.base import arguments_object
from pager.formats.plain import encode, fingerprint
from pager.log import echoes
from pager.log.log import Log
from pager.records import blanking
from pager.records.conventions import without_reminders
from pager.records.message import Entry, call_key

WORDS = ""  # names the piece of a message that is neither a call nor a result; the others go by their call's id


def is_variant(log: Log, entry: Entry, sent: Parsed, rewordings: bool) -> bool:
    """Whether `sent` is the stored message as the caller knows it, though their digests differ."""
    state = log.state
    if entry.role != sent.role:
        return False
    if entry.id in state.dropped or entry.id in state.partly_dropped:
        return _is_erased(log, entry, sent)
    if entry.id in state.hidden:
        return _is_same_reply(stored_message(log, entry), sent)
    return rewordings and _is_rewording(stored_message(log, entry), sent, blanking.is_blanked)


def may_be_variant(log: Log, entry: Entry, sent: Parsed) -> bool:
    """Whether `sent` is the stored message but for results that may have been blanked, and may have changed."""

    def stands_for(stored: str, text: str) -> bool:
        return blanking.is_blanked(stored, text) or blanking.may_be_blanked(stored, text)

    return bool(entry.results) and _is_rewording(stored_message(log, entry), sent, stands_for)


def is_cut_copy(log: Log, entry: Entry, sent: Parsed) -> bool:
    """Whether `sent` is this message as a view showed it: head, marker and tail."""
    page = echoes.cut_page(sent)
    if page is None or page not in range(*entry.page_span) or entry.role != sent.role:
        return False
    if entry.id in log.state.dropped or entry.id in log.state.partly_dropped:
        return True
    whole = _all_text(stored_message(log, entry))
    return all(piece in whole for part in sent.parts for piece in echoes.uncut_pieces(part.text))


def pieces(parsed: Parsed) -> dict[str, bytes]:
    """A fingerprint for each result, each call and the speaker's words, which a rewording leaves the same."""
    found = {call_key(id): _fingerprint("result", id) for id in parsed.results}
    found |= {call_key(call.call): _call_fingerprint(call, call.text) for call in parsed.calls}
    words = [without_reminders(parsed.text), *_attachments(parsed)]
    if not (found or any(words)):  # nothing but reminders or thinking
        words = [_all_text(parsed)]
    return found | {WORDS: _fingerprint(parsed.role == "assistant", *words)}


def identity(parsed: Parsed) -> set[bytes]:
    """The fingerprints by which a message is known: those of its calls or results if it has any."""
    found = pieces(parsed)
    return {value for name, value in found.items() if name != WORDS} or {found[WORDS]}


def fingerprints(parsed: Parsed, names: Collection[str]) -> tuple[bytes, ...]:
    """What recognises these pieces when they are sent again, even with the arguments of calls blanked."""
    blanked = (_call_fingerprint(call, "{}") for call in parsed.calls if call_key(call.call) in names)
    return (*(value for name, value in pieces(parsed).items() if name in names), *blanked)


def erased_pieces(entry: Entry, sent: Parsed) -> set[str]:
    """The pieces of `sent` that were deleted from this stored message."""
    return {name for name, value in pieces(sent).items() if value in entry.erased}


def _fingerprint(*values: object) -> bytes:
    return fingerprint(encode(values))


def _call_fingerprint(call: Part, arguments: str) -> bytes:
    return _fingerprint("call", call.call, call.tool, arguments_object(arguments))


def _is_erased(log: Log, entry: Entry, sent: Parsed) -> bool:
    """Whether `sent` is a message that was dropped, whole or in part, with nothing new in it."""
    dropped = entry.id in log.state.dropped
    if not entry.erased:  # an earlier release dropped it, and left only the ids of its calls and results
        return not dropped and bool(_ids(sent)) and _ids(stored_message(log, entry)) == _ids(sent)
    if identity(sent).isdisjoint(entry.erased):
        return False
    erased = erased_pieces(entry, sent)
    rest = _without(sent, erased)
    if dropped:
        return sent.role == "assistant" or not (rest.results or without_reminders(rest.text) or _attachments(rest))
    return _has_same_content(_without(stored_message(log, entry), erased), rest, blanking.is_blanked)


def _without(parsed: Parsed, names: Collection[str]) -> Parsed:
    return Parsed(parsed.role, [part for part in parsed.parts if call_key(part.call) not in names])


def stored_message(log: Log, entry: Entry) -> Parsed:
    return FORMATS[entry.format].parse(log.message(entry.id))


def _ids(parsed: Parsed) -> list[str]:
    return [*parsed.results, *(call.call for call in parsed.calls)]


def _all_text(parsed: Parsed) -> str:
    return "\n".join(part.text for part in parsed.parts if part.text)


def _is_rewording(stored: Parsed, sent: Parsed, stands_for: Callable[[str, str], bool]) -> bool:
    """The same message with results blanked, reminders folded in or out, or thinking removed (P7, P8)."""
    return bool(stored.results or stored.calls or without_reminders(stored.text)) and _has_same_content(
        stored, sent, stands_for
    )


def _has_same_content(stored: Parsed, sent: Parsed, stands_for: Callable[[str, str], bool]) -> bool:
    return (
        _ids(stored) == _ids(sent)
        and without_reminders(stored.text) == without_reminders(sent.text)
        and _attachments(stored) == _attachments(sent)
        and _thoughts(sent) <= _thoughts(stored)
        and all(_same_call(*pair) for pair in zip(stored.calls, sent.calls, strict=True))
        and all(stands_for(result_text(stored, id), result_text(sent, id)) for id in stored.results)
    )


def _thoughts(parsed: Parsed) -> set[str]:
    return {part.text for part in parsed.parts if part.kind == "thinking" and part.text}


def _is_same_reply(stored: Parsed, sent: Parsed) -> bool:
    """A reply that was stored whole, as the caller knows it: without the calls to our tools."""
    if stored.role != "assistant":
        return False
    if sent.calls:
        return {call.call for call in sent.calls} <= {call.call for call in stored.calls}
    if not sent.text:  # a reasoning item
        return not (stored.text or stored.calls) and stored.parts == sent.parts
    return stored.text.strip() == sent.text.strip()


def _attachments(parsed: Parsed) -> list[str]:
    return [part.text for part in parsed.own_parts if part.kind in ("image", "file", "opaque")]


def _same_call(stored: Part, sent: Part) -> bool:
    return stored.tool == sent.tool and arguments_object(sent.text) in ({}, arguments_object(stored.text))


def result_text(parsed: Parsed, call_id: str) -> str:
    return without_reminders("\n".join(part.text for part in parsed.parts_of(call_id) if part.text))
