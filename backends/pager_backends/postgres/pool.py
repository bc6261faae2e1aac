"""Connections, made on demand and kept for reuse.

psycopg_pool connects on threads of its own, which do not survive a fork, and turns every cause into a timeout.
"""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from pager_backends.protocol import BackendError

Row = tuple[Any, ...]
Connection = psycopg.Connection[Row]

CONNECTIONS = 8
WAIT_TIMEOUT = 60  # seconds, for a free connection
_DEFAULTS = {
    "fallback_application_name": "ctxpager",
    "keepalives_idle": "20",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "40000",
}


class Pool:
    def __init__(self, url: str) -> None:
        given = _parse(url)
        timeout = os.environ.get("PGCONNECT_TIMEOUT", "10")
        self._settings: dict[str, Any] = {**_DEFAULTS, "connect_timeout": timeout, **given}
        address = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        self.where = f"the store postgresql://{address}/{given.get('dbname', '')}"
        self.round_trips = 0  # for benchmarks
        self._closed = False
        self._start_afresh()
        _pools.add(self)

    @contextmanager
    def lend(self, opening: str) -> Iterator[tuple[Connection, Row | None]]:
        """A connection that has just run these statements, and the first row of the last one."""
        slots = self._slots
        if not slots.acquire(timeout=WAIT_TIMEOUT):
            raise BackendError(f"cannot use {self.where}: its {CONNECTIONS} connections were busy for {WAIT_TIMEOUT} s")
        try:
            with self.explained():
                connection, row = self._open(opening)
            try:
                yield connection, row
            finally:
                self._take_back(connection)
        finally:
            slots.release()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = error.diag.message_primary or str(error).partition("\n")[0]
            raise BackendError(f"cannot use {self.where}: {' '.join(cause.split())}") from None

    def close(self) -> None:
        self._closed = True
        while connection := self._take_idle():
            connection.close()

    def _open(self, opening: str) -> tuple[Connection, Row | None]:
        while not self._closed:
            idle = self._take_idle()
            connection = idle or psycopg.connect(autocommit=True, **self._settings)
            self._all.add(connection)
            try:
                while connection.pgconn.get_result():  # the answer to the last ROLLBACK
                    pass
                self.round_trips += 1
                cursor = connection.execute(opening.encode(), prepare=False)
                while cursor.nextset():
                    pass
                return connection, cursor.fetchone() if cursor.description else None
            except BaseException as error:
                stale = idle and connection.broken and isinstance(error, psycopg.Error)  # the server restarted
                connection.close()
                if not stale:
                    raise
        raise BackendError("the store is closed")

    def _take_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _take_back(self, connection: Connection) -> None:
        if connection not in self._all:  # lent before a fork
            return
        status = connection.info.transaction_status
        usable = status == TransactionStatus.IDLE
        if status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            # psycopg's own rollback would wait for the answer, and forget the prepared statements.
            with suppress(psycopg.Error):
                connection.pgconn.send_query(b"ROLLBACK")
                usable = connection.pgconn.flush() == 0
        if not usable:
            connection.close()
            return
        self._idle.append(connection)
        if self._closed:
            self.close()

    def _start_afresh(self) -> None:
        self._idle: list[Connection] = []
        self._all: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._slots = threading.Semaphore(CONNECTIONS)

    def _disown(self) -> None:
        """Let go of the parent's sockets without a word to the server. Left open, they'd outlive a killed parent."""
        with open(os.devnull, "rb") as nothing:
            for connection in self._all:
                if not connection.closed:
                    os.dup2(nothing.fileno(), connection.fileno(), inheritable=False)
                    connection.close()
        self._start_afresh()


def _parse(url: str) -> dict[str, Any]:
    """libpq quotes a bad URL in its errors, and reads part of a badly escaped password as the host or the port."""
    before, at, _ = url.partition("://")[2].rpartition("@")
    if "\0" not in url and not (at and set(before) & set("@/?")):
        with suppress(psycopg.Error, UnicodeError):
            settings = conninfo_to_dict(url)
            if set(str(settings.get("port", ""))) <= set("0123456789,"):
                return settings
    raise BackendError(
        "the PostgreSQL URL is malformed: write postgresql://user:password@host:port/database?option=value, "
        "with libpq's options only, and percent-encode any of @ / ? & % within a part"
    )


_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


def _after_fork() -> None:
    for pool in _pools:
        pool._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
