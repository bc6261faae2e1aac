"""Telling steps in a few words. It is prose, since a model imitates whatever has the shape of a call (rule G5)."""

import posixpath
import re
from collections.abc import Sequence
from itertools import groupby

from pager.paging.story import shell
from pager.paging.story.steps import Step, cut
from pager.quoting import counted
from pager.records.derived import kept
from pager.records.message import shortened

_VERBS = {"write": "wrote", "delete": "deleted"}
_SHORT_PATH = 24  # characters; a longer one loses its folders
_SHORTEST_PHRASE = 15  # characters
_LEAST_WIDTH = 60  # characters that the most important phrase may always take


def told(steps: Sequence[Step], width: int) -> str:
    """The fullest telling that fits: in order, then by kind, then with fewer and fewer names."""
    steps = [step for step in steps if step.kind != "plan"] or steps
    in_order = [list(run) for _, run in groupby(steps, _sort)]
    by_sort: dict[tuple[str, str], list[Step]] = {}
    for step in steps:
        by_sort.setdefault(_sort(step), []).append(step)
    gathered = sorted(by_sort.values(), key=lambda run: run[-1].page)
    for runs, detail in ((in_order, 4), (gathered, 4), (gathered, 2), (gathered, 1)):
        if len(runs) <= 2 + width // _SHORTEST_PHRASE:
            text = "; ".join(_phrase(run, detail) for run in runs)
            if len(text) <= width:
                return text
    return _most_important(gathered, width)


def _most_important(runs: Sequence[Sequence[Step]], width: int) -> str:
    phrases, others = dict[int, str](), 0
    for run in sorted(runs, key=_importance):
        phrase = _phrase(run, 1)
        if phrase and len(phrase) <= (width if phrases else max(width, _LEAST_WIDTH)):
            phrases[run[-1].page] = phrase
            width -= len(phrase) + len("; ")
        else:
            others += len(run)
    rest = [counted(others, "other step" if phrases else "step")] if others else []
    return "; ".join([*(phrases[page] for page in sorted(phrases)), *rest])


@kept
def _sort(step: Step) -> tuple[str, str]:
    """Steps of one sort are told together."""
    if step.kind == "command":
        return step.kind, _command(step, 200)
    if step.failed:
        return "failure", step.call.tool
    return step.kind, step.call.tool if step.kind in ("action", "lookup", "aside") else ""


def _importance(run: Sequence[Step]) -> tuple[int, int]:
    """Changes first, then failures, other commands and reads; newer ones first."""
    last = run[-1]
    if last.kind in ("edit", "action") or last.publishes:
        return 0, -last.page
    if last.kind == "command":
        return 1 if last.failed else 2, -last.page
    return 3 if last.kind == "read" else 4, -last.page


def _phrase(run: Sequence[Step], detail: int) -> str:
    """`detail` is how many names it may give."""
    step, width = run[-1], 25 + 20 * detail
    outcome = cut(step.outcome, 30 + 30 * detail)
    if step.kind == "command":
        other = next((each for each in reversed(run) if each.failed != step.failed), None)
        before = f"{'failed' if other.failed else other.outcome}, then " if other else ""
        return f"ran `{_command(step, width)}`, {before}{outcome}"
    if step.failed:
        target = _name(step.call.file) if step.call.file else cut(step.call.target, width)
        return f"{_tool(step)} on {target} {outcome}" if target else f"{_tool(step)} {outcome}"
    if step.kind == "edit":
        return _edits(run, 2 * detail)
    if step.kind == "read":
        return f"read {_files([each.listing.path for each in run if each.listing], detail)}"
    if step.kind == "search":
        return _searches(run, detail // 2)
    return "updated the to-do list" if step.kind == "plan" else _uses(run, detail, width)


def _edits(run: Sequence[Step], most: int) -> str:
    done = sorted((_VERBS.get(change.how, "edited"), change.path) for step in run for change in step.changes)
    by_verb = groupby(done, lambda pair: pair[0])
    return "; ".join(f"{verb} {_files([path for _, path in same], most)}" for verb, same in by_verb)


def _searches(run: Sequence[Step], most: int) -> str:
    if len(run) > most:
        return f"looked around {len(run)} times" if len(run) > 1 else "looked around"
    return ", ".join(_search(step) + ("" if step.output.strip() else ", nothing found") for step in run)


def _search(step: Step) -> str:
    if step.commands:
        return f"looked with `{_command(step, 45)}`"
    pattern = step.arguments.get("pattern") or step.arguments.get("query") or step.call.target
    return f"searched for `{cut(str(pattern), 45)}`"


def _uses(run: Sequence[Step], most: int, width: int) -> str:
    last = run[-1]
    text = f"used {_tool(last)} {len(run)} times" if len(run) > 1 else f"used {_tool(last)}"
    targets = list(dict.fromkeys(cut(step.call.target, width) for step in run if step.call.target))
    is_program = last.call.target.startswith(("const ", "await "))
    if 0 < len(targets) <= most and not is_program:
        text += f" ({', '.join(targets)})"
    return text if last.outcome == "ok" else f"{text}, {last.outcome}"


def _tool(step: Step) -> str:
    return step.tool.rpartition("__")[2]


@kept
def _command(step: Step, width: int) -> str:
    """The first that does something, without long paths and without a pipe that only shortens its output."""
    command = next((command for command in step.commands if not shell.only_looks(command)), step.commands[0])
    command = re.sub(r" \| (?:head|tail)[^|&;]*\Z", "", shell.bare(command))
    command = re.sub(r"(?<![\w.:/-])/[\w.@/-]{30,}", lambda path: f"…/{_name(path[0])}", command)
    return cut(command.replace("`", "'"), width)


def _files(paths: Sequence[str], most: int) -> str:
    names = list(dict.fromkeys(map(_name, paths)))
    if len(names) <= most:
        short = (path if len(path) <= _SHORT_PATH else _name(path) for path in paths)
        return ", ".join(dict.fromkeys(short))
    folder = posixpath.commonprefix([f"{posixpath.dirname(path)}/" for path in paths]).rpartition("/")[0]
    return f"{len(names)} files in {shortened(folder, 30)}/" if folder else f"{len(names)} files"


def _name(path: str) -> str:
    return cut(path.rstrip("/").rpartition("/")[2], 60)
