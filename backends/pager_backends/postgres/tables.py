"""One space within one transaction. Writes wait here, and travel with the next query or with the commit."""

from collections.abc import Iterator, Sequence
from typing import Any

from pager_backends.postgres.pool import Connection, Pool, Row
from pager_backends.protocol import BackendError, CommitInDoubt
from pager_backends.rules import MAX_ID, encode_name, name_digest

MAX_WAITING_ROWS = 1000
MAX_WAITING_BYTES = 8 << 20
STREAM_ROWS = 32

_PUT = """INSERT INTO ctxpager_rows SELECT * FROM unnest(%b::bigint[], %b::bytea[], %b::bytea[])
    ON CONFLICT (space, key) DO UPDATE SET value = excluded.value"""
_RANGE = "FROM ctxpager_rows WHERE space = %s::bigint AND key >= %b AND key < %b"


class Space:
    def __init__(self, pool: Pool, connection: Connection, name: str, number: int) -> None:
        self.number = number  # 0, which holds nothing, until the space exists
        self._pool = pool
        self._connection = connection
        self._name = name
        self._statements: list[tuple[str, Sequence[Any]]] = []
        self._puts: dict[tuple[int, bytes], bytes] = {}  # they follow the statements
        self._bytes = 0
        self._failure: BackendError | None = None

    def create(self) -> int:
        if not self.number:
            insert = "INSERT INTO ctxpager_spaces (digest, name) VALUES (%b, %b) RETURNING number"
            [(self.number,)] = self.query(insert, name_digest(self._name), encode_name(self._name))
        return self.number

    def query(self, statement: str, *values: Any) -> list[Row]:
        """Send what is waiting and then this, in one round trip."""
        if self._failure:  # the server has rolled back, and would answer a COMMIT without complaint
            raise self._failure
        waiting, puts = self._statements, self._puts
        self._statements, self._puts, self._bytes = [], {}, 0
        if puts:
            waiting.append((_PUT, [[space for space, _ in puts], [key for _, key in puts], list(puts.values())]))
        try:
            with self._pool.explained():
                return self._send(waiting, statement, values)
        except BackendError as error:
            self._failure = error
            raise

    def later(self, statement: str, *values: Any) -> None:
        self._statements.append((statement, values))
        self._send_if_full()

    def put(self, space: int, key: bytes, value: bytes) -> None:
        self._puts[space, key] = value
        self._bytes += len(value)
        self._send_if_full()

    def clear(self, space: int, start: bytes, stop: bytes) -> None:
        self._puts = {at: value for at, value in self._puts.items() if at[0] != space or not start <= at[1] < stop}
        self.later(f"DELETE {_RANGE}", space, start, stop)

    def commit(self) -> None:
        failed_before = self._failure
        try:
            self.query("COMMIT")
        except BackendError as error:
            if failed_before or not self._connection.broken:
                raise
            raise CommitInDoubt(f"{error} (during a commit, which may or may not have been stored)") from None

    def _send(self, waiting: list[tuple[str, Sequence[Any]]], statement: str, values: Sequence[Any]) -> list[Row]:
        self._pool.round_trips += 1
        cursor = self._connection.cursor(binary=True)
        if waiting:
            with self._connection.pipeline():
                for earlier, its_values in waiting:
                    self._connection.execute(earlier.encode(), its_values)
                cursor.execute(statement.encode(), values)
        else:
            cursor.execute(statement.encode(), values)
        return cursor.fetchall() if cursor.description else []

    def _send_if_full(self) -> None:
        if len(self._puts) + len(self._statements) >= MAX_WAITING_ROWS or self._bytes >= MAX_WAITING_BYTES:
            self.query("SELECT 1")


class Rows:
    """A space's rows are filed under its number, and what it keeps about vectors under the negative."""

    def __init__(self, space: Space, sign: int) -> None:
        self._space = space
        self._sign = sign

    @property
    def _number(self) -> int:
        return self._sign * self._space.number

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if not keys or not self._number:
            return [None] * len(keys)
        # OFFSET 0 keeps this one index probe per key, whatever the planner believes about the space's size.
        statement = """SELECT wanted, value FROM unnest(%b::bytea[]) wanted, LATERAL (
            SELECT value FROM ctxpager_rows WHERE space = %s::bigint AND key = wanted OFFSET 0) found"""
        found = {key: value for key, value in self._space.query(statement, list(keys), self._number)}  # noqa: C416
        return [found.get(key) for key in keys]

    def scan(self, start: bytes, stop: bytes, reverse: bool, limit: int | None) -> list[tuple[bytes, bytes]]:
        if not self._number:
            return []
        statement = f"SELECT key, value {_RANGE} ORDER BY key {'DESC' if reverse else 'ASC'} LIMIT %s::bigint"
        return self._space.query(statement, self._number, start, stop, limit and min(limit, MAX_ID))

    def stream(self, start: bytes, stop: bytes) -> Iterator[bytes]:
        while True:
            rows = self.scan(start, stop, False, STREAM_ROWS)
            yield from (value for _, value in rows)
            if len(rows) < STREAM_ROWS:
                return
            start = rows[-1][0] + b"\0"

    def put(self, key: bytes, value: bytes) -> None:
        self._space.put(self._sign * self._space.create(), key, value)

    def clear(self, start: bytes, stop: bytes) -> None:
        if self._number:
            self._space.clear(self._number, start, stop)
