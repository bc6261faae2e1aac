"""`ctxpager fetch`: download what ctxpager would otherwise download on first use."""

from functools import partial

import click
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TextColumn

from pager.errors import PagerError
from pager_retrieval.assets import TOKENIZER, VOCABULARY, WEIGHTS, AssetError, Assets


@click.command()
@click.option(
    "--assets",
    "folder",
    metavar="DIR",
    help="Where to keep the files. Default: $CTXPAGER_ASSETS, else your cache folder.",
)
def fetch(folder: str | None) -> None:
    """Download the token vocabulary and the embedding model, for use offline."""
    assets, console, failures = Assets(folder), Console(stderr=True), []
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn()
    for asset in (VOCABULARY, TOKENIZER, WEIGHTS):
        try:
            with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
                path = assets.fetch(asset, partial(_show, progress, progress.add_task(asset.name, total=asset.size)))
        except AssetError as error:
            failures.append(str(error))  # the other files come from another host, and are of use alone
        else:
            click.echo(path)
    if failures:
        raise PagerError("; ".join(dict.fromkeys(failures)))


def _show(progress: Progress, task: TaskID, size: int) -> None:
    progress.update(task, completed=size)
