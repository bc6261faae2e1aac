"""The default policy: keep the pages whose lines the agent is expected to use most, per token."""

import heapq
from collections.abc import Iterator

import numpy as np

from pager.paging.policy import Scene

LABEL_TOKENS = 14
IN_PLACE = 0.5
NEWER = 0.1
SMOOTH = 0.0


class ExpectedUse:
    def rank(self, scene: Scene) -> Iterator[int]:
        """Greedily, as a page is worth less once another has brought some of its lines."""
        reuse = scene.reuse
        lines, count = reuse.lines, len(reuse.pages)
        held = np.fromiter(scene.held, np.int64, len(scene.held))
        places, place = np.unique(lines.table[:, 2], return_inverse=True)
        new_line, new_place = ~np.isin(lines.keys, held), ~np.isin(places, held)
        editable, length = reuse.editable[lines.page], lines.table[:, 1]
        value = reuse.line_values[lines.item]
        if SMOOTH:
            mean = np.bincount(lines.page, value, count) / (np.diff(lines.starts) + 1)
            value = value + SMOOTH * editable * reuse._beside(mean)[lines.page]
        # Of two pages with the same lines, the newer has them as they now stand.
        value = value * (1 + NEWER * lines.page / count)
        cost = length * (reuse.tokens / (np.bincount(lines.page, length, count) + 1))[lines.page]

        def gains(span: slice):
            line, placed = new_line[lines.item[span]], new_place[place[span]] & (editable[span] > 0)
            return value[span] * (line + IN_PLACE * placed), cost[span] * (line | placed)

        gain, spent = gains(slice(None))
        worth = np.bincount(lines.page, gain, count) / (np.bincount(lines.page, spent, count) + LABEL_TOKENS)
        candidates = np.isin(reuse.ids, [page.id for page in scene.candidates])
        queue = [(-round(worth[index], 12), -index) for index in np.flatnonzero(candidates & (worth > 0)).tolist()]
        heapq.heapify(queue)
        while queue:
            index = -heapq.heappop(queue)[1]
            span = slice(lines.starts[index], lines.starts[index + 1])
            gain, spent = gains(span)
            now = gain.sum() / (spent.sum() + LABEL_TOKENS)
            if now > 0 and queue and now < -0.95 * queue[0][0]:
                heapq.heappush(queue, (-round(now, 12), -index))
            elif now > 0:
                new_line[lines.item[span]] = new_place[place[span]] = False
                yield int(reuse.ids[index])
