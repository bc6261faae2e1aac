"""`ctxpager proxy`"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from pager.checks import require
from pager.cli.options import BudgetType, Command, embeddings_option, store_option
from pager.integrations.conversations import Conversations
from pager.pager import Pager
from pager.report.stats import summary


def _pair(context: click.Context, parameter: click.Parameter, value: str | None) -> tuple[float, float] | None:
    if value is None:
        return None
    try:
        read, write = map(float, value.split(","))
    except ValueError:
        raise click.BadParameter(f"{value!r} is not two numbers, such as 0.1,1.25") from None
    return read, write


def paging_options(command: Command) -> Command:
    """What `proxy` and `run` have in common."""
    for option in (
        embeddings_option,
        click.option("--no-tools", is_flag=True, help="Do not offer the model context_search and context_read."),
        click.option("--shadow", is_flag=True, help="Forward requests as they are, and report what paging would save."),
        click.option("--user-memory", is_flag=True, help="Recall what a user said in their other conversations."),
        click.option("--user", metavar="NAME", help="The owner of requests that have no x-ctxpager-user header."),
        click.option(
            "--timezone", metavar="ZONE", help="For the dates in prompts, such as Europe/Berlin. Default: UTC."
        ),
        store_option,
        click.option(
            "--cache-prices",
            callback=_pair,
            metavar="READ,WRITE",
            help="As multiples of the input price, such as 0.1,1.25. Default: the model's.",
        ),
        click.option(
            "--budget",
            type=BudgetType(),
            default="auto",
            show_default=True,
            help="The most that a prompt may take. auto evicts whenever that lowers the bill, and window only when the "
            "model's window is full.",
        ),
    ):
        command = option(command)
    return command


@contextmanager
def conversations_in(
    store: str | None, no_embeddings: bool, user_memory: bool, **options: Any
) -> Iterator[Conversations]:
    with Pager(store, embedder=None if no_embeddings else "default") as pager:
        conversations = Conversations(pager, options | {"memory": "user"} if user_memory else options)
        conversations.prepare()
        yield conversations


@click.command("proxy")
@click.option("--upstream", required=True, metavar="URL", help="The provider, such as https://api.anthropic.com.")
@paging_options
@click.option("--host", default="127.0.0.1", show_default=True, help="Any address but loopback needs --token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8787, show_default=True, help="0 takes a free port.")
@click.option("--token", envvar="CTXPAGER_TOKEN", show_envvar=True, help="A secret that every request must carry.")
@click.option("--tenant", metavar="NAME", help="Treat all credentials as one owner, for logins whose tokens rotate.")
def proxy(
    upstream: str,
    shadow: bool,
    no_tools: bool,
    host: str,
    port: int,
    token: str | None,
    tenant: str | None,
    **paging: Any,
) -> None:
    """Page the requests of any program that takes a base URL."""
    require("pager.serve.proxy.app", "proxy")
    from pager.serve.proxy.admission import Upstream
    from pager.serve.proxy.app import Proxy
    from pager.serve.proxy.server import serving

    provider = Upstream(upstream)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with conversations_in(**paging) as conversations:
        server = Proxy(conversations, provider, token, tenant, shadow, tools=not no_tools)
        with serving(server, host, port) as url, suppress(KeyboardInterrupt):
            click.echo(f"Listening on {url}, for {provider.origin}")
            threading.Event().wait()
        click.echo("\n".join(summary(conversations.services.totals, shadow=shadow)))
