"""Replays a workload through managers, and measures each."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from pager.formats import DEFAULT_FORMAT, Format
from pager.formats.bill import Bill, Charge, Rates
from pager_bench import text
from pager_bench.dialect import as_chat, script_in
from pager_bench.managers.base import CHEAP_READ, Manager, Setting
from pager_bench.meter import Meter
from pager_bench.needs import needs_of
from pager_bench.scoring import Quality
from pager_bench.validity import flaw
from pager_bench.workloads import Conversation, Message, Turn, Workload
from pager_retrieval import Embedder

Row = Callable[[Setting], Manager]


@dataclass(frozen=True)
class Result:
    """One row's figures. docs/reference/benchmark.md defines them; None means that nothing of the kind came up."""

    workload: str
    budget: int
    row: str
    turns: int
    faults: int
    facts_kept: float | None
    facts_by_kind: dict[str, float | None]
    lines_missed: float | None
    edits_missed: float | None
    names_missed: float | None
    evidence: float | None
    evidence_dated: float | None
    bill: int
    cost: float
    cost_cheap_reads: float
    cache_hits: float
    rewrites: float
    over: int
    invalid: int
    p50_ms: float
    p99_ms: float
    cpu_ms: float
    found_first: float | None
    found_in_five: float | None


def run(
    workload: Workload,
    rows: Mapping[str, Row],
    rates: Rates = Rates(),  # noqa: B008
    embedder: Embedder | None = None,
    on_turn: Callable[[], None] = lambda: None,
    format: Format = DEFAULT_FORMAT,
) -> list[Result]:
    tallies = {name: _Tally() for name in rows}
    unmanaged: list[Charge] = []
    for conversation in workload.conversations:
        replay = _Replay(conversation, workload.budget, rates, format)
        unmanaged += replay.unmanaged.charges
        for name, row in rows.items():
            replay.play(row, tallies[name], embedder, on_turn)
    return [tally.result(workload, name, unmanaged, rates) for name, tally in tallies.items()]


@dataclass
class _Tally:
    quality: Quality = field(default_factory=Quality)
    charges: list[Charge] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    cpu_seconds: float = 0
    over: int = 0
    invalid: int = 0

    def result(self, workload: Workload, row: str, unmanaged: list[Charge], rates: Rates) -> Result:
        tokens, cached, bill, rewrites = map(sum, zip(*self.charges, strict=True))
        whole_tokens, whole_cached, whole_bill, _ = map(sum, zip(*unmanaged, strict=True))
        turns, cheap = len(self.charges), Rates(CHEAP_READ, rates.write)
        p50, p99 = np.percentile(self.seconds, [50, 99]).tolist()
        return Result(
            workload=workload.name,
            budget=workload.budget,
            row=row,
            turns=turns,
            faults=self.quality.faults,
            facts_kept=self.quality.facts_kept.percent,
            facts_by_kind={kind: share.percent for kind, share in sorted(self.quality.facts_by_kind.items())},
            lines_missed=self.quality.lines_missed.percent,
            edits_missed=self.quality.edits_missed.percent,
            names_missed=self.quality.names_missed.percent,
            evidence=self.quality.evidence.percent,
            evidence_dated=self.quality.evidence_dated.percent,
            bill=round(bill),
            cost=round(bill / whole_bill, 3),
            cost_cheap_reads=round(cheap.cost(tokens, cached) / cheap.cost(whole_tokens, whole_cached), 3),
            cache_hits=round(100 * cached / tokens, 2),
            rewrites=round(100 * rewrites / turns, 2),
            over=self.over,
            invalid=self.invalid,
            p50_ms=round(1_000 * p50, 2),
            p99_ms=round(1_000 * p99, 2),
            cpu_ms=round(1_000 * self.cpu_seconds / turns, 2),
            found_first=self.quality.found_first.percent,
            found_in_five=self.quality.found_in_five.percent,
        )


class _Replay:
    """One conversation, with what all rows share: its needs, and the bill for sending it whole."""

    def __init__(self, conversation: Conversation, budget: int, rates: Rates, format: Format) -> None:
        self.conversation = conversation
        self.budget = budget
        self.rates = rates
        self.needs = needs_of(conversation)
        self.format, self.script = format, script_in(format, conversation)
        self.meter = Meter(format)
        self.unmanaged = Bill(self.meter.message, rates, by_text=format.is_local)
        for turn in conversation.turns:
            self.unmanaged.add(self._history(turn))

    def _history(self, turn: Turn) -> list[Message]:
        return self.script.messages[: self.script.ends[turn.end]]

    def play(self, row: Row, tally: _Tally, embedder: Embedder | None, on_turn: Callable[[], None]) -> None:
        bill = Bill(self.meter.message, self.rates, by_text=self.format.is_local)
        # A meter of its own, so that every manager's time includes counting each new message.
        setting = Setting(self.budget, Meter(), self.needs, embedder, self.rates, self.script.times, self.format)
        with closing(row(setting)) as manager:
            for turn, needs, whole in zip(self.conversation.turns, self.needs, self.unmanaged.charges, strict=True):
                history = self._history(turn)
                started, cpu = time.perf_counter(), time.process_time()
                prompt = manager.fit(history)
                tally.seconds.append(time.perf_counter() - started)
                manager.rest()
                tally.cpu_seconds += time.process_time() - cpu
                tally.charges.append(bill.add(prompt))
                prompt = as_chat(self.format, prompt)
                tally.over += bill.charges[-1].tokens > manager.budget
                tally.invalid += flaw(prompt) is not None
                if turn.question or (whole.tokens > self.budget and (needs.lines or needs.names or needs.edits)):
                    question = turn.question.question if turn.question else None
                    tally.quality.add(_shown(prompt), needs, question, manager.search)
                if whole.tokens > self.budget and any(needs.evidence_days):
                    tally.quality.add_dates(prompt, needs)
                if whole.tokens > self.budget and (facts := self.conversation.facts_at(turn)):
                    tally.quality.add_facts(_shown(prompt), facts)
                on_turn()


def _shown(prompt: list[Message]) -> str:
    return "\n".join(map(text.whole, prompt))
