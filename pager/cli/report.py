"""`ctxpager report`: a stored session's page map."""

from pathlib import Path

import click

from pager import Pager, PagerError
from pager.cli.options import store_option
from pager.report.display import printable


@click.command("report")
@click.argument("session")
@store_option
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="report.html",
    show_default=True,
    help="The file to write.",
)
def report(session: str, store: str | None, output: Path) -> None:
    """Draw what paging did in a session, as one HTML page."""
    from pager.report import write_report

    if not output.parent.is_dir():
        raise PagerError(f"cannot write {output}: there is no folder {output.parent}")
    with Pager(store, embedder=None) as pager:
        write_report(pager.session(session, create=False), output)
    click.echo(printable(f"Wrote the page map to {output}."))
