"""`ctxpager bench`."""

import importlib
import json
import math
from dataclasses import asdict, replace
from pathlib import Path

import click

from pager.checks import require
from pager.cli.options import json_option
from pager.formats import DEFAULT_FORMAT, FORMATS
from pager.formats.bill import Rates
from pager_bench import options, report, rows
from pager_bench.embedder import default_embedder
from pager_bench.generated import generated
from pager_bench.run import Result, run

LAZY_COMMANDS = ("model", "proxy", "scale", "speed")  # each is defined in the module of its name


class Benchmarks(click.Group):
    """Runs `eviction` unless the first argument names another command."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *LAZY_COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in LAZY_COMMANDS:
            return self.commands.get(cmd_name)
        command: click.Command = getattr(importlib.import_module(f"pager_bench.{cmd_name}"), cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = args and args[0] in (*self.list_commands(ctx), *ctx.help_option_names)
        return super().parse_args(ctx, args if named else ["eviction", *args])


@click.group(cls=Benchmarks)
def bench() -> None:
    """Compare ctxpager with other ways to fit a budget.

    Without a command this runs `eviction`, and takes its files and options.
    """


def _rate(ctx: click.Context, param: click.Parameter, value: float) -> float:
    if not math.isfinite(value) or value < 0 or (value == 0 and param.name == "write_rate"):
        raise click.BadParameter(f"{value} is not a usable multiple of the input price")
    return value


@bench.command()
@options.paths_argument
@options.budget_option
@click.option("--row", "names", multiple=True, metavar="NAME", help=f"Only these rows: {', '.join(rows.ROWS)}.")
@click.option("--policy", "policies", multiple=True, metavar="MODULE:CLASS", help="Add a row for your own policy.")
@click.option(
    "--probes",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help='Facts of your conversations to look for in the prompts: {"quotes": ["..."]} on each line.',
)
@click.option(
    "--format",
    type=click.Choice(list(FORMATS)),
    default=DEFAULT_FORMAT.name,
    show_default=True,
    help="Replay in this format. Only ctxpager's own rows take another.",
)
@click.option("--curve", is_flag=True, help="Also run the main rows at half and at twice the budget.")
@click.option("--read-rate", default=Rates.read, callback=_rate, show_default=True, help="Price of a cached token.")
@click.option("--write-rate", default=Rates.write, callback=_rate, show_default=True, help="Price of any other token.")
@options.every_option
@options.seed_option
@options.words_only_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write results.json, results.md and the plots here.",
)
@json_option
def eviction(
    paths: tuple[str, ...],
    budget: int | None,
    names: tuple[str, ...],
    policies: tuple[str, ...],
    probes: Path | None,
    format: str,
    curve: bool,
    read_rate: float,
    write_rate: float,
    every: int,
    seed: int,
    words_only: bool,
    out: Path | None,
    as_json: bool,
) -> None:
    """Measure kept facts, misses, cost and time on recorded or generated conversations.

    Each PATH, a file or a folder, is one workload: transcripts, LoCoMo, LongMemEval, or messages with questions.
    Without one, three generated workloads are used.
    """
    if probes and not paths:
        raise click.UsageError("--probes needs the PATH of the conversations that it quotes")
    if format != DEFAULT_FORMAT.name:
        names = names or ("ctxpager",)
        if others := [name for name in names if name in rows.CHAT_ONLY]:
            raise click.UsageError(f"the row {others[0]} takes only --format {DEFAULT_FORMAT.name}")
    chosen = rows.choose([*(names or rows.installed()), *policies])
    swept = rows.choose([*(names or rows.installed(rows.CURVE_ROWS)), *policies])
    if out:  # fail before the long part
        plots = require("pager_bench.plots", "bench")
        out.mkdir(parents=True, exist_ok=True)
    workloads = options.load(paths, budget, every, probes)
    workloads = workloads or [replace(workload, budget=budget or workload.budget) for workload in generated(seed)]
    jobs = [
        (replace(workload, budget=int(workload.budget * scale)), chosen if scale == 1 else swept)
        for workload in workloads
        for scale in ((1, 0.5, 2) if curve else (1,))
    ]
    rates = Rates(read_rate, write_rate)
    embedder = None if words_only else default_embedder()
    results: list[Result] = []
    with options.progress(sum(options.turns(workload) * len(taking) for workload, taking in jobs)) as advance:
        for workload, taking in jobs:
            results += run(workload, taking, rates, embedder, advance, FORMATS[format])
    conditions = {"format": format, "rates": asdict(rates), "embedder": embedder.name if embedder else None}
    document = json.dumps({**conditions, "results": [asdict(result) for result in results]}, indent=1)
    if as_json:
        click.echo(document)
    else:
        for sheet in report.sheets(results):
            report.show(sheet)
    if out:
        (out / "results.json").write_text(document + "\n", encoding="utf-8")
        (out / "results.md").write_text("\n".join(map(report.markdown, report.sheets(results))), encoding="utf-8")
        plots.draw(results, {workload.name: workload.budget for workload in workloads}, out)
