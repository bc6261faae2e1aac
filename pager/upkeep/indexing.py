"""Keeping a session's pages searchable."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import islice

from pager.log import draft as rows
from pager.log.draft import end_of, key, number_of
from pager.log.log import read_pages
from pager.paging.pages import Page
from pager.paging.table import Shelf
from pager.ranges import Ranges, Trail
from pager_backends import Store, Writer, open_store
from pager_retrieval import Assets, Embeddings, Index, Match

_WORDS_STEP = 500
_VECTORS_STEP = 16
_STEPS_BEFORE_A_FAULT = 8
_EMBEDDED_PAGES = 128  # of one text; about 25,000 tokens


def document(page: Page) -> str:
    """What is indexed for a page. A recall tool's answer is left out, or a search would find its own results."""
    if page.kind in ("recall", "media") or not page.text:
        return ""
    return f"{page.call.target}\n{page.text}" if page.call and page.kind == "result" else page.text


def _is_embedded(page: Page) -> bool:
    """Embedding a giant text would take many minutes, so its middle is found by words alone."""
    return page.id - page.source < _EMBEDDED_PAGES or page.ends


def search_in_passing(shelf: Shelf, query: str, within: Ranges, limit: int) -> list[Match]:
    """Search the newest pages by their words, with an index that lasts for this call alone."""
    ids = Ranges.of(islice(reversed(Trail(within.spans)), _WORDS_STEP * _STEPS_BEFORE_A_FAULT))
    texts = [(page.id, document(page)) for span in ids.spans for page in shelf.pages(*span)]
    no_vectors = Embeddings(None, Assets(), lambda reason: None)
    with closing(open_store(":memory:")) as store:
        index = Index(store, "pages", no_vectors, lambda after, most: [t for t in texts if t[0] > after][:most])
        while index.index_words(len(texts)):
            pass
        return index.search(query, ids.spans, limit)


class Indexing:
    def __init__(self, store: Store, space: str, embeddings: Embeddings) -> None:
        self._store, self._space = store, space
        self.index = Index(store, space, embeddings, self._documents, partial(self._documents, to_embed=True))

    def _documents(self, after: int, limit: int, to_embed: bool = False) -> list[tuple[int, str]]:
        documents: list[tuple[int, str]] = []
        while len(documents) < limit:
            with self._store.read(self._space) as reader:
                found = reader.scan(key(rows.PAGES, after + 1), end_of(rows.PAGES), limit=1 + limit // 8)
            if not found:
                break
            pages = [page for _, data in found for page in read_pages(data) if page.id > after]
            documents += [(page.id, document(page)) for page in pages if not to_embed or _is_embedded(page)]
            after = number_of(found[-1][0])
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

    def stored_pages(self) -> int:
        """The id of the last page that has been committed, which is as far as the index can see."""
        with self._store.read(self._space) as reader:
            found = reader.scan(rows.PAGES, end_of(rows.PAGES), reverse=True, limit=1)
        return number_of(found[0][0]) if found else 0

    def forget(self, writer: Writer, pages: Sequence[Page]) -> None:
        self.index.forget(writer, [(page.id, document(page)) for page in pages])
