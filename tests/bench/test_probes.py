"""Probes of one's own, from their file to the table."""

import gzip
import json

import pytest

from pager.cli import main
from pager.errors import MessageError
from pager_bench import options
from pager_bench.workloads import Fact

CAUSE = {"quotes": ["rounded twice", "Café totals\nare off"], "kind": "finding", "note": "Why the test fails."}
PORT = {"quotes": ["port 80"], "until": "port", "conversation": "a"}


def talk(*said):
    return [{"role": ("user", "assistant")[index % 2], "content": words} for index, words in enumerate(said)]


def lines(*probes):
    return "".join(json.dumps(probe, ensure_ascii=False) + "\n" for probe in probes)


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "runs"
    folder.mkdir()
    first = talk(
        "Café totals are off on port 80.", "They are rounded twice.", "Use port 81.", "word " * 600, "Hm?", "."
    )
    (folder / "a.json").write_text(json.dumps(first))
    (folder / "b.json").write_text(json.dumps(talk("Hello.", "I am on port 80.")))
    return tmp_path / "probes.jsonl"


def facts(file, every=1):
    (workload,) = options.load(["runs"], None, every, file)
    return [conversation.facts for conversation in workload.conversations]


@pytest.mark.parametrize(
    "content",
    [
        lines(CAUSE, PORT).encode(),
        lines(CAUSE, PORT).replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lines(CAUSE, PORT).encode("utf-16"),
        gzip.compress(lines(CAUSE, PORT).encode()),
        json.dumps([CAUSE, PORT], indent=2).encode(),
    ],
    ids=["lines", "windows", "utf-16", "gzip", "list"],
)
def test_a_probe_starts_at_its_first_quote_and_ends_where_it_says(runs, content):
    runs.write_bytes(content)
    assert facts(runs) == [(Fact("finding", tuple(CAUSE["quotes"]), 0), Fact("other", ("port 80",), 0, 2)), ()]


def test_a_quote_is_found_however_its_accents_are_encoded(runs):
    runs.write_text(json.dumps({"quotes": ["Cafe\u0301 totals"]}))
    assert [[fact.stated for fact in found] for found in facts(runs)] == [[0], []]


def test_without_a_name_a_probe_is_of_every_conversation_that_holds_it(runs):
    runs.write_text(lines({"quotes": ["port 80"]}))
    assert [[fact.stated for fact in found] for found in facts(runs)] == [[0], [1]]


def test_a_probe_may_be_of_a_conversation_that_is_left_out(runs):
    runs.write_text(lines({"quotes": ["Hello."]}))
    assert facts(runs, every=2) == [()]


@pytest.mark.parametrize(
    ("second", "problem"),
    [
        ('{"quotes": ["rounded thrice"]}', "line 2: no message of a, b holds the quote 'rounded thrice'"),
        ('{"quotes": ["Hello.", "rounded twice"]}', "line 2: no message of b holds the quote 'rounded twice'"),
        ('{"quotes": ["Hello."], "conversation": "c"}', "line 2: there is no conversation 'c' among a, b"),
        (
            '{"quotes": ["Use port"], "until": "twice"}',
            "line 2: no later message of a holds the \"until\" text 'twice'",
        ),
        ('{"quotes": ["Hello."], "untill": "x"}', "line 2: Object contains unknown field `untill`"),
        ('{"quotes": "Hello."}', "line 2: Expected `array`, got `str` - at `$.quotes`"),
        ('{"quotes": []}', 'line 2: "quotes" needs at least one quote, and none may be blank'),
        ('{"quotes": [" "]}', 'line 2: "quotes" needs at least one quote, and none may be blank'),
        ('{"quotes": ["Hello."], "until": " "}', 'line 2: "until" is blank'),
        ('{"kind": "rule"}', "line 2: Object missing required field `quotes`"),
        ('{"quotes": ["Hello."],}', "line 2, column 23: not valid JSON (remove the comma"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(runs, second, problem):
    runs.write_text(lines(PORT) + second)
    with pytest.raises(MessageError) as raised:
        facts(runs)
    assert str(raised.value).startswith(f"{runs}: {problem}")


@pytest.mark.parametrize("content", ["", "[]"])
def test_a_file_without_probes_is_a_mistake(runs, content):
    runs.write_text(content)
    with pytest.raises(MessageError, match="there are no probes in it"):
        facts(runs)


def test_the_table_and_the_json_show_what_was_kept(runs, capsys):
    runs.write_text(lines({"quotes": ["Café totals"], "kind": "task"}, {"quotes": ["rounded twice"]}))
    command = ["bench", "runs:500", "--words-only", "--row", "window", "--probes", str(runs)]
    assert main([*command, "--json"]) == 0
    (window,) = json.loads(capsys.readouterr().out)["results"]
    assert (window["facts_kept"], window["facts_by_kind"]) == (50, {"other": 0, "task": 100})
    assert main(command) == 0
    table = capsys.readouterr().out
    assert "facts" in table
    assert "window 50.0" in " ".join(table.split())


def test_probes_need_conversations(runs, capsys):
    runs.write_text(lines(PORT))
    assert main(["bench", "--probes", str(runs)]) != 0
    assert "--probes needs the PATH" in capsys.readouterr().err
