"""How far messages must be clipped to fit."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from pager.paging.settings import CLIPPED_SHARE
from pager.paging.snapshot import Snapshot
from pager.records.message import Entry
from pager.records.view import UNCUT, Clip, ViewSpec

_LEAST_CLIPPED = 200  # tokens shown of an oversized group, where there is room
_OFFLOADED = 1_000  # tokens shown of an offloaded result


def offloaded(snapshot: Snapshot, spec: ViewSpec, ids: Iterable[int]) -> ViewSpec:
    """Clip the tool results among `ids` that are above the session's offload size."""
    sizes = Sizes(snapshot, spec)
    sizes.offload(ids)
    return sizes.spec


class Sizes:
    """Measures messages, and gathers in `spec` the clips that make them fit."""

    def __init__(self, snapshot: Snapshot, spec: ViewSpec) -> None:
        self._snapshot, self.spec = snapshot, spec

    def offload_and_measure(self, ids: Sequence[int]) -> int:
        self.offload(ids)
        return self._shown(ids)

    def _shown(self, ids: Sequence[int]) -> int:
        renderer, deferred = self._snapshot.renderer, self._snapshot.preamble.deferred
        return sum(item.tokens_with(deferred) for id in ids for item in renderer.shown(id, self.spec))

    def without_tools(self, ids: Sequence[int]) -> int:
        """The size of messages without the definitions that they load."""
        return sum(self._snapshot.renderer.tokens(id, self.spec) for id in ids)

    def without_results(self, ids: Sequence[int]) -> int:
        """The size of requests, less the tool results that share their messages."""
        return sum(self._snapshot.renderer.own_tokens(id, self.spec) for id in ids)

    def offloads(self, entry: Entry) -> bool:
        limit = self._snapshot.state.config.offload
        return limit is not None and entry.role == "tool" and entry.tokens > limit

    def offload(self, ids: Iterable[int]) -> None:
        if limit := self._snapshot.state.config.offload:
            for entry in self._snapshot.log.entries(ids):
                if self.offloads(entry) and entry.id not in self.spec.clips and not self._recalls(entry):
                    self.shrink([entry.id], min(limit, _OFFLOADED) * len(entry.results), self._shown)

    def _recalls(self, entry: Entry) -> bool:
        return any(page.kind == "recall" for page in self._snapshot.log.pages(entry.first_page, entry.first_page + 1))

    def images(self, ids: Iterable[int]) -> int:
        return sum(len(item.pictures) for id in ids for item in self._snapshot.renderer.shown(id, self.spec))

    def takes_images_of(self, ids: Iterable[int]) -> bool:
        return self._snapshot.takes_images_of(
            item for id in ids for item in self._snapshot.renderer.shown(id, self.spec)
        )

    def thin_out_images(self, ids: Sequence[int], is_enough: Callable[[], bool]) -> bool:
        """Leave out these messages' oldest images until that is enough. False if it is not, even with one left."""
        counts, left = [self.images([id]) for id in ids], self.images(ids)
        while not is_enough():
            if left <= 1:
                return False
            left = newer = left * 3 // 4
            for id, count in zip(reversed(ids), reversed(counts), strict=True):
                if count > newer:
                    clip = replace(self.spec.clips.get(id, UNCUT), newest_images=newer)
                    self.spec = replace(self.spec, clips=self.spec.clips | {id: clip})
                newer = max(0, newer - count)
        return True

    def fit_group(self, ids: Sequence[int], request: int | None, most: int) -> bool:
        """Clip a group that takes more than `most`, and say whether it now fits. The request gives way last."""
        if self.offload_and_measure(ids) <= most:
            return True
        aim = min(most, max(CLIPPED_SHARE * self._snapshot.room, _LEAST_CLIPPED))
        spared = [id for id in ids if id == request and not self._snapshot.log.entry(id).results]
        others, asked = [id for id in ids if id not in spared], self._shown(spared)
        self.shrink(others, max(aim - asked, min(most - asked, aim / 2)), self._shown, most - asked)
        self.shrink(spared, most - self._shown(others), self._shown)
        return self._shown(ids) <= most

    def shrink(self, ids: Sequence[int], aim: float, size: Callable[[Sequence[int]], int], most: float = 0) -> None:
        """Clip these messages alike until they take at most `aim`, or no more can go.

        What cannot be cut, such as media, goes last: only if it alone is more than `most` too.
        """

        def clipped_to(characters: int, keeps_media: bool = True) -> int:
            clips = {id: Clip(characters, keeps_media, self.spec.clips.get(id, UNCUT).newest_images) for id in ids}
            self.spec = replace(self.spec, clips=self.spec.clips | clips)
            return size(ids)

        if size(ids) <= aim:
            return
        clipped_to(0)
        keeps_media = self.thin_out_images(ids, lambda: size(ids) <= max(aim, most))
        least = clipped_to(0, keeps_media)
        if least > aim / 2:  # what cannot be cut must not crowd out all the text
            aim = max(aim, min(most, least + aim / 2))
        characters = int(4 * aim)
        while least < aim and characters > 0:
            if (taken := clipped_to(characters, keeps_media)) <= aim:
                return
            characters = int(characters * min(0.9, (aim - least) / (taken - least)))
        clipped_to(0, keeps_media)
