"""Stubs: a line for a range of pages that says what was done there and how it ended."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise

from pager.paging.memory import telling
from pager.paging.memory.draft import Draft
from pager.paging.settings import STUBS_SHARE
from pager.paging.story import Story
from pager.paging.story.steps import Step, cut
from pager.quoting import counted, page_range, quoted
from pager.ranges import IdSequence, Ranges
from pager.records.message import Entry
from pager.records.view import LogReader, Piece, pages_of

STUB_TOKENS = 60  # in a listing
_CHARACTERS_A_TOKEN = 3.6
_WIDEST = 900  # characters
_STEPS_A_STUB = 14  # a longer run of recent steps gets several stubs
_MEDIA_NAMED = 3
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
    # A stub's width grows with its steps, though more slowly, and halves once forty steps have followed.
    weights = [len(steps_of(*span)) ** 0.6 / (1 + age / 40) for span, age in zip(spans, ages, strict=True)]
    pieces, left = [], sum(weights)
    for span, weight in zip(spans, weights, strict=True):  # oldest first, so that what they leave goes to the newer
        first = bisect_left(entries, span[0], key=lambda entry: entry.page_span[1] - 1)
        own = entries[first : bisect_left(entries, span[1], key=lambda entry: entry.first_page)]
        text = _text(story, span, steps_of(*span), own, min(_WIDEST, int(room * weight / max(left, 1e-9))))
        text = "; ".join(filter(None, [text, _media(story, span, own)]))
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
        span = spans[0][0], spans[-1][1]
        request = next((said for said in story.dialogue if said.speaker == "user"), None)
        asked = f"; the user said “{cut(request.text, 70)}”" if request else ""
        pieces.append(piece(span, _text(story, span, story.steps, story.entries, 150, with_size=True) + asked))
    return pieces


def piece(span: tuple[int, int], text: str = "") -> Piece:
    pages = f"[{page_range(span[0], span[1] - 1)}]"
    return Piece(f"{pages}{quoted(f' {text}')}".rstrip() + "\n", Ranges.between(*span), remainder=f"{pages}\n")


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
    has_unread_pages = known < span[1] - span[0]  # beyond the story's horizon
    size = _size(story.log, span) if with_size or (has_unread_pages and span[1] - span[0] > 20) else ""
    if not steps:
        if not has_unread_pages and {page.kind for page in story.log.pages(*span)} == {"thinking"}:
            return "reasoning"
        spoken = [entry for entry in entries if entry.first_page >= span[0] and not (entry.reasoning or entry.calls)]
        return size or (f"{counted(len(spoken), 'message')} left out" if spoken else "")
    told = telling.told(steps, width)
    if not size:
        return told
    return f"{size}, ending with: {told}" if has_unread_pages else f"{size}: {told}"


def _media(story: Story, span: tuple[int, int], entries: Sequence[Entry]) -> str:
    """A note of the images and files in a range, with the pages of the newest."""
    pages = [
        page
        for entry in entries
        for page in story.pages[entry.id]
        if page.kind == "media" and span[0] <= page.id < span[1]
    ]
    notes = []
    for noun in ("image", "file"):
        if ids := [page.id for page in pages if page.text == f"[{noun}]"]:
            named = ", ".join(page_range(id, id) for id in ids[-_MEDIA_NAMED:])
            notes.append(f"{counted(len(ids), noun)} ({'…, ' if len(ids) > _MEDIA_NAMED else ''}{named})")
    return ", ".join(notes)


def _size(log: LogReader, span: tuple[int, int]) -> str:
    ends = [log.entry(page.message) for id in (span[0], span[1] - 1) for page in log.pages(id, id + 1)]
    tokens = ends[-1].tokens_before + ends[-1].tokens - ends[0].tokens_before if ends else 0
    return f"{tokens / 1000:.0f}k tokens" if tokens >= 2_000 else f"{tokens} tokens"
