"""Options that several commands share."""

import click

from pager.engine.services import store_errors
from pager.pager import default_store
from pager_backends.location import require_store

store_option = click.option(
    "--store",
    metavar="DIR",
    envvar="CTXPAGER_STORE",
    help="A store's folder or a postgresql:// URL. Default: in your data folder.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def existing_store(location: str | None) -> str:
    """A mistyped location must not pass for an empty store."""
    location = default_store() if location is None else location
    with store_errors():
        require_store(location)
    return location
