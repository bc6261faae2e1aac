"""Scores the prompts that a manager builds for one conversation after another."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from pager_bench import text, timeline
from pager_bench.needs import Needs
from pager_bench.workloads import Fact, Message

Search = Callable[[str], list[str] | None]


@dataclass
class Share:
    part: float = 0
    whole: int = 0

    def count(self, outcomes: Iterable[bool]) -> None:
        for outcome in outcomes:
            self.part += outcome
            self.whole += 1

    def average(self, outcomes: list[bool]) -> None:
        """Count a turn as one, so that a call that quotes a whole file does not outweigh the rest."""
        if outcomes:
            self.part += sum(outcomes) / len(outcomes)
            self.whole += 1

    @property
    def percent(self) -> float | None:
        return round(100 * self.part / self.whole, 2) if self.whole else None


@dataclass
class Quality:
    """How much of what was needed the prompts showed, and whether a search found the rest."""

    faults: int = 0  # lines, names, edit targets and evidence messages that were missing
    lines_missed: Share = field(default_factory=Share)
    names_missed: Share = field(default_factory=Share)
    edits_missed: Share = field(default_factory=Share)
    evidence: Share = field(default_factory=Share)
    evidence_dated: Share = field(default_factory=Share)
    facts_kept: Share = field(default_factory=Share)
    facts_by_kind: defaultdict[str, Share] = field(default_factory=lambda: defaultdict(Share))
    found_first: Share = field(default_factory=Share)
    found_in_five: Share = field(default_factory=Share)

    def add(self, shown: str, needs: Needs, question: str | None, search: Search) -> None:
        lines = [line not in shown for line in needs.lines]
        names = [name not in shown for name in needs.names]
        edits = [not text.holds_passage(shown, passage) for passage in needs.edits]
        evidence = [all(sentence in shown for sentence in message) for message in needs.evidence]
        self.lines_missed.average(lines)
        self.names_missed.average(names)
        self.edits_missed.count(edits)
        self.evidence.average(evidence)
        self.faults += sum(lines) + sum(names) + sum(edits) + evidence.count(False)
        if question and not all(evidence):
            wanted = [
                max(message, key=len) for message, there in zip(needs.evidence, evidence, strict=True) if not there
            ]
            self._look_for(wanted, search(question))
        elif any(lines):
            line = needs.lines[lines.index(True)]
            self._look_for([line], search(text.half_remembered(line)))
        elif any(names):
            name = needs.names[names.index(True)]
            self._look_for([name], search(text.half_remembered(name)))

    def add_dates(self, prompt: Sequence[Message], needs: Needs) -> None:
        passages = list(timeline.passages(prompt))
        shown = "\n".join(words for _, words in passages)
        for sentences, day in zip(needs.evidence, needs.evidence_days, strict=True):
            if day and all(sentence in shown for sentence in sentences):
                longest = max(sentences, key=len, default="")
                self.evidence_dated.count([any(day == read and longest in words for read, words in passages)])

    def add_facts(self, shown: str, facts: Sequence[Fact]) -> None:
        shown = text.flat(shown)
        kept = [any(text.flat(quote) in shown for quote in fact.quotes) for fact in facts]
        self.facts_kept.count(kept)
        for fact, there in zip(facts, kept, strict=True):
            self.facts_by_kind[fact.kind].count([there])

    def _look_for(self, wanted: list[str], hits: list[str] | None) -> None:
        if hits is not None:
            found = [any(piece in hit for piece in wanted) for hit in hits]
            self.found_first.count([any(found[:1])])
            self.found_in_five.count([any(found[:5])])
