"""First in, first out."""

from collections.abc import Iterable

from pager.paging.policies.policy import Scene


class Fifo:
    def rank(self, scene: Scene) -> Iterable[int]:
        return (page.id for page in reversed(scene.candidates))
