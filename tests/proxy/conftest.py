import pytest

from pager import Pager
from support.upstream import upstream


@pytest.fixture
def server():
    with upstream() as server:
        yield server
        assert server.refusals == []


@pytest.fixture
def pager():
    with Pager(":memory:", embedder=None) as pager:
        yield pager
