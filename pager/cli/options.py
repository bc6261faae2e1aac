"""Options that several commands share, and opening the store that they name."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from pager.engine.options import BUDGET_WORDS, Budget, checked_budget
from pager.engine.services import store_errors
from pager.errors import PagerError
from pager.pager import Pager, default_store
from pager.session import Session
from pager_backends.location import require_store

Command = TypeVar("Command", bound=Callable[..., Any])

_STORE_HELP = "A store's folder or a postgresql:// URL. Default: in your data folder."
_SECONDS = {"s": 1, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}

store_option = click.option("--store", metavar="DIR", envvar="CTXPAGER_STORE", help=_STORE_HELP)
db_option = click.option("--db", "--store", "store", metavar="DIR", envvar="CTXPAGER_STORE", help=_STORE_HELP)
embeddings_option = click.option(
    "--no-embeddings", is_flag=True, help="Search by words alone, and load no embedding model."
)
user_option = click.option("--user", metavar="NAME", help="Only this user's sessions.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class BudgetType(click.ParamType):  # type: ignore[type-arg]  # generic only in later versions of click
    name = "budget"

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return "TOKENS|auto|window"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Budget:
        try:
            return checked_budget(value if value in BUDGET_WORDS else int(value))
        except (PagerError, ValueError):
            self.fail(f"{value!r} is not a number of tokens above 0, 'auto' or 'window'", param, ctx)


def seconds_in(age: str) -> float | None:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|min|h|d|w)", age.strip().lower(), re.ASCII)
    return float(found[1]) * _SECONDS[found[2]] if found else None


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


def chosen_sessions(pager: Pager, ids: Sequence[str], user: str | None) -> list[str]:
    """Those that are named, or else all. With a `user`, only theirs."""
    owned = None if user is None else pager.sessions(user=user)
    for id in ids:
        pager.session(id, create=False)
        if owned is not None and id not in owned:
            raise PagerError(f"session {id!r} does not belong to {user!r}")
    return list(ids) or (pager.sessions() if owned is None else owned)


@contextmanager
def opened(store: str | None, id: str, embedder: str | None = None) -> Iterator[Session]:
    with existing_pager(store, embedder) as pager:
        yield pager.session(id, create=False)
