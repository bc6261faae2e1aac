"""Packing the pages that a policy ranks into excerpts. Text that the prompt already holds is held once."""

from collections.abc import Sequence
from dataclasses import dataclass

from pager.paging.pages import Page
from pager.paging.policy import Policy, Scene
from pager.paging.table import Excerpt, Memory, Shelf


@dataclass(frozen=True)
class WorkingSet:
    excerpts: tuple[Excerpt, ...]
    superseded: tuple[tuple[int, int], ...]
    names: tuple[str, ...]


def choose(
    scene: Scene, policy: Policy, wished: Sequence[Page], earlier: Sequence[Memory], shelf: Shelf, names: float
) -> WorkingSet:
    pages = {page.id: page for page in scene.candidates}
    held = {excerpt.page for memory in earlier for excerpt in memory.excerpts}
    chosen, room = {page.id: page for page in wished if page.id not in held}, scene.room
    room -= sum(page.tokens for page in chosen.values())
    for id in policy.rank(scene):
        if id in pages and id not in held and id not in chosen:
            room -= pages[id].tokens + 8
            if room < 0:
                break
            chosen[id] = pages[id]
    return WorkingSet(tuple(Excerpt(id, 0, len(page.lines.texts)) for id, page in sorted(chosen.items())), (), ())
