"""Search over numbered documents: BM25 and embeddings, fused, kept in a store. It knows nothing of messages."""

from pager_retrieval.assets import AssetError, Assets
from pager_retrieval.embeddings import Embedder, Embeddings
from pager_retrieval.fusion import Match
from pager_retrieval.index import Index
from pager_retrieval.vocabulary import load_encoding

__all__ = ["AssetError", "Assets", "Embedder", "Embeddings", "Index", "Match", "load_encoding"]
