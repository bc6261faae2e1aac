"""What the index cannot judge, because it knows pages only as bags of terms.

BM25 adds up a query's words, so a page with several common ones beats the only page with a rare one. And a tool's
result is indexed with its call's target, so the index takes a word of the target to be in every page of the result.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from pager.records.message import Page
from pager_retrieval import Match
from pager_retrieval.fusion import Ids
from pager_retrieval.index import Findings
from pager_retrieval.words import is_identifier, query_terms, terms, word_terms

Read = Callable[[int], Sequence[Page]]  # the page with this id, unless it has gone

_IDENTIFIER_PAGES = 3  # where it came up, a question about it, and the answer
_PLAIN_WORDS = 3  # a long question has many rare words by chance, and they must leave room for its best match
_TARGET_WEIGHT = 0.7  # which keeps such a result ahead of pages that match by meaning alone
# A word that the index has in more runs of consecutive pages than these is common, and its pages are not read.
_CALL_RUNS = 2  # a call, and all the pages of its result
_IDENTIFIER_RUNS = 20  # with room for its other spellings
_PAGES_READ = 500  # for one word, as a giant result is one run


class _Rare(NamedTuple):
    pages: int  # that hold the word
    is_plain: bool
    match: Match


def rare_first(findings: Findings, read: Read, words: Iterable[str]) -> list[Match]:
    """The matches, led by the pages that hold a rare one of these words."""
    matches = {match.id: match for match in findings.matches}
    rare: list[_Rare] = []
    for word in words:
        ids = _few_holders(word, findings.holders[word], read)
        rare += [_Rare(len(ids), not is_identifier(word), matches.get(id) or Match(id, 0.0, 0.0, None)) for id in ids]
    rare.sort(key=lambda hit: (hit.pages, hit.is_plain, -hit.match.score, -hit.match.id))
    plain = list(dict.fromkeys(hit.match for hit in rare if hit.is_plain))[:_PLAIN_WORDS]
    first = {hit.match.id: hit.match._replace(score=1.0) for hit in rare if not hit.is_plain or hit.match in plain}
    return [*first.values(), *(match for match in findings.matches if match.id not in first)]


def _few_holders(word: str, indexed: Ids, read: Read) -> list[int]:
    """The pages whose own text holds `word`, or none if it is not rare. Its very spelling counts before others."""
    most, most_runs = (_IDENTIFIER_PAGES, _IDENTIFIER_RUNS) if is_identifier(word) else (1, _CALL_RUNS)
    if np.count_nonzero(np.diff(indexed) > 1) >= most_runs:
        return []
    wanted, ids = set(word_terms(word)), indexed[:_PAGES_READ].tolist()

    def holding(spelling: str) -> Iterator[int]:
        pages = (page for id in ids for page in read(id) if spelling in page.text.casefold())
        return (page.id for page in pages if wanted.issubset(terms(page.text)))

    spelt = list(islice(holding(word.casefold()), most + 1)) if is_identifier(word) else []
    holders = spelt or list(islice(holding(""), most + 1))
    return holders if len(holders) <= most else []


def calls_first(matches: Sequence[Match], pages: Mapping[int, Page], query: str) -> list[Match]:
    """The matches, rescored so that a result which matches only through its call's target falls behind that call,
    and behind any other whose words match as well.
    """
    wanted = set(query_terms(query))
    found = [(match, pages[match.id]) for match in matches if match.id in pages]
    calls = {page.call.id: match for match, page in reversed(found) if page.call and page.kind == "call"}

    def score(match: Match, page: Page) -> float:
        if page.call and page.kind == "result" and match.lexical and wanted.isdisjoint(terms(page.text)):
            own = calls.get(page.call.id)
            as_good = (call.score for call in calls.values() if own and call.lexical >= own.lexical)
            return _TARGET_WEIGHT * min([match.score, *as_good])
        return match.score

    return [match._replace(score=score(match, page)) for match, page in found]
