"""CLOCK: first in, first out, but a page that was referenced since the hand last passed gets another round."""

from collections import OrderedDict
from collections.abc import Iterable

from pager.paging.policies.policy import Scene
from pager_bench.policies.references import References, capacity


class Clock:
    def __init__(self) -> None:
        self._references = References()
        self._ring: OrderedDict[int, int] = OrderedDict()  # page id -> tokens; the hand is at the front
        self._referenced: set[int] = set()
        self._tokens = 0

    def rank(self, scene: Scene) -> Iterable[int]:
        room = capacity(scene)
        for page in self._references.since_last(scene):
            if page.id in self._ring:
                self._referenced.add(page.id)
            else:
                self._sweep(room - page.tokens)
                self._ring[page.id] = page.tokens
                self._tokens += page.tokens
        candidates = {page.id for page in scene.candidates}
        kept = [id for id in reversed(self._ring) if id in candidates]
        kept.sort(key=lambda id: id not in self._referenced)
        return kept + sorted(candidates - set(kept), reverse=True)  # in case there is room to spare

    def _sweep(self, room: int) -> None:
        while self._ring and self._tokens > room:
            id = next(iter(self._ring))
            if id in self._referenced:
                self._referenced.remove(id)
                self._ring.move_to_end(id)
            else:
                self._tokens -= self._ring.pop(id)
