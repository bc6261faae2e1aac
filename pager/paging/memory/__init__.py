"""Choosing what the memory block holds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace as changed
from itertools import chain, islice, pairwise

from msgspec.structs import replace

from pager.paging.block import memory_text
from pager.paging.keep import KeptMessages, is_reminder
from pager.paging.memory import stubs, working_set
from pager.paging.policies.policy import Scene
from pager.paging.policies.scene import bounded_pages, scene_of
from pager.paging.snapshot import Snapshot
from pager.ranges import Ranges
from pager.records.message import Page
from pager.records.view import MemoryBlock, Request, Summary

_SHORT_REQUEST = 130  # tokens
_LABEL_TOKENS = 9
_INTRODUCTION = 150  # tokens, with one stub
_MOST_STUBS = 16
_NOTICES_SOUGHT = 1_000  # messages back


def remember(snapshot: Snapshot, kept: KeptMessages, resident: Ranges, room: int, most: int) -> MemoryBlock:
    """A block for all that the skeleton leaves out. It takes about `room` tokens, and up to `most` for wishes."""
    spec, layout = kept.spec, kept.spec.layout
    cold = snapshot.branch.as_set() - (layout.kept + spec.tail).as_set() - Ranges.of([layout.inlined_request])
    if most < _INTRODUCTION:
        return MemoryBlock(
            snapshot.next_block, cold, stubs=tuple(stubs.directory(cold, 1, snapshot.log, width=0)), terse=True
        )

    share = min(snapshot.room, 3 * most)  # sections shrink when the skeleton has taken most of the room
    step = Ranges.of(kept.unshown_step) & cold
    count = max(1, min(_MOST_STUBS, round(snapshot.settings.directory * share / stubs.STUB_TOKENS)))
    moved_on = layout.task not in (0, kept.latest_request)
    memory = MemoryBlock(
        snapshot.next_block,
        cold,
        notes=snapshot.overrides.notes
        if snapshot.counter.text(snapshot.overrides.notes) < most - _INTRODUCTION
        else "",
        task_answered=moved_on and bool(_answer_before(snapshot, _request_after(snapshot, layout.task))),
        requests=_requests(snapshot, cold - snapshot.overrides.omitted, snapshot.settings.requests * share),
        stubs=(*stubs.directory(cold - step, count, snapshot.log), *stubs.directory(step, 1, snapshot.log)),
        summaries=_summaries(snapshot, cold, spec.tail.as_set(), snapshot.settings.summaries * share, most // 2),
        outcome=_outcome(snapshot, kept.unshown_step, most // 3),
    )
    taken = snapshot.counter.text(memory_text(memory, snapshot.log, spec.read_tool, first=True))
    requests = snapshot.log.entries(request.message for request in memory.requests)
    quoted = Ranges.covering(entry.page_span for entry in requests) | Ranges.of(memory.outcome)
    unshown = cold | Ranges.of(spec.clips)
    forced = [page for page in _forced(snapshot, most - taken) if page.message in unshown and page.id not in quoted]
    scene = scene_of(snapshot, spec, cold, quoted, resident, max(0, room - taken))
    return _with_working_set(snapshot, memory, kept, scene, forced)


def _with_working_set(
    snapshot: Snapshot, memory: MemoryBlock, kept: KeptMessages, scene: Scene, forced: Sequence[Page]
) -> MemoryBlock:
    if not (scene.candidates and scene.room):
        return replace(memory, excerpts=tuple(excerpt for _, excerpt in working_set.excerpts(scene, (), forced)))
    names_room = int(scene.room * snapshot.settings.names)
    scene = changed(scene, room=scene.room - names_room)
    pieces = working_set.excerpts(scene, chain(_lead_in(snapshot, scene, kept), snapshot.policy.rank(scene)), forced)
    shown = [page for page, _ in pieces]
    return replace(
        memory,
        excerpts=tuple(excerpt for _, excerpt in pieces),
        superseded=tuple(working_set.superseded(scene, shown)),
        failed=working_set.failed_calls(scene, shown),
        names=working_set.names(scene, shown, names_room),
    )


def _lead_in(snapshot: Snapshot, scene: Scene, kept: KeptMessages) -> Iterator[int]:
    """The end of the answer that the latest request replies to. "Yes, do that" means nothing without it."""
    answer, room = _answer_before(snapshot, kept.latest_request), scene.room * snapshot.settings.lead_in
    for page in reversed(snapshot.log.pages(*snapshot.log.entry(answer).page_span)[-20:] if answer else ()):
        if (room := room - page.tokens) >= 0:
            yield page.id


def _requests(snapshot: Snapshot, cold: Ranges, room: float) -> tuple[Request, ...]:
    """The user's messages: short ones first, as rules and corrections are short, and newer ones first."""
    live = snapshot.live.as_set()
    known = [(id, tokens) for id, tokens in snapshot.log.requests() if id in live]
    spoken = (entry.id for entry in snapshot.log.entries(id for id, _ in known) if entry.request)
    following = {id: later for later, id in pairwise(spoken)}
    chosen, seen = [], set()
    for id, tokens in sorted(chain(known, _notices(snapshot, room / 4)), key=lambda pair: pair[1] > _SHORT_REQUEST):
        if id in cold and tokens + _LABEL_TOKENS <= room / (1 if tokens <= _SHORT_REQUEST else 3):
            entry = snapshot.log.entry(id)
            if entry.digest not in seen:
                seen.add(entry.digest)
                room -= tokens + _LABEL_TOKENS
                chosen.append(Request(id, entry.request and bool(_answer_before(snapshot, following.get(id, 0)))))
    return tuple(sorted(chosen, key=lambda request: request.message))


def _notices(snapshot: Snapshot, room: float) -> Iterator[tuple[int, int]]:
    """What an agent has said for its user, such as that they interrupted it or ran a command. Reminders go stale."""
    seen = set()
    told = (
        id for id in snapshot.log.anchors() if id in snapshot.live
    )  # system messages that could not stay in place (G7)
    for entry in snapshot.log.entries(chain(told, islice(reversed(snapshot.live), _NOTICES_SOUGHT))):
        short = entry.role == "system" or (entry.role == "user" and entry.tokens <= _SHORT_REQUEST)
        if short and not entry.request and entry.digest not in seen and entry.tokens <= room:
            seen.add(entry.digest)
            if not is_reminder(snapshot, entry) and (room := room - entry.tokens) >= 0:
                yield entry.id, entry.tokens


def _request_after(snapshot: Snapshot, id: int) -> int:
    later = (other for other, _ in reversed(snapshot.log.requests()) if other > id and other in snapshot.live)
    return next((other for other in later if snapshot.log.entry(other).request), 0)


def _answer_before(snapshot: Snapshot, request: int) -> int:
    """The assistant's last word before the user spoke again, or 0 if the user broke in on its work."""
    for entry in snapshot.log.entries(islice(reversed(snapshot.live.through(request)), 1, 8 if request else 0)):
        if entry.role not in ("user", "system") or entry.request:
            return entry.id if entry.role == "assistant" and not entry.calls else 0
    return 0


def _summaries(snapshot: Snapshot, cold: Ranges, tail: Ranges, room: float, most: int) -> tuple[int, ...]:
    """Summaries of cold messages on this branch. Placeholders come first and may take more than their share."""
    branch, covered, used = snapshot.branch.as_set(), Ranges(), 0
    chosen: list[Summary] = []
    for summary in sorted(snapshot.log.summaries(), key=lambda summary: not summary.replaces):
        applies = summary.messages & cold and (summary.replaces or not summary.messages & tail)
        if not applies or summary.messages - branch or not summary.messages - covered:
            continue
        cost = summary.tokens + _LABEL_TOKENS
        if used + cost <= (most if summary.replaces else room):
            chosen.append(summary)
            covered, used = covered | summary.messages, used + cost
    return tuple(summary.id for summary in sorted(chosen, key=lambda summary: summary.pages.spans))


def _outcome(snapshot: Snapshot, step: Sequence[int], room: int) -> tuple[int, ...]:
    """The first and last pages of each result, then the second from each end, and so on."""
    pages = [
        page
        for entry in snapshot.log.entries(step[-200:])
        if entry.results
        for page in bounded_pages(snapshot.log, entry.page_span)
    ]
    last = {page.source: page.id for page in pages}
    chosen = []
    for page in sorted(pages, key=lambda page: min(page.id - page.source, last[page.source] - page.id + 0.5)):
        if page.kind in ("result", "recall") and page.tokens + 3 * _LABEL_TOKENS <= room:
            chosen.append(page.id)
            room -= page.tokens + 3 * _LABEL_TOKENS
    return tuple(sorted(chosen))


def _forced(snapshot: Snapshot, room: int) -> Iterator[Page]:
    for span in (*snapshot.overrides.pinned.spans, *(snapshot.overrides.restored - snapshot.overrides.pinned).spans):
        for page in bounded_pages(snapshot.log, span):
            room -= page.tokens + _LABEL_TOKENS
            if room >= 0 and page.quotable:
                yield page
