"""What only a database server can do to a store."""

import sys
import traceback
from contextlib import closing

import pytest

from pager_backends import BackendError, open_store, vacuum
from pager_backends.protocol import FORMAT
from support.postgres import shared_server
from support.stores import checked_count, count_up, put, rows_of


@pytest.mark.parametrize("pgvector", [False, True])
def test_pgvector_is_used_where_it_can_be(pgvector):
    server = shared_server(True)
    url = server.new_database(pgvector=pgvector)
    with closing(open_store(url)) as store:
        count_up(store, "s")
    assert server.execute("SELECT pgvector FROM ctxpager_store", url) == [(pgvector,)]
    if pgvector:
        assert server.execute("SELECT count(*) FROM ctxpager_vectors", url) == [(1,)]


def test_a_restart_between_and_within_transactions(postgres, postgres_url):
    with closing(open_store(postgres_url)) as store:
        count_up(store, "s")
        postgres.stop()
        postgres.start()
        count_up(store, "s")
        try:
            with pytest.raises(BackendError, match="may or may not"), store.write("s") as writer:
                writer.put(b"count", b"99")
                postgres.stop()
            with pytest.raises(BackendError, match="connection"):
                store.spaces()
        finally:
            postgres.start()
        assert count_up(store, "s") == checked_count(store, "s") == 3


def test_a_swallowed_error_does_not_pass_for_a_commit(postgres, postgres_url):
    with closing(open_store(postgres_url)) as store:
        postgres.execute("ALTER TABLE ctxpager_rows ADD CHECK (key <> 'bad')", postgres_url)
        with pytest.raises(BackendError, match="check constraint"), store.write("s") as writer:
            writer.put(b"bad", b"")
            with pytest.raises(BackendError):
                writer.get(b"k")
        put(store, "s", {b"good": b""})
        assert rows_of(store, "s") == {b"good": b""}


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://nobody:hunter2@/postgres?{socket}", "does not exist"),
        ("postgresql://app@/absent?{socket}&password=hunter2", "does not exist"),
        ("postgresql://app:hunter2@/postgres?{socket}%2Fabsent", "No such file"),
        ("postgresql://app:hunter2%zz@/postgres?{socket}", "malformed"),
        ("postgresql://app:x@hunter2@/postgres?{socket}", "malformed"),
        ("postgresql://app:1/hunter2@/postgres?{socket}", "malformed"),
        ("postgresql://app@/postgres?{socket}&password=x&hunter2", "malformed"),
    ],
)
def test_errors_name_the_cause_and_never_the_password(postgres, url, cause):
    with pytest.raises(BackendError, match=cause) as caught:
        open_store(url.format(socket=postgres.url("").partition("?")[2]))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
    assert "\n" not in str(caught.value)


def test_a_newer_format_is_refused(postgres, postgres_url):
    open_store(postgres_url).close()
    postgres.execute(f"UPDATE ctxpager_store SET format = {FORMAT + 1}", postgres_url)
    with pytest.raises(BackendError, match=f"format {FORMAT + 1}.*upgrade"):
        open_store(postgres_url)


def test_a_missing_extra_is_named(postgres_url, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(BackendError, match=r"pip install '\.\[postgres\]'"):
        open_store(postgres_url)


def test_a_vacuum_that_would_keep_deleted_rows_is_refused(postgres, postgres_url, monkeypatch):
    monkeypatch.setattr("pager_backends.postgres.schema.VACUUM_TIMEOUT", 0.2)
    with pytest.raises(BackendError, match="does not exist"):
        vacuum(postgres_url)
    as_admin = postgres_url.replace("app@", "admin@")
    with closing(open_store(as_admin)) as store, store.read("s"):
        put(store, "s", {b"k": b"v"})
        with pytest.raises(BackendError, match="still sees old rows"):
            vacuum(as_admin)
    postgres.execute("CREATE ROLE guest LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO guest", as_admin)
    with pytest.raises(BackendError, match="owner"):
        vacuum(postgres_url.replace("app@", "guest@"))
