"""`ctxpager bench model`: sends the prompts to a real model, to check the cache arithmetic and the answers."""

import json
import os
import re
import secrets
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, field
from typing import Any

import click

from pager.checks import require
from pager.cli.options import json_option
from pager.errors import PagerError
from pager.formats.bill import Bill
from pager_bench import options, report, rows, text
from pager_bench.embedder import default_embedder
from pager_bench.generated import chat
from pager_bench.managers.base import Setting
from pager_bench.meter import Meter
from pager_bench.needs import needs_of
from pager_bench.report import Column
from pager_bench.run import Row
from pager_bench.workloads import Conversation, Message, Workload
from pager_retrieval import Embedder

COLUMNS = (
    Column("requests", "requests", ",d"),
    Column("prompt_tokens", "prompt tokens", ",d"),
    Column("recomputed", "recomputed", ",d"),
    Column("predicted", "predicted", ",d"),
    Column("questions", "questions", "d"),
    Column("evidence_shown", "evidence shown", "d"),
    Column("right", "answered rightly", "d"),
    Column("seconds", "seconds", ".0f"),
)


@dataclass(frozen=True)
class Reply:
    text: str
    prompt_tokens: int
    cached_tokens: int | None  # None if the server does not say


@dataclass
class Outcome:
    workload: str
    budget: int
    row: str
    requests: int = 0
    prompt_tokens: int = 0  # this and the next two are in the server's tokens
    recomputed: int | None = None
    predicted: int = 0
    questions: int = 0
    evidence_shown: int = 0
    right: int = 0
    seconds: float = 0
    answers: list[dict[str, Any]] = field(default_factory=list)


class Endpoint:
    """An OpenAI-compatible server."""

    def __init__(self, base_url: str, model: str, temperature: float | None) -> None:
        if not re.match(r"https?://[^/]", base_url):
            raise PagerError("--base-url must start with http:// or https:// and name a host")
        self._openai = require("openai", "bench")
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        self._client = self._openai.OpenAI(base_url=base_url, api_key=self._key or "none")
        self._settings = {"model": model} | ({} if temperature is None else {"temperature": temperature})

    def send(self, prompt: list[Message], reply_tokens: int) -> Reply:
        try:
            completion = self._client.chat.completions.create(
                messages=prompt, max_completion_tokens=reply_tokens, **self._settings
            )
        except (self._openai.OpenAIError, ValueError) as error:
            reason = str(error).replace(self._key, "[key]") if self._key else str(error)
            raise PagerError(f"the request to the model failed: {reason[:500]}") from None
        if not getattr(completion, "choices", None) or not completion.usage:
            raise PagerError("the server's reply is not a chat completion with usage; check --base-url")
        cached = getattr(completion.usage.prompt_tokens_details, "cached_tokens", None)
        return Reply(completion.choices[0].message.content or "", completion.usage.prompt_tokens, cached)

    def close(self) -> None:
        self._client.close()


@dataclass(frozen=True)
class Trial:
    endpoint: Endpoint
    embedder: Embedder | None
    answer_tokens: int
    questions_only: bool
    on_turn: Callable[[], None]

    def run(self, workload: Workload, name: str, row: Row) -> Outcome:
        outcome = Outcome(workload.name, workload.budget, name)
        for conversation in workload.conversations:
            self._play(conversation, row, outcome)
        return outcome

    def _play(self, conversation: Conversation, row: Row, outcome: Outcome) -> None:
        script = _with_cold_cache(conversation.script)
        meter, future = Meter(), needs_of(conversation)
        bill = Bill(meter.message)
        with closing(
            row(Setting(outcome.budget, meter, future, self.embedder, times=conversation.script_times))
        ) as manager:
            for turn, needs in zip(conversation.turns, future, strict=True):
                prompt = manager.fit(script[: turn.end])
                manager.rest()
                if turn.question or not self.questions_only:
                    reply = self._send(prompt, self.answer_tokens if turn.question else 1, bill, outcome)
                if turn.question:
                    # The model would imitate the filler reply, so its own answer takes that place.
                    script[turn.end] = {"role": "assistant", "content": reply.text.strip() or "I do not know."}
                    shown = "\n".join(map(text.whole, prompt))
                    right = says(reply.text, turn.question.answer)
                    outcome.questions += 1
                    outcome.evidence_shown += all(sentence in shown for part in needs.evidence for sentence in part)
                    outcome.right += right
                    outcome.answers.append({**asdict(turn.question), "reply": reply.text, "right": right})
                self.on_turn()

    def _send(self, prompt: list[Message], reply_tokens: int, bill: Bill, outcome: Outcome) -> Reply:
        started = time.perf_counter()
        reply = self.endpoint.send(prompt, reply_tokens)
        outcome.seconds += time.perf_counter() - started
        charge = bill.add(prompt)
        outcome.requests += 1
        outcome.prompt_tokens += reply.prompt_tokens
        # The server has a tokenizer of its own, so what carries over is the uncached share of the prompt.
        outcome.predicted += round(reply.prompt_tokens * (1 - charge.cached / charge.tokens))
        if reply.cached_tokens is not None:
            outcome.recomputed = (outcome.recomputed or 0) + reply.prompt_tokens - reply.cached_tokens
        return reply


def says(reply: str, answer: str) -> bool:
    """Does the reply hold the answer's words in a row, whatever their case and punctuation?"""
    said, wanted = (" ".join(re.findall(r"\w+", words.casefold())) for words in (reply, answer))
    return bool(wanted) and f" {wanted} " in f" {said} "


def _with_cold_cache(script: list[Message]) -> list[Message]:
    """A random label at the very start keeps a row from hitting what another row or run left in the cache."""
    first, *rest = script
    return [{**first, "content": f"[{secrets.randbelow(10**6):06}] {text.content(first)}"}, *rest]


@click.command()
@options.paths_argument
@click.option("--base-url", required=True, metavar="URL", help="Such as http://127.0.0.1:8080/v1.")
@click.option("--model", "model_name", required=True, metavar="NAME", help="The model to ask for.")
@options.budget_option
@click.option("--row", "names", multiple=True, default=("ctxpager", "window"), show_default=True, metavar="NAME")
@click.option("--exchanges", type=click.IntRange(min=10), default=40, show_default=True, help="In the generated chat.")
@click.option("--questions-only", is_flag=True, help="Send only the questions: accuracy for far fewer tokens.")
@click.option("--answer-tokens", type=click.IntRange(min=1), default=24, show_default=True, help="Limit on an answer.")
@click.option("--temperature", type=float, help="Default: the server's.")
@options.every_option
@options.seed_option
@options.words_only_option
@json_option
def model(
    paths: tuple[str, ...],
    base_url: str,
    model_name: str,
    budget: int | None,
    names: tuple[str, ...],
    exchanges: int,
    questions_only: bool,
    answer_tokens: int,
    temperature: float | None,
    every: int,
    seed: int,
    words_only: bool,
    as_json: bool,
) -> None:
    """Measure real cache hits and answers at an OpenAI-compatible endpoint.

    Sends a request for every turn of every row, with the key in OPENAI_API_KEY if that is set.
    Without a PATH, a generated chat with planted facts is used.
    """
    chosen = rows.choose(names)
    workloads = options.load(paths, budget, every) or [Workload("chat", [chat(seed, exchanges)], budget or 1_000)]
    for workload in workloads:
        if questions_only and not any(conversation.questions for conversation in workload.conversations):
            raise PagerError(f"{workload.name} has no questions, so --questions-only would send nothing")
    with (
        closing(Endpoint(base_url, model_name, temperature)) as endpoint,
        options.progress(sum(map(options.turns, workloads)) * len(chosen)) as advance,
    ):
        trial = Trial(endpoint, None if words_only else default_embedder(), answer_tokens, questions_only, advance)
        groups = [[trial.run(workload, name, row) for name, row in chosen.items()] for workload in workloads]
    if as_json:
        outcomes = [asdict(outcome) for group in groups for outcome in group]
        click.echo(json.dumps({"model": model_name, "results": outcomes}, indent=1))
    else:
        for group in groups:
            report.show(report.sheet(f"{group[0].workload}: {model_name}, budget {group[0].budget:,}", COLUMNS, group))
