"""Least recently used. A page is used when it is recalled, or when a tool call repeats one of its lines."""

from collections.abc import Iterable, Iterator

from pager.paging.policies.policy import Scene
from pager.records.message import Page

_SIGNIFICANT = 20  # characters; shorter lines repeat by chance


class Lru:
    def rank(self, scene: Scene) -> Iterable[int]:
        calls = sorted((p for p in (*scene.candidates, *scene.recent) if p.kind == "call"), key=lambda p: p.id)
        repeated = {key: page.message for page in calls for key in _keys(page)}

        def last_use(page: Page) -> tuple[int, int]:
            return max(
                page.message, scene.recalled.get(page.id, 0), *(repeated.get(k, 0) for k in _keys(page))
            ), page.id

        return (page.id for page in sorted(scene.candidates, key=last_use, reverse=True))


def _keys(page: Page) -> Iterator[int]:
    lines = zip(page.lines.keys, page.lines.texts, strict=True)
    return (key for key, text in lines if key is not None and len(text.strip()) >= _SIGNIFICANT)
