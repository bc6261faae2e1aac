"""The plan, and the to-do list."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from pager.paging.memory.draft import Draft
from pager.paging.memory.standing.pieces import characters, is_cold, line, quotation
from pager.paging.settings import PLAN_SHARE
from pager.paging.story.steps import Step, cut
from pager.quoting import counted
from pager.records.derived import kept
from pager.records.view import Piece

_Items = dict[str, dict[str, str]]  # by its id, an item's text, state and details

_TO_DO = re.compile("todo|plan|task|check|progress")  # in the name of a tool or an argument
_TEXT_KEYS = ("content", "step", "text", "title", "subject", "task", "description")
_STATE_KEYS = ("status", "state", "done")
_CHECKLIST = re.compile(r"\s*(?:- )?\[[ xX-]\] ")
# In a script: a call that sets the list, and the literals of its items.
_SCRIPTED_LIST = re.compile(r"\btools\.\w*(?:update_?plan|todo)\w*\(", re.IGNORECASE)
_STRING = r"""(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`[^`]*+`)"""
_FIELD = re.compile(rf"""["']?(\w++)["']?\s*:\s*({_STRING})""")
_OBJECT = re.compile(rf"\{{(?:\s*+{_FIELD.pattern}\s*+,?)++\s*\}}")
_STATES = {" ": "pending", "x": "done", "X": "done", "-": "in_progress"}
_BOXES = {"completed": "[x]", "done": "[x]", "complete": "[x]", "in_progress": "[in progress]", "pending": "[ ]"}
_FINISHED_LISTED, _FINISHED_DETAILED = 6, 3  # the latest items
_TEXT_WIDTH, _DETAILS_WIDTH = 300, 400


def plan(draft: Draft) -> Iterator[Piece]:
    plans = [step for step in draft.story.steps if isinstance(step.arguments.get("plan"), str) and not step.failed]
    if plans and is_cold(draft, plans[-1].call_pages):
        step = plans[-1]
        yield quotation("your plan", step.arguments["plan"], step.call_pages, characters(draft, PLAN_SHARE), step.ends)


def to_do(draft: Draft) -> Iterator[Piece]:
    """One call may set the whole list, or add or change one item."""
    items: _Items = {}
    steps: list[Step] = []
    for step in (step for step in draft.story.steps if not step.failed):
        whole = _whole_list(step)
        if whole is not None and not step.arguments.get("merge"):
            items, steps = {}, []
        if changes := whole or _one_item(step):
            steps.append(step)
            for id, change in changes.items():
                given = {name: value for name, value in change.items() if value}
                items[id] = items.get(id, {"state": "pending"}) | given
    items = {id: item for id, item in items.items() if "text" in item and item["state"] != "deleted"}
    if items and is_cold(draft, steps[0].call_pages):
        text, room = "\n".join([f"To do, as of p{steps[-1].page}:", *_lines(items)]), characters(draft, PLAN_SHARE)
        yield line(text if len(text) <= room else f"{text[:room]} […]", (id for step in steps for id in step.ends))


def _lines(items: _Items) -> Iterator[str]:
    finished = [id for id, item in items.items() if _BOXES.get(item["state"]) == "[x]"]
    if earlier := finished[:-_FINISHED_LISTED]:
        yield f"{counted(len(earlier), 'earlier item')} done"
    for id, item in items.items():
        if id in earlier:
            continue
        box, number = _BOXES.get(item["state"], f"({item['state']})"), f"#{id} " if id.isdigit() else ""
        text = f"{box} {number}{cut(item['text'], _TEXT_WIDTH)}"
        is_detailed = "details" in item and id not in finished[:-_FINISHED_DETAILED]
        yield f"{text}: {cut(item['details'], _DETAILS_WIDTH)}" if is_detailed else text


@kept
def _whole_list(step: Step) -> _Items | None:
    """A tool of its own may set the list, or an argument that any tool takes."""
    if scripted := _scripted_list(step.script):
        return _items(scripted)
    is_own_tool = _TO_DO.search(step.name) and not step.call.writes
    for name, value in step.arguments.items():
        if isinstance(value, str) and _CHECKLIST.match(value) and (is_own_tool or _TO_DO.search(name)):
            boxes = re.findall(r"\[([ xX-])\] (.+)", value)
            return _items([{"text": text, "state": _STATES[box]} for box, text in boxes])
        if is_own_tool and isinstance(value, list) and value and all(map(_is_item, value)):
            return _items(value)
        if step.kind == "plan" and value == [] and _TO_DO.search(name):
            return {}
    return None


def _scripted_list(script: str) -> list[dict[str, str]]:
    """The items of the last call that sets the list, or of the whole script if that call takes a variable."""
    *before, last = _SCRIPTED_LIST.split(script)
    for text in (last, script) if before else ():
        literals = (_FIELD.findall(found[0]) for found in _OBJECT.finditer(text))
        objects = ({key: re.sub(r"\\(\W)", r"\1", value[1:-1]) for key, value in fields} for fields in literals)
        if items := list(filter(_is_item, objects)):
            return items
    return []


def _is_item(item: Any) -> bool:
    return isinstance(item, dict) and bool(item.keys() & _STATE_KEYS and item.keys() & {"id", *_TEXT_KEYS})


def _items(listed: Sequence[dict[str, Any]]) -> _Items:
    items = {}
    for index, item in enumerate(listed):
        state = next(item[key] for key in _STATE_KEYS if key in item)
        text = next((str(item[key]) for key in _TEXT_KEYS if key in item), "")
        id = str(item.get("id", "")) or f"item {index}"
        items[id] = {"text": text, "state": "done" if state is True else str(state or "pending")}
    return items


@kept
def _one_item(step: Step) -> _Items:
    if step.kind != "plan":
        return {}
    made = re.search(r"#(\w+)", step.output) if "subject" in step.arguments else None
    id = step.arguments.get("taskId") or (made and made[1])
    names = {"text": "subject", "state": "status", "details": "description"}
    return {str(id): {field: str(step.arguments.get(name) or "") for field, name in names.items()}} if id else {}
