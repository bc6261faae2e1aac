"""A store of each format opens whole, and goes on. tests/fixtures/make_store.py wrote them."""

import gzip
import json
from pathlib import Path

import pytest

from pager import Pager
from pager_backends.protocol import FORMAT
from support.conversations import FORMATS, Conversation
from support.faults import Hashed, assert_sound, found_first
from support.holdings import holdings
from support.invariants import check_view, text_of


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_format_opens_whole_and_goes_on(number, tmp_path):
    fixture = Path(__file__).parent.parent / "fixtures" / f"format-{number}"
    (tmp_path / "data.mdb").write_bytes(gzip.decompress((fixture / "data.mdb.gz").read_bytes()))
    held = json.loads(gzip.decompress((fixture / "holdings.json.gz").read_bytes()))
    with Pager(tmp_path, embedder=Hashed()) as pager:
        assert_sound(pager)
        assert {id: holdings(pager.session(id)) for id in pager.sessions()} == held
        assert found_first(pager.session("fork"), "marker2")
        assert "The parser is in src/module_2.py." in text_of(pager.session("steered").build())
        for format in FORMATS:
            session, pages = pager.session(format), held[format]["pages"]
            assert found_first(session, "marker2")
            assert session._engine.indexing.index.pending() == (pages[-1][0],) * 2
            check_view(session.view(1), format, session.budget, sdk=False)

            talk = Conversation(format, held[format]["history"], serial=500)
            session.fit(talk.messages)
            assert holdings(session)["pages"] == pages, "the history is recognised, and not stored again"
            for _ in range(3):
                check_view(session.fit(talk.work(4).messages), format, session.budget, sdk=False)
            assert session.history() == talk.messages and found_first(session, "marker501")
        assert_sound(pager)
