"""`ctxpager bench scale`: what grows with a session's length, and with the number of sessions."""

import json
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from pager import Pager
from pager.cli.options import json_option
from pager_bench import options, report
from pager_bench.scale import many, tables, users
from pager_bench.scale.corpus import Corpus, text_files
from pager_bench.scale.long import SHORT, LongSession
from pager_bench.scale.probes import StandIn, apart

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.option(
    "--messages",
    "lengths",
    type=click.IntRange(min=SHORT),
    multiple=True,
    default=[100_000],
    show_default=True,
    help="Measure the long session at this length. May be repeated.",
)
@click.option("--turns", type=click.IntRange(min=1), default=300, show_default=True, help="Timed at each length.")
@click.option("--sessions", type=click.IntRange(min=1), default=10_000, show_default=True, help="In one store.")
@click.option("--postgres", metavar="URL", help="Also measure turns in this database, in a session that is removed.")
@click.option(
    "--only", type=click.Choice(["long", "many", "users", "rates"]), multiple=True, help="Run only this part."
)
@click.option(
    "--text", "folders", type=_FOLDER, multiple=True, metavar="DIR", help="Default: the installed Python code."
)
@click.option(
    "--keep", type=_FOLDER, metavar="DIR", help="Keep the long session here, and go on from one that is here."
)
@click.option("--no-model", is_flag=True, help="Give queries random vectors too, and load no model.")
@json_option
def scale(
    lengths: tuple[int, ...],
    turns: int,
    sessions: int,
    postgres: str | None,
    only: tuple[str, ...],
    folders: tuple[Path, ...],
    keep: Path | None,
    no_model: bool,
    as_json: bool,
) -> None:
    """Measure one very long session, many short ones, a user's memory, and the rate of turns.

    The long session grows in batches, without views, and then takes the same turns as a session of 1,000 messages.
    Its pages get random vectors, as embedding them would take hours; queries are embedded by the real model.
    """
    if postgres:
        if not postgres.startswith(("postgresql://", "postgres://")):
            raise click.BadParameter("it must start with postgresql://", param_hint="--postgres")
        Pager(postgres, embedder=None).close()  # fail before the long part
    files, parts = text_files(folders), only or ("long", "many", "users", "rates")
    figures: dict[str, Any] = {}
    show: Callable[[report.Sheet], None] = (lambda sheet: None) if as_json else report.show
    with tempfile.TemporaryDirectory(prefix="ctxpager-scale-") as scratch:
        if "long" in parts:
            embedder, folder = StandIn(real_queries=not no_model), (keep or Path(scratch)) / "long"
            with (
                options.progress(max(lengths) + 2 * turns) as advance,
                closing(LongSession(folder, Corpus(files), embedder, advance)) as session,
            ):
                figures["long"] = []
                for length in sorted(set(lengths)):
                    figures["long"].append(asdict(point := session.measure(length, turns)))
                    for sheet in tables.of_point(point):
                        show(sheet)
            figures["queries"] = "MiniLM" if embedder.real_queries else "random vectors"
            if not as_json:
                click.echo(f"Pages had random vectors, and queries were embedded by: {figures['queries']}.\n")
        if "many" in parts:
            corpus = Corpus(files)
            corpus.take(SHORT)
            crowd = apart(many.crowd, Path(scratch) / "many", corpus.questions(100), sessions)
            figures["many"] = asdict(crowd)
            show(tables.of_crowd(crowd))
        if "users" in parts:
            owned = min(sessions, users.MANY)
            figures["users"] = asdict(measured := users.measure(Path(scratch) / "users", turns, owned))
            show(tables.of_users(measured, owned))
        if "rates" in parts:
            stores = [(f"{scratch}/rates", "folder", 1)] + [(postgres, "PostgreSQL", n) for n in (1, 2) if postgres]
            history = Corpus(files).take(2 * turns + 2)
            with options.progress(2 * turns * len(stores)) as advance:
                rates = [many.rate(*store, history, advance) for store in stores]
            figures["rates"] = list(map(asdict, rates))
            show(tables.of_rates(rates))
    if as_json:
        click.echo(json.dumps(figures, default=list))
