"""One port of `ctxpager run`, which finds each request's upstream and hands it to a proxy for that upstream."""

import asyncio
import threading
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, field

from aiohttp import web
from yarl import URL

from pager.errors import PagerError
from pager.formats.http import wire_for
from pager.serve.proxy.admission import Refusal, Target, Upstream, admit
from pager.serve.proxy.app import Proxy, refused

Headers = MutableMapping[str, str]


class BaseURL(Upstream):
    """A program's own base URL. Paths are added to it just as the program adds them, whatever version it names."""

    def url(self, target: Target) -> str:
        return self.origin + self._path + (f"{target.path}?{target.query}" if target.query else target.path)


@dataclass(frozen=True)
class Route:
    """Both functions may change the headers that they are given."""

    # Takes the headers and path of an admitted request, and may block. Each object that it gives keeps a proxy.
    choose: Callable[[Headers, str], Upstream]
    unpack: Callable[[Headers], None] = lambda headers: None  # puts the token where `admit` looks for it
    prefix: str = ""  # a start of the path that is there only for the program to see

    @classmethod
    def to(cls, upstream: Upstream) -> "Route":
        return cls(lambda headers, path: upstream)


@dataclass
class Router:
    route: Route
    token: str
    proxy_for: Callable[[Upstream], Proxy]
    reached: threading.Event  # set by the first request for a model's reply
    _proxies: dict[Upstream, Proxy] = field(default_factory=dict)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        headers, path = request.headers.copy(), request.raw_path.removeprefix(self.route.prefix) or "/"
        try:
            self.route.unpack(headers)
            target = Target.parse(path)
            admit(headers, target, self.token)
            upstream = await asyncio.to_thread(self.route.choose, headers, target.path)
        except (Refusal, PagerError) as error:
            return refused(error if isinstance(error, Refusal) else Refusal(400, str(error)))
        if wire_for(request.method, target.path):
            self.reached.set()
        if upstream not in self._proxies:
            self._proxies[upstream] = self.proxy_for(upstream)
        return await self._proxies[upstream].handle(request.clone(rel_url=URL(path, encoded=True), headers=headers))

    async def close(self) -> None:
        for proxy in self._proxies.values():
            await proxy.close()
