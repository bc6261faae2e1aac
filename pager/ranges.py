"""Sets and sequences of ids, held as runs so that their cost does not grow with the length of a conversation."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, count
from operator import itemgetter, ne
from typing import Any

from msgspec import Struct

Span = tuple[int, int]  # half open
START = 0  # the place before the first message, whose id is 1
_COMPARED_AT_ONCE = 512
_BEYOND = 1 << 63  # all ids
_STOP = itemgetter(1)


def _joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    runs: list[Span] = []
    reached = -1
    for span in spans:
        if span[0] < span[1]:
            runs.append((runs.pop()[0], span[1]) if span[0] == reached else span)
            reached = span[1]
    return tuple(runs)


def common_prefix(first: Sequence[Any], second: Sequence[Any]) -> int:
    """How many first items are equal. Comparing slices keeps the loop out of Python."""
    end = min(len(first), len(second))
    for start in range(0, end, _COMPARED_AT_ONCE):
        stop = min(start + _COMPARED_AT_ONCE, end)
        if first[start:stop] != second[start:stop]:
            return next(compress(count(start), map(ne, first[start:stop], second[start:stop])))
    return end


def _shared(first: Sequence[Span], second: Sequence[Span]) -> tuple[Span, ...]:
    """What two sorted sets of runs have in common, in as many steps as the shorter has runs."""
    fewer, more = (first, second) if len(first) <= len(second) else (second, first)
    shared: list[Span] = []
    for start, stop in fewer:
        runs = list(more[bisect_right(more, start, key=_STOP) : bisect_left(more, (stop,))])
        if runs and start < stop:
            runs[0] = max(start, runs[0][0]), runs[0][1]
            runs[-1] = runs[-1][0], min(stop, runs[-1][1])
            shared += runs
    return tuple(shared)


class _Runs(Struct, frozen=True, array_like=True):
    spans: tuple[Span, ...] = ()

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(range(*span) for span in self.spans)

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __len__(self) -> int:
        return sum(stop - start for start, stop in self.spans)


class Ranges(_Runs, frozen=True):
    """A set of ids."""

    @classmethod
    def of(cls, ids: Iterable[int]) -> "Ranges":
        ordered = sorted(set(ids))
        if ordered and ordered[-1] - ordered[0] < len(ordered):  # the usual case, of one run
            return cls(((ordered[0], ordered[-1] + 1),))
        return cls(_joined([(id, id + 1) for id in ordered]))

    @classmethod
    def between(cls, start: int, stop: int) -> "Ranges":
        return cls(_joined([(start, stop)]))

    @classmethod
    def union(cls, sets: Iterable["Ranges"]) -> "Ranges":
        return cls.covering(span for each in sets for span in each.spans)

    @classmethod
    def covering(cls, spans: Iterable[Span]) -> "Ranges":
        runs: list[Span] = []
        reached = -1
        for span in sorted(spans):
            if reached < span[0] < span[1]:
                runs.append(span)
                reached = span[1]
            elif span[0] <= reached < span[1]:
                runs[-1] = (runs[-1][0], reached := span[1])
        return cls(tuple(runs))

    def __contains__(self, id: int) -> bool:
        index = bisect_right(self.spans, (id, _BEYOND))
        return index > 0 and id < self.spans[index - 1][1]

    def __or__(self, other: "Ranges") -> "Ranges":
        return Ranges.covering(self.spans + other.spans) if other.spans else self

    def __sub__(self, other: "Ranges") -> "Ranges":
        # Each regenerated answer adds a run. Most sets are alike up to their last runs, or are short.
        alike = common_prefix(self.spans, other.spans)
        bounds = [0, *chain.from_iterable(other.spans[alike:]), _BEYOND]
        return Ranges(_shared(self.spans[alike:], tuple(zip(bounds[::2], bounds[1::2], strict=True))))

    def __and__(self, other: "Ranges") -> "Ranges":
        alike = common_prefix(self.spans, other.spans)
        return Ranges(self.spans[:alike] + _shared(self.spans[alike:], other.spans[alike:]))


class IdSequence(_Runs, frozen=True):
    """A sequence of distinct ids, which mostly rise one by one."""

    @classmethod
    def of(cls, ids: Iterable[int]) -> "IdSequence":
        return cls(_joined((id, id + 1) for id in ids))

    def __reversed__(self) -> Iterator[int]:
        return chain.from_iterable(reversed(range(*span)) for span in reversed(self.spans))

    def __contains__(self, id: int) -> bool:
        return any(start <= id < stop for start, stop in reversed(self.spans))

    def __add__(self, other: "IdSequence") -> "IdSequence":
        return IdSequence(self.spans[:-1] + _joined(self.spans[-1:] + other.spans))

    @property
    def last(self) -> int:
        """The last id, or START."""
        return self.spans[-1][1] - 1 if self.spans else START

    def after(self, id: int) -> "IdSequence":
        """What follows `id`. Everything follows START."""
        if id == START:
            return self
        index = self._span_of(id)
        return IdSequence(_joined([(id + 1, self.spans[index][1])]) + self.spans[index + 1 :])

    def before(self, id: int) -> int:
        """The id just before `id`, or START."""
        index = self._span_of(id)
        return id - 1 if id > self.spans[index][0] else IdSequence(self.spans[:index]).last

    def rank(self, id: int) -> tuple[int, int]:
        """A key that sorts ids as the sequence does."""
        return self._span_of(id), id

    def _span_of(self, id: int) -> int:
        """Sought from the end, where a turn's work is."""
        for index in reversed(range(len(self.spans))):
            if self.spans[index][0] <= id < self.spans[index][1]:
                return index
        raise ValueError(f"{id} is not in the sequence")

    def through(self, id: int) -> "IdSequence":
        if id == START:
            return IdSequence()
        index = self._span_of(id)
        return IdSequence((*self.spans[:index], (self.spans[index][0], id + 1)))

    def slice(self, first: int, end: int) -> "IdSequence":
        spans = []
        for start, stop in self.spans:
            spans.append((start + max(first, 0), min(stop, start + end)))
            first, end = first - (stop - start), end - (stop - start)
        return IdSequence(_joined(spans))

    def without(self, ids: Ranges) -> "IdSequence":
        if not ids.spans:
            return self
        if tuple(sorted(self.spans)) == self.spans:
            return IdSequence((Ranges(self.spans) - ids).spans)
        return IdSequence(_joined(left for span in self.spans for left in (Ranges((span,)) - ids).spans))

    def as_set(self) -> Ranges:
        in_order = tuple(sorted(self.spans))
        return Ranges(in_order) if in_order == self.spans else Ranges.covering(in_order)
