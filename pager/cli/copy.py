"""`ctxpager copy`: sessions from one store to another."""

import json
from contextlib import closing

import click

from pager import PagerError
from pager.cli.options import existing_store, json_option
from pager.engine.services import store_errors
from pager.log.transfer import copy_sessions
from pager.report.display import counted
from pager_backends import open_store


@click.command()
@click.argument("source", metavar="SRC")
@click.argument("target", metavar="DST")
@click.argument("sessions", metavar="[SESSION]...", nargs=-1)
@json_option
def copy(source: str, target: str, sessions: tuple[str, ...], as_json: bool) -> None:
    """Copy sessions to another store, or back one up.

    SRC and DST are folders or postgresql:// URLs, and SRC may be in use. Copies everything, or the sessions named and
    those that they were forked from. Nothing in DST is overwritten.
    """
    if ":memory:" in (source, target):
        raise PagerError("a store in memory ends with its process; give a folder or a postgresql:// URL")
    with store_errors(), closing(open_store(existing_store(source))) as old, closing(open_store(target)) as new:
        copied = copy_sessions(old, new, sessions)
    if as_json:
        click.echo(json.dumps(copied._asdict()))
    else:
        present = f"; {len(copied.present):,} already there" if copied.present else ""
        click.echo(f"Copied {counted(len(copied.sessions), 'session')}{present}.")
