"""A real PostgreSQL server in a temporary folder, listening on a socket in that folder only.

    with postgres_server() as server:
        Pager(server.new_database())

Or import the `postgres` and `postgres_url` fixtures into a conftest.py; one server then serves the whole run.
CTXPAGER_POSTGRES_BIN lists folders of server programs, separated like PATH, to try before the usual places.
"""

import atexit
import functools
import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest


def find_programs(*, pgvector=False):
    named = [Path(folder) for folder in os.environ.get("CTXPAGER_POSTGRES_BIN", "").split(os.pathsep) if folder]
    on_path = [Path(initdb).resolve().parent for initdb in [shutil.which("initdb")] if initdb]
    for folder in [*named, *on_path, *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)]:
        if (folder / "initdb").exists() and (not pgvector or _has_pgvector(folder)):
            return folder
    return pytest.skip(f"needs PostgreSQL's server{' with pgvector' * pgvector}; see CTXPAGER_POSTGRES_BIN")


def _has_pgvector(folder):
    share = subprocess.check_output([folder / "pg_config", "--sharedir"], text=True).strip()
    return Path(share, "extension", "vector.control").exists()


class Server:
    def __init__(self, programs, folder):
        self.folder = folder
        self.data = folder / "data"
        self._programs = programs
        self._numbers = itertools.count()
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--auth=trust", "--username=admin", "--no-sync", "--locale=C", "--encoding=UTF8")
        with open(self.data / "postgresql.conf", "a") as settings:
            settings.write(f"listen_addresses = ''\nport = 5432\nunix_socket_directories = '{folder}'\nfsync = off\n")
        self.start()
        self.execute("CREATE ROLE app LOGIN")

    def start(self):
        self._run("pg_ctl", "start", "--wait", f"--log={self.folder}/log")

    def stop(self):
        """As in a crash."""
        if (self.data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self, database, user="admin"):
        return f"postgresql://{user}@/{database}?port=5432&host={quote(str(self.folder), safe='')}"

    def new_database(self, *, pgvector=False):
        """The URL of an empty database. Its ordinary owner may not enable pgvector; with `pgvector`, the user may."""
        name = f"store{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} OWNER app")
        return self.url(name, "admin" if pgvector else "app")

    def execute(self, statement, url=None):
        psycopg = pytest.importorskip("psycopg")
        with psycopg.connect(url or self.url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments, f"--pgdata={self.data}"]
        done = subprocess.run(command, user=self._user, cwd=self.folder, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def postgres_server(*, pgvector=False):
    pytest.importorskip("psycopg")
    programs = find_programs(pgvector=pgvector)
    with tempfile.TemporaryDirectory(prefix="pg-", dir="/tmp") as folder:  # a socket's path must be short
        server = Server(programs, Path(folder))
        try:
            yield server
        finally:
            server.stop()


@functools.cache
def shared_server(pgvector):
    """Started on first use, and stopped when the tests end."""
    stack, owner = ExitStack(), os.getpid()
    atexit.register(lambda: os.getpid() == owner and stack.close())
    return stack.enter_context(postgres_server(pgvector=pgvector))


@pytest.fixture
def postgres():
    return shared_server(False)


@pytest.fixture
def postgres_url(postgres):
    return postgres.new_database()
