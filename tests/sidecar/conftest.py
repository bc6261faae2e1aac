import pytest

from support import sidecar as running


@pytest.fixture(scope="session")
def sidecar():
    with running.short_folder() as folder, running.sidecar(folder) as server:
        yield server


@pytest.fixture
def folder():
    with running.short_folder() as folder:
        yield folder
