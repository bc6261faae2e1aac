"""`ctxpager sidecar`: sessions over a Unix socket."""

import logging
import signal
from contextlib import suppress
from pathlib import Path

import click

from pager.checks import require

_GRACE_SECONDS = 5  # for requests under way at shutdown

db_option = click.option(
    "--db",
    "--store",
    "store",
    metavar="DIR",
    envvar="CTXPAGER_STORE",
    help="A store's folder or a postgresql:// URL. Default: in your data folder.",
)
budget_option = click.option(
    "--budget",
    type=click.IntRange(1, 10**9),
    metavar="TOKENS",
    help="The most that a prompt may take. Default: the session's own, else what its model allows.",
)
embeddings_option = click.option(
    "--no-embeddings", is_flag=True, help="Search by words alone, and load no embedding model."
)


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
def sidecar(socket: Path | None, store: str | None, budget: int | None, no_embeddings: bool, log_level: str) -> None:
    """Serve sessions to any language, over a Unix socket."""
    require("fastapi", "sidecar")
    uvicorn = require("uvicorn", "sidecar")
    from pager.pager import Pager, default_store
    from pager.serve.sidecar.app import create_app
    from pager.serve.sidecar.listener import default_path, listening
    from pager.serve.sidecar.service import Service

    logging.getLogger().setLevel(log_level.upper())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    path, store = socket.expanduser() if socket else default_path(), default_store() if store is None else store
    with (
        suppress(KeyboardInterrupt),
        listening(path) as listener,
        Pager(store, embedder=None if no_embeddings else "default") as pager,
    ):
        app = create_app(Service(pager, store, budget))
        config = uvicorn.Config(app, log_config=None, lifespan="off", timeout_graceful_shutdown=_GRACE_SECONDS)
        click.echo(f"Listening on {path}")
        uvicorn.Server(config).run([listener])
