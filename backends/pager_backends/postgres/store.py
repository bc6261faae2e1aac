"""Spaces in PostgreSQL. Readers use a snapshot, and the writers of a space queue on an advisory lock."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pager_backends.blocks import Blocks
from pager_backends.postgres import schema
from pager_backends.postgres.pgvector import PgVectors
from pager_backends.postgres.pool import Pool
from pager_backends.postgres.tables import Rows, Space
from pager_backends.protocol import FORMAT, BackendError, Reader, Writer
from pager_backends.rules import AFTER_ALL_KEYS, check_format, check_rename, decode_name, encode_name, name_digest
from pager_backends.transaction import Transaction

# Every query walks a primary key. Spaces differ so much in size that the planner's estimates would mislead it.
_PLANS = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off"
_READ = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_PLANS}"
_WRITE = f"""BEGIN ISOLATION LEVEL READ COMMITTED; {_PLANS};
    SET LOCAL idle_in_transaction_session_timeout = '5min';
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"""


class PostgresStore:
    def __init__(self, url: str) -> None:
        self._pool = Pool(url)
        self._writers: set[threading.Thread] = set()
        try:
            pgvector = schema.prepare(self._pool, create=True)
        except BaseException:
            self._pool.close()
            raise
        self._pgvector = pgvector.as_string() if pgvector else None

    @contextmanager
    def read(self, space: str) -> Iterator[Reader]:
        with self._begin(_READ, space) as found, self._transaction(found, writable=False) as reader:
            yield reader

    @contextmanager
    def write(self, space: str) -> Iterator[Writer]:
        with self._writing(space) as found, self._transaction(found, writable=True) as writer:
            yield writer

    def spaces(self, prefix: str = "") -> list[str]:
        start = encode_name(prefix)
        with self._begin("BEGIN READ ONLY", "") as anywhere:
            statement = "SELECT name FROM ctxpager_spaces WHERE substr(name, 1, %s::int) = %b ORDER BY number"
            return [decode_name(name) for (name,) in anywhere.query(statement, len(start), start)]

    def rename(self, space: str, name: str) -> None:
        with self._writing(space, name) as old:
            check_rename(space, name, found=bool(old.number), taken=bool(old.query(_find(name))))
            statement = "UPDATE ctxpager_spaces SET digest = %b, name = %b WHERE number = %s::bigint"
            old.later(statement, name_digest(name), encode_name(name), old.number)

    def remove(self, space: str, only_if: Callable[[Reader], bool] | None = None) -> bool:
        with self._writing(space) as doomed, self._transaction(doomed, writable=True) as writer:
            if not doomed.number or (only_if and not only_if(writer)):
                return False
            writer.clear(b"", AFTER_ALL_KEYS)
            writer.delete_vectors(None)
            doomed.later("DELETE FROM ctxpager_spaces WHERE number = %s::bigint", doomed.number)
        return True

    def close(self) -> None:
        self._pool.close()

    @contextmanager
    def _begin(self, opening: str, space: str, *, writes: bool = False) -> Iterator[Space]:
        """Every transaction checks the format, as a newer version may migrate the store while this one has it open."""
        with self._pool.lend(f"{opening}; SELECT format, ({_find(space)}) FROM ctxpager_store") as (connection, row):
            format, number = row or (0, None)
            check_format(format, self._pool.where)
            found = Space(self._pool, connection, space, number or 0)
            if writes and format < FORMAT:
                found.later("UPDATE ctxpager_store SET format = greatest(format, %s::int)", FORMAT)
            yield found

    @contextmanager
    def _writing(self, *spaces: str) -> Iterator[Space]:
        me = threading.current_thread()
        if me in self._writers:
            raise BackendError("write transactions cannot be nested")
        keys = sorted(int.from_bytes(name_digest(space)[:8]) >> 1 for space in spaces)
        locks = "".join(f"; SELECT pg_advisory_xact_lock({key})" for key in keys)
        try:
            self._writers.add(me)
            with self._begin(_WRITE + locks, spaces[0], writes=True) as found:
                yield found
                found.commit()
        finally:
            self._writers.discard(me)

    def _transaction(self, space: Space, *, writable: bool) -> Transaction:
        vectors = PgVectors(space, self._pgvector) if self._pgvector else Blocks(Rows(space, -1))
        return Transaction(Rows(space, 1), vectors, writable=writable)


def _find(space: str) -> str:
    """Statements that share a round trip take no parameters; a digest in hex is safe to spell out."""
    return f"SELECT number FROM ctxpager_spaces WHERE digest = decode('{name_digest(space).hex()}', 'hex')"
