import json
import os

import pytest

from pager import Pager
from pager.cli import main
from pager.report.tour import tour
from support.recordings import CHAT, SAMPLES, TASK, lines


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *options, name="talk.jsonl", status=0):
        (tmp_path / name).write_text(content if isinstance(content, str) else lines(content), encoding="utf-8")
        assert main(["replay", name, "--offline", "--embedder", "none", *options]) == status
        output = capsys.readouterr()
        return output.err if status else output.out

    return run


@pytest.fixture(scope="module")
def long():
    return tour().transcript.messages[:50]


@pytest.mark.parametrize("name", SAMPLES)
def test_every_kind_replays_and_a_history_that_fits_costs_what_it_would_anyway(run, name):
    figures = json.loads(run(SAMPLES[name], "--json", name=name))
    assert (figures["turns"], figures["evictions"], figures["faults"]) == (2, 0, 0)
    assert figures["ctxpager"] == figures["full_history"] == figures["sliding_window"]
    assert TASK in run(SAMPLES[name], "--show", "1", name=name)


def test_a_long_conversation_stays_within_budget(run, long):
    figures = json.loads(run(long, "--budget", "8000", "--json"))
    paged, full, window = (figures[name] for name in ("ctxpager", "full_history", "sliding_window"))
    assert max(paged["largest_prompt"], window["largest_prompt"]) <= 8000 < full["largest_prompt"]
    assert paged["over_budget"] == 0 < full["over_budget"]
    assert 0 < figures["evictions"] < figures["turns"] == len(paged["prompt_tokens"])
    assert full["cache_hits"] > paged["cache_hits"] > window["cache_hits"]
    table = run(long, "--budget", "8000").splitlines()
    [row] = [line for line in table if "input bill" in line]
    assert row.split()[-3:] == [f"{each['bill']:,}" for each in (paged, full, window)]


def test_the_bill_follows_the_rates(run):
    paged = json.loads(run(CHAT, "--json", "--read-rate", "0.5", "--write-rate", "3"))["ctxpager"]
    first, second = paged["prompt_tokens"]
    assert paged["bill"] == round(3 * first + 0.5 * first + 3 * (second - first))


def test_show_prints_one_turn(run):
    assert "print(1)" not in run(CHAT, "--show", "1")
    assert run(CHAT, "--show", "2") == run(CHAT, "--show", "-1")
    assert '(call) read {"path": "a.py"}\n\n=== tool ===\nprint(1)' in run(CHAT, "--show", "2")
    assert json.loads(run(CHAT, "--show", "2", "--json"))["prompt"]["messages"] == CHAT[:4]


def test_clines_output_is_shown_as_a_tools(run):
    shown = run(SAMPLES["cline.json"], "--show", "2")
    assert '(call) read_file {"path": "a.py"}\n\n=== tool ===\nprint(1)' in shown


def test_recorded_text_and_names_cannot_drive_the_terminal(run):
    record = json.dumps({"session": "[/red]\x1b[2J", "messages": [{"role": "user", "content": "\x1b]0;x\x07 \ud83d"}]})
    assert r"[/red]\x1b[2J" in run(record)
    assert r"\x1b]0;x\x07 \ud83d" in run(record, "--show", "1")


def test_store_keeps_each_replay_whole_in_its_own_session(run, tmp_path):
    assert "Kept as session talk." in run(CHAT, "--store", "store")
    assert json.loads(run(CHAT, "--store", "store", "--json"))["session"] == "talk~2"
    with Pager(tmp_path / "store", embedder=None, offline=True) as pager:
        assert [pager.session(id).history() for id in pager.sessions()] == [CHAT, CHAT]
        assert pager.session("talk").view(2).messages == CHAT[:4]


def test_html_writes_the_page_map(run, tmp_path):
    assert "map.html" in run(CHAT, "--html", "map.html")
    assert "<script" in (tmp_path / "map.html").read_text(encoding="utf-8")


def test_a_file_with_several_conversations(run, caplog):
    assert json.loads(run(SAMPLES["export.jsonl"], "--json"))["name"] == "a"
    assert "first of 2 conversations" in caplog.text
    assert json.loads(run(SAMPLES["export.jsonl"], "--json", "--conversation", "2"))["name"] == "b"


@pytest.mark.parametrize(
    ("content", "options", "status", "cause"),
    [
        ('{"name": "x"}', [], 1, "not a conversation"),
        (CHAT[:1], [], 1, "no user message"),
        (CHAT, ["--show", "3"], 1, "turns 1 to 2"),
        (CHAT, ["--show", "0"], 1, "turns 1 to 2"),
        (CHAT, ["--conversation", "2"], 1, "holds 1"),
        (CHAT, ["--budget", "0"], 2, "--budget"),
        (CHAT, ["--budget", "5"], 1, "budget"),
        (CHAT, ["--policy", "newest"], 1, "newest"),
        (CHAT, ["--read-rate", "nan"], 2, "not a price"),
        (CHAT, ["--html", "absent/map.html"], 1, "no folder"),
        (CHAT, ["--html", "talk.jsonl"], 1, "overwrite"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(run, tmp_path, content, options, status, cause):
    [line] = run(content, *options, "--store", "store", status=status).splitlines()
    assert cause in line
    assert os.listdir(tmp_path) == ["talk.jsonl"]


def test_with_no_file_it_lists_the_agents_transcripts_newest_first(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "my codex"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    monkeypatch.delenv("PI_CODING_AGENT_DIR", raising=False)
    monkeypatch.delenv("GEMINI_CLI_HOME", raising=False)
    assert main(["replay"]) == 0
    assert "No transcripts in" in capsys.readouterr().out

    names = [".claude/projects/p/1.jsonl", ".pi/agent/sessions/p/2.jsonl", "my codex/sessions/2026/1/2/rollout-3.jsonl"]
    names.append(".gemini/tmp/p/chats/session-4.json")
    for age, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("{}" * (age + 1))
        os.utime(tmp_path / name, (0, 1e9 - age))
    assert main(["replay", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["transcripts"]
    assert [each["agent"] for each in found] == ["Claude Code", "pi", "Codex", "Gemini CLI"]
    (tmp_path / names[3]).unlink()
    assert main(["replay"]) == 0
    assert f"ctxpager replay '{tmp_path / names[2]}'" in capsys.readouterr().out
