"""Who said what in a message with the user's role, which harnesses also fill with their own text and tools' output."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from pager.records import agents
from pager.records.dates import without_stamp

Author = Literal["user", "harness", "output"]

_BLOCK = re.compile(rf"<({agents.HARNESS_TAGS})(?: [^<>\n]*)?>.*?</\1>\s*", re.DOTALL)
_LAST_BLOCK = re.compile(r"</(system[-_]reminder|environment_details)>\s*\Z")
_USERS_BLOCK = re.compile(rf"<({agents.USER_TAGS})>\s*(.*?)\s*</\1>", re.DOTALL)
_ANY_BLOCK = re.compile(r"<([a-z]+(?:[-_][a-z]+)+)(?: [^<>\n]*)?>.*</\1>", re.DOTALL)
_NAMED = re.compile(r"(?:@?\w[\w.'-]{0,20}(?: \w[\w.'-]{0,20})?:|[\[<][\w .'-]{1,30}[\]>]:?) ")
_ASKING_TOOLS = ("ask_followup_question", "attempt_completion", "plan_mode_respond")
_CLOSING_TAG = 60  # characters at a text's end that are searched for one


class Voice(NamedTuple):
    author: Author
    text: str


def voices(texts: Iterable[str]) -> list[Voice]:
    """The texts of one message, divided among their authors."""
    found: list[Voice] = []
    is_output, tool = False, ""  # a tool's output may come in the blocks after its header
    for whole in texts:
        text, after = without_last_blocks(whole.strip())
        if agents.OUTPUT_TEXT.match(text):
            header = agents.RESULT_HEADER.match(text)
            is_output, tool = True, header["tool"] if header else ""
        if is_output and not agents.HARNESS_TEXT.match(text):
            found.append(_in_output(tool, text))
        else:
            found += _in_text(text)
        found += map(_harness, after)
    return [voice for voice in found if voice.text]


def without_last_blocks(text: str) -> tuple[str, list[str]]:
    """A text, and the reminders that a harness has added to its end."""
    blocks: list[str] = []
    while (end := _LAST_BLOCK.search(text, max(0, len(text) - _CLOSING_TAG))) and (
        start := text.rfind(f"<{end[1]}>")
    ) >= 0:
        blocks.insert(0, text[start:].rstrip())
        text = text[:start].rstrip()
    return text, blocks


def named_speaker(text: str) -> str:
    """The "Maria: " or "[Maria] " that a message in a group chat may start with."""
    return found[0] if (found := _NAMED.match(without_stamp(text))) else ""


def in_result(text: str) -> list[Voice]:
    """What the user or the harness says inside a tool's result."""
    text, after = without_last_blocks(text)
    said = _users_words(text)
    return [*([said] if said else []), *map(_harness, after)]


def without_header(result: str) -> str:
    """Without the lines that a harness puts before a tool's own output."""
    header = agents.SHELL_HEADER.match(result) or agents.RESULT_HEADER.match(result)
    return result[header.end() :] if header else result


def _users_words(result: str) -> Voice | None:
    found = agents.USER_IN_RESULT.match(without_header(result))
    return Voice("user", found[found.lastindex or 0].strip()) if found else None


def _in_text(text: str) -> Iterator[Voice]:
    position = 0
    while block := _BLOCK.match(text, position) or agents.INTERRUPTION.match(text, position):
        yield _harness(block[0].rstrip())
        position = block.end()
    rest, attached = text[position:], ""
    if attachment := agents.ATTACHMENT.search(rest):
        rest, attached = rest[: attachment.start()].rstrip(), rest[attachment.start() :].lstrip()
    said = _USERS_BLOCK.search(rest)
    if said and agents.RESUMPTION.match(rest):
        yield Voice("harness", rest[: said.start()].rstrip())
        yield Voice("user", said[2])
    elif agents.HARNESS_TEXT.match(rest) or (_ANY_BLOCK.fullmatch(rest) and not said):
        yield Voice("harness", rest)
    else:
        yield Voice("user", rest)
    yield Voice("output", attached)


def _in_output(tool: str, text: str) -> Voice:
    """A file may hold the tags that mark the user's words, so they count only where a tool has asked the user."""
    if tool in _ASKING_TOOLS and (said := _USERS_BLOCK.search(text)):
        return Voice("user", said[2])
    return _users_words(text) or Voice("output", text)


def _harness(block: str) -> Voice:
    queued = agents.USER_IN_REMINDER.match(unwrapped(block))
    return Voice("user", queued[1]) if queued else Voice("harness", block)


def unwrapped(text: str) -> str:
    """A reminder without its tags."""
    return re.sub(r"\A<system[-_]reminder>\s*|\s*</system[-_]reminder>\Z", "", text)


def topic(text: str) -> tuple[str, str] | None:
    """What a text of the harness sets until another sets it anew, and the part of the text that says so."""
    text = unwrapped(text)
    matches = [(name, found) for name, pattern in agents.TOPICS.items() if (found := pattern.search(text))]
    if not matches:
        return None
    name, found = max(matches, key=lambda match: len(match[1][0]))  # a text on several topics must lose none
    return " ".join(filter(None, [name, found.groupdict().get("name")])), found[0].strip()


def only_topic(text: str) -> str | None:
    """The topic of a text that says nothing else, so that a later text on that topic replaces all of it."""
    found = topic(text)
    return found[0] if found and found[1].rstrip(".") == unwrapped(text).strip().rstrip(".") else None
