"""The default policy: keep the pages whose lines the agent is expected to use most, per token."""

import heapq
from collections.abc import Iterator

import numpy as np

from pager.paging.policy import Scene

LABEL_TOKENS = 14
NAME_WEIGHT = 0.3
NEWER = 0.1


class ExpectedUse:
    def rank(self, scene: Scene) -> Iterator[int]:
        """Greedily, as a page is worth less once another has brought some of its lines."""
        reuse = scene.reuse
        lines = reuse.lines
        unshown = ~np.isin(lines.keys, np.fromiter(scene.held, np.int64, len(scene.held)))
        values, lengths = reuse.line_values * unshown, lines.table[lines.last, 1] * unshown
        density = reuse.tokens / (lines.by_page(lines.table[lines.last, 1] * 1.0) + 1)
        # Of two pages with the same lines, the newer has them as they now stand.
        freshness = 1 + NEWER * np.linspace(0, 1, len(density))
        worth = freshness * lines.by_page(values) / (density * lines.by_page(lengths) + LABEL_TOKENS)
        candidates = np.isin(reuse.ids, [page.id for page in scene.candidates])
        queue = [(-round(worth[index], 12), -index) for index in np.flatnonzero(candidates & (worth > 0)).tolist()]
        heapq.heapify(queue)
        while queue:
            index = -heapq.heappop(queue)[1]
            items = lines.item[lines.starts[index] : lines.starts[index + 1]]
            now = freshness[index] * values[items].sum() / (density[index] * lengths[items].sum() + LABEL_TOKENS)
            if now > 0 and queue and now < -0.95 * queue[0][0]:
                heapq.heappush(queue, (-round(now, 12), -index))
            elif now > 0:
                values[items] = lengths[items] = 0
                yield int(reuse.ids[index])
