"""Quoting commands and output, less what the prompt already holds and what an edit has replaced."""

from collections.abc import Iterator, Sequence, Set
from itertools import groupby, takewhile
from typing import NamedTuple

from pager.paging.story import Story
from pager.paging.story.steps import Step, cut
from pager.quoting import GAP, ended, label, quoted
from pager.ranges import Ranges
from pager.records import agents
from pager.records.message import Page
from pager.records.view import Piece

_REMINDERS = ("<system-reminder>", "<environment_details>")
_GAP_TOKENS = 3
_SHORT_CALL = 8  # lines; such a call is shown whole or not at all
_REPEATED_RUN = 3  # fewer repeated lines stay, as a gap would cost as much and read worse


class Excerpt(NamedTuple):
    page: Page
    runs: Sequence[tuple[int, int]]  # of its lines

    @property
    def tokens(self) -> float:
        kept = sum(len(line) for start, stop in self.runs for line in self.page.lines.texts[start:stop])
        return self.page.density * kept + _GAP_TOKENS * len(self.runs)


def whole(page: Page) -> Excerpt:
    return Excerpt(page, [(0, len(page.lines.texts))])


def of(page: Page, held: Set[int], story: Story) -> Excerpt:
    texts, keys, step = page.lines.texts, page.lines.keys, story.step_of.get(page.id)
    if step in story.files.undone and page.kind == "call":  # to make it again, the agent needs it in one piece
        return whole(page)
    if any(keys) and all(key in held for key in filter(None, keys)):
        return Excerpt(page, [])
    if step and page.kind == "call" and len(texts) < _SHORT_CALL:
        return Excerpt(page, [(0, _essential_lines(page, step))])
    header = agents.SHELL_HEADER.match(page.text) if page.id == page.source else None
    gone = {*story.replaced_lines(page), *range(header[0].count("\n") if header else 0)}
    reminder = next((index for index, text in enumerate(texts) if text.startswith(_REMINDERS)), len(texts))
    gone.update(range(reminder, len(texts)))
    for is_held, numbered in groupby((pair for pair in enumerate(keys) if pair[1]), lambda pair: pair[1] in held):
        indexes = [index for index, _ in numbered]
        if is_held and len(indexes) >= _REPEATED_RUN:
            gone.update(range(indexes[0], indexes[-1] + 1))
    spans = Ranges.of(index for index in range(len(texts)) if index not in gone).spans
    runs = [run for run in spans if "".join(texts[slice(*run)]).strip()]
    # Between gaps, a scrap with nothing new in it only confuses.
    is_new = [key is not None and key not in held for key in keys]
    return Excerpt(page, [run for run in runs if len(runs) == 1 or any(is_new[slice(*run)])])


def _essential_lines(page: Page, step: Step) -> int:
    """How many lines of a call come before the incidental arguments that end it."""
    texts = page.lines.texts
    incidental = takewhile(agents.INCIDENTAL_ARGUMENT.match, reversed(texts[1:])) if step.commands and page.ends else ()
    return len(texts) - len(list(incidental))


def pieces(story: Story, excerpts: Sequence[Excerpt]) -> Iterator[Piece]:
    for _, group in groupby(excerpts, lambda excerpt: excerpt.page.source):
        yield _piece(story, list(group))


def _piece(story: Story, excerpts: Sequence[Excerpt]) -> Piece:
    """The excerpts of one text under one label."""
    first, last, step = excerpts[0].page, excerpts[-1].page, story.step_of.get(excerpts[0].page.id)
    header = agents.SHELL_HEADER.match(first.text)
    runs, reached = [""], (first.source, header[0].count("\n") if header else 0)
    for page, spans in excerpts:
        for start, stop in spans:
            if (page.id, start) != reached:
                runs.append("")
            runs[-1] += "".join(page.lines.texts[start:stop])
            reached = (page.id + 1, 0) if stop == len(page.lines.texts) else (page.id, stop)
    is_whole_command = step and last.kind == "call" and reached == (last.id, _essential_lines(last, step))
    if not (is_whole_command or (last.ends and reached == (last.id + 1, 0))):
        runs.append("")

    heading = _heading(first, story)
    outdating = story.outdating([excerpt.page for excerpt in excerpts])
    heading += f"; {outdating[0]}" if outdating else ""
    ids = Ranges.of(excerpt.page.id for excerpt in excerpts)
    hot = Ranges.of(page.id for page, spans in excerpts if list(spans) == [(0, len(page.lines.texts))])
    carried = Ranges.of([*(step.ends if step else ()), *(outdating[1].ends if outdating else ())])
    text = label(first.id, last.id, heading) + GAP.join(ended(quoted(run)) for run in runs)
    return Piece(text, ids | carried, hot, ids, carried=carried)


def _heading(page: Page, story: Story) -> str:
    """A call is never shown without its outcome, nor output without its command."""
    step = story.step_of.get(page.id)
    if step and page.kind == "call":
        target = f" on {step.call.file}, {page.call.argument}" if step.changes and page.call else ""
        return f"you called {step.call.tool}{target.rstrip(', ')}; {cut(step.outcome, 110)}"
    if step and step.commands:
        command = cut(step.commands[0] if len(step.commands) > 1 else step.call.target, 90)
        return f"output of {command}, which failed" if step.failed else f"output of {command}"
    return "a tool's output" if story.speaker_of(page) == "output" else page.label
