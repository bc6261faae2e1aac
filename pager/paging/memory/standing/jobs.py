"""The handles of work that was started and has not been seen to end."""

import json
import re
from collections.abc import Iterator

from pager.paging.memory.draft import Draft
from pager.paging.memory.standing.pieces import is_cold, line
from pager.paging.story import shell
from pager.paging.story.steps import Step, cut
from pager.records import agents
from pager.records.view import Piece

_STATE = re.compile(
    r"\b(?:running|pending|queued|in.progress|not (?:yet )?\w+"
    r"|(?P<end>completed?|finished|exited|done|failed|killed|terminated|stopped|cancell?ed|succe\w+|closed))\b",
    re.IGNORECASE,
)
_STOPPING = re.compile("kill|stop|close|cancel|abort|terminate")  # in a tool's name
_LATEST = 8  # jobs
_REACH = 400  # characters after a handle, or at the start of a result, that give the state
_SHORT_HANDLE = 4  # characters, which any text may hold by chance
_WIDTH = 80


def running(draft: Draft) -> Iterator[Piece]:
    story, started = draft.story, dict[str, Step]()
    for step in story.steps:
        arguments = json.dumps(step.arguments) if started else ""
        asked = [handle for handle in started if handle in arguments and _mention(handle).search(arguments)]
        ended = [handle for handle in started if _ends(step, handle, asked)]
        if step.handle:
            started.setdefault(step.handle, step)
        for handle in ended:
            del started[handle]
    for said in story.dialogue:
        report = agents.LAST_REPORT.match(said.text)
        if report and report[1] in started and started[report[1]].page < said.pages[0].id:
            del started[report[1]]
    for handle, step in list(started.items())[-_LATEST:]:
        later = (said.text for said in story.dialogue if said.speaker == "harness" and said.pages[0].id > step.page)
        if is_cold(draft, step.call_pages) and not any(_reports_the_end(text, handle) for text in later):
            what = shell.bare(step.commands[0]) if step.commands else str(step.arguments.get("description", step.tool))
            yield line(f"Started and not seen to end: {handle} ({cut(what, _WIDTH)}, p{step.page})", step.ends)


def _ends(step: Step, handle: str, asked: list[str]) -> bool:
    """Whether this step has stopped that work, or says that it has ended. `asked` are the handles in its call."""
    if step.was_refused or step.kind == "edit":
        return False
    if handle not in asked:
        may_report = len(handle) > _SHORT_HANDLE and step.kind in ("aside", "lookup")
        return may_report and _reports_the_end(step.result, handle)
    if _STOPPING.search(step.name) and step.succeeded:
        return True
    if step.handle == handle and step.kind == "aside":
        return False
    if len(asked) > 1 or (len(handle) > _SHORT_HANDLE and _states(step.result, handle)):
        return _reports_the_end(step.result, handle)
    if '"exit_code"' in step.result[:_REACH]:
        return True
    state = _STATE.search(step.result[:_REACH])
    return bool(state and state["end"])


def _reports_the_end(text: str, handle: str) -> bool:
    return any(state["end"] for state in _states(text, handle))


def _states(text: str, handle: str) -> list[re.Match[str]]:
    """The first word for a state after each mention of a handle."""
    following = (_STATE.search(text, found.end(), found.end() + _REACH) for found in _mention(handle).finditer(text))
    return [state for state in following if state]


def _mention(handle: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w-]){re.escape(handle)}(?![\w-])")
