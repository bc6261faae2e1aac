import gzip
import json

import pytest

from pager import Pager
from pager.cli import main
from pager.transcripts import read
from support.recordings import ANTHROPIC, CHAT, CLINE, SAMPLES, claude, lines, result, use

MORE = [{"role": "user", "content": "And the wine list?"}, {"role": "assistant", "content": "Fixed too."}]


@pytest.fixture
def run(tmp_path, capsys):
    def run(content, name="talk.jsonl"):
        (tmp_path / name).write_text(content if isinstance(content, str) else lines(content), encoding="utf-8")
        assert main(["import", str(tmp_path / name), "--store", str(tmp_path / "store"), "--json"]) == 0
        return [(row["session"], row["added"]) for row in json.loads(capsys.readouterr().out)["sessions"]]

    return run


@pytest.fixture
def stored(tmp_path):
    def stored():
        with Pager(tmp_path / "store", embedder=None, offline=True) as pager:
            return {id: pager.session(id).history() for id in pager.sessions()}

    return stored


@pytest.mark.parametrize("name", SAMPLES)
def test_every_kind_is_stored_whole_and_only_once(run, stored, tmp_path, name):
    first = run(SAMPLES[name], name)
    before = stored()
    for transcript, (id, added) in zip(read(tmp_path / name), first, strict=True):
        system = [{"role": "system", "content": transcript.system}] if transcript.system else []
        assert before[id] == system + transcript.messages
        assert added == len(transcript.messages)
    assert run(SAMPLES[name], name) == [(id, 0) for id, _ in first]
    assert stored() == before


def test_a_grown_file_adds_what_is_new_and_an_older_copy_nothing(run, stored):
    assert run(CHAT) == [("talk", 5)]
    assert run(CHAT + MORE) == [("talk", 2)]
    assert run(CHAT[:3]) == [("talk", 0)]
    assert stored() == {"talk": CHAT + MORE}


def test_a_cline_task_that_goes_on_stays_in_its_session(run):
    assert [run(CLINE[:end]) for end in range(1, 5)] == [[("talk", 1)]] * 4


def test_a_file_that_shows_its_format_only_once_it_has_grown(run, stored):
    assert run(ANTHROPIC[:1]) == [("talk", 1)]
    assert run(ANTHROPIC) == [("talk", 3)]
    assert stored() == {"talk": ANTHROPIC}


def test_conversations_with_one_name_never_collide(run, stored):
    same_start, other_system = CHAT[:2] + MORE[1:], [{"role": "system", "content": "Be kind."}, *CHAT[1:]]
    assert run(CHAT) + run(same_start) + run(other_system) == [("talk", 5), ("talk~2", 3), ("talk~3", 5)]
    assert run(same_start + MORE) == [("talk~2", 2)]
    assert stored() == {"talk": CHAT, "talk~2": same_start + MORE, "talk~3": other_system}


def test_an_agents_session_is_known_by_its_id_through_a_half_written_reply_and_a_rewind(run, stored):
    log = [claude("1", None, "user", "Go"), claude("2", "1", "assistant", [use("a")], "m1")]
    assert run(log) == [("s1", 2)]
    log += [claude("3", "2", "assistant", [use("b")], "m1"), claude("4", "3", "user", [result("a"), result("b")])]
    assert run(log, "renamed.jsonl") == [("s1", 2)]
    assert run([*log, claude("5", "1", "assistant", "No.", "m2")]) == [("s1", 1)]
    assert [message["content"] for message in stored()["s1"]] == ["Go", [{"type": "text", "text": "No."}]]


def test_imported_text_can_be_searched(run, tmp_path):
    run(CHAT + MORE)
    with Pager(tmp_path / "store", embedder=None, offline=True) as pager:
        assert pager.session("talk").search("wine")[0].text == "And the wine list?"


def test_a_compressed_copy_in_the_same_command_is_stored_once(tmp_path, capsys):
    (tmp_path / "a.jsonl").write_text(lines(CHAT), encoding="utf-8")
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(lines(CHAT).encode()))
    assert main(["import", *map(str, sorted(tmp_path.iterdir())), "--store", str(tmp_path / "store")]) == 0
    assert capsys.readouterr().out == "a: 5 messages, 5 new\na: 5 messages, none new\n"


def test_one_damaged_file_stores_nothing(tmp_path, capsys):
    (tmp_path / "a.jsonl").write_text(lines(CHAT), encoding="utf-8")
    (tmp_path / "b.jsonl").write_text(lines(MORE) + "oops\n" + lines(MORE))
    assert main(["import", *map(str, sorted(tmp_path.iterdir())), "--store", str(tmp_path / "store")]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "b.jsonl: line 3" in line
    assert not (tmp_path / "store").exists()
