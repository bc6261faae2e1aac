"""A list of texts with a search index, and a toy embedder."""

import numpy as np

from pager_backends import open_store
from pager_retrieval import Assets, Embeddings, Index


class Topics:
    """One dimension per topic, so that words of one topic mean the same."""

    name = "topics"
    TOPICS = ("dog puppy beagle", "car sedan vehicle", "rain storm weather")

    def embed(self, texts):
        return np.array([[sum(w in t.split() for w in text.split()) for t in self.TOPICS] for text in texts], float)


class Corpus:
    def __init__(self, texts=(), embedder=None, store=None, assets=None):
        self.texts = list(texts)
        self.store = store or open_store(":memory:")
        self.warnings = []
        self.embeddings = Embeddings(embedder, assets or Assets(), self.warnings.append)
        self.index = Index(self.store, "corpus", self.embeddings, lambda after, limit: self.source(after, limit))

    def source(self, after, limit):
        return list(enumerate(self.texts[after : after + limit], after + 1))

    def update(self, step=100):
        while self.index.index_words(step):
            pass
        while self.index.index_vectors(step):
            pass
        return self

    def search(self, query, limit=10):
        return self.index.search(query, [(1, len(self.texts) + 1)], limit)

    def ids(self, query, limit=10):
        return [match.id for match in self.search(query, limit)]

    def forget(self, *ids):
        with self.store.write("corpus") as writer:
            self.index.forget(writer, [(number, self.texts[number - 1]) for number in ids])
            for number in ids:
                self.texts[number - 1] = ""

    def rows(self):
        with self.store.read("corpus") as reader:
            return dict(reader.scan(b"\x00", b"\xff"))
