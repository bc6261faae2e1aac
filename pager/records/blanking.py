"""Telling a tool result that an agent has blanked or cut short (P8) from one that has changed."""

# ruff: noqa: SIM905  (word lists read best as text)

import re

from pager.ranges import common_prefix

_REMOVAL = frozenset(
    "cleared omitted elided pruned masked truncated compacted redacted removed trimmed snipped hidden stripped".split()
)
_CONTENT = frozenset("result results output outputs content contents observation response text message".split())
_FILLER = frozenset(
    "a an the this that of to for from by in as is was were has have been and or no not old older earlier previous "
    "tool call environment line lines char chars characters byte bytes token tokens more remaining rest middle "
    "save space context window brevity length due too long large longer needed information superseded".split()
)
_NOTE = re.compile(r"\W.{0,120}\b(cleared|compacted|elided|masked|omitted|pruned|removed|truncated)\b.{0,120}\W", re.I)
_MASKED = re.compile(r"<(\w*output_masked)>\n.*</\1>", re.DOTALL)  # around a preview, and where the whole is saved
_LONGEST_NOTE = 300  # characters
_LEAST_KEPT = 50  # characters that a cut result shares with the whole; fewer may agree by chance


def is_blanked(stored: str, sent: str) -> bool:
    """Whether `sent` surely stands for `stored`. It then holds no text of its own that would be worth storing."""
    if stored == sent or re.fullmatch(r"[\s.…]*|\[(?:\.\.\.|…)\]", sent) or _MASKED.fullmatch(sent):
        return True
    if (inserted := _inserted(stored, sent)) is not None:
        return _is_stock_note(inserted) if _words(inserted) else len(sent) < 0.8 * len(stored)
    return _is_stock_note(sent) and (_is_bracketed(sent) or not _CONTENT.isdisjoint(_words(sent)))


def may_be_blanked(stored: str, sent: str) -> bool:
    """Whether `sent` reads like a note in place of `stored`, though in words that could also be news."""
    note = _inserted(stored, sent) or sent
    if len(note) > _LONGEST_NOTE or len(sent) >= len(stored):
        return False
    return not _REMOVAL.isdisjoint(_words(note)) or (_is_bracketed(note) and 4 * len(sent) < len(stored))


def _inserted(stored: str, sent: str) -> str | None:
    """What `sent` has between the head and the tail of `stored`, if it keeps enough of them."""
    head = common_prefix(stored, sent)
    tail = common_prefix(stored[head:][::-1], sent[head:][::-1])
    return sent[head : len(sent) - tail] if head + tail >= _LEAST_KEPT else None


def _is_stock_note(text: str) -> bool:
    words = _words(text) if len(text) <= _LONGEST_NOTE else set()
    return not _REMOVAL.isdisjoint(words) and words <= _REMOVAL | _CONTENT | _FILLER


def _is_bracketed(text: str) -> bool:
    """One pair of brackets around words, which a list or a tag with content is not."""
    return bool(re.fullmatch(r"\[[^\W\d][^\[\]]*\]|\[\d+ [^\[\],]*\]|<[^<>]*>|\([^()]*\)", text.strip()))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", text.lower()))


def is_blank(text: str) -> bool:
    """Whether a result is only a note that it was removed, whatever it once held."""
    return bool(_MASKED.fullmatch(text) or (0 < len(text) < 256 and (_NOTE.fullmatch(text) or is_blanked("", text))))
