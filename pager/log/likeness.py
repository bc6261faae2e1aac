"""Guessing what a caller did to a stored message: reworded it, which continues the branch, or edited it."""

import re

from pager.formats import FORMATS, Parsed, Part
from pager.formats.base import arguments_object
from pager.log.log import Log
from pager.paging.pages import Entry, own_words

_PLACEHOLDER = re.compile(
    r"\W*|[\[<(].*[\]>)]|.*\b(cleared|omitted|elided|pruned|masked|truncated|compacted|redacted)\b.*",
    re.IGNORECASE | re.DOTALL,
)
_SUMMARY = re.compile(
    r"\A\W*(?:summary\b|(?:conversation|context|history)\W+(?:summary|compact))|continued from a previous conversation"
    r"|(?:\b(?:a|the|this)|\A\W*)\W*summary of (?:the |our |its )?(?:earlier|previous|prior|conversation|thinking)"
    r"|(?:conversation|history|context|messages|turns)\b.{0,40}\b(?:was|were|been) (?:compacted|summari[sz]ed)"
    r"|<(?:conversation[-_])?summary>",
    re.IGNORECASE,
)
_OURS = "[ctxpager: "


def is_variant(log: Log, entry: Entry, sent: Parsed, rewordings: bool) -> bool:
    """Whether `sent` is the stored message as the caller knows it, though their digests differ."""
    state = log.state
    if entry.role != sent.role or entry.id in state.dropped:
        return False
    if entry.id in state.hidden:
        return _is_same_reply(_stored(log, entry), sent)
    if entry.id in state.hollowed and (entry.results or entry.calls):  # there is nothing left to compare but ids
        return _ids(_stored(log, entry)) == _ids(sent)
    return rewordings and _is_rewording(_stored(log, entry), sent)


def is_rendering(log: Log, entry: Entry, sent: Parsed) -> bool:
    """A message from one of our views, in a history that was changed too much to be recognised whole."""
    start, found, _ = _all_text(sent).partition(_OURS)
    if not (found and log.state.paged and entry.role == sent.role) or entry.id in log.state.dropped:
        return False
    stored = _stored(log, entry)
    before = _all_text(stored)
    return stored.results == sent.results and _OURS not in before and before.startswith(start.rstrip())


def is_summary(parsed: Parsed) -> bool:
    compaction = parsed.anchored and any(part.tool == "compaction" for part in parsed.parts)  # the provider's own
    return compaction or (parsed.role != "tool" and bool(_SUMMARY.search(own_words(parsed.text)[:400])))


def _stored(log: Log, entry: Entry) -> Parsed:
    return FORMATS[entry.format].parse(log.message(entry.id))


def _ids(parsed: Parsed) -> list[str]:
    return [*parsed.results, *(call.call for call in parsed.calls)]


def _all_text(parsed: Parsed) -> str:
    return "\n".join(part.text for part in parsed.parts if part.text)


def _is_rewording(stored: Parsed, sent: Parsed) -> bool:
    """The same message with results blanked, reminders folded in or out, or thinking removed (P7, P8)."""
    if _ids(stored) != _ids(sent):
        return False
    return (
        _core(stored.text) == _core(sent.text)
        and _attachments(stored) == _attachments(sent)
        and all(_same_call(*pair) for pair in zip(stored.calls, sent.calls, strict=True))
        and all(_stands_for(_result(stored, id), _result(sent, id)) for id in stored.results)
        and bool(stored.results or stored.calls or _core(stored.text))
    )


def _is_same_reply(stored: Parsed, sent: Parsed) -> bool:
    """A reply that was stored whole, as the caller knows it: without the calls to our tools."""
    if stored.role != "assistant":
        return False
    if sent.calls:
        return {call.call for call in sent.calls} <= {call.call for call in stored.calls}
    if not sent.text:  # a reasoning item
        return not (stored.text or stored.calls) and stored.parts == sent.parts
    return stored.text.strip() == sent.text.strip()


def _core(text: str) -> str:
    """`text` without the reminders that an agent has folded into it."""
    *closed, last = text.split("</system-reminder>")
    pieces = (piece.strip() for piece in (*(piece.partition("<system-reminder>")[0] for piece in closed), last))
    return "\n".join(filter(None, pieces))


def _attachments(parsed: Parsed) -> list[str]:
    return [part.text for part in parsed.parts if part.kind in ("image", "file", "opaque") and not part.call]


def _same_call(stored: Part, sent: Part) -> bool:
    return stored.tool == sent.tool and arguments_object(sent.text) in ({}, arguments_object(stored.text))


def _result(parsed: Parsed, call_id: str) -> str:
    return _core("\n".join(part.text for part in parsed.parts if part.call == call_id and part.text))


def _stands_for(stored: str, sent: str) -> bool:
    if stored == sent or (len(sent) <= 300 and _PLACEHOLDER.fullmatch(sent) and not _is_data(sent)):
        return True
    return 100 <= len(sent) < 0.8 * len(stored) and stored.startswith(sent[: len(sent) // 3])  # cut short


def _is_data(text: str) -> bool:
    return bool(re.match(r"""\[\s*[\d"'{\[]""", text)) and not re.search(r"omitted|truncated|cleared", text)
