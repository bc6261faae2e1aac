"""Keeping a session's pages searchable."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from pager.engine.ranking import rare_first
from pager.log.pages import committed_pages
from pager.ranges import Ranges
from pager.records.dates import without_stamp
from pager.records.message import Page
from pager.records.prose import prose_of
from pager.records.view import LogReader, pages_in
from pager_backends import BackendError, Store, Writer
from pager_retrieval import Embeddings, Index, Match
from pager_retrieval.index import Findings
from pager_retrieval.words import QUERY_TERMS, is_identifier, query_words, unaccented

_WORDS_STEP = 500
_VECTORS_STEP = 16
_STEPS_BEFORE_A_SEARCH = 8
_SEARCHED_UNINDEXED = 2_000  # pages
_ROWS_AT_ONCE = 64
_UNINDEXED = range(32, 4_000)  # pages; fewer are still in the prompt, and more would take over a second
_EMBEDDED_PAGES = 128  # of one text; about 25,000 tokens


def document(page: Page) -> str:
    """What is indexed for a page. A recall tool's answer is left out, or a search would find its own results."""
    if page.kind in ("recall", "media") or not page.text:
        return ""
    if page.kind in ("user", "assistant"):
        return f"{page.speaker} {without_stamp(page.text) if page.id == page.source else page.text}".lstrip(" ")
    return f"{page.call.target}\n{page.text}" if page.call and page.kind == "result" else page.text


def embedded_text(page: Page) -> str:
    """Embedding a giant text would take many minutes, so its middle is found by words alone."""
    prose = prose_of(page) if page.id - page.source < _EMBEDDED_PAGES or page.ends else ""
    return prose and document(page if prose is page.text else replace(page, text=prose))


def _likeliest(documents: Iterable[tuple[int, str]], query: str) -> list[tuple[int, str]]:
    """For each word of the query, the newest documents that hold it as it is spelt. Far quicker than indexing them."""
    words = [word.casefold() for word in query_words(query)[:QUERY_TERMS]]
    holders = {word: deque[tuple[int, str]](maxlen=_SEARCHED_UNINDEXED // len(words)) for word in words}
    for id, text in documents:
        folded = unaccented(text).casefold()
        for word in filter(folded.__contains__, holders):
            holders[word].append((id, text))
    return sorted({each for found in holders.values() for each in found})


class Indexing:
    def __init__(self, store: Store, space: str, embeddings: Embeddings) -> None:
        self._store, self._space = store, space
        self.index = Index(store, space, embeddings, self._documents, partial(self._documents, text=embedded_text))

    def _documents(self, after: int, limit: int, text: Callable[[Page], str] = document) -> list[tuple[int, str]]:
        pages = committed_pages(self._store, self._space, after, rows_at_once=1 + limit // 8)
        return [(page.id, text(page)) for page in islice(pages, limit)]

    def words_step(self) -> bool:
        return self.index.index_words(_WORDS_STEP)

    def vectors_step(self) -> bool:
        return self.index.index_vectors(_VECTORS_STEP)

    def missing_vectors_step(self) -> bool:
        """For a reader, which may have come with another embedder than the writers and must not undo their work."""
        return not self.index.has_other_vectors() and self.vectors_step()

    def search(self, query: str, within: Ranges, limit: int) -> tuple[Findings, bool]:
        """The findings, and whether they are partial: a search does not wait for a large backlog to be indexed."""
        self._index_some()
        indexed = Ranges.between(0, self.index.pending()[0] + 1)
        backlog = within - indexed
        documents = self._documents_in(backlog)
        is_partial = len(backlog) > _SEARCHED_UNINDEXED
        extra = _likeliest(documents, query) if is_partial else list(documents)
        return self.index.find(query, (within & indexed).spans, limit, extra), is_partial

    def _documents_in(self, ids: Ranges) -> Iterator[tuple[int, str]]:
        if ids:
            pages = committed_pages(self._store, self._space, ids.spans[0][0] - 1, _ROWS_AT_ONCE)
            yield from ((page.id, document(page)) for page in pages if page.id in ids)

    def _index_some(self) -> None:
        with suppress(BackendError):  # a full disk, say: what cannot be indexed is searched as it is
            for _ in range(_STEPS_BEFORE_A_SEARCH):
                if not self.words_step():
                    break

    def quick_search(self, log: LogReader, query: str, within: Ranges, limit: int) -> list[Match]:
        """A search that a turn can afford. It also covers the newest pages in `log` that the index lacks."""
        findings = self._quick_findings(log, query, within, limit)
        return rare_first(findings, lambda id: log.pages(id, id + 1), filter(is_identifier, findings.holders))

    def _quick_findings(self, log: LogReader, query: str, within: Ranges, limit: int) -> Findings:
        self._index_some()
        unindexed = within - Ranges.between(0, self.index.pending()[0] + 1)
        if len(unindexed) < _UNINDEXED.start and not any(page.kind == "document" for page in pages_in(unindexed, log)):
            return self.index.find(query, within.spans, limit)
        # A history that arrives in one call is not committed yet, and its last request needs it all the same.
        newest = unindexed - Ranges.between(0, unindexed.spans[-1][1] - _UNINDEXED.stop)
        documents = [(page.id, document(page)) for span in newest.spans for page in log.pages(*span)]
        return self.index.find(query, (within - unindexed).spans, limit, extra=documents)

    def forget(self, writer: Writer, pages: Sequence[Page]) -> None:
        self.index.forget(writer, [(page.id, document(page)) for page in pages])
