"""Choosing what one part of the memory block holds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace as changed
from itertools import chain, islice, pairwise

from msgspec.structs import replace

from pager.paging import stubs, working_set
from pager.paging.pages import Page
from pager.paging.policy import Scene
from pager.paging.situation import Situation
from pager.paging.skeleton import Skeleton
from pager.paging.table import Memory, Request, Summary
from pager.ranges import Ranges

_SHORT_REQUEST = 130  # tokens
_LABEL_TOKENS = 9
_PAGES_OF_A_MESSAGE = 160


def remember(
    s: Situation, skeleton: Skeleton, earlier: Sequence[Memory], resident: Ranges, room: int, most: int
) -> Memory:
    """A part that covers what `earlier` parts do not. It takes about `room` tokens, and more only for wishes."""
    layout = skeleton.recipe.layout
    shown = (layout.kept + skeleton.recipe.tail).as_set() | Ranges.of([layout.folded])
    cold = s.branch.as_set() - shown
    fresh = cold - earlier[-1].cold if earlier else cold
    if most < 150:
        return Memory(s.next_memory, cold, stubs=tuple(stubs.directory(fresh, 1, s.shelf, width=0)), terse=True)

    share = min(s.room, 3 * most)  # sections shrink when the skeleton has taken most of the room
    step = Ranges.of(skeleton.unshown_step) & fresh
    count = max(1, min(16, round(s.settings.directory * share / stubs.STUB_TOKENS / (3 if earlier else 1))))
    noted = next((memory.notes for memory in reversed(earlier) if memory.notes), "")
    memory = Memory(
        s.next_memory,
        cold,
        notes=s.wishes.notes if s.wishes.notes != noted and s.counter.text(s.wishes.notes) < most - 150 else "",
        task_answered=layout.task not in (0, skeleton.latest_request)
        and bool(_answer_before(s, _request_after(s, layout.task))),
        requests=_requests(s, fresh - s.wishes.omitted, s.settings.requests * share),
        stubs=(*stubs.directory(fresh - step, count, s.shelf), *stubs.directory(step, 1, s.shelf)),
        summaries=_summaries(s, cold, skeleton.recipe.tail.as_set(), earlier, s.settings.summaries * share, most // 2),
        outcome=_outcome(s, skeleton.unshown_step, most // 3),
    )
    taken = s.counter.text(s.renderer.memory_text(memory, skeleton.recipe.reader, not earlier))
    quoted = [request.message for part in (*earlier, memory) for request in part.requests]
    whole = Ranges.covering(entry.page_span for entry in s.shelf.entries(quoted)) | Ranges.of(memory.outcome)
    scene = _scene(s, skeleton, cold, whole, earlier, resident)
    unshown = cold | Ranges.of(skeleton.recipe.clips)
    wished = [page for page in _wished(s, most - taken) if page.message in unshown and page.id not in whole]
    return _with_working_set(s, memory, skeleton, earlier, changed(scene, room=room - taken), wished)


def _with_working_set(
    s: Situation, memory: Memory, skeleton: Skeleton, earlier: Sequence[Memory], scene: Scene, wished: Sequence[Page]
) -> Memory:
    if not scene.candidates and not wished:
        return memory
    names_room = max(0, scene.room) * s.settings.names[bool(earlier)] if scene.candidates else 0
    scene = changed(scene, room=int(scene.room - names_room))
    held = {excerpt.page for part in earlier for excerpt in part.excerpts}
    ranked = chain(_lead_in(s, scene, skeleton), s.policy.rank(scene)) if scene.room > 0 and scene.candidates else ()
    pieces = working_set.excerpts(scene, ranked, [page for page in wished if page.id not in held])
    memory = replace(memory, excerpts=tuple(excerpt for _, excerpt in pieces))
    if not scene.candidates:
        return memory
    shown = [page for page, _ in pieces]
    listed = frozenset(name for part in earlier for name in part.names)
    return replace(
        memory,
        superseded=tuple(working_set.superseded(scene, shown)),
        failed=working_set.failed_calls(scene, shown),
        names=working_set.names(scene, shown, listed, names_room),
    )


def _lead_in(s: Situation, scene: Scene, skeleton: Skeleton) -> Iterator[int]:
    """The end of the answer that the latest request replies to. "Yes, do that" means nothing without it."""
    answer, room = _answer_before(s, skeleton.latest_request), scene.room * s.settings.lead_in
    for page in reversed(s.shelf.pages(*s.shelf.entry(answer).page_span)[-20:] if answer else ()):
        if (room := room - page.tokens) >= 0:
            yield page.id


def _requests(s: Situation, fresh: Ranges, room: float) -> tuple[Request, ...]:
    """The user's messages: short ones first, as rules and corrections are short, and newer ones first."""
    live = s.live.as_set()
    known = [(id, tokens) for id, tokens in s.shelf.requests() if id in live]
    spoken = (entry.id for entry in s.shelf.entries(id for id, _ in known) if entry.request)
    following = {id: later for later, id in pairwise(spoken)}
    chosen, seen = [], set()
    for id, tokens in sorted(known, key=lambda pair: pair[1] > _SHORT_REQUEST):
        if id in fresh and tokens + _LABEL_TOKENS <= room / (1 if tokens <= _SHORT_REQUEST else 2):
            entry = s.shelf.entry(id)
            if entry.digest not in seen and (tokens <= _SHORT_REQUEST or entry.request or entry.role == "system"):
                seen.add(entry.digest)
                room -= tokens + _LABEL_TOKENS
                chosen.append(Request(id, entry.request and bool(_answer_before(s, following.get(id, 0)))))
    return tuple(sorted(chosen, key=lambda request: request.message))


def _request_after(s: Situation, id: int) -> int:
    later = (other for other, _ in reversed(s.shelf.requests()) if other > id and other in s.live)
    return next((other for other in later if s.shelf.entry(other).request), 0)


def _answer_before(s: Situation, request: int) -> int:
    """The assistant's last word before the user spoke again, or 0 if the user broke in on its work."""
    for entry in s.shelf.entries(islice(reversed(s.live.through(request)), 1, 8 if request else 0)):
        if entry.role not in ("user", "system") or entry.request:
            return entry.id if entry.role == "assistant" and not entry.calls else 0
    return 0


def _summaries(
    s: Situation, cold: Ranges, tail: Ranges, earlier: Sequence[Memory], room: float, most: int
) -> tuple[int, ...]:
    """Summaries of cold messages on this branch. Placeholders come first and may take more than their share."""
    known = {id for memory in earlier for id in memory.summaries}
    branch, covered, used = s.branch.as_set(), Ranges(), 0
    chosen: list[Summary] = []
    for summary in sorted(s.shelf.summaries(), key=lambda summary: not summary.replaces):
        applies = summary.messages & cold and (summary.replaces or not summary.messages & tail)
        if not applies or summary.messages - branch or not summary.messages - covered:
            continue
        cost = 0 if summary.id in known else summary.tokens + _LABEL_TOKENS
        if used + cost <= (most if summary.replaces else room):
            chosen += [summary] * bool(cost)
            covered, used = covered | summary.messages, used + cost
    return tuple(summary.id for summary in sorted(chosen, key=lambda summary: summary.pages.spans))


def _outcome(s: Situation, step: Sequence[int], room: int) -> tuple[int, ...]:
    """The first and last pages of each result, then the second from each end, and so on."""
    pages = [page for entry in s.shelf.entries(step[-200:]) if entry.results for page in _ends(s, entry.page_span)]
    last = {page.source: page.id for page in pages}
    chosen = []
    for page in sorted(pages, key=lambda page: min(page.id - page.source, last[page.source] - page.id + 0.5)):
        if page.kind in ("result", "recall") and page.tokens + 3 * _LABEL_TOKENS <= room:
            chosen.append(page.id)
            room -= page.tokens + 3 * _LABEL_TOKENS
    return tuple(sorted(chosen))


def _ends(s: Situation, span: tuple[int, int]) -> Sequence[Page]:
    start, stop = span
    if stop - start <= _PAGES_OF_A_MESSAGE:
        return s.shelf.pages(start, stop)
    half = _PAGES_OF_A_MESSAGE // 2
    return [*s.shelf.pages(start, start + half), *s.shelf.pages(stop - half, stop)]


def _wished(s: Situation, room: int) -> Iterator[Page]:
    for span in (*s.wishes.pinned.spans, *(s.wishes.wanted - s.wishes.pinned).spans):
        for page in _ends(s, span):
            room -= page.tokens + _LABEL_TOKENS
            if room >= 0 and page.quotable:
                yield page


def _scene(
    s: Situation, skeleton: Skeleton, cold: Ranges, whole: Ranges, earlier: Sequence[Memory], resident: Ranges
) -> Scene:
    """The newest pages, as far back as the horizon, with older ones that were hot or were recalled."""
    pages: dict[int, Page] = {}
    left = s.settings.horizon * s.room
    for entry in s.shelf.entries(reversed(s.branch)):
        found = _ends(s, entry.page_span)
        pages.update((page.id, page) for page in found)
        left -= sum(page.tokens for page in found) + 10
        if left < 0:
            break
    layout, branch = skeleton.recipe.layout, s.branch.as_set()
    spans = [entry.page_span for entry in s.shelf.entries(filter(None, [*layout.kept, layout.folded]))]
    older = (Ranges.covering(spans) | resident | Ranges.of(s.recalled)) - Ranges.of(pages)
    pages.update((page.id, page) for span in older.spans for page in _ends(s, span) if page.message in branch)
    excerpts = [excerpt for memory in earlier for excerpt in memory.excerpts]
    excerpted = {excerpt.page for excerpt in excerpts}
    candidates: list[Page] = []
    recent: list[Page] = []
    for _, page in sorted(pages.items()):
        if not page.quotable or (page.message in s.wishes.omitted and page.message in cold):
            continue
        is_cold = (page.message in cold or page.message in skeleton.recipe.clips) and page.id not in whole
        (candidates if is_cold and page.id not in excerpted else recent).append(page)
    held = {key for page in recent if page.id not in excerpted for key in page.lines.keys + page.lines.places}
    for excerpt in (excerpt for excerpt in excerpts if excerpt.page in pages):
        lines = pages[excerpt.page].lines
        held.update(lines.keys[excerpt.start : excerpt.stop], lines.places[excerpt.start : excerpt.stop])
    return Scene(candidates, recent, frozenset(id for id in pages if id in resident), s.recalled, 0, frozenset(held))
