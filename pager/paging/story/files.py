"""Each file as far as the conversation shows it: the newest read of each line, with later edits applied."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import pairwise, repeat
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np

from pager.paging.story import shell
from pager.paging.story.changes import Change
from pager.paging.story.steps import Step, cut
from pager.records import agents
from pager.records.derived import kept
from pager.records.lines import SIGNIFICANT
from pager.records.message import Page

_NUMBERED = re.compile(r" *(\d{1,9})(?:→|\t|\| ?|: )")
_TRUNCATION = re.compile(
    r"…\d+ (?:tokens|chars) truncated…|^\W*\[?\.\.\. ?.{0,60}truncated|<response clipped>|^Warning: truncated output",
    re.MULTILINE,
)
_SMALL_INSERTION = 600  # characters; more belong to the edit's own pages, so that no page grows without bounds
_SHORT_PAGE = 500  # characters
_START = 600  # characters, within which a tool or a harness says what it has done to a file
_COMMAND_WIDTH, _VAGUE_COMMAND_WIDTH = 160, 50
_SAMPLED_LINES = 20  # of a written text, to find its first page
_UNNUMBERED_LINES = 6  # that a tool may put around a listing
_BREAKS = 4  # in the numbering of a listing
_SURE_OVERLAP = 8  # lines in common, which is no longer chance
_FEW_IN_COMMON = 50  # lines, among which a shift that only one of them shows is chance
_SCRAP = 3  # lines between two cuts, too few to be of use


class Line(NamedTuple):
    text: str  # with its line end
    page: int  # the page that stands for it in a policy's ranking
    seen: int  # the page of the step that last showed or wrote it


_TEXT = attrgetter("text")


@dataclass
class Run:
    """Lines that follow one another in the file."""

    first: int | None  # the number of the first, if it is known
    lines: list[Line]
    is_exact: bool = True  # no change that could not be placed has come since

    @property
    def stop(self) -> int | None:
        return None if self.first is None else self.first + len(self.lines)

    def part(self, start: int, stop: int | None = None) -> "Run":
        return Run(None if self.first is None else self.first + start, self.lines[start:stop], self.is_exact)


class Doubt(NamedTuple):
    """A change that could not be applied."""

    page: int
    text: str
    is_certain: bool = True  # that it touched this file


@dataclass
class File:
    path: str
    runs: list[Run] = field(default_factory=list)
    edits: list[Step] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    fate: str = ""  # "created", "changed" or "deleted"

    def name_by(self, path: str) -> None:
        """The longest of its names says most."""
        self.path = max(self.path, path, key=len)


class _Notice(Protocol):
    @property
    def text(self) -> str: ...

    @property
    def pages(self) -> Sequence[Page]: ...


class _Effects(NamedTuple):
    """Of one shell command."""

    text: str
    written: list[str]
    removed: list[str]
    changes_any: bool
    formats: bool
    stashes: bool
    unstashes: bool
    reverts: bool


@kept
def _effects(step: Step) -> list[_Effects]:
    return [
        _Effects(
            text=cut(shell.bare(command), _COMMAND_WIDTH),
            written=shell.written_paths(command),
            removed=shell.removed_paths(command),
            changes_any=shell.changes_unnamed_files(command),
            formats=shell.formats_unnamed_files(command),
            stashes=shell.stashes(command),
            unstashes=shell.unstashes(command),
            reverts=shell.reverts(command),
        )
        for command in step.commands
    ]


class Files:
    def __init__(self) -> None:
        self._followed: list[Step] = []
        self._noticed: list[tuple[File, Doubt]] = []
        self.all: list[File] = []
        self.absorbed: set[int] = set()  # the pages whose text is in a picture, or has been replaced
        self.replaced: dict[str, int] = {}  # a line that an edit took out, stripped -> the page of that edit
        self.undone: dict[Step, Step] = {}  # an edit -> the command that may have put its file back
        self._stashed: list[tuple[Step, list[tuple[File, list[Run]]]]] = []  # each stash, with what it took away
        self._by_name: dict[str, list[File]] = defaultdict(list)

    def leads_to(self, steps: Sequence[Step]) -> bool:
        """Whether these start with the steps that it has followed."""
        return self._followed == steps[: len(self._followed)]

    def follow(self, steps: Sequence[Step], notices: Iterable[_Notice]) -> None:
        """Go on to the end of `steps`, which it must lead to."""
        for doubted, doubt in self._noticed:
            doubted.doubts.remove(doubt)
        self._noticed = []
        for step in steps[len(self._followed) :]:
            self._followed.append(step)
            self._follow(step)
        for notice in notices:
            if (found := agents.MODIFIED_FILE.search(notice.text[:_START])) and (file := self.find(found[1])):
                file.doubts.append(Doubt(notice.pages[0].id, "the user or a linter"))
                self._noticed.append((file, file.doubts[-1]))

    def find(self, path: str) -> File | None:
        """The same file may be named by a longer or a shorter path."""
        path = path.removeprefix("./")
        same_name = self._by_name.get(path.rpartition("/")[2], [])
        for file in same_name:
            if file.path == path:
                return file
        alike = (
            file
            for file in reversed(same_name)
            if f"/{file.path}".endswith(f"/{path}") or path.endswith(f"/{file.path}")
        )
        return next(alike, None)

    def _file(self, path: str) -> File:
        if not (file := self.find(path)):
            self.all.append(file := File(path.removeprefix("./")))
            self._by_name[path.rpartition("/")[2]].append(file)
        file.name_by(path.removeprefix("./"))
        return file

    def _follow(self, step: Step) -> None:
        if step.changes:
            spent = step.call_pages if step.failed else [*step.call_pages, *step.result_pages]
            self.absorbed.update(page.id for page in spent)
        if step.was_refused or not step.answer or (step.failed and not step.commands):
            return
        if step.changes and not step.failed:
            self._edit(step)
        elif step.listing and not step.failed and (runs := _runs_read(step, step.listing.first_line)):
            file = self._file(step.listing.path)
            if step.listing.is_whole and len(runs) == 1:
                file.runs = []
            self._show(file, runs)
            self.absorbed.update(page.id for page in step.result_pages)
        elif step.kind == "command":
            for effects in _effects(step):
                self._doubt(step, effects)

    def _matching(self, paths: Iterable[str]) -> list[File]:
        """The known files among those that a command names."""
        found: list[File | None] = []
        for path in paths:
            pattern = f"*/{path.removeprefix('./').lstrip('/')}"
            found += (
                [file for file in self.all if fnmatch(f"/{file.path}", pattern)] if "*" in path else [self.find(path)]
            )
        return list({file.path: file for file in found if file}.values())

    def _doubt(self, step: Step, command: _Effects) -> None:
        """Note what a command has done to the files, or may have."""
        named = self._matching(command.written)
        for file in named:
            file.doubts.append(Doubt(step.page, command.text))
        if step.failed:
            return
        for file in named:
            if file.fate == "deleted":  # it is there again, unless this removes it too
                file.fate = "changed"
        for file in self._matching(path for path in command.removed if "*" not in path):
            file.runs, file.fate = [], "deleted"
            file.edits.append(step)
        for file in self.all if command.changes_any or command.formats else ():
            if command.changes_any or file.edits:  # the other files were most likely in good form already
                file.doubts.append(Doubt(step.page, cut(command.text, _VAGUE_COMMAND_WIDTH), is_certain=False))
        if command.stashes:
            self._stashed.append((step, [(file, file.runs) for file in self.all]))
        if command.unstashes and self._stashed:
            self._redo(*self._stashed.pop())
        elif command.reverts:
            for file in named if command.written else self.all:
                self._undo(file, step)

    def _undo(self, file: File, step: Step) -> None:
        """What is known of the file may now be wrong anywhere, and the edits are what is worth showing."""
        edits = [edit for edit in file.edits if self.undone.get(edit, step) is step]
        if edits and file.fate == "changed":
            file.runs = []
            self.undone |= dict.fromkeys(edits, step)
            self.absorbed.difference_update(page.id for edit in edits for page in edit.call_pages)

    def _redo(self, stash: Step, pictures: Iterable[tuple[File, list[Run]]]) -> None:
        for file, runs in pictures:
            edits = [edit for edit in file.edits if self.undone.get(edit) is stash]
            if edits and edits[-1] is file.edits[-1]:
                file.runs = runs
                self.absorbed.update(page.id for edit in edits for page in edit.call_pages)
        self.undone = {edit: undoing for edit, undoing in self.undone.items() if undoing is not stash}

    def _edit(self, step: Step) -> None:
        for change in step.changes:
            fate = _fate(self.find(change.path), change, step)
            file = self._file(change.path)
            file.fate = fate
            if step not in file.edits[-1:]:
                file.edits.append(step)
            self._note_replaced(file, change, step)
            if change.how in ("write", "delete"):
                file.runs = [Run(1, list(_written(step, change.new)))] if change.new else []
            elif change.how == "unknown":
                file.doubts.append(Doubt(step.page, step.call.tool))
            elif not _apply(file, change, step):
                _set_apart(file, change, step)
        if len({change.path for change in step.changes}) == 1:  # a tool may echo the lines around an edit
            self._show(file, [run for run in _runs_read(step, None) if run.first is not None])

    def _note_replaced(self, file: File, change: Change, step: Step) -> None:
        before = _split(change.old)
        if change.how == "write":
            before = [line.text for run in file.runs for line in run.lines]
        after = set(map(str.strip, _split(change.new)))
        self.replaced |= dict.fromkeys(set(map(str.strip, before)) - after, step.page)
        for line in after:
            self.replaced.pop(line, None)

    def _show(self, file: File, runs: Iterable[Run]) -> None:
        for run in runs:
            file.runs = _merged(file.runs, run)


def _fate(known: File | None, change: Change, step: Step) -> str:
    if change.how == "delete":
        return "deleted"
    if known and known.fate == "created":
        return "created"
    was_absent = known is None or known.fate == "deleted"
    says_updated = "updated" in step.output[:_START].lower().partition("the following")[0]  # said of new files too
    return "created" if change.how == "write" and was_absent and not says_updated else "changed"


def _split(text: str) -> list[str]:
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []


def _owned(texts: Sequence[str], pages: Sequence[Page]) -> list[int]:
    """For each line the page that holds its middle, going by their lengths."""
    lengths, ends = np.array(list(map(len, texts))), np.cumsum([len(page.text) for page in pages])
    middles = (np.cumsum(lengths) - lengths / 2) * ends[-1] / (lengths.sum() or 1)
    ids: list[int] = np.array([page.id for page in pages])[np.searchsorted(ends[:-1], middles)].tolist()
    return ids


@kept
def _written(step: Step, text: str) -> list[Line]:
    """Text that a call wrote, with the pages of the call that hold it."""
    texts = _split(text)
    sample = max(texts[:_SAMPLED_LINES], key=len, default="").strip()
    first = next((page for page in reversed(step.call_pages) if sample in page.text), step.call_pages[-1])
    pages = [page for page in step.call_pages if page.source == first.source]
    if len(step.changes) > 1:  # the other changes have their share of these pages
        pages = [page for page in pages if page.id >= first.id][: 1 + len(text) // _SHORT_PAGE]
    return list(map(Line, texts, _owned(texts, pages), repeat(step.page)))


@kept
def _runs_read(step: Step, first: int | None) -> list[Run]:
    """The lines that a result shows. Without line numbers, they count only if nothing was left out."""
    if not (raw := _split(step.output)):
        return []
    matches = list(map(_NUMBERED.match, raw))
    numbers, seen = [int(found[1]) for found in matches if found], step.result_pages[0].id
    if not _is_numbering(numbers, len(raw)):
        is_text = step.is_whole and all(page.kind == "result" for page in step.result_pages)
        if not is_text or _TRUNCATION.search(step.output):
            return []
        return [Run(first, list(map(Line, raw, _owned(raw, step.result_pages), repeat(seen))))]
    runs, following = list[Run](), None
    for text, page, found in zip(raw, _owned(raw, step.result_pages), matches, strict=True):
        if found and not ("truncated" in text and _TRUNCATION.search(text)):
            if (number := int(found[1])) != following:
                runs.append(Run(number, []))
            runs[-1].lines.append(Line(text[found.end() :], page, seen))
            following = number + 1
    return runs


def _is_numbering(numbers: Sequence[int], lines: int) -> bool:
    """Whether the numbers that start some of the lines are a tool's: at least half have one, and they count up."""
    rising = len([number for number, later in pairwise(numbers) if later == number + 1])
    return rising > 0 and 2 * rising >= lines - _UNNUMBERED_LINES and rising >= len(numbers) - _BREAKS


def _merged(runs: Sequence[Run], new: Run) -> list[Run]:
    """The runs with a newer read in place of what it covers, in line order."""
    texts = list(map(_TEXT, new.lines)) if runs else []
    counts = Counter(texts)
    anchors = {text: index for index, text in enumerate(texts) if len(text) >= SIGNIFICANT and counts[text] == 1}
    others, head, tail = list[Run](), list[Line](), list[Line]()
    for run in runs:
        if not (span := _covered(run, new, anchors)):
            others.append(run)
            continue
        start, stop, is_seamless = span
        before, after = run.part(0, max(start, 0)), run.part(max(stop, 0))
        if is_seamless:
            head, tail = before.lines or head, after.lines or tail
        else:
            others += [Run(part.first, part.lines, is_exact=False) for part in (before, after)]
    first = None if new.first is None else max(1, new.first - len(head))
    others.append(Run(first, head + new.lines + tail))
    return sorted((run for run in others if run.lines), key=lambda run: (run.first is None, run.first or 0))


def _covered(run: Run, new: Run, anchors: dict[str, int]) -> tuple[int, int, bool] | None:
    """Where the new read starts and stops among a run's lines, and whether the two surely join up there."""
    shifts = [index - anchors[line.text] for index, line in enumerate(run.lines) if line.text in anchors]
    if run.first is not None and new.first is not None:
        start = new.first - run.first
        touches = -len(new.lines) <= start <= len(run.lines)
        if touches and run.is_exact and set(shifts) <= {start}:
            pairs = zip(run.lines[max(start, 0) :], new.lines[max(-start, 0) :], strict=False)
            return start, start + len(new.lines), all(old.text.strip() == line.text.strip() for old, line in pairs)
        if not _agree(shifts, run, new):
            return (start, start + len(new.lines), False) if touches else None
    elif not _agree(shifts, run, new):
        return None
    repeated = [shift for shift in shifts if shifts.count(shift) > 1] if len(shifts) < _FEW_IN_COMMON else []
    common = repeated or shifts
    start, stop = common[0], common[-1] + len(new.lines)
    edges = ((start, new.lines[0]), (stop - 1, new.lines[-1]))
    return start, stop, all(not 0 <= at < len(run.lines) or run.lines[at].text == line.text for at, line in edges)


def _agree(shifts: Sequence[int], run: Run, new: Run) -> bool:
    """Whether the lines in common say that the two overlap. Code repeats itself, so a few may be chance."""
    if not shifts:
        return False
    shift, count = Counter(shifts).most_common(1)[0]
    pairs = list(zip(run.lines[max(shift, 0) :], new.lines[max(-shift, 0) :], strict=False))
    equal = [line for old, line in pairs if old.text == line.text]
    return count >= _SURE_OVERLAP or 2 * len(equal) > len(pairs)


def _apply(file: File, change: Change, step: Step) -> bool:
    """Replace the old text where it stands, if that is one place or the edit is to all."""
    texts = ["".join(map(_TEXT, run.lines)) for run in file.runs]
    count = sum(text.count(change.old) for text in texts)
    if not (change.old and count) or (count > 1 and change.how != "replace all"):
        return False
    shift = 0
    for run, text in zip(file.runs, texts, strict=True):
        length = len(run.lines)
        if run.first is not None:
            run.first += shift
        for start in reversed(list(_places(change.old, text))):
            _replace(run, text, start, change, step)
            text = text[:start] + change.new + text[start + len(change.old) :]
        shift += len(run.lines) - length
    return True


def _places(part: str, text: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + len(part))


def _replace(run: Run, text: str, start: int, change: Change, step: Step) -> None:
    stop = start + len(change.old)
    line_start, line_stop = text.rfind("\n", 0, start) + 1, text.find("\n", stop) + 1 or len(text)
    first, end = text.count("\n", 0, line_start), text.count("\n", 0, line_stop)
    old, new = run.lines[first:end], text[line_start:start] + change.new + text[stop:line_stop]
    unchanged = {line.text: line for line in old}
    if len(change.new) - len(change.old) > _SMALL_INSERTION:
        run.lines[first:end] = _written(step, new)
    else:
        run.lines[first:end] = [unchanged.get(line) or Line(line, old[0].page, step.page) for line in _split(new)]


def _set_apart(file: File, change: Change, step: Step) -> None:
    """An edit to lines that have not been seen in one piece: its new text stands alone, and what it overlaps goes."""
    old = {
        line for line in map(str.strip, _split(change.old)) if len(line) >= SIGNIFICANT or line == change.old.strip()
    }
    runs: list[Run] = []
    for run in file.runs:
        hits = [
            index for index, line in enumerate(run.lines) if line.text.strip() in old or change.old.strip() in line.text
        ]
        edges = zip([0, *(hit + 1 for hit in hits)], [*hits, len(run.lines)], strict=True)
        parts = [run.part(start, stop) for start, stop in edges]
        runs += [part for index, part in enumerate(parts) if len(part.lines) > _SCRAP or index in (0, len(parts) - 1)]
    file.runs = [Run(run.first, run.lines, is_exact=False) for run in runs if run.lines]
    if change.new.strip():
        file.runs.append(Run(None, list(_written(step, change.new))))
