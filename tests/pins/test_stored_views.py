"""Invariant 6 across releases. tests/fixtures/make_views.py wrote these stores, and they are never written again."""

import json
import lzma
from pathlib import Path

import pytest

from pager import Pager
from support.faults import assert_sound
from support.scenarios import past_views, words

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture(params=sorted(FIXTURES.glob("format-*")), ids=lambda folder: folder.name)
def stored(request, tmp_path):
    (tmp_path / "data.mdb").write_bytes(lzma.decompress((request.param / "views.mdb.xz").read_bytes()))
    with Pager(tmp_path, embedder=None) as pager:
        yield pager, json.loads(lzma.decompress((request.param / "views.json.xz").read_bytes()))


def test_past_views_are_rebuilt_word_for_word(stored):
    pager, held = stored
    assert_sound(pager)
    for id, views in held.items():
        assert past_views(pager.session(id)) == views["past"], id


def test_a_live_session_goes_on_as_it_would_have(stored):
    pager, held = stored
    for id, views in held.items():
        session, arguments = pager.session(id), views["next"]["arguments"]
        for message in arguments.get("append", ()):
            session.append(message)
        view = session.build() if "append" in arguments else session.fit(**arguments)
        assert words(view) == views["next"]["view"], id
        assert past_views(session)[:-1] == views["past"], id
