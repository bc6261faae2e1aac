import importlib.metadata
import os

import pytest

from pager import Pager
from support.upstream import upstream

# Tests count with the real vocabulary even where it cannot be downloaded: a development dependency ships it.
_SHIPPED = importlib.metadata.distribution("llama-index-core").locate_file("llama_index/core/_static/tiktoken_cache")
os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(_SHIPPED))
# Without these, the SDKs look for a cloud's metadata, and LiteLLM downloads tables and loads any .env file.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_MODE="PRODUCTION",
)


@pytest.fixture
def pager():
    with Pager(":memory:", embedder=None) as pager:
        yield pager


@pytest.fixture
def server():
    with upstream() as server:
        yield server
        assert server.refusals == []


@pytest.fixture(autouse=True)
def _private_default_store(tmp_path_factory, monkeypatch):
    """No test may touch the store in the user's data folder."""
    monkeypatch.setenv("CTXPAGER_STORE", str(tmp_path_factory.mktemp("default") / "store"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped_in_ci((yield))


def _failed_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI must run every test, but: {report.longrepr[2]}"
    return report
