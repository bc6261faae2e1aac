"""Keeping a session's pages searchable."""

from collections.abc import Sequence

from pager.log import draft as rows
from pager.log.draft import end_of, key
from pager.log.log import read_pages
from pager.paging.pages import Page
from pager.ranges import Ranges
from pager_backends import Store, Writer
from pager_retrieval import Embeddings, Index, Match

_WORDS_STEP = 500
_VECTORS_STEP = 16
_STEPS_BEFORE_A_FAULT = 8


def document(page: Page) -> str:
    """What is indexed for a page. A recall tool's answer is left out, or a search would find its own results."""
    if page.kind in ("recall", "media") or not page.text:
        return ""
    return f"{page.call.target}\n{page.text}" if page.call and page.kind == "result" else page.text


class Indexing:
    def __init__(self, store: Store, space: str, embeddings: Embeddings) -> None:
        self._store, self._space = store, space
        self.index = Index(store, space, embeddings, self._documents)

    def _documents(self, after: int, limit: int) -> list[tuple[int, str]]:
        documents: list[tuple[int, str]] = []
        while len(documents) < limit:
            with self._store.read(self._space) as reader:
                found = reader.scan(key(rows.PAGES, after + 1), end_of(rows.PAGES), limit=1 + limit // 8)
            if not found:
                break
            documents += [(p.id, document(p)) for _, data in found for p in read_pages(data) if p.id > after]
            after = documents[-1][0]
        return documents[:limit]

    def words_step(self) -> bool:
        return self.index.index_words(_WORDS_STEP)

    def vectors_step(self) -> bool:
        return self.index.index_vectors(_VECTORS_STEP)

    def search(self, query: str, within: Ranges, limit: int) -> list[Match]:
        while self.words_step():
            pass
        return self.index.search(query, within.spans, limit)

    def quick_search(self, query: str, within: Ranges, limit: int) -> list[Match]:
        """A search that a turn can afford: it leaves a long backlog to the background."""
        for _ in range(_STEPS_BEFORE_A_FAULT):
            if not self.words_step():
                break
        return self.index.search(query, within.spans, limit)

    def forget(self, writer: Writer, pages: Sequence[Page]) -> None:
        self.index.forget(writer, [(page.id, document(page)) for page in pages])
