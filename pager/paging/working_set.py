"""Packing ranked pages into excerpts, and listing names. What the prompt already holds is held once."""

from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from itertools import chain

import numpy as np

from pager.paging.pages import Page
from pager.paging.policy import Scene
from pager.paging.table import Excerpt

LABEL_TOKENS = 16
GAP_TOKENS = 3
REPEATED_RUN = 3  # fewer repeated lines than this stay, as an edit needs its context in one piece


def excerpts(scene: Scene, ranked: Iterable[int], wished: Sequence[Page]) -> list[tuple[Page, Excerpt]]:
    """The `wished` pages whole, then ranked ones until the room is full, in the order of the log."""
    pages = {page.id: page for page in scene.candidates}
    chosen: dict[int, list[tuple[Page, Excerpt]]] = {}
    held, sources, room = set(scene.held), set[int](), float(scene.room)
    for page, whole in chain(((page, True) for page in wished), ((pages[id], False) for id in ranked if id in pages)):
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
        held.update(page.lines.keys, page.lines.places)
        sources.add(page.source)
    return [piece for _, pieces in sorted(chosen.items()) for piece in pieces]


def _tokens_per_character(page: Page) -> float:
    numbers = len(page.lines.numbers) - page.lines.numbers.count(0)
    return max(page.tokens - 3 * numbers, page.tokens / 2) / sum(map(len, page.lines.texts))


def _new_runs(page: Page, held: Set[int]) -> list[tuple[int, int]]:
    """The page's lines, less long runs of those that are held already."""
    keys = page.lines.places if page.editable else page.lines.keys
    repeated = [index for index, key in enumerate(keys) if key and key in held]
    if not repeated:
        return [(0, len(keys))]
    new = [index for index, key in enumerate(keys) if key and key not in held]
    if not new:
        return []
    runs, start = [], 0
    for before, after in zip([-1, *new], [*new, len(keys)], strict=True):
        between = [index for index in repeated if before < index < after]
        if len(between) >= REPEATED_RUN:
            runs.append((start, between[0] if before >= 0 else 0))
            start = between[-1] + 1 if after < len(keys) else after
    return [(start, stop) for start, stop in (*runs, (start, len(keys))) if start < stop]


def names(scene: Scene, shown: str, room: float) -> tuple[str, ...]:
    """The names likeliest to be used again that the text `shown` lacks, sorted so that like stand together."""
    reuse = scene.reuse
    found, pages = reuse.names, reuse.names.page[reuse.names.last]
    costs = 1.5 + found.table[found.last, 1] / 3.3
    usable = ~np.isin(found.keys, np.concatenate([page.names.table[:, 0] for page in scene.recent] or [[]]))
    order = np.lexsort((-found.last, -np.round(reuse.name_values * usable / costs, 12)))
    chosen: dict[str, float] = {}
    for item in order[: min(int(usable.sum()), int(room))].tolist():
        name = reuse.pages[pages[item]].names.texts[found.last[item] - found.starts[pages[item]]]
        if room < 8:
            break
        if costs[item] > room or name in shown or any(name in longer for longer in chosen):
            continue
        for shorter in [other for other in chosen if other in name]:
            room += chosen.pop(shorter)
        chosen[name] = costs[item]
        room -= costs[item]
    return tuple(sorted(chosen))


def superseded(scene: Scene, sources: Collection[int]) -> Iterator[tuple[int, int]]:
    """For each of these texts whose file was written later, or whose call was repeated, the newest page to do so."""
    writes: dict[str, int] = {}
    repeats: dict[tuple[str, str], Page] = {}
    pages = scene.reuse.pages
    for page in pages:
        if page.call and page.kind == "call" and page.call.writes:
            writes[page.call.file] = page.source
        elif page.call and page.kind == "result" and page.call.file and not page.call.writes:
            repeats[page.call.tool, page.call.target] = page
    for source, page in {page.source: page for page in pages if page.source in sources}.items():
        if page.call and page.call.file and page.kind == "result":
            again = repeats.get((page.call.tool, page.call.target), page)
            # A read of other lines of the same file outdates nothing.
            covers = any(again.lines.numbers) == any(page.lines.numbers) and max(again.lines.numbers, default=0) >= max(page.lines.numbers, default=0)
            newer = max(writes.get(page.call.file, 0), again.source * covers)
            if newer > source:
                yield source, newer
