"""The text of a memory block, and the pieces that quote whole pages."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from pager.notices import Notices
from pager.paging.story import Story
from pager.quoting import counted, ended, label, page_range, quoted
from pager.ranges import Ranges
from pager.records.media import images_of, is_image
from pager.records.message import Page
from pager.records.view import HOW_TO_READ, LogReader, MemoryBlock, Piece, Summary, pages_in
from pager.records.voices import named_speaker

NOT_THE_USER = {"harness": "harness, not the user", "output": "a tool's output", "agent": "a sub-agent's report"}


def block_text(block: MemoryBlock, log: LogReader, heading: str) -> str:
    sections = (section for section in block.sections or () if section.pieces)
    body = (ended(s.title) + ended(pieces_text(s.pieces, log).rstrip(" ")) for s in sections)
    return f"{heading}\n{''.join(body)}"


def heading_of(block: MemoryBlock, notices: Notices, read_tool: str, is_first: bool) -> str:
    advice = notices.memory_with_tool.format(tool=read_tool) if read_tool else notices.memory_without_tool
    return block.heading.replace(HOW_TO_READ, advice) if is_first else notices.memory_continued


def pieces_text(pieces: Iterable[Piece], log: LogReader) -> str:
    return "".join(
        piece.text + _quotation(pages_in(piece.hot, log)) if piece.quotes else piece.text for piece in pieces
    )


def quotations(pages: Sequence[Page], log: LogReader, story: Story | None) -> Iterator[Piece]:
    """Whole pages, exactly as stored, with one label for each unbroken run."""
    for run in _runs(pages):
        ids = Ranges.of(page.id for page in run)
        if is_image(run[0]):
            yield Piece(
                label(run[0].id, run[0].id, "an image, shown at the end of this message"), ids, hot=ids, image=run[0].id
            )
        else:
            yield Piece(label(run[0].id, run[-1].id, heading_of_run(run, log, story)), ids, hot=ids, quotes=True)


def pages_text(pages: Sequence[Page]) -> str:
    return "".join(label(run[0].id, run[-1].id, run[0].label) + _quotation(run) for run in _runs(pages))


def summary_piece(summary: Summary) -> Piece:
    spans = summary.pages.spans
    text = label(spans[0][0], spans[-1][1] - 1, "summary") + ended(quoted(summary.text))
    return Piece(text, summary.pages, summary=summary.id)


def heading_of_run(run: Sequence[Page], log: LogReader, story: Story | None) -> str:
    """Whose text it is, how its call ended, and what has replaced it."""
    step, remarks = story and story.step_of.get(run[0].id), list[str]()
    if story and step and (outdating := story.outdating(run)):
        remarks.append(outdating[0])
    if step and run[0].kind == "call" and step.outcome != "ok":
        remarks.append(step.outcome)
    is_back = story and step and (step.failed or step in story.files.undone)
    heading = run[0].label.removesuffix(" (since replaced)") if is_back else run[0].label
    if story and run[0].kind == "user":
        heading = NOT_THE_USER.get(story.speaker_of(run[0]) or "user", heading)
    if run[0].kind in ("user", "assistant") and run[0].id != run[0].source:
        names = (named_speaker(first.text) for first in log.pages(run[0].source, run[0].source + 1))
        remarks += [f"the message starts “{name.strip()}”" for name in names if name]
    if run[0].kind == "user" and (images := images_of(log.entry(run[0].message), log)):
        remarks.append(f"sent with {counted(len(images), 'image')}, {page_range(images[0].id, images[-1].id)}")
    return "; ".join([heading, *remarks])


def _runs(pages: Sequence[Page]) -> Iterator[list[Page]]:
    for _, numbered in groupby(enumerate(pages), lambda pair: (pair[1].source, pair[1].kind, pair[1].id - pair[0])):
        yield [page for _, page in numbered]


def _quotation(pages: Iterable[Page]) -> str:
    return ended(quoted("".join(page.text for page in pages)))
