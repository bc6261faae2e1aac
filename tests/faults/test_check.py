"""`ctxpager check` finds each kind of damage, and a repair gives back what was there."""

import json
import random
from contextlib import closing

import pytest

from pager import Pager
from pager.cli import main
from pager.log import rows
from pager.log.rows import end_of, key, unzipped, zipped
from pager.records import split
from pager_backends import copy, open_store
from support.conversations import FORMATS, Conversation, png, prose
from support.faults import BUDGET, Hashed, assert_sound, chat
from support.invariants import check_view
from support.stores import put, rows_of

SPACE = "session/s"
DERIVED = (rows.ENTRY, rows.PAGES, rows.REQUEST, rows.ANCHOR, rows.CITES)


def fill(location, format):
    """Evictions, a branch, a recall, media, a message of many rows, and a fork."""
    with Pager(location, embedder=Hashed()) as pager:
        session = pager.session("s", budget=2_000, format=format)
        talk = Conversation(format).system("Be brief.").user("Fix the parser \ud83d.", image=png(64, 64))
        talk.work(4, thinking=True).round("read", {"path": "big.txt"}, prose(7_000)).assistant("Done.").talk(2)
        session.fit(talk.branch(8).user("A road not taken.").messages)
        session.fit(talk.messages)
        talk.user("Look back.").ask(session, "context_read", page="p4").work(3).system("Mind the tests.").user("Go on.")
        session.fit(talk.messages)
        session.flush()
        session.fork("child").append(chat(1)[0])


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folders = {format: tmp_path_factory.mktemp(format) for format in FORMATS}
    for format, folder in folders.items():
        fill(folder, format)
    return folders


@pytest.fixture
def format():
    return "openai"


@pytest.fixture
def store(originals, format, tmp_path):
    with closing(open_store(originals[format])) as original, closing(open_store(tmp_path)) as store:
        copy(original, store)
        yield store


@pytest.fixture
def check(tmp_path, capsys):
    def run(*arguments):
        status = main(["check", "--store", str(tmp_path), *arguments])
        return status, "".join(capsys.readouterr())

    return run


def table(store, name):
    return {key: value for key, value in rows_of(store, SPACE).items() if key[:1] == name}


def contents(location):
    with Pager(location, embedder=Hashed()) as pager:
        session = pager.session("s")
        session.flush()
        check_view(session.build(), session.format, 2_000, sdk=False)
        texts = [(page.id, page.message, page.label, session.read(page.id)) for page in session.pages()]
        return session.history(), texts, session.search("marker2 harbour"), pager.session("child").read(3)


@pytest.mark.parametrize("format", FORMATS)
def test_a_sound_store_passes_and_is_left_alone(store, check):
    before = rows_of(store, SPACE)
    status, output = check()
    assert status == 0 and output.startswith("Checked 2 sessions") and output.endswith("all sound.\n")
    assert check("--repair")[0] == 0
    assert rows_of(store, SPACE) == before


@pytest.mark.parametrize("format", FORMATS)
def test_everything_derived_comes_back_from_the_messages(store, check, tmp_path):
    expected, before = contents(tmp_path), {name: table(store, name) for name in DERIVED}
    assert all(before.values())
    with store.write(SPACE) as writer:
        for name in (*DERIVED, rows.MEMORY, rows.TURN, rows.LINK, b"x"):
            writer.clear(name, end_of(name))
        writer.delete_vectors(None)
    assert check()[0] == 1
    assert check("--repair")[0] == check()[0] == 0
    assert all(table(store, name) == before[name] for name in DERIVED[1:])
    assert contents(tmp_path) == expected


@pytest.mark.parametrize("name", [*DERIVED[:3], rows.CITES, rows.MEMORY, rows.TURN, rows.EVENT, rows.BRANCH, b"x"])
def test_a_garbled_row_is_found_and_repaired(store, check, tmp_path, name):
    expected = contents(tmp_path)
    garbled = random.Random(0).choice([key for key in table(store, name) if key != b"xe"])
    put(store, SPACE, {garbled: b"\xc1 garbage"})
    status, output = check()
    assert status == 1 and output.startswith("s: ") and "--repair" in output
    assert check("child")[0] == 0
    status, output = check("--repair")
    assert status == 0 and "(repaired)" in output
    assert check()[0] == 0
    assert contents(tmp_path) == expected


def reworded(store, name, word=b"marker3"):
    found, data = next((key, data) for key, data in table(store, name).items() if word in unzipped(data))
    put(store, SPACE, {found: zipped(unzipped(data).replace(word, word.upper()))})
    return rows.number_of(found)


def test_a_page_that_differs_from_its_message(store, check, tmp_path):
    expected = contents(tmp_path)
    reworded(store, rows.PAGES)
    assert "the pages of message" in check()[1]
    assert check("--repair")[0] == 0
    assert contents(tmp_path) == expected


def test_a_damaged_message_is_reported_and_can_be_dropped(store, check, tmp_path):
    id = reworded(store, rows.MESSAGE)
    status, output = check("--repair", "--json")
    [problem] = json.loads(output.splitlines()[0])["sessions"][0]["problems"]
    assert status == 1 and not problem["repairable"] and problem["text"].startswith(f"message {id} is missing or dam")
    with Pager(tmp_path, embedder=None) as pager:
        pager.session("s").drop([id])
    assert check()[0] == 0


def test_a_message_that_is_damaged_with_its_pages_stops_neither_a_repair_nor_its_drop(store, check, tmp_path):
    id, page = reworded(store, rows.MESSAGE), reworded(store, rows.PAGES)
    put(store, SPACE, {key(rows.PAGES, page): b"\xc1 garbage"})
    status, output = check("--repair")
    assert status == 1 and f"message {id} is missing or damaged" in output and "leaves them empty (repaired)" in output
    with Pager(tmp_path, embedder=None) as pager:
        assert pager.session("s").search("marker4")
        pager.session("s").drop([id])
    assert check()[0] == 0


@pytest.mark.parametrize("size", [60, 900])
def test_pages_keep_their_ids_though_messages_now_split_otherwise(store, check, tmp_path, monkeypatch, size):
    def by_message():
        texts = {}
        for id, message, _, text in contents(tmp_path)[1]:
            ids, joined = texts.get(message, ((), ""))
            texts[message] = (*ids, id), joined + text
        return texts

    expected = by_message()
    monkeypatch.setattr(split, "PAGE_TOKENS", size)
    assert check()[0] == 0
    with store.write(SPACE) as writer:
        writer.clear(rows.PAGES, end_of(rows.PAGES))
    assert check("--repair")[0] == check()[0] == 0
    assert by_message() == expected


@pytest.mark.parametrize("size", [60, 900])
def test_a_repair_that_would_renumber_pages_is_refused(store, check, monkeypatch, size):
    monkeypatch.setattr(split, "PAGE_TOKENS", size)
    with store.write(SPACE) as writer:
        for name in (rows.ENTRY, rows.PAGES):
            writer.clear(name, end_of(name))
    before = rows_of(store, SPACE)
    assert check("--repair", "s")[0] == 1
    assert rows_of(store, SPACE) == before


@pytest.mark.parametrize("format", FORMATS)
def test_a_rebuild_brings_back_nothing_that_was_dropped(store, check, tmp_path):
    with Pager(tmp_path, embedder=None) as pager:
        session = pager.session("s")
        [page] = [page for page in session.pages() if session.read(page.id).startswith("marker3")]
        session.drop([page.message, session.pages()[-1].message])
        last, history = max(table(store, rows.ENTRY)), session.history()
        assert check()[0] == 0
        with store.write(SPACE) as writer:
            writer.clear(rows.PAGES, end_of(rows.PAGES))
            writer.delete(last)
            writer.delete(key(rows.ENTRY, page.message))
        assert check("--rebuild")[0] == check()[0] == 0
        assert session.history() == history
        assert not session.search("marker3") and not session.search("marker3", exact=True)
        assert session.search("marker2")


def test_a_rebuild_in_use_starts_a_new_layout(store, check, tmp_path):
    with Pager(tmp_path, embedder=None) as pager:
        session = pager.session("s")
        turn = session.build().turn
        assert check("--rebuild")[1].startswith("Rebuilt 2 sessions")
        assert session.build().turn == turn + 1
        assert session.events()[-1].reason == "the page table was rebuilt"
        assert_sound(pager)


def test_a_damaged_state_spoils_only_its_session(store, check):
    put(store, SPACE, {rows.STATE: b"\xc1"})
    status, output = check("--repair")
    assert status == 1 and "s: its state is missing or damaged" in output and "Checked 2 sessions" in output


def test_damaged_vectors(store, check, tmp_path):
    expected = contents(tmp_path)
    with store.write(SPACE) as writer:
        writer.add_vectors([10_000], writer.vectors(0, 1)[1])
    assert "search index" in check()[1]
    assert check("--repair")[0] == 0
    assert contents(tmp_path) == expected


def test_repair_on_postgres(postgres_url, capsys):
    with Pager(postgres_url, embedder=None) as pager:
        session = pager.session("s", budget=BUDGET)
        session.fit(chat(30))
        session.flush()
        with pager._store.write(SPACE) as writer:
            writer.clear(rows.PAGES, end_of(rows.PAGES))
        assert [main(["check", "--store", postgres_url, *flags]) for flags in ([], ["--repair"], [])] == [1, 0, 0]
        assert session.read(2) == chat(2)[1]["content"]


def test_what_does_not_exist(store, check, tmp_path, postgres_url, capsys):
    assert check("absent") == (1, "ctxpager: there is no session 'absent'\n")
    for location in (str(tmp_path / "typo"), postgres_url):
        for command in (["check", "--store", location], ["expire", "--older-than=1d", "--store", location]):
            assert main(command) == 1
        assert main(["copy", location, str(tmp_path / "target")]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 6
    assert not (tmp_path / "typo").exists() and not (tmp_path / "target").exists()
