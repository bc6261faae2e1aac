"""Who said what in a message with the user's role, which harnesses also fill with their own text and tools' output."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from pager.records import agents

Author = Literal["user", "harness", "output"]

_BLOCK = re.compile(rf"<({agents.HARNESS_TAGS})(?: [^<>\n]*)?>.*?</\1>\s*", re.DOTALL)
_LAST_BLOCK = re.compile(r"</(system[-_]reminder|environment_details)>\s*\Z")
_USERS_BLOCK = re.compile(rf"<({agents.USER_TAGS})>\s*(.*?)\s*</\1>", re.DOTALL)
_ANY_BLOCK = re.compile(r"<([a-z]+(?:[-_][a-z]+)+)(?: [^<>\n]*)?>.*</\1>", re.DOTALL)
_ASKING_TOOL = re.compile(r"\[(?:ask_followup_question|attempt_completion|plan_mode_respond)\b")


class Voice(NamedTuple):
    author: Author
    text: str


def voices(texts: Iterable[str]) -> list[Voice]:
    """The texts of one message, divided among their authors."""
    found: list[Voice] = []
    header = ""  # of a tool's output, whose text may come in the next block
    for text in texts:
        text, after = without_last_blocks(text.strip())
        if agents.OUTPUT_TEXT.match(text):
            header = text[:200]
        found += _in_output(header, text) if header and not agents.HARNESS_TEXT.match(text) else _in_text(text)
        found += map(_harness, after)
    return [voice for voice in found if voice.text]


def without_last_blocks(text: str) -> tuple[str, list[str]]:
    """A text, and the reminders that a harness has added to its end."""
    blocks: list[str] = []
    while (end := _LAST_BLOCK.search(text, max(0, len(text) - 60))) and (start := text.rfind(f"<{end[1]}>")) >= 0:
        blocks.insert(0, text[start:].rstrip())
        text = text[:start].rstrip()
    return text, blocks


def in_result(text: str) -> list[Voice]:
    """What the user or the harness says inside a tool's result."""
    text, after = without_last_blocks(text)
    refusal = agents.USER_IN_RESULT.match(text)
    return [*([Voice("user", refusal[refusal.lastindex or 0].strip())] if refusal else []), *map(_harness, after)]


def _in_text(text: str) -> Iterator[Voice]:
    position = 0
    while block := _BLOCK.match(text, position) or agents.INTERRUPTION.match(text, position):
        yield _harness(block[0].rstrip())
        position = block.end()
    rest = text[position:]
    is_wrapped = _ANY_BLOCK.fullmatch(rest) and not _USERS_BLOCK.search(rest)
    yield Voice("harness" if is_wrapped or agents.HARNESS_TEXT.match(rest) else "user", rest)


def _in_output(header: str, text: str) -> list[Voice]:
    """A file may hold the tags that mark the user's words, so they count only where a tool has asked the user."""
    body = text.partition("Result:")[2].lstrip() if text.startswith(header) else text
    if (_ASKING_TOOL.match(header) or agents.USER_IN_RESULT.match(body)) and (said := _USERS_BLOCK.search(text)):
        return [Voice("user", said[2])]
    return [Voice("output", text)]


def _harness(block: str) -> Voice:
    queued = agents.USER_IN_REMINDER.search(unwrapped(block))
    return Voice("user", queued[1]) if queued and queued.start() == 0 else Voice("harness", block)


def unwrapped(text: str) -> str:
    """A reminder without its tags."""
    return re.sub(r"\A<system[-_]reminder>\s*|\s*</system[-_]reminder>\Z", "", text)


def topic(text: str) -> tuple[str, str] | None:
    """What a text of the harness sets until another sets it anew, and the part of the text that says so."""
    text = unwrapped(text)
    for name, pattern in agents.TOPICS.items():
        if found := pattern.search(text):
            return " ".join(filter(None, [name, found.groupdict().get("name")])), found[0].strip()
    return None
