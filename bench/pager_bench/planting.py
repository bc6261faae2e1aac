"""Plants findings, decisions and dead ends in a generated agent run, among talk that is worth nothing later.

Kind, teller, wording and place are drawn apart from each other, so no one phrase or position marks a fact.
"""

# ruff: noqa: SIM905  (word lists read best as text)

from dataclasses import replace
from itertools import product
from random import Random
from typing import NamedTuple

from pager_bench.workloads import Conversation, Fact, Message, tool_round

# "echoed" is a tool's output that the agent then puts in its own words.
TELLERS = ("agent", "user", "tool", "echoed")
ROUNDS = 2  # facts of each kind from each teller


class Plot(NamedTuple):
    """One fact, as a tool prints it and as people say it."""

    command: str
    routine: str  # the other lines of the output
    line: str
    claims: tuple[str, ...]


PLOTS = {
    "finding": (
        Plot(
            "python tools/profile.py {job}",
            "{other}: {m} calls, {k} ms",
            "{job}: {n} queries per request, 94% of the time",
            ("{job} sends {n} queries for each request", "nearly all the time goes to {n} queries in {job}"),
        ),
        Plot(
            "tail -n 40 logs/{job}.log",
            "INFO {other} finished batch {m} in {k} s",
            "ERROR {job} rejected row {n}: currency is empty",
            ("row {n} has no currency, which stops {job}", "{job} chokes on the blank currency in row {n}"),
        ),
        Plot(
            "python tools/settings.py --env staging",
            "{other}.retries = {k}",
            "{job}.timeout = {n}  (overrides the default)",
            ("staging overrides the timeout of {job} with {n}", "{job} gets a timeout of {n} on staging only"),
        ),
        Plot(
            "python tools/compare_totals.py",
            "{other}: {m} totals match",
            "{job}: {n} totals differ by 0.01",
            ("{n} totals from {job} are a cent off", "the cent goes missing in {job}, on {n} totals"),
        ),
    ),
    "decision": (
        Plot(
            "gh pr view {n} --comments",
            "ci-bot: {other} checks took {m} s",
            "maintainer: keep {job} on half-even rounding, finance signed off",
            ("{job} stays on half-even rounding", "we will round half to even in {job}"),
        ),
        Plot(
            "git log --oneline -- jobs/",
            "{m}a{k}f Tidy the imports of {other}",
            "{n}c0de Freeze the output of {job} until release {n}",
            ("the output of {job} is frozen until release {n}", "nothing that {job} writes may change before {n}"),
        ),
        Plot(
            "cat docs/meeting-notes.txt",
            "- {other}: no news, {k} tickets open",
            "- {job}: agreed on batches of {n}, not streaming",
            ("{job} should use batches of {n} instead of streaming", "batches of {n} are the way to go for {job}"),
        ),
        Plot(
            "gh issue view {n}",
            "triage-bot: linked {other} (#{m})",
            "owner: {job} moves to integer cents, floats are out",
            ("{job} is going to hold integer cents", "amounts in {job} become whole cents, never floats"),
        ),
    ),
    "dead end": (
        Plot(
            "python tools/trial.py --cache {job}",
            "warming {other}: {m} entries",
            "{job} with cache: {n} stale prices served",
            ("caching {job} served {n} stale prices", "a cache in front of {job} is no good, as prices go stale"),
        ),
        Plot(
            "pip install --upgrade {job}-client",
            "Requirement already satisfied: {other}-client ({k}.{m})",
            "ERROR: {job}-client {n}.0 requires a newer Python",
            ("{job}-client {n}.0 will not install on our Python", "upgrading {job}-client is blocked by Python"),
        ),
        Plot(
            "python tools/trial.py --workers 8 {job}",
            "worker {k} took {m} rows of {other}",
            "{job}: deadlock detected after {n} rows",
            ("{job} deadlocks when it runs in parallel", "more workers only hang {job}, after {n} rows"),
        ),
        Plot(
            "python tools/trial.py --index {job}",
            "{other}: plan unchanged, {m} rows",
            "{job}: {n} ms before the index, {n} ms after",
            ("an index made no difference to {job}", "{job} takes {n} ms with or without an index"),
        ),
    ),
}
JOBS = [
    f"{area}-{task}"
    for area in "billing checkout catalog loyalty payroll returns customs freight".split()
    for task in "sync rollup mailer importer sweeper audit".split()
]
AGENT_FRAMES = (
    "{claim}.",
    "So {claim}. {talk}",
    "{talk} For the record, {claim}.",
    "Interesting: {claim}. {talk}",
    "{talk} From what I can tell, {claim}. {more}",
    "Let me move on, given that {claim}.",
    "Where I am:\n\n- {talk}\n- {claim}\n- {more}",
    "{talk} {more}\n\nOne more thing, {claim}.",
)
USER_FRAMES = (
    "fyi {claim}. carry on",
    "Before you go on: {claim}.",
    "I talked to the team and {claim}. Back to what you were doing.",
    "Sorry, I was in a meeting that ran long and have only skimmed your changes. They look fine from here, though I "
    "have not run anything. It came up that {claim}. The rest was about the office move and next quarter's hiring, "
    "so nothing for you. I am away for the next hour; keep going without me.",
)
GO_ON = ("ok", "Go on.", "Thanks, keep going.", "sounds fine, continue")
TALK_STARTS = (
    "Let me look at",
    "Next I will go through",
    "I should double-check",
    "Now for",
    "I have not yet been over",
    "That leaves",
    "It is worth another pass over",
)
TALK_OBJECTS = (
    "the helpers near the top of the module",
    "the limits that these functions pass along",
    "the callers, in case one of them relies on the old order",
    "the remaining functions, one at a time so that the diff stays small",
    "the tests that cover this part",
    "the arguments, since several of the names are alike",
)


def planted(run: Conversation, seed: int) -> Conversation:
    """The run with facts before some of its calls, and narration with about half of the others."""
    random = Random(f"{run.name} {seed}")
    calls = [index for index, message in enumerate(run.messages) if message.get("tool_calls")]
    plans = list(product(PLOTS, TELLERS)) * ROUNDS
    places = dict(zip(random.sample(calls[1:], len(plans)), plans, strict=True))
    writer = _Writer(random, len(plans))
    for index, message in enumerate(run.messages):
        if index in places:
            writer.plant(*places[index], before=message)
        elif index in calls and random.random() < 0.5:
            writer.messages.append({**message, "content": writer.talk()})
        else:
            writer.messages.append(message)
    return replace(run, messages=writer.messages, facts=tuple(writer.facts))


class _Writer:
    def __init__(self, random: Random, facts: int) -> None:
        self.random = random
        self.messages: list[Message] = []
        self.facts: list[Fact] = []
        self._jobs = random.sample(JOBS, facts)  # one each, so that no fact states or replaces another
        self._other_jobs = [job for job in JOBS if job not in self._jobs]

    def plant(self, kind: str, teller: str, before: Message) -> None:
        """Tell a fact, and go on with the call `before`."""
        plot = self.random.choice(PLOTS[kind])
        values = {"job": self._jobs.pop(), "n": self.random.randint(12, 480)}
        line, claim = plot.line.format_map(values), self.random.choice(plot.claims).format_map(values)
        stated = len(self.messages) if teller == "agent" else len(self.messages) + 1  # after a call or a reply
        if teller in ("tool", "echoed"):
            self._print(plot.command.format_map(values), line, plot.routine)
        if teller == "user":
            self._hand_over(self.talk(), self.random.choice(USER_FRAMES).format(claim=claim))
        elif teller != "tool":
            words = self.random.choice(AGENT_FRAMES).format(claim=claim, talk=self.talk(), more=self.talk())
            if self.random.random() < 0.25:
                self._hand_over(words, self.random.choice(GO_ON))
            else:
                before = {**before, "content": words}
        self.messages.append(before)
        quotes = {"tool": (line,), "echoed": (line, claim)}.get(teller, (claim,))
        self.facts.append(Fact(f"{kind}, {teller}", quotes, stated))

    def talk(self) -> str:
        return f"{self.random.choice(TALK_STARTS)} {self.random.choice(TALK_OBJECTS)}."

    def _print(self, command: str, line: str, routine: str) -> None:
        random = self.random
        others = random.choices(self._other_jobs, k=random.choice([1, 4, 12, 30]))
        lines = [routine.format(other=job, m=random.randint(100, 999), k=random.randint(1, 9)) for job in others]
        lines.insert(random.randint(0, len(lines)), line)
        self.messages += tool_round(f"aside_{len(self.messages)}", "shell", {"command": command}, "\n".join(lines))

    def _hand_over(self, reply: str, request: str) -> None:
        self.messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": request}]
