import os

import pytest

from pager import Pager, formats
from support.conversations import ALL_FORMATS, Conversation
from support.invariants import Checked
from support.toy import Toy

# Gemini's format shares most of its code with these two, so a quick run leaves them to the other folders' tests.
_THOROUGH_ONLY = () if os.environ.get("CI") or os.environ.get("CTXPAGER_LONG") else ("bedrock", "ollama")


@pytest.fixture(params=[name for name in ALL_FORMATS if name not in _THOROUGH_ONLY])
def format(request, monkeypatch):
    if request.param == Toy.name:
        monkeypatch.setitem(formats.FORMATS, Toy.name, Toy())
    return request.param


@pytest.fixture
def chat(format):
    return Conversation(format)


@pytest.fixture
def pager():
    with Pager(":memory:", embedder=None) as opened:
        yield opened


@pytest.fixture
def checked(pager, format):
    """Makes new sessions whose every view goes through the checker."""

    def make(budget=3_000, *, sdk=True, model=None, **options):
        session = pager.session(f"s{len(pager.sessions())}", budget=budget, format=format, model=model, **options)
        return Checked(session, model=model, sdk=sdk)

    return make
