"""Packing ranked pages into excerpts, and listing names. What the prompt already holds is held once."""

from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain
from typing import NamedTuple

import numpy as np

from pager.paging.policies.policy import Scene
from pager.records.message import Page

LABEL_TOKENS = 16
GAP_TOKENS = 3
FILE_RUN = 8  # shorter runs of repeated lines stay in a file, as an edit needs its context in one piece
OTHER_RUN = 3


class Excerpt(NamedTuple):
    """Lines `start` up to `stop` of a page."""

    page: int
    start: int
    stop: int


def excerpts(scene: Scene, ranked: Iterable[int], forced: Sequence[Page]) -> list[tuple[Page, Excerpt]]:
    """The `wished` pages whole, then ranked ones until the room is full, in the order of the log."""
    pages = {page.id: page for page in scene.candidates}
    chosen: dict[int, list[tuple[Page, Excerpt]]] = {}
    held, sources, room = set(scene.held), set[int](), float(scene.room)
    for page, whole in chain(((page, True) for page in forced), ((pages[id], False) for id in ranked if id in pages)):
        runs = [(0, len(page.lines.texts))] if whole else _new_runs(page, held)
        if page.id in chosen or not runs:
            continue
        kept = sum(len(line) for start, stop in runs for line in page.lines.texts[start:stop])
        cost = _tokens_per_character(page) * kept + GAP_TOKENS * len(runs) + LABEL_TOKENS * (page.source not in sources)
        if cost > room and not whole:
            if room < scene.room / 50 + LABEL_TOKENS:
                break
            room -= scene.room / 200  # a smaller page may still fit, but the search for one must end
            continue
        room -= cost
        chosen[page.id] = [(page, Excerpt(page.id, *run)) for run in runs]
        held.update(page.lines.keys, page.lines.context_keys)
        sources.add(page.source)
    return [piece for _, pieces in sorted(chosen.items()) for piece in pieces]


def _tokens_per_character(page: Page) -> float:
    numbers = len(page.lines.numbers) - page.lines.numbers.count(0)
    return max(page.tokens - 3 * numbers, page.tokens / 2) / sum(map(len, page.lines.texts))


def _new_runs(page: Page, held: Set[int]) -> list[tuple[int, int]]:
    """The page's lines, less long runs of those that are held already."""
    keys = page.lines.context_keys if page.editable else page.lines.keys
    repeated = [index for index, key in enumerate(keys) if key and key in held]
    if not repeated:
        return [(0, len(keys))]
    new = [index for index, key in enumerate(keys) if key and key not in held]
    if not new:
        return []
    runs, start = [], 0
    shortest = (
        FILE_RUN if page.editable else 1 if page.kind == "call" and page.ends and page.id == page.source else OTHER_RUN
    )
    for before, after in zip([-1, *new], [*new, len(keys)], strict=True):
        between = [index for index in repeated if before < index < after]
        if len(between) >= shortest:
            runs.append((start, between[0] if before >= 0 else 0))
            start = between[-1] + 1 if after < len(keys) else after
    return [(start, stop) for start, stop in (*runs, (start, len(keys))) if start < stop]


def names(scene: Scene, shown: Iterable[Page], room: float) -> tuple[str, ...]:
    """The likeliest names that these pages lack, sorted so that like stand together."""
    reuse, found = scene.reuse, scene.reuse.names
    shown = [*shown, *scene.recent]
    costs = 1.5 + found.lengths / 3.3
    lacking = ~np.isin(found.keys, np.concatenate([found.keys[:0], *(page.names.table[:, 0] for page in shown)]))
    order = np.lexsort((-found.last, -np.round(reuse.name_values * lacking / costs, 12)))[
        : min(lacking.sum(), int(room))
    ]
    holders = found.page[found.last[order]]
    offsets = found.last[order] - found.starts[holders]
    # A path also holds its folders and its file's name.
    paths = "\n".join({name for page in shown for name in page.names.texts if "/" in name})
    chosen: dict[str, float] = {}
    for holder, offset, cost in zip(holders.tolist(), offsets.tolist(), costs[order].tolist(), strict=True):
        name = reuse.pages[holder].names.texts[offset]
        if room < 8:
            break
        if cost > room or name in paths:
            continue
        if "/" in name:
            paths += f"\n{name}"
            room += sum(chosen.pop(part) for part in [*filter(name.__contains__, chosen)])
        chosen[name] = cost
        room -= cost
    return tuple(sorted(chosen))


def superseded(scene: Scene, shown: Sequence[Page]) -> Iterator[tuple[int, int]]:
    """For each text shown whose file was later written, or read again, its first page and the newer one's."""
    written: dict[str, int] = {}
    reads: dict[tuple[str, str], dict[int, list[int]]] = {}  # call -> each result's first and last line number
    files = {page.call.file for page in shown if page.call and page.editable}
    for page in scene.reuse.pages:
        if (call := page.call) and call.file in files and page.kind == "call" and call.writes and not call.argument:
            written[call.file] = page.id
        elif call and call.file in files and page.kind == "result" and not call.writes:
            numbers = reads.setdefault((call.tool, call.target), {}).setdefault(page.source, [])
            numbers += filter(None, page.lines.numbers[:1] + page.lines.numbers[-1:])
    for source, call in {page.source: page.call for page in shown if page.editable}.items():
        if not call or call.replaced:  # its label says so already
            continue
        same = reads.get((call.tool, call.target), {})
        own = same.get(source)
        covering = [other for other, numbers in same.items() if own is not None and _covers(numbers, own)]
        if (newer := max([written.get(call.file, 0), *covering])) > source:
            yield source, newer


def _covers(numbers: Sequence[int], others: Sequence[int]) -> bool:
    return numbers[0] <= others[0] and others[-1] <= numbers[-1] if numbers and others else numbers == others


def failed_calls(scene: Scene, shown: Iterable[Page]) -> tuple[int, ...]:
    """The first pages of the calls shown that failed. An excerpt of a call lacks its result."""
    latest, failed = dict[str, int](), set[tuple[str, int | None]]()
    for page in scene.reuse.pages:
        if page.call and page.kind == "call":
            latest[page.call.id] = page.message
        elif page.call and page.failed:
            failed.add((page.call.id, latest.get(page.call.id)))
    return tuple({p.source: None for p in shown if p.call and p.kind == "call" and (p.call.id, p.message) in failed})
