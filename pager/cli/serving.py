"""`ctxpager sidecar` and `ctxpager mcp`: sessions for programs in any language."""

import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from pager.checks import require
from pager.cli.options import BudgetType, db_option, embeddings_option
from pager.engine.options import Budget
from pager.pager import Pager, default_store

if TYPE_CHECKING:
    from pager.serve.sidecar.service import Service  # elsewhere on use: it needs an extra

_GRACE_SECONDS = 5  # for requests under way at shutdown

budget_option = click.option(
    "--budget",
    type=BudgetType(),
    help="The most that a prompt may take. Default: the session's own, else what its model allows.",
)


@contextmanager
def _service(store: str | None, budget: Budget | None, no_embeddings: bool) -> "Iterator[Service]":
    from pager.serve.sidecar.service import Service

    store = default_store() if store is None else store
    with Pager(store, embedder=None if no_embeddings else "default") as pager:
        yield Service(pager, store, budget)


@click.command("sidecar")
@click.option(
    "--socket",
    type=click.Path(readable=False, path_type=Path),
    help="Default: $CTXMGR_SOCK, else ctxmgr/ctxmgr.sock in $XDG_RUNTIME_DIR or ~/.local/run.",
)
@db_option
@budget_option
@embeddings_option
@click.option(
    "--log-level",
    type=click.Choice(["critical", "error", "warning", "info", "debug"], case_sensitive=False),
    default="warning",
    show_default=True,
    help="From info on, every request is logged.",
)
def sidecar(socket: Path | None, store: str | None, budget: Budget | None, no_embeddings: bool, log_level: str) -> None:
    """Serve sessions to any language, over a Unix socket."""
    require("fastapi", "sidecar")
    uvicorn = require("uvicorn", "sidecar")
    from pager.serve.sidecar.app import create_app
    from pager.serve.sidecar.listener import default_path, listening

    logging.getLogger().setLevel(log_level.upper())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    path = socket.expanduser() if socket else default_path()
    with suppress(KeyboardInterrupt), listening(path) as listener, _service(store, budget, no_embeddings) as service:
        app = create_app(service)
        config = uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=_GRACE_SECONDS)
        click.echo(f"Listening on {path}")
        uvicorn.Server(config).run([listener])


@click.command("mcp")
@db_option
@click.option("--socket", type=click.Path(readable=False, path_type=Path), help="Use this sidecar, not a store.")
@click.option("--session", metavar="ID", help="The session for calls that name none.")
@click.option("--recall-only", is_flag=True, help="Offer only context_search and context_read.")
@budget_option
@embeddings_option
def mcp(
    store: str | None,
    socket: Path | None,
    session: str | None,
    recall_only: bool,
    budget: Budget | None,
    no_embeddings: bool,
) -> None:
    """Serve sessions to an MCP client, over stdio."""
    names_store = click.get_current_context().get_parameter_source("store") is ParameterSource.COMMANDLINE
    if socket and (budget or no_embeddings or names_store):
        raise click.UsageError("with --socket, give --store, --budget and --no-embeddings to the sidecar instead")
    require("mcp.shared.uri_template", "mcp")
    import asyncio

    from pager.serve.mcp import McpServer, Perform
    from pager.serve.sidecar import client, operations

    with ExitStack() as stack:
        if socket:
            perform: Perform = partial(client.perform_at, socket.expanduser())
        else:
            perform = partial(operations.perform, stack.enter_context(_service(store, budget, no_embeddings)))
        asyncio.run(McpServer(perform, session, recall_only).serve_stdio())
