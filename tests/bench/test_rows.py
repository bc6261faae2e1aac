"""Golden counts on the generated workloads. A change that moves one must say why."""

import sys

import pytest

from pager.errors import PagerError
from pager_bench import rows, text
from pager_bench.generated import chat, coding_loop, generated, scan
from pager_bench.managers.base import Setting
from pager_bench.meter import Meter
from pager_bench.run import run
from pager_bench.validity import flaw
from pager_bench.workloads import Workload

# Faults and bill, on coding, scan and chat.
GOLDEN = {
    "window": [(147, 642867), (115, 459987), (11, 248896)],
    "halving": [(205, 133949), (127, 106859), (12, 33537)],
    "masking": [(131, 716941), (64, 566535), (11, 248896)],
    "bm25": [(139, 800098), (106, 534809), (0, 245099)],
}


@pytest.mark.parametrize("row", GOLDEN)
def test_baselines(row):
    results = [run(workload, rows.choose([row]))[0] for workload in generated()]
    assert [(result.faults, result.bill) for result in results] == GOLDEN[row]
    assert [(result.over, result.invalid) for result in results] == [(0, 0)] * 3


@pytest.mark.parametrize("row", GOLDEN)
def test_a_baseline_clips_a_result_larger_than_the_budget(row):
    history = coding_loop(0, steps=3).messages[:-1]
    history[-1] = {**history[-1], "content": "first words " + "filler " * 20_000 + "last words"}
    meter = Meter()
    prompt = rows.ROWS[row](Setting(1_000, meter, [])).fit(history)
    assert 700 < meter.prompt(prompt) <= 1_000
    assert flaw(prompt) is None
    assert prompt[:2] == history[:2]
    assert all(words in text.content(prompt[-1]) for words in ("first words", "last words"))


def test_langchain_trims_like_a_window_and_clearing_spares_the_calls():
    pytest.importorskip("langchain")
    window, trim, clear = run(generated()[1], rows.choose(["window", "langchain-trim", "langchain-clear"]))
    assert trim.faults == pytest.approx(window.faults, rel=0.1)
    assert trim.invalid > 0  # it drops the only user message
    assert clear.faults < 0.7 * trim.faults
    assert trim.over == clear.over == 0


def test_cliff_compacts_now_and_then_and_keeps_the_dialogue_that_halving_drops():
    pytest.importorskip("cliffcompaction")
    workload = generated()[1]
    halving, cliff = run(workload, rows.choose(["halving", "cliff"]))
    assert cliff.invalid == 0
    assert 0 < cliff.rewrites < 25
    assert cliff.cost < 0.5
    assert cliff.facts_by_kind["decision, user"] > halving.facts_by_kind["decision, user"]
    assert workload == generated()[1]


def test_a_peer_that_is_not_installed_is_left_out_unless_it_is_asked_for(monkeypatch):
    monkeypatch.setitem(sys.modules, "cliffcompaction", None)
    assert rows.installed(["window", "cliff"]) == ["window"]
    with pytest.raises(PagerError, match="needs the bench extra"):
        rows.choose(["cliff"])


def test_every_policy_fits_and_keeps_the_cache_warm_and_none_beats_the_oracle():
    names = ["oracle", "ctxpager", "fifo", "lru", "clock", "arc"]
    workload = Workload("scan", [scan(0, files=36)], 5_000)
    window, oracle, *others = run(workload, rows.choose(["window", *names]))
    for result in (oracle, *others):
        assert (result.over, result.invalid) == (0, 0)
        assert result.cost < 0.6 * window.cost
        assert oracle.lines_missed <= result.lines_missed
    faults = {result.row: result.faults for result in others}
    assert oracle.faults < window.faults / 2
    assert faults["lru"] <= faults["fifo"]


def test_a_seed_fixes_a_workload():
    assert generated(1) == generated(1) != generated(2)


def test_a_corrected_fact_is_asked_for_by_its_correction():
    conversation = chat(0)
    evidence = [conversation.messages[question.evidence[0]]["content"] for question in conversation.questions]
    assert all(question.answer in said for question, said in zip(conversation.questions, evidence, strict=True))
    assert (len(evidence), sum(said.startswith("I got something wrong") for said in evidence)) == (12, 4)
