"""`ctxpager demo`: paging at work, with no key and no file."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import click
from rich.console import Console
from rich.text import Text

from pager import Pager, Session
from pager.formats import DEFAULT_FORMAT
from pager.formats.bill import Json, Rates
from pager.quoting import counted
from pager.report import display
from pager.report.replay import Replay, Turn, turn_ends
from pager.report.tour import Tour, tour

_MAP_CELLS = 36


@click.command("demo")
@click.option("--budget", type=click.IntRange(min=2_000), default=12_000, show_default=True, metavar="N")
def demo(budget: int) -> None:
    """See paging at work. Needs no key, file or network."""
    console, script = display.terminal(), tour()
    console.print(f"A scripted agent reads {script.files} modules of Python's standard library", style="bold")
    console.print(f"within a budget of {budget:,} tokens. No language model is called.\n")
    console.print(
        f"{'turn':>4} {'history':>8} {'prompt':>7}  pages, oldest first (# in the prompt, . paged out)", style="dim"
    )
    with _no_vocabulary_warning(), Pager(":memory:", embedder=None, offline=True) as pager:
        session = pager.session("demo", budget=budget)
        run = Replay(session, script.transcript, Rates(), offline=True)
        ends = turn_ends(script.transcript)
        for number, end in enumerate(ends, 1):
            turn = run.step(end)
            if turn.view.evicted or turn.view.faulted or number % 10 == 1 or end == ends[-1]:
                console.print(_row(number, run, turn, session))
        _print_recall(console, script, turn, session)
    display.print_comparison(console, run.figures())
    console.print("\nNow try it on your own agent's transcripts: ctxpager replay")


@contextmanager
def _no_vocabulary_warning() -> Iterator[None]:
    """A first run lacks tiktoken's vocabulary. The note under the figures says so, without breaking into the table."""

    def is_about_something_else(record: logging.LogRecord) -> bool:
        return "tiktoken's vocabulary" not in record.getMessage()

    logger = logging.getLogger("ctxpager")
    logger.addFilter(is_about_something_else)
    try:
        yield
    finally:
        logger.removeFilter(is_about_something_else)


def _row(number: int, run: Replay, turn: Turn, session: Session) -> Text:
    hot = [page.hot for page in session.pages()]
    cells = min(_MAP_CELLS, len(hot))
    row = Text(f"{number:>4} {run.bills['full_history'].charges[-1].tokens:>8,} {turn.view.tokens:>7,}  ")
    for cell in range(cells):
        pages = hot[cell * len(hot) // cells : (cell + 1) * len(hot) // cells]
        mostly_hot = pages.count(True) >= pages.count(False)
        row.append("#" if mostly_hot else ".", style="red" if mostly_hot else "blue")
    moves = (("evicted", turn.view.evicted), ("faulted", turn.view.faulted))
    note = ", ".join(f"{verb} {len(pages)}" for verb, pages in moves if pages)
    return row.append(f"{' ' * (_MAP_CELLS - cells)}  {note}" if note else "")


def _print_recall(console: Console, script: Tour, turn: Turn, session: Session) -> None:
    """Each verdict comes from searching the prompt that was built."""
    console.print("\nThen the user asks about the first thing that the agent read:", style="bold")
    console.print(f"  {script.question}\n")
    faulted = [page for page in turn.view.faulted if script.answer in session.read(page)]
    if not _holds(turn.view.messages, script.answer):
        console.print("ctxpager        did not bring the line back; the agent would call context_search.", style="red")
    else:
        how = f"faults page {faulted[0]} back in" if faulted else "still has the line"
        console.print(f"ctxpager        {how}:", style="green")
        console.print(f"                {script.answer}")
    if _holds(turn.window, script.answer):
        console.print("sliding window  still has the line.", style="green")
    else:
        kept = f"{counted(len(turn.window), 'message')} of {len(script.transcript.messages)}"
        console.print(f"sliding window  has lost it: it keeps {kept}.", style="red")


def _holds(messages: list[Json], text: str) -> bool:
    return any(text in part.text for message in messages for part in DEFAULT_FORMAT.parse(message).parts)
