"""Storage for ctxpager: one small Protocol, kept in memory, in a folder (LMDB) or in PostgreSQL."""

from pager_backends.location import open_store, vacuum
from pager_backends.protocol import BackendError, CommitInDoubt, Reader, Store, Vectors, Writer
from pager_backends.transfer import copy

__all__ = ["BackendError", "CommitInDoubt", "Reader", "Store", "Vectors", "Writer", "copy", "open_store", "vacuum"]
