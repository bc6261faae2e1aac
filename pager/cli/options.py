"""Options that several commands share, and opening the store that they name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from pager.engine.services import store_errors
from pager.pager import Pager, default_store
from pager.session import Session
from pager_backends.location import require_store

Command = TypeVar("Command", bound=Callable[..., Any])

_STORE_HELP = "A store's folder or a postgresql:// URL. Default: in your data folder."

store_option = click.option("--store", metavar="DIR", envvar="CTXPAGER_STORE", help=_STORE_HELP)
db_option = click.option("--db", "--store", "store", metavar="DIR", envvar="CTXPAGER_STORE", help=_STORE_HELP)
embeddings_option = click.option(
    "--no-embeddings", is_flag=True, help="Search by words alone, and load no embedding model."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def store_and_json(command: Command) -> Command:
    return store_option(json_option(command))


def existing_store(location: str | None) -> str:
    """A mistyped location must not pass for an empty store."""
    location = default_store() if location is None else location
    with store_errors():
        require_store(location)
    return location


def existing_pager(store: str | None, embedder: str | None = None) -> Pager:
    return Pager(existing_store(store), embedder=embedder, offline=True)


@contextmanager
def opened(store: str | None, id: str, embedder: str | None = None) -> Iterator[Session]:
    with existing_pager(store, embedder) as pager:
        yield pager.session(id, create=False)
