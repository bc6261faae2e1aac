"""The stream of page references that classic cache policies expect, read from a series of scenes."""

from collections import defaultdict
from collections.abc import Iterator

from pager.paging.policies.policy import Scene
from pager.records.message import Page
from pager_bench import text


class References:
    """A page is referenced when it is written, when it is recalled, and when a tool call repeats one of its lines."""

    def __init__(self) -> None:
        self._newest = -1
        self._recalled: dict[int, int] = {}

    def since_last(self, scene: Scene) -> Iterator[Page]:
        holders: defaultdict[str, list[Page]] = defaultdict(list)
        for page in sorted((*scene.candidates, *scene.recent), key=lambda page: page.id):
            lines = text.lines(page.text)
            if page.id > self._newest:
                if page.kind == "call":
                    repeated = {holder for line in lines for holder in holders[line]}
                    yield from sorted(repeated, key=lambda holder: holder.id)
                yield page
                self._newest = page.id
            elif scene.recalled.get(page.id) != self._recalled.get(page.id):
                yield page
            for line in lines:
                holders[line].append(page)
        self._recalled = dict(scene.recalled)


def capacity(scene: Scene) -> int:
    """The tokens of the cache that a policy models: the working set, and what is shown anyway."""
    return max(0, scene.room) + sum(page.tokens for page in scene.recent)
