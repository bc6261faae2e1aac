"""Storage for ctxpager: one small Protocol, kept in memory, in a folder (LMDB) or in PostgreSQL."""

from pager_backends.location import open_store
from pager_backends.protocol import BackendError, Reader, Store, Vectors, Writer

__all__ = ["BackendError", "Reader", "Store", "Vectors", "Writer", "open_store"]
