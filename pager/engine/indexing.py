"""Keeping a session's pages searchable."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from pager.engine.ranking import rare_first
from pager.log.pages import committed_pages
from pager.ranges import Ranges
from pager.records.dates import without_stamp
from pager.records.message import Page
from pager.records.view import LogReader, pages_in
from pager_backends import BackendError, Store, Writer
from pager_retrieval import Embeddings, Index, Match
from pager_retrieval.index import Findings
from pager_retrieval.words import is_identifier

_WORDS_STEP = 500
_VECTORS_STEP = 16
_STEPS_BEFORE_A_FAULT = 8
_UNINDEXED = range(32, 4_000)  # pages; fewer are still in the prompt, and more would take over a second
_EMBEDDED_PAGES = 128  # of one text; about 25,000 tokens


def document(page: Page) -> str:
    """What is indexed for a page. A recall tool's answer is left out, or a search would find its own results."""
    if page.kind in ("recall", "media") or not page.text:
        return ""
    if page.kind in ("user", "assistant"):
        return f"{page.speaker} {without_stamp(page.text) if page.id == page.source else page.text}".lstrip(" ")
    return f"{page.call.target}\n{page.text}" if page.call and page.kind == "result" else page.text


def _is_embedded(page: Page) -> bool:
    """Embedding a giant text would take many minutes, so its middle is found by words alone."""
    return page.id - page.source < _EMBEDDED_PAGES or page.ends


class Indexing:
    def __init__(self, store: Store, space: str, embeddings: Embeddings) -> None:
        self._store, self._space = store, space
        self.index = Index(store, space, embeddings, self._documents, partial(self._documents, to_embed=True))

    def _documents(self, after: int, limit: int, to_embed: bool = False) -> list[tuple[int, str]]:
        pages = committed_pages(self._store, self._space, after, rows_at_once=1 + limit // 8)
        return list(islice(((page.id, document(page)) for page in pages if not to_embed or _is_embedded(page)), limit))

    def words_step(self) -> bool:
        return self.index.index_words(_WORDS_STEP)

    def vectors_step(self) -> bool:
        return self.index.index_vectors(_VECTORS_STEP)

    def missing_vectors_step(self) -> bool:
        """For a reader, which may have come with another embedder than the writers and must not undo their work."""
        return not self.index.has_other_vectors() and self.vectors_step()

    def search(self, query: str, within: Ranges, limit: int) -> Findings:
        try:
            while self.words_step():
                pass
        except BackendError:  # a full disk, say: what cannot be indexed is searched as it is
            indexed = self.index.pending()[0]
            end = within.spans[-1][1] if within else 0
            documents = [document for document in self._documents(indexed, end - indexed) if document[0] in within]
            return self.index.find(query, (within & Ranges.between(0, indexed + 1)).spans, limit, extra=documents)
        return self.index.find(query, within.spans, limit)

    def quick_search(self, log: LogReader, query: str, within: Ranges, limit: int) -> list[Match]:
        """A search that a turn can afford. It also covers the newest pages in `log` that the index lacks."""
        findings = self._quick_findings(log, query, within, limit)
        return rare_first(findings, lambda id: log.pages(id, id + 1), filter(is_identifier, findings.holders))

    def _quick_findings(self, log: LogReader, query: str, within: Ranges, limit: int) -> Findings:
        with suppress(BackendError):  # the turn may find room where the index does not
            for _ in range(_STEPS_BEFORE_A_FAULT):
                if not self.words_step():
                    break
        unindexed = within - Ranges.between(0, self.index.pending()[0] + 1)
        if len(unindexed) < _UNINDEXED.start and not any(page.kind == "document" for page in pages_in(unindexed, log)):
            return self.index.find(query, within.spans, limit)
        # A history that arrives in one call is not committed yet, and its last request needs it all the same.
        newest = unindexed - Ranges.between(0, unindexed.spans[-1][1] - _UNINDEXED.stop)
        documents = [(page.id, document(page)) for span in newest.spans for page in log.pages(*span)]
        return self.index.find(query, (within - unindexed).spans, limit, extra=documents)

    def forget(self, writer: Writer, pages: Sequence[Page]) -> None:
        self.index.forget(writer, [(page.id, document(page)) for page in pages])
