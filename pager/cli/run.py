"""`ctxpager run`"""

import logging
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from pager.checks import require
from pager.cli.proxy import conversations_in, paging_options
from pager.errors import PagerError
from pager.report.stats import summary

_WARNINGS_KEPT = 20
_PATIENCE_SECONDS = 30  # for the first request
_READING_SECONDS = 3  # for a warning that the program may be about to draw over


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--upstream", metavar="URL", help="The provider. Default: the one that the program would have used.")
@paging_options
@click.option("--tenant", metavar="NAME", default="local", show_default=True, help="The owner of the conversations.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    upstream: str | None, shadow: bool, no_tools: bool, tenant: str, command: tuple[str, ...], **paging: Any
) -> int:
    """Run COMMAND with its model requests paged: ctxpager run -- claude"""
    require("pager.serve.proxy.app", "proxy")
    from pager.serve.proxy import agents
    from pager.serve.proxy.admission import Upstream
    from pager.serve.proxy.app import Proxy
    from pager.serve.proxy.routing import Route, Router
    from pager.serve.proxy.server import serving

    if (program := shutil.which(command[0])) is None:
        raise PagerError(f"cannot run {command[0]!r}: no such program")
    if upstream:
        Upstream(upstream)  # a mistake in it is reported before anything starts
    token = secrets.token_hex(16)  # other users of this machine can reach the port too
    reached = threading.Event()
    with ExitStack() as stack:
        stack.enter_context(_warnings_held())
        conversations = stack.enter_context(conversations_in(**paging))

        def proxy_for(provider: Upstream) -> Proxy:
            return Proxy(conversations, provider, token, tenant, shadow, not no_tools)

        def listen(route: Route) -> str:
            return stack.enter_context(serving(Router(route, token, proxy_for, reached)))

        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ctxpager-")))
        launch = agents.point(agents.Start(program, command[1:], dict(os.environ), upstream, token, scratch, listen))
        os.environ.update(launch.network)
        if launch.bypass:
            _say(f"Requests will not be paged. {launch.bypass}")
            time.sleep(_READING_SECONDS if sys.stderr.isatty() else 0)
        else:
            stack.enter_context(_warning_unless(reached, f"No request has reached the proxy yet. {launch.remedy}"))
        status = _wait_for(launch.command, launch.environment)
    if reached.is_set():
        for line in summary(conversations.services.totals, shadow=shadow):
            _say(line)
    else:
        cause = launch.bypass or f"Either none was sent, or they went past the proxy. {launch.remedy}"
        _say(f"No request was paged. {cause}")
    return status


def _say(message: str) -> None:
    click.echo(f"ctxpager: {message}", err=True)


def _screen_taken() -> bool:
    """A program that draws on the terminal first stops it from reading by lines."""
    if not sys.stderr.isatty():
        return False
    if sys.platform == "win32":
        return True
    import termios

    try:
        return not termios.tcgetattr(sys.stderr)[3] & termios.ICANON
    except termios.error:  # the terminal has closed
        return True


@contextmanager
def _warning_unless(reached: threading.Event, message: str) -> Iterator[None]:
    def warn() -> None:
        if not reached.is_set() and not _screen_taken():
            _say(message)

    timer = threading.Timer(_PATIENCE_SECONDS, warn)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _wait_for(command: list[str], environment: dict[str, str]) -> int:
    """The program's exit status, as a shell gives it."""
    with subprocess.Popen(command, env=environment) as child, ExitStack() as restore:
        # The terminal sends Ctrl-C to the program too, where it often means "stop this turn".
        handlers = {signal.SIGINT: lambda *_: None, signal.SIGTERM: lambda *_: child.terminate()}
        if sys.platform != "win32":  # outlive a closed terminal, to remove the files of this run
            handlers[signal.SIGHUP] = lambda *_: child.send_signal(signal.SIGHUP)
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
        if not _screen_taken():
            _say(message)
            return
        self.messages[message if message in self.messages or len(self.messages) < _WARNINGS_KEPT else "others"] += 1


@contextmanager
def _warnings_held() -> Iterator[None]:
    """While the program draws on the terminal, warnings wait until it ends."""
    root, held = logging.getLogger(), _Held()
    handlers, root.handlers = root.handlers, [held] if sys.stderr.isatty() else root.handlers
    try:
        yield
    finally:
        root.handlers = handlers
        for message, count in held.messages.items():
            _say(f"{message}{f' ({count} times)' if count > 1 else ''}")
