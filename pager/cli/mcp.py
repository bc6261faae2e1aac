"""`ctxpager mcp`: an MCP server over stdio."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click
from click.core import ParameterSource

from pager.checks import require
from pager.cli.sidecar import budget_option, db_option, embeddings_option


@click.command("mcp")
@db_option
@click.option("--socket", type=click.Path(readable=False, path_type=Path), help="Use this sidecar, not a store.")
@click.option("--session", metavar="ID", help="The session for calls that name none.")
@click.option("--recall-only", is_flag=True, help="Offer only context_search and context_read.")
@budget_option
@embeddings_option
@click.pass_context
def mcp(
    context: click.Context,
    store: str | None,
    socket: Path | None,
    session: str | None,
    recall_only: bool,
    budget: int | None,
    no_embeddings: bool,
) -> None:
    """Serve sessions to an MCP client, over stdio."""
    if socket and (budget or no_embeddings or context.get_parameter_source("store") is ParameterSource.COMMANDLINE):
        raise click.UsageError("with --socket, give --store, --budget and --no-embeddings to the sidecar instead")
    require("mcp.shared.uri_template", "mcp")
    import asyncio

    from pager.pager import Pager, default_store
    from pager.serve.mcp import McpServer, Perform
    from pager.serve.sidecar import client, operations
    from pager.serve.sidecar.service import Service

    with ExitStack() as stack:
        if socket:
            perform: Perform = partial(client.perform_at, socket.expanduser())
        else:
            store = default_store() if store is None else store
            pager = stack.enter_context(Pager(store, embedder=None if no_embeddings else "default"))
            perform = partial(operations.perform, Service(pager, store, budget))
        asyncio.run(McpServer(perform, session, recall_only).serve_stdio())
