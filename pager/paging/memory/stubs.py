"""Stubs: a line for a range of pages that says what was done there and how it ended. Prose, never a call's shape (G5)."""

import posixpath
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

from pager.paging.memory.draft import Draft
from pager.paging.settings import STUBS_SHARE
from pager.paging.story import Story, shell
from pager.paging.story.steps import Step, cut
from pager.quoting import counted, page_range, quoted
from pager.ranges import IdSequence, Ranges
from pager.records.message import Entry, shortened
from pager.records.view import LogReader, Piece, pages_of

STUB_TOKENS = 60  # in a listing
_CHARACTERS_A_TOKEN = 3.6
_WIDEST = 900  # characters
_STEPS_A_STUB = 14  # a longer run of recent steps gets several stubs
_SAMPLE = 8_000  # tokens that are read of a range for a listing


def for_gaps(draft: Draft, gaps: Sequence[tuple[int, int]]) -> list[Piece]:
    """The stubs of the account. Older ones are coarser."""
    story = draft.story
    steps = sorted(story.steps, key=lambda step: step.page)
    starts, entries = [step.page for step in steps], sorted(story.entries, key=lambda entry: entry.id)
    room = STUBS_SHARE * min(draft.room, 2 * max(draft.aim, draft.most / 3)) * _CHARACTERS_A_TOKEN

    def steps_of(start: int, stop: int) -> list[Step]:
        return steps[bisect_left(starts, start) : bisect_left(starts, stop)]

    spans = [span for gap in gaps for span in _divided(gap, steps_of(*gap), int(room // 400))]
    ages = (len(starts) - bisect_left(starts, stop) for _, stop in spans)
    weights = [len(steps_of(*span)) ** 0.6 / (1 + age / 40) for span, age in zip(spans, ages, strict=True)]
    pieces, left = [], sum(weights)
    for span, weight in zip(spans, weights, strict=True):  # oldest first, so that what they leave goes to the newer
        first = bisect_left(entries, span[0], key=lambda entry: entry.page_span[1] - 1)
        own = entries[first : bisect_left(entries, span[1], key=lambda entry: entry.first_page)]
        text = _text(story, span, steps_of(*span), own, min(_WIDEST, int(room * weight / max(left, 1e-9))))
        room, left = room - len(text), left - weight
        pieces.append(piece(span, text))
    return pieces


def directory(messages: Ranges, count: int, log: LogReader) -> list[Piece]:
    """At most `count` stubs for equal parts of these messages."""
    sequence, pieces = IdSequence(messages.spans), []
    edges = {0, len(messages), *(_past_results(sequence, len(messages) * n // count, log) for n in range(1, count))}
    for first, end in pairwise(sorted(edges)):
        part = sequence.slice(first, end)
        spans, story = pages_of(part.as_set(), log).spans, Story(log, part, _SAMPLE)
        span, request = (
            (spans[0][0], spans[-1][1]),
            next((said for said in story.dialogue if said.speaker == "user"), None),
        )
        asked = f"; the user said “{cut(request.text, 70)}”" if request else ""
        pieces.append(piece(span, _text(story, span, story.steps, story.entries, 150, with_size=True) + asked))
    return pieces


def piece(span: tuple[int, int], text: str = "") -> Piece:
    pages = f"[{page_range(span[0], span[1] - 1)}]"
    return Piece(f"{pages}{quoted(f' {text}')}".rstrip() + "\n", Ranges((span,)), remainder=f"{pages}\n")


def _past_results(sequence: IdSequence, edge: int, log: LogReader) -> int:
    """Results stay in the range of their call."""
    following = log.entries(sequence.slice(edge, edge + 16))
    return edge + next((n for n, entry in enumerate(following) if entry.role != "tool"), 0)


def _divided(gap: tuple[int, int], steps: Sequence[Step], most: int) -> Iterable[tuple[int, int]]:
    """A long run of steps in parts that double in length with age."""
    edges, size, end = [gap[1]], _STEPS_A_STUB, len(steps)
    while end > 1.5 * size and len(edges) < most:
        end, size = end - size, 2 * size
        if all(step.ends[-1] < steps[end].page for step in steps[max(0, end - 8) : end]):
            edges.append(steps[end].page)
    return pairwise([gap[0], *edges[::-1]])


def _text(
    story: Story,
    span: tuple[int, int],
    steps: Sequence[Step],
    entries: Sequence[Entry],
    width: int,
    with_size: bool = False,
) -> str:
    known = sum(min(entry.page_span[1], span[1]) - max(entry.first_page, span[0]) for entry in entries)
    size = _size(story.log, span) if with_size or (known < span[1] - span[0] and span[1] - span[0] > 20) else ""
    if not steps:
        spoken = sum(entry.first_page >= span[0] and not entry.reasoning and not entry.calls for entry in entries)
        return size or (f"{counted(spoken, 'message')} left out" if spoken else "")
    told = _told(steps, width)
    return f"{size}, ending with: {told}" if size and known < span[1] - span[0] else f"{size}: {told}" if size else told


def _size(log: LogReader, span: tuple[int, int]) -> str:
    ends = [log.entry(page.message) for id in (span[0], span[1] - 1) for page in log.pages(id, id + 1)]
    tokens = ends[-1].tokens_before + ends[-1].tokens - ends[0].tokens_before if ends else 0
    return f"{tokens / 1000:.0f}k tokens" if tokens >= 2_000 else f"{tokens} tokens"


def _told(steps: Sequence[Step], width: int) -> str:
    """The fullest telling that fits: in order, then by kind, then with fewer and fewer names."""
    steps = [step for step in steps if step.kind != "plan"] or steps
    in_order = [list(run) for _, run in groupby(steps, _sort)]
    by_kind: dict[tuple[str, str], list[Step]] = {}
    for step in steps:
        by_kind.setdefault(_sort(step), []).append(step)
    gathered = sorted(by_kind.values(), key=lambda run: run[-1].page)
    for runs, detail in ((in_order, 4), (gathered, 4), (gathered, 2), (gathered, 1)):
        if len(runs) <= 2 + width // 15 and len(text := "; ".join(_phrase(run, detail) for run in runs)) <= width:
            return text
    chosen, left = list[tuple[list[Step], str]](), width
    for run in sorted(gathered, key=_importance):
        if (phrase := _phrase(run, 1)) and len(phrase) <= (left if chosen else max(left, 60)):
            chosen.append((run, phrase))
            left -= len(phrase) + 2
    others = len(steps) - sum(len(run) for run, _ in chosen)
    phrases = [phrase for _, phrase in sorted(chosen, key=lambda found: found[0][-1].page)]
    return "; ".join([*phrases, *([counted(others, "other step" if phrases else "step")] if others else [])])


def _sort(step: Step) -> tuple[str, str]:
    """Steps of one sort are told together."""
    if step.kind == "command":
        return step.kind, _command(step, 200)
    if step.failed:
        return "failure", step.call.tool
    return step.kind, step.call.tool if step.kind in ("action", "lookup", "aside") else ""


def _importance(run: Sequence[Step]) -> tuple[int, int]:
    last = run[-1]
    publishes = any(map(shell.publishing, last.commands))
    rank = {"edit": 0, "action": 0, "command": 0 if publishes else 1 if last.failed else 2, "read": 3}.get(last.kind, 4)
    return rank, -last.page


def _phrase(run: Sequence[Step], detail: int) -> str:
    """`detail` is how many names it may give."""
    step, width = run[-1], 25 + 20 * detail
    if step.kind == "command":
        outcomes = [list(same)[-1].outcome for _, same in groupby(run, lambda each: each.failed)][-2:]
        outcomes = [
            *("failed" if outcome.startswith("failed") else outcome for outcome in outcomes[:-1]),
            cut(outcomes[-1], 30 + 30 * detail),
        ]
        return f"ran `{_command(step, width)}`, {', then '.join(outcomes)}"
    if step.failed:
        target = _name(step.call.file) if step.call.file else cut(step.call.target, width)
        return f"{step.call.tool}{f' on {target}' if target else ''} {cut(step.outcome, 30 + 30 * detail)}"
    if step.kind == "edit":
        verbs = {"write": "wrote", "delete": "deleted"}
        done = sorted((verbs.get(change.how, "edited"), change.path) for each in run for change in each.changes)
        return "; ".join(
            f"{verb} {_files([path for _, path in same], 2 * detail)}"
            for verb, same in groupby(done, lambda pair: pair[0])
        )
    if step.kind == "read":
        return f"read {_files([each.listing.path for each in run if each.listing], detail)}"
    if step.kind == "search":
        return _searches(run, detail)
    if step.kind == "plan":
        return "updated the to-do list"
    targets = list(dict.fromkeys(cut(each.call.target, width) for each in run if each.call.target))
    named = (
        f" ({', '.join(targets)})"
        if targets and len(targets) <= detail and not step.call.target.startswith(("const ", "await "))
        else ""
    )
    times = f" {len(run)} times" if len(run) > 1 else ""
    return f"used {_tool(step)}{times}{named}{'' if step.outcome == 'ok' else f', {step.outcome}'}"


def _tool(step: Step) -> str:
    return step.tool.rpartition("__")[2]


def _command(step: Step, width: int) -> str:
    command = shell.bare(
        next((command for command in step.commands if not shell.only_looks(command)), step.commands[0])
    )
    command = re.sub(
        r"/[\w.@/-]{30,}", lambda path: f"…/{_name(path[0])}", re.sub(r" \| (?:head|tail)[^|&;]*\Z", "", command)
    )
    return cut(command.replace("`", "'"), width)


def _searches(run: Sequence[Step], detail: int) -> str:
    patterns = [
        cut(
            str(
                step.arguments.get("pattern") or step.arguments.get("query") or _command(step, 60)
                if step.commands or step.arguments.get("pattern") or step.arguments.get("query")
                else step.call.target
            ),
            45,
        )
        for step in run
    ]
    if len(run) > detail // 2:
        return f"looked around {len(run)} times" if len(run) > 1 else "looked around"
    return ", ".join(
        f"{'looked with' if step.commands else 'searched for'} `{pattern}`{'' if step.output.strip() else ', nothing found'}"
        for step, pattern in zip(run, patterns, strict=True)
    )


def _files(paths: Sequence[str], most: int) -> str:
    names = list(Counter(map(_name, paths)))
    if len(names) <= most:
        return ", ".join(names)
    folder = posixpath.commonprefix([f"{posixpath.dirname(path)}/" for path in paths]).rpartition("/")[0]
    return f"{len(names)} files" + (f" in {shortened(folder, 30)}/" if folder else "")


def _name(path: str) -> str:
    return cut(path.rstrip("/").rpartition("/")[2], 60)
