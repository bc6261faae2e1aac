"""Pictures of files: each file once, in line order, with later edits applied."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain, groupby
from operator import attrgetter

from pager.paging.story import Story
from pager.paging.story.files import File, Run
from pager.quoting import label, quoted
from pager.ranges import Ranges
from pager.records.message import Call, Page
from pager.records.view import Piece

_BRIDGED = 3  # lines between two shown parts that are shown too, since an edit needs its place in one piece
_DENSEST = 0.36  # tokens a character in ASCII code; a page with more had escapes, which a picture lacks
_WARNINGS = 3


def current_pages(story: Story) -> dict[int, Page]:
    """The pages that hold lines of a file, each with those lines as they now stand."""
    lines: dict[int, list[str]] = defaultdict(list)
    paths: dict[int, str] = {}
    for file in story.files.all:
        for page, own in groupby(chain.from_iterable(run.lines for run in file.runs), attrgetter("page")):
            lines[page] += map(attrgetter("text"), own)
            paths[page] = file.path
    pages = (page for own in story.pages.values() for page in own if page.id in lines)
    return {page.id: _current(page, paths[page.id], "".join(lines[page.id])) for page in pages}


def _current(page: Page, path: str, text: str) -> Page:
    """Kept with the page, so that the next eviction need not analyse the same lines again."""
    known: Page | None = page.derived.get(Page)
    if known and known.text == text:
        return known
    source, writes = page.call or Call("", ""), page.kind == "call"
    call = Call(source.id, source.tool, source.target, path, writes, argument="new" if writes else "")
    density = min(page.density, _DENSEST) if text.isascii() else page.density
    current = page.derived[Page] = replace(page, text=text, tokens=max(1, round(len(text) * density)), call=call)
    return current


def pieces(story: Story, chosen: Set[int]) -> Iterator[Piece]:
    """The lines that the `chosen` pages hold. The file that was seen last comes last."""
    parts = ((file, [part for run in file.runs for part in _shown_parts(run, chosen)]) for file in story.files.all)
    for file, runs in sorted((each for each in parts if each[1]), key=lambda each: _last_seen(each[0])):
        yield _picture(story, file, runs)


def _last_seen(file: File) -> int:
    return max((line.seen for run in file.runs for line in run.lines), default=0)


def _shown_parts(run: Run, chosen: Set[int]) -> list[Run]:
    spans: list[tuple[int, int]] = []
    if chosen.isdisjoint(map(attrgetter("page"), run.lines)):
        return []
    for start, stop in Ranges.of(index for index, line in enumerate(run.lines) if line.page in chosen).spans:
        if spans and start - spans[-1][1] <= _BRIDGED:
            start = spans.pop()[0]
        spans.append((start, stop))
    return [run.part(start, stop) for start, stop in spans]


def _picture(story: Story, file: File, runs: Sequence[Run]) -> Piece:
    lines = [line for run in runs for line in run.lines]
    oldest = min(line.seen for line in lines)
    edits = [step for step in file.edits if step.page >= oldest]
    doubts = [doubt for doubt in file.doubts if doubt.page > oldest]

    remarks = [f"last edited at p{edits[-1].page}"] if edits else []
    if certain := [f"at p{doubt.page} by `{doubt.text}`" for doubt in doubts if doubt.is_certain]:
        remarks.append(f"outdated: changed {', '.join(certain[-_WARNINGS:])}, which is not applied here")
    elif doubts:
        remarks.append(f"perhaps changed at p{doubts[-1].page} by `{doubts[-1].text}`")
    headings = ["; ".join([f"{file.path}, {_place(runs[0])}", *remarks])]
    headings += [f"the same file, {_place(run)}" for run in runs[1:]]
    text = "".join(map(_quoted_run, runs, headings))

    ids, plain = Ranges.of(line.page for line in lines), "".join(line.text for line in lines)
    originals = (page for id in ids for page in story.log.pages(id, id + 1))
    hot = Ranges.of(page.id for page in originals if "".join(page.lines.texts).strip() in plain)
    sources = filter(None, map(story.step_of.get, [*ids, *(doubt.page for doubt in doubts)]))
    carried = Ranges.of(id for step in (*edits, *sources) for id in step.ends)
    written = Ranges.of(page.id for step in edits for page in step.call_pages)
    return Piece(text, ids | carried | written, hot, ids, carried=carried)


def _quoted_run(run: Run, heading: str) -> str:
    """The label gives the pages of the read that the run starts in. Later edits are on pages far from those."""
    first, last = Ranges.of(line.page for line in run.lines).spans[0]
    return label(first, last - 1, heading) + quoted("".join(line.text for line in run.lines))


def _place(run: Run) -> str:
    if run.first is None or run.stop is None:
        return "lines from somewhere in it"
    return f"lines {run.first}-{run.stop - 1}" if run.is_exact else f"about lines {run.first}-{run.stop - 1}"
