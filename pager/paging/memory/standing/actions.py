"""What was sent or changed outside the conversation, so that it is not done twice."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pager.paging.memory.draft import Draft
from pager.paging.memory.standing.pieces import characters, fitting, is_cold, line
from pager.paging.settings import ACTIONS_SHARE, LISTS_SHARE
from pager.paging.story import shell
from pager.paging.story.steps import Step, cut
from pager.quoting import page_range
from pager.records import agents
from pager.records.derived import kept
from pager.records.view import Piece


class _Detail(NamedTuple):
    """How many characters an action's call and its result may take."""

    call: int
    result: int | None = None  # without it, only the values that tell calls apart are given


_DETAILS = (_Detail(133, 66), _Detail(73, 36), _Detail(40), _Detail(20))
_IN_FULL = 3  # the latest actions with each tool
_VALUE_WIDTH = 80
_LAST_LINES = 3  # of a command's output, which say how it ended
_PASSING = ("description", "body", "content", "text", "message", "html", "prompt")  # arguments that identify least
_QUOTING = re.compile(r"\$\(cat <<'?EOF'?\s*")  # around a commit's message
_REFERENCE = re.compile(r"\b(?=[a-f]*\d)[0-9a-f]{7,40}\b|https?://|\ATo \S+\Z")
_SEPARATOR = "; "


def done(draft: Draft) -> Iterator[Piece]:
    """Tools used less often come first, so that what they leave goes to the others."""
    actions = [step for step in draft.story.steps if _leaves_a_mark(step) and is_cold(draft, step.call_pages)]
    room = characters(draft, ACTIONS_SHARE if any(step.kind == "action" for step in actions) else LISTS_SHARE)
    by_tool: dict[str, list[Step]] = {}
    for step in actions:
        by_tool.setdefault("commands" if step.commands else step.tool.rpartition("__")[2], []).append(step)
    for index, (tool, steps) in enumerate(sorted(by_tool.items(), key=lambda found: len(found[1]))):
        entries = _entries(steps, room // (len(by_tool) - index))
        older, shown = steps[: len(steps) - len(entries)], steps[len(steps) - len(entries) :]
        earlier = [f"{len(older)} times in {page_range(older[0].page, older[-1].page)}"] if older else []
        text = f"Already done, with {tool}: {_SEPARATOR.join([*earlier, *entries])}"
        yield line(text, (id for step in (*older[:1], *shown) for id in step.ends))
        room -= len(text)


@kept
def _leaves_a_mark(step: Step) -> bool:
    is_action = step.kind == "action" and not step.handle and not agents.TOOL_LOOKUP.match(step.script)
    return (is_action or step.publishes) and step.succeeded


def _entries(steps: Sequence[Step], room: int) -> list[str]:
    """For as many of the latest steps as fit: the last few in full, the others as fully as there is room for."""
    peers = (steps[0], *steps[-2:])
    latest = [_described(step, peers, _DETAILS[0]) for step in steps[-_IN_FULL:]]
    for detail in _DETAILS:
        entries = [*(_described(step, peers, detail) for step in steps[:-_IN_FULL]), *latest]
        count = fitting((len(entry) + len(_SEPARATOR) for entry in reversed(entries)), room)
        if count == len(entries):
            break
    return entries[len(entries) - count :]


def _described(step: Step, peers: Sequence[Step], detail: _Detail) -> str:
    if step.commands:
        published = next(filter(None, map(shell.publishing, step.commands)))
        text = cut(_QUOTING.sub("", published), detail.call)
        result = _receipt(step.output)
    else:
        text, result = _arguments(step, peers, detail), step.output
    if detail.result and result.strip():
        text += f", which gave “{cut(result, detail.call if step.commands else detail.result)}”"
    return f"{text} (p{step.page})"


def _receipt(output: str) -> str:
    """The lines that name what a command has made, such as a commit or a pull request, else how it ended."""
    lines = output.strip().split("\n")
    return " ".join(([line for line in lines if _REFERENCE.search(line)] or lines)[-_LAST_LINES:])


def _arguments(step: Step, peers: Sequence[Step], detail: _Detail) -> str:
    """Those that tell a call from its peers come first, and the very first is not cut."""
    given = {name: value for name, value in step.arguments.items() if value not in (None, "", [], {})}
    differing = [name for name, value in given.items() if any(peer.arguments.get(name) != value for peer in peers)]
    names = list(given) if detail.result or not differing else differing
    names = sorted(names, key=lambda name: (name in _PASSING, name not in differing))
    parts = [f"{name} {_value(given[name])}" if detail.result else _value(given[name]) for name in names]
    return cut(", ".join(parts), max(detail.call, len(parts[0]) + 1)) if parts else ""


def _value(value: Any) -> str:
    return cut(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), _VALUE_WIDTH)
