"""The adaptive replacement cache of Megiddo and Modha, with sizes in tokens.

Pages referenced once and pages referenced again live in two lists. Each list has a ghost that remembers what it
dropped, and a reference to a ghost moves room towards its list.
"""

from collections import OrderedDict
from collections.abc import Iterable

from pager.paging.policies.policy import Scene
from pager_bench.policies.references import References, capacity


class _Queue:
    def __init__(self) -> None:
        self.pages: OrderedDict[int, int] = OrderedDict()  # page id -> tokens, oldest first
        self.tokens = 0

    def add(self, id: int, tokens: int) -> None:
        self.pages[id] = tokens
        self.tokens += tokens

    def remove(self, id: int) -> bool:
        self.tokens -= self.pages.get(id, 0)
        return self.pages.pop(id, None) is not None

    def pop_oldest(self) -> tuple[int, int]:
        id, tokens = self.pages.popitem(last=False)
        self.tokens -= tokens
        return id, tokens


class Arc:
    def __init__(self) -> None:
        self._references = References()
        self._once, self._again, self._once_ghost, self._again_ghost = (_Queue() for _ in range(4))
        self._target = 0.0  # tokens for the pages referenced once

    def rank(self, scene: Scene) -> Iterable[int]:
        room = capacity(scene)
        for page in self._references.since_last(scene):
            self._reference(page.id, page.tokens, room)
        candidates = {page.id for page in scene.candidates}
        kept = [id for queue in (self._again, self._once) for id in reversed(queue.pages) if id in candidates]
        return kept + sorted(candidates - set(kept), reverse=True)  # in case there is room to spare

    def _reference(self, id: int, tokens: int, room: int) -> None:
        once, again, once_ghost, again_ghost = queues = self._once, self._again, self._once_ghost, self._again_ghost
        if id in once_ghost.pages:
            self._target = min(room, self._target + tokens * max(1, again_ghost.tokens / once_ghost.tokens))
        elif id in again_ghost.pages:
            self._target = max(0, self._target - tokens * max(1, once_ghost.tokens / again_ghost.tokens))
        known = any(queue.remove(id) for queue in queues)
        while (once.pages or again.pages) and once.tokens + again.tokens + tokens > room:
            if once.pages and (once.tokens > self._target or not again.pages):
                once_ghost.add(*once.pop_oldest())
            else:
                again_ghost.add(*again.pop_oldest())
        (again if known else once).add(id, tokens)
        while once_ghost.pages and once.tokens + once_ghost.tokens > room:
            once_ghost.pop_oldest()
        while again_ghost.pages and sum(queue.tokens for queue in queues) > 2 * room:
            again_ghost.pop_oldest()
