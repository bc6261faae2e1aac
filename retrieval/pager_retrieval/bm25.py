"""BM25 over a list of segments, which grows at its end and merges as a binary counter carries."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from pager_backends.protocol import Reader, Writer
from pager_retrieval import segments
from pager_retrieval.fusion import NO_SCORES, Ids, Scores
from pager_retrieval.segments import Postings, Segment

K1 = 1.2
B = 0.4
MERGE_POSTINGS = 2**21  # no merge is larger, which bounds the time and memory of a step

_KEY = b"xw"


class Words(NamedTuple):
    """The state of the word index."""

    indexed: int = 0  # the last id that it has seen
    segments: tuple[Segment, ...] = ()

    @classmethod
    def read(cls, reader: Reader) -> "Words":
        return segments.read_state(reader, _KEY, cls)

    def write(self, writer: Writer) -> None:
        writer.put(_KEY, msgspec.json.encode(self))

    def absorbed_by(self, new: Postings) -> tuple[Segment, ...]:
        """The last segments, as far as they should merge with new postings."""
        size, kept = len(new.packed), len(self.segments)
        for segment in reversed(self.segments):
            small = segment.postings <= max(2 * size, segments.BLOCK_POSTINGS)
            fits = size + segment.postings <= MERGE_POSTINGS
            if not (small and fits and new.start + len(new.lengths) - segment.start <= segments.SPAN):
                break
            size, kept = size + segment.postings, kept - 1
        return self.segments[kept:]


def forget(writer: Writer, ids: Sequence[int]) -> None:
    words = Words.read(writer)
    kept = list(words.segments)
    for at, segment in enumerate(words.segments):
        if held := [number for number in ids if segment.start <= number < segment.stop]:
            kept[at], rows = segments.load(writer, segment).without(held).encode()
            segments.remove(writer, segment)
            segments.save(writer, kept[at], rows)
    Words(words.indexed, tuple(kept)).write(writer)


class Lookup:
    """The postings of a query's terms, in the index and in `extra`, and the ranges of ids that count."""

    def __init__(
        self, reader: Reader, terms: Sequence[int], within: Sequence[tuple[int, int]], extra: Sequence[Postings]
    ) -> None:
        stored = Words.read(reader).segments
        self._terms = terms
        self._segments = [*stored, *(part.segment for part in extra)]
        self._bounds = np.ravel([*within, *((part.start, part.segment.stop) for part in extra)])
        runs = defaultdict(list)
        for term, *columns in chain(segments.look_up(reader, stored, terms), *(part.look_up(terms) for part in extra)):
            runs[term].append(columns)
        self._found = {term: list(map(np.concatenate, zip(*columns, strict=True))) for term, columns in runs.items()}

    def scores(self) -> Scores:
        """The rising ids of the documents that hold any of the terms, and their scores.

        A score is a share of the query's whole weight: about 1 for a document that holds every term once.
        """
        if not self._found:
            return NO_SCORES
        documents = sum(segment.documents for segment in self._segments)
        mean_length = sum(segment.length for segment in self._segments) / documents
        totals = np.zeros(max(segment.stop for segment in self._segments))
        whole = (len(self._terms) - len(self._found)) * _rarity(1, documents)
        for term in sorted(self._found):  # a fixed order of sums, however the segments have merged
            ids, counts, lengths = self._found[term]
            weight = _rarity(len(ids), documents)
            totals[ids] += weight * (K1 + 1) * counts / (counts + K1 * (1 - B) + K1 * B / mean_length * lengths)
            whole += weight
        ids = self._counted(np.flatnonzero(totals > 0))  # several times faster than on floats
        return ids, totals[ids] / whole

    def holders(self, terms: Sequence[int]) -> Ids:
        """The rising ids of the documents that hold all of these terms."""
        if not terms or not all(term in self._found for term in terms):
            return NO_SCORES[0]
        ids, *others = sorted((self._found[term][0] for term in terms), key=len)
        for other in others:
            ids = ids[np.isin(ids, other)]
        return self._counted(ids)

    def _counted(self, ids: Ids) -> Ids:
        counted: Ids = ids[np.searchsorted(self._bounds, ids, side="right") % 2 == 1]
        return counted


def _rarity(holders: int, documents: int) -> float:
    return math.log((documents + 1) / (holders + 0.5))
