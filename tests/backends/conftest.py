from contextlib import closing

import pytest

from pager_backends import open_store
from support.postgres import postgres, postgres_url, shared_server  # noqa: F401

DURABLE = ["folder", "postgres", "pgvector"]


@pytest.fixture
def new_location(tmp_path_factory):
    def make(kind):
        if kind == "memory":
            return ":memory:"
        if kind == "folder":
            return tmp_path_factory.mktemp("store")
        return shared_server(kind == "pgvector").new_database(pgvector=kind == "pgvector")

    return make


@pytest.fixture(params=DURABLE)
def location(request, new_location):
    return new_location(request.param)


@pytest.fixture(params=["memory", *DURABLE])
def store(request, new_location):
    with closing(open_store(new_location(request.param))) as store:
        yield store
