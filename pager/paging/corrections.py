"""A statement must not come back without its later correction (invariant 9)."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from pager.ranges import Ranges
from pager.records import statements
from pager.records.dates import without_stamp
from pager.records.derived import kept
from pager.records.message import Page
from pager.records.view import LogReader
from pager.threads import lazy
from pager_retrieval.words import query_terms

_NEXT = 4  # pages after a statement within which "scratch that" can only mean it
_RARE = 4  # of the user's messages at most hold a word that tells what one is about, and one more in each 50
_TERSE = 8  # terms; so short a correction has little room to repeat what it corrects
_FEW = 6  # where there are no more corrections than this, all the short ones come with the best match
_SHORT = 60  # tokens
_PAGES_OF_A_MESSAGE = 3
_NAME = re.compile(r"(?<=[\w,] )(?:[A-ZÀ-ÞА-Я][\w'’-]{2,} ?)+")


class _Reading(NamedTuple):
    corrects: bool
    terms: frozenset[int]
    names: frozenset[str]


@kept
def _reading(page: Page) -> _Reading:
    text = without_stamp(page.text)
    corrects = page.kind == "user" and statements.corrects(text)
    return _Reading(corrects, frozenset(query_terms(text)), frozenset(name.strip() for name in _NAME.findall(text)))


def users_pages(log: LogReader, within: Ranges) -> list[Page]:
    """Where corrections are sought: in the user's newest messages, and in older ones that seemed to be one."""
    entries = log.entries(sorted({*(id for id, _ in log.requests()), *log.corrections()}))
    spans = ((entry.first_page, min(entry.page_span[1], entry.first_page + _PAGES_OF_A_MESSAGE)) for entry in entries)
    return [page for span in spans for page in log.pages(*span) if page.kind == "user" and page.id in within]


class Corrections:
    """`said` is the user's pages, oldest first. The `matching` pages are those that a search for `request` found."""

    def __init__(self, said: Sequence[Page], request: str = "", matching: Collection[int] = ()) -> None:
        self._said, self._asked, self._matching = said, frozenset(query_terms(request)), matching
        self._correcting = [page for page in said if _reading(page).corrects]

    def of(self, statement: Page, *, is_best: bool = False) -> list[Page]:
        """Those of a statement and of its corrections in turn, newest first. The best match needs weaker signs."""
        if statement.kind not in ("user", "assistant"):
            return []
        found = {page.id: page for page in self._direct(statement, is_best)}
        for page in list(found.values()):
            found |= {later.id: later for later in self._direct(page, is_best=False)}
        return sorted(found.values(), key=lambda page: -page.id)

    def _direct(self, statement: Page, is_best: bool) -> Iterator[Page]:
        read = _reading(statement)
        later = [page for page in self._correcting if page.id > statement.id and page.message != statement.message]
        for page in later:
            by_chance = len(later) <= _FEW and page.tokens <= _SHORT
            if self._refers_to(page, statement) or (is_best and (by_chance or page.id in self._matching)):
                yield page
        # In any words and any language, what the user last said of the same place or person may have replaced it.
        names = {name for name in read.names if self._name_counts[name] <= self._rare} if is_best else set()
        naming = (page for page in reversed(self._said) if not names.isdisjoint(_reading(page).names))
        if names and (last := next(naming, None)) and last.id > statement.id:
            yield last

    def _refers_to(self, correction: Page, statement: Page) -> bool:
        own, other = _reading(correction), _reading(statement)
        is_terse = len(own.terms) <= _TERSE
        if is_terse and correction.id - statement.id <= _NEXT:
            return True
        shared = {term for term in own.terms & other.terms if self._term_counts[term] <= self._rare}
        return len(shared) > 2 or bool(shared and (is_terse or shared & self._asked or own.names & other.names))

    @lazy
    def _rare(self) -> int:
        return _RARE + len(self._said) // 50

    @lazy
    def _term_counts(self) -> Counter[int]:
        return Counter(term for page in self._said for term in _reading(page).terms)

    @lazy
    def _name_counts(self) -> Counter[str]:
        return Counter(name for page in self._said for name in _reading(page).names)
