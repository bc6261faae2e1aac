"""`ctxpager import`: recorded conversations into a store."""

import json

import click

from pager import Pager
from pager.cli.options import json_option, store_option
from pager.formats import FORMATS
from pager.report.display import counted, printable, progress
from pager.transcripts import importing, read


@click.command("import")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@store_option
@click.option("--format", type=click.Choice(list(FORMATS)), help="The messages' format, if it is detected wrongly.")
@json_option
def import_files(files: tuple[str, ...], store: str | None, format: str | None, as_json: bool) -> None:
    """Store recorded conversations, to search or continue them.

    Reads the same files as `ctxpager replay`, and every conversation in each. Importing again adds only what is new.
    If any file is damaged, nothing is stored.
    """
    transcripts = [each for file in progress(files, "Reading") for each in read(file, format=format)]
    results = []
    with Pager(store, embedder=None) as pager:
        taken = set(pager.sessions())
        for transcript in progress(transcripts, "Storing"):
            results.append(importing.store(pager, transcript, taken))
            taken.add(results[-1].session)
    if as_json:
        click.echo(json.dumps({"sessions": [result._asdict() for result in results]}))
        return
    for session, messages, added in results:
        click.echo(printable(f"{session}: {counted(messages, 'message')}, {f'{added:,}' if added else 'none'} new"))
