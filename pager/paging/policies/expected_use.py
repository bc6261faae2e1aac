"""The default policy: keep the pages that the agent is expected to use most, per token."""

import heapq
from collections.abc import Iterator

import numpy as np

from pager.paging.policies.policy import Scene
from pager.paging.policies.reuse import Floats, Items

LABEL_TOKENS = 14
REACH = 12_000  # tokens over which text stops being recent
RECENT_FILE = 0.012  # uses a line: most edits are to what was just read or written, more than the model expects
LEAST_USES = 1.5  # that a whole working set of such pages must promise, or the room is better left to new turns
LEAST_ROOM = 6_000  # tokens that the last counts a room as, or a small budget would keep no working set at all
LARGE_SET = 22_000  # tokens; a larger working set leaves new turns enough even when full, so it takes any page of use
NEWER = 0.1  # of two pages with the same lines, the newer has them as they now stand


class ExpectedUse:
    def rank(self, scene: Scene) -> Iterator[int]:
        """Greedily, as a page is worth less once another has brought some of its lines."""
        reuse = scene.reuse
        held = np.fromiter(scene.held, np.int64, len(scene.held))
        recent = np.exp(-reuse.distance / REACH)
        lines = _Unshown(reuse.lines, reuse.line_values, held)
        bonus = np.where(reuse.replaced, 0, RECENT_FILE * recent)[reuse.passages.page[reuse.passages.last]]
        passages = _Unshown(reuse.passages, reuse.passage_values + bonus, held)
        density = reuse.tokens / (reuse.lines.by_page(reuse.lines.lengths) + 1)
        freshness = 1 + NEWER * np.linspace(0, 1, len(density))

        lengths = np.where(reuse.editable, passages.page_lengths, lines.page_lengths)
        values = passages.page_values + lines.page_values
        worth = freshness * values / (density * lengths + LABEL_TOKENS)
        candidates = (
            np.isin(reuse.ids, [page.id for page in scene.candidates if page.kind != "assistant"])
            & ~reuse.bare_path
            & (worth > 0)
        )
        indexes = np.flatnonzero(candidates)
        queue = list(zip((-worth[indexes]).round(12).tolist(), (-indexes).tolist(), strict=True))
        heapq.heapify(queue)
        least = 0 if scene.room > LARGE_SET else LEAST_USES / max(scene.room, LEAST_ROOM)
        editable, freshness, density = reuse.editable.tolist(), freshness.tolist(), density.tolist()
        while queue:
            index = -heapq.heappop(queue)[1]
            length = (passages if editable[index] else lines).length(index)
            now = (
                freshness[index]
                * (lines.value(index) + passages.value(index))
                / (density[index] * length + LABEL_TOKENS)
            )
            if queue and 0 < now < -0.95 * queue[0][0]:
                heapq.heappush(queue, (-round(now, 12), -index))
            elif now > least:
                lines.show(index)
                passages.show(index)
                yield int(reuse.ids[index])


class _Unshown:
    """The worth and length of the items that the prompt lacks so far. A page has too few for numpy to pay."""

    def __init__(self, items: Items, values: Floats, held: np.ndarray) -> None:
        lacking = ~np.isin(items.keys, held)
        values, lengths = np.where(lacking, values, 0), np.where(lacking, items.lengths, 0)
        self.page_values, self.page_lengths = items.by_page(values), items.by_page(lengths)
        self._items, self._starts = items.item.tolist(), items.starts.tolist()
        self._values, self._lengths = values.tolist(), lengths.tolist()

    def _of_page(self, page: int) -> list[int]:
        items: list[int] = self._items[self._starts[page] : self._starts[page + 1]]
        return items

    def value(self, page: int) -> float:
        return float(sum(map(self._values.__getitem__, self._of_page(page))))

    def length(self, page: int) -> float:
        return float(sum(map(self._lengths.__getitem__, self._of_page(page))))

    def show(self, page: int) -> None:
        for item in self._of_page(page):
            self._values[item] = self._lengths[item] = 0
