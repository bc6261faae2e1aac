"""What the benchmark's commands share on the command line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress

from pager.errors import PagerError
from pager_bench import datasets
from pager_bench.probes import with_probes
from pager_bench.workloads import Workload

BUDGETS = click.IntRange(min=500)

paths_argument = click.argument("paths", nargs=-1, metavar="[PATH[:BUDGET]]...")
budget_option = click.option("--budget", type=BUDGETS, metavar="TOKENS", help="For workloads that name no budget.")
seed_option = click.option("--seed", default=0, show_default=True, help="Of the generated workloads.")
words_only_option = click.option("--words-only", is_flag=True, help="Run ctxpager without an embedding model.")
every_option = click.option(
    "--every", type=click.IntRange(min=1), default=1, metavar="N", help="Take every Nth conversation of a workload."
)


def load(paths: Sequence[str], budget: int | None, every: int, probes: Path | None = None) -> list[Workload]:
    """A workload for each path. Those whose names would clash are named by their paths."""
    workloads: dict[str, Workload] = {}
    for given in dict.fromkeys(paths):
        path, own_budget = Path(given), budget
        before, _, digits = given.rpartition(":")
        if before and digits.isdecimal() and not path.exists():
            path, own_budget = Path(before), BUDGETS.convert(int(digits), None, None)
        if not path.exists():
            raise PagerError(f"{path}: no such file or folder")
        workload = datasets.load(path, own_budget)
        name = given if workload.name in workloads else workload.name
        workloads[name] = replace(workload, name=name)
    whole = with_probes(list(workloads.values()), probes) if probes else workloads.values()
    return [replace(workload, conversations=workload.conversations[::every]) for workload in whole]


def turns(workload: Workload) -> int:
    return sum(len(conversation.turns) for conversation in workload.conversations)


@contextmanager
def progress(total: int) -> Iterator[Callable[..., None]]:
    """A bar on a terminal's standard error, and the function that advances it."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal, refresh_per_second=1) as bar:
        yield partial(bar.advance, bar.add_task("Replaying", total=total))
