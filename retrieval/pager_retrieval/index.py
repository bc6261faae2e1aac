"""The search index of one space in a store.

An indexing step does its work outside any transaction, and commits only if the index is still as it found it.
Turns therefore never wait for that work, and any number of threads and processes may index at once.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from pager_backends.protocol import Reader, Store, Writer
from pager_retrieval import bm25, segments, vectors, words
from pager_retrieval.bm25 import Words
from pager_retrieval.embeddings import Embeddings
from pager_retrieval.fusion import NO_SCORES, Ids, Match, fuse
from pager_retrieval.segments import Postings
from pager_retrieval.vectors import Table

Source = Callable[[int, int], list[tuple[int, str]]]

NEAREST = 300  # the least number of similar documents that a search weighs

_EPOCH = b"xe"  # grows with every deletion, to void the steps that read their text before it


class Findings(NamedTuple):
    matches: list[Match]
    holders: dict[str, Ids]  # for each word of the query, all the searched documents that hold it


class Index:
    """`source(after, limit)` gives the next (id, text) pairs, ids rising from 1. An empty text is skipped.

    `vector_source` is for embedding only some of them. The index owns the space's vector table,
    and its keys that start with `x`.
    """

    def __init__(
        self, store: Store, space: str, embeddings: Embeddings, source: Source, vector_source: Source | None = None
    ) -> None:
        self._store = store
        self._space = space
        self._embeddings = embeddings
        self._source = source
        self._vector_source = vector_source or source

    def index_words(self, limit: int) -> bool:
        """Index up to `limit` more documents for BM25, in one commit. True if more remain."""
        with self._store.read(self._space) as reader:
            epoch, state = _epoch(reader), Words.read(reader)
        waiting = self._source(state.indexed, limit + 1)
        if not waiting:
            return False
        batch = [(number, text) for number, text in waiting[:limit] if number - waiting[0][0] < segments.SPAN]
        new = Postings.of([(number, words.terms(text)) for number, text in batch])
        absorbed = state.absorbed_by(new)
        with self._store.read(self._space) as reader:
            if (_epoch(reader), Words.read(reader)) != (epoch, state):
                return True
            parts = [segments.load(reader, segment) for segment in absorbed]
        merged, rows = Postings.merged([*parts, new]).encode()
        with self._store.write(self._space) as writer:
            if (_epoch(writer), Words.read(writer)) != (epoch, state):
                return True
            for segment in absorbed:
                segments.remove(writer, segment)
            segments.save(writer, merged, rows)
            Words(batch[-1][0], (*state.segments[: len(state.segments) - len(absorbed)], merged)).write(writer)
        return len(waiting) > len(batch)

    def index_vectors(self, limit: int) -> bool:
        """Embed up to `limit` more documents, in one commit. True if more remain and the embedder works."""
        if self._embeddings.name is None:
            return False
        with self._store.read(self._space) as reader:
            epoch, stored = _epoch(reader), Table.read(reader)
        state = self._usable(stored)
        waiting = self._vector_source(state.indexed, limit + 1)
        if not waiting:
            return False
        batch = {number: text for number, text in waiting[:limit] if text.strip()}
        new = self._embeddings.documents(list(batch.values()), state.width) if batch else None
        if batch and new is None:
            return False
        with self._store.write(self._space) as writer:
            if (_epoch(writer), Table.read(writer)) != (epoch, stored):
                return True
            if state != stored:
                vectors.clear(writer)
            vectors.skip(writer, [number for number, _ in waiting[:limit] if number not in batch])
            if new is not None:
                writer.add_vectors(list(batch), new)
                state = state.counting(new)
            state._replace(indexed=waiting[:limit][-1][0]).write(writer)
        return len(waiting) > limit

    def search(
        self, query: str, within: Sequence[tuple[int, int]], limit: int, extra: Sequence[tuple[int, str]] = ()
    ) -> list[Match]:
        """The best of the indexed documents whose ids lie in the sorted half-open ranges; among equals, the newest.

        `extra` documents, which follow those ranges and are not indexed, compete by their words.
        """
        return self.find(query, within, limit, extra).matches

    def find(
        self, query: str, within: Sequence[tuple[int, int]], limit: int, extra: Sequence[tuple[int, str]] = ()
    ) -> Findings:
        """`search`, and where each word of the query occurs."""
        terms = words.query_terms(query)
        if not terms or not (within or extra) or limit <= 0:
            return Findings([], {})
        unindexed = [
            Postings.of([(number, words.terms(text)) for number, text in span])
            for _, span in groupby(extra, lambda document: document[0] // segments.SPAN)
        ]
        with self._store.read(self._space) as reader:
            before = self._usable(Table.read(reader))
        vector = self._embeddings.query(query, before.width) if before.width else None
        with self._store.read(self._space) as reader:
            lookup = bm25.Lookup(reader, terms, within, unindexed)
            state = self._usable(Table.read(reader))
            by_words = lookup.scores()
            if vector is None or not within or state.width != len(vector):
                nearest, embedded, skipped = NO_SCORES, 0, None
            else:
                ids, cosines = state.nearest(reader, vector, within, max(NEAREST, limit))
                nearest, embedded = (ids, self._embeddings.similarities(cosines)), state.indexed
                skipped = vectors.skipped(reader, by_words[0])
        holders = {word: lookup.holders(words.word_terms(word)) for word in words.query_words(query)}
        return Findings(fuse(by_words, nearest, embedded, limit, skipped), holders)

    def forget(self, writer: Writer, documents: Sequence[tuple[int, str]]) -> None:
        """Remove these documents in the caller's transaction, after which `source` must give them as empty."""
        ids = sorted({number for number, _ in documents})
        bm25.forget(writer, ids)
        vectors.forget(writer, ids)
        self._embeddings.forget()
        writer.put(_EPOCH, _next_epoch(writer))

    def reset(self, writer: Writer) -> None:
        """Drop the whole index in the caller's transaction. Indexing then starts again from the first document."""
        epoch = _next_epoch(writer)
        writer.clear(b"x", b"y")
        writer.delete_vectors(None)
        writer.put(_EPOCH, epoch)

    def pending(self) -> tuple[int, int]:
        """The last id indexed for words, and for vectors by this embedder. Later ids are pending."""
        with self._store.read(self._space) as reader:
            return Words.read(reader).indexed, self._usable(Table.read(reader)).indexed

    def has_other_vectors(self) -> bool:
        """Whether another embedder made the stored vectors, so that `index_vectors` would replace them."""
        with self._store.read(self._space) as reader:
            return Table.read(reader).embedder not in ("", self._embeddings.name)

    def verify(self) -> None:
        """Read the whole word index, and raise BackendError if it is damaged."""
        with self._store.read(self._space) as reader:
            Table.read(reader)
            for segment in Words.read(reader).segments:
                segments.load(reader, segment)

    def _usable(self, stored: Table) -> Table:
        name = self._embeddings.name or ""
        return stored if stored.embedder == name else Table(name)


def _epoch(reader: Reader) -> tuple[bytes | None, bool]:
    """What changes when documents are deleted, or the whole space is, which a late commit would bring back."""
    return reader.get(_EPOCH), bool(reader.scan(b"\x00", b"x", limit=1) or reader.scan(b"y", b"\xff", limit=1))


def _next_epoch(reader: Reader) -> bytes:
    return ((int.from_bytes(reader.get(_EPOCH) or b"") + 1) % 2**64).to_bytes(8)
