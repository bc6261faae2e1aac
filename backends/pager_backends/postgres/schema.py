"""The tables: creating them, recognising them and rewriting them."""

import time
from contextlib import suppress

import psycopg
from psycopg import sql

from pager_backends.postgres.pool import Connection, Pool
from pager_backends.protocol import FORMAT, BackendError
from pager_backends.rules import check_format

VACUUM_TIMEOUT = 30  # seconds

_EXISTS = """SELECT EXISTS (
    SELECT FROM pg_class WHERE relname = 'ctxpager_store' AND pg_table_is_visible(oid))"""
_CREATION_LOCK = int.from_bytes(b"ctxpager")

# The planner's statistics would keep samples of the text after it is deleted, hence STATISTICS 0.
_TABLES = """
CREATE TABLE ctxpager_store (format integer NOT NULL, pgvector boolean NOT NULL);
CREATE TABLE ctxpager_spaces (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, digest bytea NOT NULL UNIQUE, name bytea NOT NULL);
ALTER TABLE ctxpager_spaces ALTER name SET STATISTICS 0;
CREATE TABLE ctxpager_rows (space bigint, key bytea, value bytea NOT NULL, PRIMARY KEY (space, key));
ALTER TABLE ctxpager_rows ALTER key SET STATISTICS 0, ALTER value SET STATISTICS 0, ALTER value SET STORAGE EXTERNAL
"""
_VECTOR_TABLE = """
CREATE TABLE ctxpager_vectors (space bigint, id bigint, embedding {}.halfvec NOT NULL, PRIMARY KEY (space, id));
ALTER TABLE ctxpager_vectors ALTER embedding SET STATISTICS 0
"""
_FILES = """SELECT relname, relfilenode FROM pg_class
    WHERE relname IN ('ctxpager_spaces', 'ctxpager_rows', 'ctxpager_vectors') AND pg_table_is_visible(oid)"""
_OLDER_TRANSACTIONS = """SELECT pid FROM pg_stat_activity
    WHERE pid <> pg_backend_pid() AND backend_type IS DISTINCT FROM 'autovacuum worker'
    AND (age(backend_xid) > age(%(now)s::xid)
        OR age(backend_xmin) > age(%(now)s::xid) AND datname = current_database())"""


def prepare(pool: Pool, *, create: bool) -> sql.Identifier | None:
    """Check the store. Return pgvector's schema if the store keeps its vectors there."""
    with pool.lend(_EXISTS) as (connection, exists), pool.explained():
        if exists != (True,):
            if not create:
                raise BackendError(f"{pool.where} does not exist")
            _create(connection)
        found = connection.execute("SELECT format FROM ctxpager_store").fetchone()
        check_format(found[0] if found else 0, pool.where)
        if connection.execute("SELECT pgvector FROM ctxpager_store").fetchone() != (True,):
            return None
        schema = _pgvector_schema(connection)
        if schema is None:
            raise BackendError(f"{pool.where} keeps its vectors in pgvector, which this database no longer has")
        return schema


def vacuum(url: str) -> None:
    pool = Pool(url)
    try:
        prepare(pool, create=False)
        opening = f"SET lock_timeout = '{VACUUM_TIMEOUT}s'; SET statement_timeout = 0"
        with pool.lend(opening) as (connection, _), pool.explained():
            _outwait_older_transactions(connection, pool.where)
            before = connection.execute(_FILES).fetchall()
            for table, _ in before:
                connection.execute(sql.SQL("VACUUM FULL {}").format(sql.Identifier(table)))
            if set(before) & set(connection.execute(_FILES)):  # the server only warns
                raise BackendError(f"cannot vacuum {pool.where}: only the owner of its tables may")
    finally:
        pool.close()


def _outwait_older_transactions(connection: Connection, where: str) -> None:
    """VACUUM FULL keeps every deleted row that some transaction can still see."""
    [(now,)] = connection.execute("SELECT pg_current_xact_id()::xid::text")
    deadline = time.monotonic() + VACUUM_TIMEOUT
    while older := connection.execute(_OLDER_TRANSACTIONS, {"now": now}).fetchone():
        if time.monotonic() > deadline:
            raise BackendError(f"cannot vacuum {where}: a transaction (server process {older[0]}) still sees old rows")
        time.sleep(0.05)


def _create(connection: Connection) -> None:
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        connection.execute("SELECT pg_advisory_xact_lock(%s)", [_CREATION_LOCK])
        if connection.execute(_EXISTS).fetchone() == (True,):
            return
        with suppress(psycopg.DatabaseError), connection.transaction():  # not installed, or not ours to enable
            connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        connection.execute(_TABLES)
        if schema := _pgvector_schema(connection):
            connection.execute(sql.SQL(_VECTOR_TABLE).format(schema))
        connection.execute("INSERT INTO ctxpager_store VALUES (%s, %s)", [FORMAT, schema is not None])


def _pgvector_schema(connection: Connection) -> sql.Identifier | None:
    """Where pgvector is, if it is recent enough to have halfvec (0.7)."""
    row = connection.execute(
        """SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace
        JOIN pg_type ON typnamespace = n.oid AND typname = 'halfvec'
        WHERE extname = 'vector' AND has_schema_privilege(n.oid, 'USAGE')"""
    ).fetchone()
    return sql.Identifier(row[0]) if row else None
