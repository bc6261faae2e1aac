import json
import sys

import pytest

from pager.cli import main
from pager_bench.generated import coding_loop


@pytest.fixture
def recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "[red]$run^$.json").write_text(json.dumps(coding_loop(0, steps=16).messages))
    return "[red]$run^$.json"


def bench(*arguments):
    return main(["bench", "--words-only", *arguments])


def test_without_files_it_runs_the_generated_workloads(capsys):
    assert bench("--row", "halving", "--json") == 0
    results = json.loads(capsys.readouterr().out)["results"]
    assert [(r["workload"], r["budget"]) for r in results] == [("coding", 6_000), ("scan", 6_000), ("chat", 2_000)]


def test_tables_json_and_plots(recording, tmp_path, capsys, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setenv("COLUMNS", "40")
    assert bench(f"{recording}:2000", "--row", "window", "--row", "halving", "--curve", "--out", "a/b") == 0
    out = tmp_path / "a/b"
    results = json.loads((out / "results.json").read_text())["results"]
    assert [result["budget"] for result in results] == [2_000, 2_000, 1_000, 1_000, 4_000, 4_000]
    for table in (capsys.readouterr().out, (out / "results.md").read_text()):
        assert "[red]$run^$: 17 turns, budget 2,000" in table
        assert f"{results[0]['cost']:.2f}" in table
    for name in ("misses-cost.png", "misses-budget.png"):
        assert (out / name).read_bytes().startswith(b"\x89PNG")


def test_a_policy_in_the_current_folder_joins_and_is_obeyed(recording, tmp_path, capsys):
    (tmp_path / "forgetful.py").write_text("class Nothing:\n    def rank(self, scene):\n        return []\n")
    assert bench(recording, "--budget", "3000", "--row", "oracle", "--policy", "forgetful:Nothing", "--json") == 0
    oracle, own = json.loads(capsys.readouterr().out)["results"]
    assert own["row"] == "forgetful:Nothing"
    assert own["faults"] > oracle["faults"]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["missing.json"], "missing.json: no such file or folder"),
        ([".:10"], "10 is not in the range"),
        (["--row", "magic"], "there is no row 'magic'"),
        (["--policy", "nowhere:Policy"], "No module named 'nowhere'"),
        (["--policy", "collections:Counter"], "no method rank"),
        (["--write-rate", "0"], "not a usable multiple"),
        (["--read-rate", "nan"], "not a usable multiple"),
    ],
)
def test_mistakes_get_one_line(recording, capsys, arguments, problem):
    assert bench(*arguments) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert problem in line


def test_another_format_is_valid_and_costs_about_the_same(recording, capsys):
    results = {}
    for format in ("openai", "gemini", "bedrock", "ollama"):
        assert bench(f"{recording}:3000", "--row", "ctxpager", "--format", format, "--json") == 0
        [results[format]] = json.loads(capsys.readouterr().out)["results"]
    assert all(result["over"] == result["invalid"] == 0 for result in results.values())
    assert all(result["cost"] == pytest.approx(results["openai"]["cost"], abs=0.15) for result in results.values())
