"""`ctxpager expire`: delete old sessions."""

import json
import re

import click

from pager import Pager
from pager.cli.options import existing_store, json_option, store_option
from pager.engine.services import store_errors
from pager.integrations.conversations import forget_deleted
from pager.report.display import counted, printable

_SECONDS = {"s": 1, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}


def _age(context: click.Context, parameter: click.Parameter, value: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|min|h|d|w)", value.strip().lower(), re.ASCII)
    if not found:
        raise click.BadParameter(f"{value!r} is not an age; write a number and s, min, h, d or w, as in 30d")
    return float(found[1]) * _SECONDS[found[2]]


@click.command()
@click.option("--older-than", required=True, callback=_age, metavar="AGE", help="Such as 90min, 12h, 30d or 8w.")
@click.option("--dry-run", is_flag=True, help="List the sessions, and delete nothing.")
@store_option
@json_option
def expire(older_than: float, dry_run: bool, store: str | None, as_json: bool) -> None:
    """Delete the sessions that have not changed for some time.

    A session stays while a fork or successor of it stays. The store may be in use.
    """
    with Pager(existing_store(store), embedder=None) as pager:
        ids = pager.expire(older_than, dry_run=dry_run)
        if not dry_run:
            with store_errors():
                forget_deleted(pager)
    if as_json:
        click.echo(json.dumps({"sessions": ids, "deleted": not dry_run}))
        return
    for id in ids:
        click.echo(printable(id))
    click.echo(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(ids), 'session')}.")
