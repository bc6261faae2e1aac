"""One ranking from two kinds of evidence."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SIMILAR = 0.25  # below this, similarity alone makes no match
LEXICAL_SHARE = 0.6


class Match(NamedTuple):
    id: int
    score: float  # above 0 and at most 1; it compares the matches of one search
    lexical: float  # BM25, where 1 is about a document that holds the whole query
    semantic: float | None  # cosine similarity; None if it is unknown or not among the highest


def fuse(
    ids: NDArray[np.int64], scores: NDArray[np.float64], nearest: Mapping[int, float], embedded: int, limit: int
) -> list[Match]:
    """Rank by BM25 `scores` and the `nearest` similarities. Ids past `embedded` have no vector yet."""
    best = scores.max(initial=0.0) or 1.0
    top = max([SIMILAR, *nearest.values()])
    floor = max(0.0, min(min(nearest.values(), default=0.0), top - SIMILAR))
    lexical = scores / best
    alone = np.where(ids > embedded, lexical, LEXICAL_SHARE * lexical)
    candidates = np.isin(ids, list(nearest))
    candidates[_highest(alone, limit)] = True
    words = dict(zip(ids[candidates].tolist(), scores[candidates].tolist(), strict=True))
    matches = []
    for number in words.keys() | {number for number, similarity in nearest.items() if similarity >= SIMILAR}:
        by_words = words.get(number, 0.0) / best
        # Without a vector, a document is taken to be as near in meaning as it is in words.
        by_meaning = by_words if number > embedded else max(0.0, nearest.get(number, 0.0) - floor) / (top - floor)
        score = float(LEXICAL_SHARE * by_words + (1 - LEXICAL_SHARE) * by_meaning)
        matches.append(Match(number, score, words.get(number, 0.0), nearest.get(number)))
    return sorted(matches, key=lambda match: (-match.score, -match.id))[:limit]


def _highest(values: NDArray[np.float64], limit: int) -> NDArray[np.intp]:
    """The places of the highest values; among equals, the last."""
    if len(values) <= limit:
        return np.arange(len(values))
    places = np.flatnonzero(values >= np.partition(values, -limit)[-limit])
    return places[np.argsort(values[places], kind="stable")[-limit:]]
