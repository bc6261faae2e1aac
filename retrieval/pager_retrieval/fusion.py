"""One ranking from two kinds of evidence."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]
Scores = tuple[Ids, NDArray[np.float64]]  # ids, and a value for each

NO_SCORES: Scores = np.zeros(0, np.int64), np.zeros(0)
SIMILAR = 0.25  # below this, similarity alone makes no match
LEXICAL_SHARE = 0.6


class Match(NamedTuple):
    id: int
    score: float  # above 0 and at most 1; it compares the matches of one search
    lexical: float  # BM25, where 1 is about a document that holds the whole query
    semantic: float | None  # cosine similarity; None if it is unknown or not among the highest


def fuse(
    words: Scores, nearest: Scores, embedded: int, limit: int, skipped: NDArray[np.bool_] | None = None
) -> list[Match]:
    """Rank by BM25 scores and similarities, each scaled to its best.

    Ids past `embedded` have no vector yet. `skipped` marks those among `words` that are to have none.
    """
    ids, scores = words
    near, similarities = nearest
    best = scores.max(initial=0.0) or 1.0
    top = similarities.max(initial=SIMILAR)
    floor = max(0.0, similarities.min(initial=top - SIMILAR))
    # Without a vector, a document is taken to be as near in meaning as it is in words.
    by_words = np.where(ids > embedded, 1.0, LEXICAL_SHARE) * scores / best
    if skipped is not None:
        # Only so far as it holds the whole query, or a log that shares one word would bury a paraphrase.
        by_words += skipped * (1 - LEXICAL_SHARE) * np.minimum(1.0, scores) * scores / best
    by_meaning = (1 - LEXICAL_SHARE) * np.maximum(similarities - floor, 0.0) / (top - floor)
    size = max(ids.max(initial=0), near.max(initial=0)) + 1
    lexical, fused = np.zeros(size), np.zeros(size)
    lexical[ids], fused[ids] = scores, by_words
    fused[near] += by_meaning * ((similarities >= SIMILAR) | (lexical[near] > 0))
    chosen = _highest(fused, limit)
    semantic = dict(zip(near.tolist(), similarities.tolist(), strict=True))
    found = chosen.tolist()
    return list(map(Match, found, fused[chosen].tolist(), lexical[chosen].tolist(), map(semantic.get, found)))


def _highest(values: NDArray[np.float64], limit: int) -> NDArray[np.intp]:
    """The places of the highest positive values, best first; among equals, the last comes first."""
    places = np.flatnonzero(values)
    if len(places) > limit:
        places = places[values[places] >= np.partition(values[places], -limit)[-limit]]
    return places[np.argsort(values[places], kind="stable")[::-1][:limit]]
