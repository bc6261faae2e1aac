"""Guessing what a caller did to a stored message: reworded it, which continues the branch, or edited it."""

import re

from pager.formats import Parsed, Part
from pager.paging.pages import own_words

_REMINDER = re.compile(r"\s*<system-reminder>.*?</system-reminder>\s*", re.DOTALL)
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


def is_rewording(stored: Parsed, sent: Parsed) -> bool:
    """The same message with results blanked, reminders folded in or out, or thinking removed (P7, P8)."""
    if (stored.role, stored.results) != (sent.role, sent.results) or len(stored.calls) != len(sent.calls):
        return False
    return (
        _core(stored.text) == _core(sent.text)
        and _attachments(stored) == _attachments(sent)
        and all(_same_call(*pair) for pair in zip(stored.calls, sent.calls, strict=True))
        and all(_stands_for(_result(stored, id), _result(sent, id)) for id in stored.results)
        and bool(stored.results or stored.calls or _core(stored.text))
    )


def is_our_rendering(stored: Parsed, sent: Parsed) -> bool:
    """A message from one of our views, in a history that was changed too much to be recognised whole."""
    before, now = ("\n".join(part.text for part in parsed.parts if part.text) for parsed in (stored, sent))
    start, found, _ = now.partition(_OURS)
    same_place = (stored.role, stored.results) == (sent.role, sent.results)
    return same_place and bool(found) and _OURS not in before and before.startswith(start.rstrip())


def is_same_reply(stored: Parsed, sent: Parsed) -> bool:
    """A reply that was stored whole, as the caller knows it: without the calls to our tools."""
    if not stored.role == sent.role == "assistant":
        return False
    if sent.calls:
        return {call.call for call in sent.calls} <= {call.call for call in stored.calls}
    if not sent.text:  # a reasoning item
        return not (stored.text or stored.calls) and stored.parts == sent.parts
    return stored.text.strip() == sent.text.strip()


def is_summary(parsed: Parsed) -> bool:
    return parsed.role != "tool" and bool(_SUMMARY.search(own_words(parsed.text)[:400]))


def _core(text: str) -> str:
    return (_REMINDER.sub("\n", text) if "</system-reminder>" in text else text).strip()


def _attachments(parsed: Parsed) -> list[str]:
    return [part.text for part in parsed.parts if part.kind in ("image", "file", "opaque") and not part.call]


def _same_call(stored: Part, sent: Part) -> bool:
    return (stored.call, stored.tool) == (sent.call, sent.tool) and sent.text in (stored.text, "{}", "")


def _result(parsed: Parsed, call_id: str) -> str:
    return _core("\n".join(part.text for part in parsed.parts if part.call == call_id and part.text))


def _stands_for(stored: str, sent: str) -> bool:
    if stored == sent or (len(sent) <= 300 and _PLACEHOLDER.fullmatch(sent) and not _is_data(sent)):
        return True
    return 100 <= len(sent) < 0.8 * len(stored) and stored.startswith(sent[: len(sent) // 3])  # cut short


def _is_data(text: str) -> bool:
    return bool(re.match(r"""\[\s*[\d"'{\[]""", text)) and not re.search(r"omitted|truncated|cleared", text)
