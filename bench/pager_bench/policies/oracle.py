"""A policy that knows the future, in the manner of Belady: it keeps what will be needed soonest."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pager.paging.policies.policy import Scene
from pager_bench import text
from pager_bench.needs import Needs

LOOKAHEAD = 100  # turns
DISCOUNT = 0.96  # per turn


class Oracle:
    """Pages differ in size and overlap, so it picks greedily, by the needs that a page adds per token."""

    def __init__(self, future: Sequence[Needs]) -> None:
        self.turn = 0
        self._future = future

    def rank(self, scene: Scene) -> Iterator[int]:
        shown = "".join(page.text for page in scene.recent)
        wanted = {piece: worth for piece, worth in self._wanted().items() if piece not in shown}
        holds = {page.id: [piece for piece in wanted if piece in page.text] for page in scene.candidates}
        sizes = {page.id: page.tokens for page in scene.candidates}

        def place(id: int) -> tuple[float, int]:
            return -sum(wanted.get(piece, 0) for piece in holds[id]) / sizes[id], -id

        queue = sorted(map(place, holds))
        while queue:
            id = -heapq.heappop(queue)[1]
            if queue and place(id) > queue[0]:  # pages taken meanwhile hold some of its text
                heapq.heappush(queue, place(id))
                continue
            for piece in holds[id]:
                wanted.pop(piece, None)
            yield id

    def _wanted(self) -> dict[str, float]:
        """Each measure gives a turn one vote, which its needs share."""
        wanted: defaultdict[str, float] = defaultdict(float)
        for distance, needs in enumerate(self._future[self.turn : self.turn + LOOKAHEAD]):
            edited = sorted(text.lines("\n".join(needs.edits)))
            evidence = [sentence for message in needs.evidence for sentence in message]
            for pieces in (needs.lines, needs.names, edited, evidence):
                for piece in pieces:
                    wanted[piece] += DISCOUNT**distance / len(pieces)
        return wanted
