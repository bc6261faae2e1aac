"""A store of each format opens whole, and goes on. tests/fixtures/make_store.py wrote them."""

import gzip
import json
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from pager import Pager
from pager.cli import main
from pager.log.rows import SPACE_PREFIX, STATE
from pager_backends import copy, open_store
from pager_backends.protocol import FORMAT
from support.conversations import FORMATS, Conversation
from support.faults import Hashed, assert_sound, found_first
from support.holdings import holdings
from support.invariants import check_view, text_of
from support.stores import rows_of, set_format, stored_format

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_format_opens_whole_and_goes_on(number, tmp_path):
    fixture = FIXTURES / f"format-{number}"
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


@pytest.fixture
def older(location, tmp_path_factory):
    """A store of format 1, of each kind."""
    folder = tmp_path_factory.mktemp("format-1")
    (folder / "data.mdb").write_bytes(gzip.decompress((FIXTURES / "format-1/data.mdb.gz").read_bytes()))
    with closing(open_store(folder)) as source, closing(open_store(location)) as target:
        copy(source, target)
    set_format(location, 1)
    return location


def all_rows(location):
    with closing(open_store(location)) as store:
        return {space: rows_of(store, space) for space in store.spaces()}


def test_reading_leaves_an_older_store_as_it_is(older, tmp_path):
    before = all_rows(older)
    with Pager(older, embedder=Hashed()) as pager:
        for id in pager.sessions():
            assert holdings(pager.session(id)) and found_first(pager.session(id), "marker2")
    for command in (["check"], ["sessions"], ["vacuum"], ["show", "steered", "--turn", "1"]):
        assert main([*command, "--store", older]) == 0
    assert main(["copy", older, str(tmp_path / "copy")]) == 0
    assert stored_format(older) == 1 and all_rows(older) == before
    assert stored_format(tmp_path / "copy") == FORMAT and all_rows(tmp_path / "copy") == before


def test_the_first_commit_migrates_a_store(older):
    with closing(open_store(older)) as store, pytest.raises(KeyError), store.write("s") as writer:
        writer.put(b"key", b"value")
        assert writer.get(b"key") == b"value"
        raise KeyError
    assert stored_format(older) == 1
    with Pager(older, embedder=None) as pager:
        pager.session("steered").append({"role": "user", "content": "Go on."})
        assert_sound(pager)
    assert stored_format(older) == FORMAT


def test_a_process_of_format_1_cannot_decode_a_session_that_has_gone_on(older):
    """Such a process checked the store's format only when it opened it, but reads the state in every call."""

    class Format1State(msgspec.Struct):
        commits: bytes

    with Pager(older, embedder=None) as pager:
        pager.session("steered").build()
    rows = all_rows(older)
    assert msgspec.msgpack.decode(rows[SPACE_PREFIX + "fork"][STATE], type=Format1State).commits
    with pytest.raises(msgspec.ValidationError):
        msgspec.msgpack.decode(rows[SPACE_PREFIX + "steered"][STATE], type=Format1State)
