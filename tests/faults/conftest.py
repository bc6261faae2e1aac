import pytest

from support.postgres import postgres, postgres_url, shared_server  # noqa: F401


@pytest.fixture(params=["folder", "postgres"])
def location(request, tmp_path):
    return str(tmp_path / "store") if request.param == "folder" else shared_server(False).new_database()
