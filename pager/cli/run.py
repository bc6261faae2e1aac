"""`ctxpager run`"""

import logging
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from pager.checks import require
from pager.cli.proxy import conversations_in, paging_options
from pager.errors import PagerError

_WARNINGS_KEPT = 20


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--upstream", metavar="URL", help="The provider. Default: the one that the program would have used.")
@paging_options
@click.option("--tenant", metavar="NAME", default="local", show_default=True, help="The owner of the conversations.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    upstream: str | None, shadow: bool, no_tools: bool, tenant: str, command: tuple[str, ...], **paging: Any
) -> int:
    """Run COMMAND with its model requests paged: ctxpager run -- claude"""
    require("aiohttp", "proxy")
    from pager.integrations.savings import Savings
    from pager.serve.proxy import agents
    from pager.serve.proxy.admission import Upstream
    from pager.serve.proxy.app import Proxy
    from pager.serve.proxy.server import serving

    if (program := shutil.which(command[0])) is None:
        raise PagerError(f"cannot run {command[0]!r}: no such program")
    targets = {name: upstream or url for name, url in agents.upstreams(command, os.environ).items()}
    token = secrets.token_hex(16)  # other users of this machine can reach the port too
    savings = Savings()
    with ExitStack() as stack:
        stack.enter_context(_warnings_held())
        conversations = stack.enter_context(conversations_in(**paging))
        urls = {}
        for name, target in targets.items():  # a port each, so that no key can reach the other provider
            proxy = Proxy(conversations, Upstream(target), token, tenant, shadow, not no_tools, savings)
            version = "/v1" if name == "openai" and not urlsplit(target).path.strip("/") else ""
            urls[name] = stack.enter_context(serving(proxy)) + version
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ctxpager-")))
        status = _wait_for(*agents.point([program, *command[1:]], os.environ, urls, token, scratch))
    click.echo(f"ctxpager: {savings.summary(shadow=shadow)}", err=True)
    return status


def _wait_for(command: list[str], environment: dict[str, str]) -> int:
    """The program's exit status, as a shell gives it."""
    with subprocess.Popen(command, env=environment) as child, ExitStack() as restore:
        # The terminal sends Ctrl-C to the program too, where it often means "stop this turn".
        handlers = {signal.SIGINT: lambda *_: None, signal.SIGTERM: lambda *_: child.terminate()}
        for number, handler in handlers.items():
            restore.callback(signal.signal, number, signal.signal(number, handler))
        status = child.wait()
    return status if status >= 0 else 128 - status


class _Held(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.messages: Counter[str] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        self.messages[message if message in self.messages or len(self.messages) < _WARNINGS_KEPT else "others"] += 1


@contextmanager
def _warnings_held() -> Iterator[None]:
    """The program owns the terminal, so warnings wait until it ends."""
    root, held = logging.getLogger(), _Held()
    handlers, root.handlers = root.handlers, [held] if sys.stderr.isatty() else root.handlers
    try:
        yield
    finally:
        root.handlers = handlers
        for message, count in held.messages.items():
            click.echo(f"ctxpager: {message}{f' ({count} times)' if count > 1 else ''}", err=True)
