"""`ctxpager replay`: what ctxpager would have done with a recorded conversation."""

import json
import logging
import math
import shlex
from collections.abc import Iterator
from dataclasses import astuple
from datetime import datetime
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from rich.filesize import decimal

from pager import Pager, PagerError, models
from pager.cli.options import BudgetType, json_option
from pager.cli.output import print_result
from pager.engine.options import Budget
from pager.formats import FORMATS
from pager.formats.bill import Json, Rates
from pager.formats.prices import Price, price_of, usual_lifetime
from pager.quoting import counted
from pager.report import display, write_map
from pager.report.display import printable
from pager.report.replay import Replay, turn_ends
from pager.transcripts import Transcript, read
from pager.transcripts.folders import Found, find_transcripts, usual_folders
from pager.transcripts.importing import session_ids

log = logging.getLogger("pager")

_LISTED = 20


def _rate(context: click.Context, option: click.Parameter, value: float) -> float:
    if not math.isfinite(value) or value < 0 or (value == 0 and option.name == "write_rate"):
        raise click.BadParameter(f"{value} is not a price")
    return value


@click.command("replay", context_settings={"show_default": True})
@click.argument("file", required=False)
@click.option("--budget", type=BudgetType(), default=32_000, help="Tokens per prompt. auto evicts whenever that pays.")
@click.option("--show", type=int, metavar="TURN", help="Print this turn's prompt. Turns count from 1; -1 is the last.")
@click.option("--store", metavar="DIR", help="Keep the session in this folder or postgresql:// database.")
@click.option("--html", type=click.Path(dir_okay=False, writable=True, path_type=Path), help="Write a page map.")
@click.option("--format", type=click.Choice(list(FORMATS)), help="The messages' format, if it is detected wrongly.")
@click.option("--conversation", type=click.IntRange(min=1), metavar="N", help="Which of a file's several to replay.")
@click.option("--policy", default="default", metavar="NAME", help="The eviction policy: default, fifo or lru.")
@click.option("--embedder", default="default", metavar="NAME", help="A sentence-transformers model, or none.")
@click.option("--offline", is_flag=True, help="Download neither the vocabulary nor the embedding model.")
@click.option(
    "--read-rate",
    default=Rates.read,
    callback=_rate,
    help="The price of a cache read; plain input is 1. The file's model overrides this default.",
)
@click.option("--write-rate", default=Rates.write, callback=_rate, help="The same for a cache write.")
@json_option
def replay(
    file: str | None,
    budget: Budget,
    show: int | None,
    store: str | None,
    html: Path | None,
    format: str | None,
    conversation: int | None,
    policy: str,
    embedder: str,
    offline: bool,
    read_rate: float,
    write_rate: float,
    as_json: bool,
) -> None:
    """Replay a recorded conversation within a budget.

    Compares the prompts' sizes and cost with the full history and a sliding window. No language model is called.
    FILE holds message lists, request bodies, ShareGPT, ChatGPT's data export or ATIF, or comes from Claude Code, Cline,
    Codex, Gemini CLI, opencode, OpenHands, pi or SWE-agent; "-" is standard input. With no FILE, lists the transcripts
    that coding agents have left on this machine.
    """
    if file is None:
        found = find_transcripts()
        listed = [each._asdict() | {"path": str(each.path)} for each in found]
        print_result(as_json, {"transcripts": listed}, _listing(found))
        return
    transcript = _choose(read(file, format=format), conversation)
    ends = turn_ends(transcript)
    if not ends:
        raise PagerError(f"{file}: there is no user message or tool result to reply to")
    if show is not None and not 0 < abs(show) <= len(ends):
        raise PagerError(f"there is no turn {show}: this conversation has turns 1 to {len(ends)}")
    if html and not html.parent.is_dir():
        raise PagerError(f"cannot write {html}: there is no folder {html.parent}")
    if html and html.exists() and file != "-" and html.samefile(file):
        raise PagerError(f"--html would overwrite the transcript {file}")
    if budget == "window":
        raise PagerError("a replay names no model, so it has no window; give a number of tokens, or auto")

    price = _price(transcript, read_rate, write_rate)
    options: dict[str, Any] = {"budget": budget, "format": transcript.format, "policy": policy}
    options |= {"timezone": transcript.timezone, "cache_prices": astuple(price.rates) if budget == "auto" else None}
    if store:  # a budget or policy that cannot work must not leave an empty session behind
        with Pager(":memory:", embedder=None, offline=offline) as trial:
            session = trial.session("trial", **options)
            session.fit(transcript.messages[: ends[0]], system=transcript.system, tools=transcript.tools)

    shown_end = None if show is None else ends[show - 1 if show > 0 else show]
    shown = None
    with Pager(store or ":memory:", embedder=None if embedder == "none" else embedder, offline=offline) as pager:
        taken = set(pager.sessions())
        id = next(id for id in session_ids(transcript) if id not in taken)
        session = pager.session(id, **options)
        run = Replay(session, transcript, price.rates, offline=offline)
        for end in display.progress(ends, "Replaying"):
            view = run.step(end).view
            if end == shown_end:
                shown = view
                if not (store or html or as_json):
                    break
        if store or html:
            session.store(transcript.messages, system=transcript.system, times=transcript.times)
        if html:
            write_map(session, html, price)

    if as_json:
        prompt = shown and {"messages": shown.messages, "system": shown.system, "tools": shown.tools}
        click.echo(json.dumps(run.figures() | {"session": id if store else None, "prompt": prompt}))
    elif shown:
        click.echo(display.prompt_text(shown, transcript.format))
    else:
        _print_figures(run.figures())
    if not as_json:
        for note in (store and f"Kept as session {shlex.quote(id)}.", html and f"Wrote the page map to {html}."):
            if note:
                click.echo(printable(note), err=bool(shown))


def _price(transcript: Transcript, read: float, write: float) -> Price:
    """The replay counts in its own tokens, which the model's may outnumber."""
    model, source = transcript.model, click.get_current_context().get_parameter_source
    listed, dollars = price_of(model, usual_lifetime(model))
    read = listed.read if source("read_rate") is ParameterSource.DEFAULT else read
    write = listed.write if source("write_rate") is ParameterSource.DEFAULT else write
    return Price(Rates(read, write), dollars and dollars * models.factor(model))


def _choose(transcripts: list[Transcript], number: int | None) -> Transcript:
    if number is None and len(transcripts) > 1:
        log.warning("replaying the first of %d conversations; --conversation N picks another", len(transcripts))
    if number and number > len(transcripts):
        raise PagerError(f"there is no conversation {number}: the file holds {len(transcripts)}")
    return transcripts[(number or 1) - 1]


def _print_figures(figures: Json) -> None:
    console = display.terminal()
    size = f"{counted(figures['messages'], 'message')} ({figures['format']}), {counted(figures['turns'], 'turn')}"
    budget = f"auto, with a ceiling of {figures['budget']:,}" if figures["auto"] else f"{figures['budget']:,}"
    console.print(printable(f"{figures['name']}: {size}, budget {budget}"), style="bold")
    console.print(
        f"{counted(figures['evictions'], 'eviction')} moved {counted(figures['pages_evicted'], 'page')} out;"
        f" {counted(figures['faults'], 'fault')} brought {counted(figures['pages_faulted'], 'page')} back."
    )
    display.print_comparison(console, figures)


def _listing(found: list[Found]) -> Iterator[str]:
    if not found:
        yield f"No transcripts in {', '.join(map(str, usual_folders()))}."
        yield "Name a file with `ctxpager replay FILE`, or try `ctxpager demo`."
        return
    for agent, path, size, modified in found[:_LISTED]:
        yield f"{datetime.fromtimestamp(modified):%Y-%m-%d %H:%M}  {agent:<11} {decimal(size):>9}  {path}"
    if len(found) > _LISTED:
        yield f"...and {len(found) - _LISTED:,} older; --json lists all."
    largest = max(found[:_LISTED], key=lambda each: each.size)
    yield f"\nTo replay the largest of these:\n  ctxpager replay {shlex.quote(str(largest.path))}"
