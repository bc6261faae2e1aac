"""Sets and sequences of ids, held as runs so that their cost does not grow with the length of a conversation."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec import Struct

Span = tuple[int, int]  # half open


def _joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    runs: list[Span] = []
    for start, stop in spans:
        if runs and runs[-1][1] == start:
            runs[-1] = (runs[-1][0], stop)
        elif start < stop:
            runs.append((start, stop))
    return tuple(runs)


class Ranges(Struct, frozen=True, array_like=True):
    """A set of ids."""

    spans: tuple[Span, ...] = ()

    @classmethod
    def of(cls, ids: Iterable[int]) -> "Ranges":
        return cls(_joined((id, id + 1) for id in sorted(set(ids))))

    @classmethod
    def covering(cls, spans: Iterable[Span]) -> "Ranges":
        disjoint, reached = [], 0
        for start, stop in sorted(spans):
            if stop > max(start, reached):
                disjoint.append((max(start, reached), stop))
                reached = stop
        return cls(_joined(disjoint))

    def __contains__(self, id: int) -> bool:
        index = bisect_right(self.spans, (id, 1 << 63))
        return index > 0 and id < self.spans[index - 1][1]

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(range(*span) for span in self.spans)

    def __len__(self) -> int:
        return sum(stop - start for start, stop in self.spans)

    def __or__(self, other: "Ranges") -> "Ranges":
        return Ranges.covering(self.spans + other.spans) if other.spans else self

    def __sub__(self, other: "Ranges") -> "Ranges":
        return Ranges(Trail(self.spans).without(other).spans)

    def __and__(self, other: "Ranges") -> "Ranges":
        return self - (self - other)


class Trail(Struct, frozen=True, array_like=True):
    """A sequence of distinct ids, which mostly rise one by one."""

    spans: tuple[Span, ...] = ()

    @classmethod
    def of(cls, ids: Iterable[int]) -> "Trail":
        return cls(_joined((id, id + 1) for id in ids))

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(range(*span) for span in self.spans)

    def __reversed__(self) -> Iterator[int]:
        return chain.from_iterable(reversed(range(*span)) for span in reversed(self.spans))

    def __len__(self) -> int:
        return sum(stop - start for start, stop in self.spans)

    def __contains__(self, id: int) -> bool:
        return any(start <= id < stop for start, stop in reversed(self.spans))

    def __add__(self, other: "Trail") -> "Trail":
        return Trail(self.spans[:-1] + _joined(self.spans[-1:] + other.spans))

    @property
    def last(self) -> int:
        """The last id, or 0."""
        return self.spans[-1][1] - 1 if self.spans else 0

    def after(self, id: int) -> "Trail":
        """What follows `id`. Everything follows 0."""
        if not id:
            return self
        index = self._span_of(id)
        return Trail(_joined([(id + 1, self.spans[index][1]), *self.spans[index + 1 :]]))

    def before(self, id: int) -> int:
        """The id just before `id`, or 0."""
        index = self._span_of(id)
        return id - 1 if id > self.spans[index][0] else self.spans[index - 1][1] - 1 if index else 0

    def _span_of(self, id: int) -> int:
        """Sought from the end, where a turn's work is."""
        for index in reversed(range(len(self.spans))):
            if self.spans[index][0] <= id < self.spans[index][1]:
                return index
        raise ValueError(f"{id} is not on the trail")

    def through(self, id: int) -> "Trail":
        if not id:
            return Trail()
        index = self._span_of(id)
        return Trail((*self.spans[:index], (self.spans[index][0], id + 1)))

    def slice(self, first: int, end: int) -> "Trail":
        spans = []
        for start, stop in self.spans:
            spans.append((start + max(first, 0), min(stop, start + end)))
            first, end = first - (stop - start), end - (stop - start)
        return Trail(_joined(span for span in spans if span[0] < span[1]))

    def without(self, ids: Ranges) -> "Trail":
        if not ids.spans:
            return self
        spans = []
        for start, stop in self.spans:
            index = max(0, bisect_right(ids.spans, (start, 1 << 63)) - 1)
            while index < len(ids.spans) and ids.spans[index][0] < stop:
                spans.append((start, ids.spans[index][0]))
                start, index = max(start, ids.spans[index][1]), index + 1
            spans.append((start, stop))
        return Trail(_joined(span for span in spans if span[0] < span[1]))

    def as_set(self) -> Ranges:
        return Ranges.covering(self.spans)
