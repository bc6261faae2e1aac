"""PostgreSQL goes down in the middle of a turn."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from pager import Pager, StoreError
from pager.log.transaction import Transaction
from support.faults import BUDGET, assert_sound, chat, in_evictions, numbered

# Until the next restart, a commit sleeps just before it would be stored.
_STALL = """
CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF pg_postmaster_start_time() = '{started}' THEN PERFORM pg_sleep(100); END IF; RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER stall AFTER UPDATE ON ctxpager_rows INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stall()
"""


@pytest.fixture
def session(postgres, postgres_url):
    with Pager(postgres_url, embedder=None) as pager:
        session = pager.session("s", budget=BUDGET)
        session.fit(chat(3))
        session.flush()
        try:
            yield session
        finally:
            if not (postgres.data / "postmaster.pid").exists():
                postgres.start()
        assert_sound(pager)


def wait_until(server, query):
    deadline = time.monotonic() + 30
    while not server.execute(query):
        assert time.monotonic() < deadline, query
        time.sleep(0.02)


def crash_during_commit(server, url, pool, append, stored):
    """Waiting for a standby that does not exist holds a commit after it is stored, and before it is answered."""
    if stored:
        server.execute("ALTER SYSTEM SET synchronous_standby_names = 'absent'")
        server.stop()
        server.start()
    else:
        [(started,)] = server.execute("SELECT pg_postmaster_start_time()::text")
        server.execute(_STALL.format(started=started), url)
    try:
        appending = pool.submit(append)
        wait_until(server, "SELECT pid FROM pg_stat_activity WHERE wait_event IN ('SyncRep', 'PgSleep')")
    finally:
        server.stop()
        (server.data / "postgresql.auto.conf").write_text("")
    return appending


@pytest.mark.parametrize("stored", [True, False])
def test_a_commit_without_an_answer_is_stored_once(postgres, postgres_url, session, stored):
    with ThreadPoolExecutor(1) as pool:
        appending = crash_during_commit(postgres, postgres_url, pool, lambda: session.append(numbered(3)), stored)
        postgres.start()
        assert appending.result(60) == 4
    assert session.history() == session.build().messages == chat(4)


@pytest.mark.parametrize("stored", [True, False])
def test_another_host_may_write_before_the_doubt_is_settled(postgres, postgres_url, session, stored, monkeypatch):
    settle = Transaction._settle

    def overtaken(*arguments):
        restarted.result(60)
        with Pager(postgres_url, embedder=None) as other:
            other.session("s").append(numbered(0, "other"))
        settle(*arguments)

    monkeypatch.setattr(Transaction, "_settle", overtaken)
    restarted = Future()
    with ThreadPoolExecutor(1) as pool:
        appending = crash_during_commit(postgres, postgres_url, pool, lambda: session.append(numbered(3)), stored)
        restarted.set_result(postgres.start())
        assert appending.result(60) == (4 if stored else 5)
    assert session.history() == chat(3) + [numbered(3), numbered(0, "other")][:: 1 if stored else -1]


def test_a_server_that_stays_down_leaves_the_doubt_with_the_caller(postgres, postgres_url, session, monkeypatch):
    monkeypatch.setattr("pager.log.transaction.RECONNECT_TIMEOUT", 0.1)
    with ThreadPoolExecutor(1) as pool:
        appending = crash_during_commit(postgres, postgres_url, pool, lambda: session.append(numbered(3)), True)
        with pytest.raises(StoreError, match="may or may not have been stored"):
            appending.result(60)
    for call in (session.build, session.history, lambda: session.search("notex1"), lambda: session.fit(chat(5))):
        with pytest.raises(StoreError, match="cannot use the store postgresql://"):
            call()
    postgres.start()
    assert session.history() == chat(4)
    assert session.fit(chat(5)).messages == chat(5)


def test_a_crash_while_an_eviction_is_planned_stores_nothing(postgres, session, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        in_evictions(patch, postgres.stop)
        session.fit(chat(40))
    postgres.start()
    assert session.history() == chat(3)
    with Pager(":memory:", embedder=None) as undisturbed:
        expected = undisturbed.session("s", budget=BUDGET)
        expected.fit(chat(3))
        assert session.fit(chat(40)) == expected.fit(chat(40))
