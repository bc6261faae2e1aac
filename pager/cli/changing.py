"""The commands that delete for good."""

import re
import sys

import click

from pager import Pager
from pager.cli.options import existing_store, json_option, store_option
from pager.cli.store import opened, print_json
from pager.engine.services import store_errors
from pager.integrations.conversations import forget_deleted
from pager.report.display import counted, printable
from pager_backends import vacuum as vacuum_store

_ADVICE = "Run `ctxpager vacuum` to remove the bytes from the disk too."


@click.command()
@click.argument("id", metavar="SESSION")
@click.argument("ids", metavar="[MESSAGE_ID]...", nargs=-1, type=int)
@click.option("--range", "span", metavar="FIRST-LAST", help="These message ids, inclusive.")
@click.option("--tool", metavar="NAME", help="Every call to this tool, with its result.")
@click.option("--all", "whole", is_flag=True, help="The whole session.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask at a terminal.")
@store_option
@json_option
def drop(
    id: str,
    ids: tuple[int, ...],
    span: str | None,
    tool: str | None,
    whole: bool,
    yes: bool,
    store: str | None,
    as_json: bool,
) -> None:
    """Delete messages for good, with everything derived from them. `ctxpager show` lists their ids."""
    if whole == bool(ids or span or tool):
        raise click.UsageError("give message ids, --range or --tool; or else --all")
    ends = re.fullmatch(r"([0-9]{1,12})-([0-9]{1,12})", span or "")
    if span and not ends:
        raise click.UsageError(f"--range must be two message ids, such as 10-20, not {span!r}")
    if not yes and sys.stdin.isatty():
        click.confirm("This cannot be undone. Delete?", abort=True, err=True)
    if whole:
        with Pager(existing_store(store), embedder=None, offline=True) as pager:
            pager.delete(id)
            with store_errors():
                forget_deleted(pager)
        print_json({"deleted": id}) if as_json else click.echo(printable(f"Deleted session {id}. {_ADVICE}"))
        return
    first, last = map(int, ends.groups()) if ends else (None, None)
    with opened(store, id) as session:
        dropped = session.drop(ids, tool=tool, first=first, last=last)
    if as_json:
        print_json({"dropped": dropped})
    else:
        click.echo(
            f"Deleted the text of {counted(len(dropped), 'message')}. {_ADVICE}" if dropped else "Nothing matches."
        )


@click.command()
@store_option
@json_option
def vacuum(store: str | None, as_json: bool) -> None:
    """Rewrite a store so that its files no longer hold what was deleted. A folder must not be open anywhere."""
    with store_errors():
        vacuum_store(existing_store(store))
    print_json({"vacuumed": True}) if as_json else click.echo("The store has been rewritten.")
