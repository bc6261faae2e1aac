"""Running a proxy on a port, in a thread of its own."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Protocol

from aiohttp import web

from pager.errors import PagerError
from pager.serve.proxy.admission import is_loopback

_GRACE_SECONDS = 2  # for requests under way at shutdown


class Handler(Protocol):
    @property
    def token(self) -> str | None: ...

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse: ...

    async def close(self) -> None: ...


@contextmanager
def serving(proxy: Handler, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Serve until the block ends. Gives the proxy's URL."""
    if not is_loopback(host) and not proxy.token:
        raise PagerError(f"listening on {host or 'every address'} needs a token: set --token or CTXPAGER_TOKEN")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise PagerError(f"cannot listen on {host}, port {port}: {error.strerror or error}") from error
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    stop: Future[None] = Future()
    thread = threading.Thread(target=lambda: asyncio.run(_serve(proxy, listener, stop)), name="ctxpager proxy")
    thread.start()
    try:
        yield url
    finally:
        stop.set_result(None)
        thread.join()


async def _serve(proxy: Handler, listener: socket.socket, stop: Future[None]) -> None:
    # No access log: an address may hold a token or a key.
    server = web.Server(
        proxy.handle, handler_cancellation=True, auto_decompress=False, access_log=None, read_bufsize=2**22
    )
    runner = web.ServerRunner(server, shutdown_timeout=_GRACE_SECONDS)
    await runner.setup()
    try:
        await web.SockSite(runner, listener, backlog=1024).start()
        await asyncio.wrap_future(stop)
    finally:
        await runner.cleanup()
        await proxy.close()
