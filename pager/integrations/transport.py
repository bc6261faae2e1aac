"""Paging beneath a client that sends with httpx."""

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from types import ModuleType
from typing import Any

from pager.formats.http import Wire, wire_for
from pager.integrations.exchange import Paging
from pager.integrations.request import Request
from pager.integrations.steps import (
    GET_TIMEOUT,
    Fetched,
    Head,
    Response,
    Start,
    drive,
    drive_async,
    is_signed,
    unsigned,
)


def paging_client(inner: Any, paging: Paging, sign: Callable[[Any], Any] | None = None) -> Any:
    """An httpx client, blocking or async as `inner` is, that pages what it sends through `inner`."""
    inner = getattr(inner._transport, "unpaged", inner)  # a second wrap replaces the first
    packages = (kind.__module__.split(".")[0] for kind in type(inner).__mro__)
    http = sys.modules[next(name for name in packages if name in ("httpx", "httpx2"))]
    outer = (http.Client if isinstance(inner, http.Client) else http.AsyncClient)(
        transport=_Transport(http, inner, paging, sign),
        trust_env=False,  # the inner client has the proxies, the certificates and the hooks
        **{name: getattr(inner, name) for name in ("base_url", "headers", "params", "timeout", "follow_redirects")},
    )
    outer.cookies = inner.cookies.jar
    return outer


@dataclass(eq=False)
class _Transport:
    """An httpx transport, blocking or async, that sends through the SDK's own client."""

    http: ModuleType  # httpx or httpx2, as that client uses
    unpaged: Any
    paging: Paging
    sign: Callable[[Any], Any] | None  # a request for AWS, whose signature covers the body (BR16)

    def handle_request(self, request: Any) -> Any:
        def post(content: bytes) -> Any:
            changed = self._with_content(request, content)
            if self.sign and is_signed(request.headers.items()):
                self.sign(changed)
            return self._send(changed)

        @contextmanager
        def send(content: bytes) -> Iterator[Response[Iterator[bytes]]]:
            with closing(post(content)) as response:
                yield Response(_head(response), response.iter_bytes())

        if not (wire := self._wire(request)):
            return self._send(request)
        read = _read(wire, request, request.read())
        if not read.can_be_paged(self.paging.conversations.unpaged):
            return post(self.paging.redacted(read))
        output = drive(self.paging.exchange(read).steps(), send, partial(self._get, request))
        start = next(output)
        assert isinstance(start, Start)
        if start.content is not None:
            output.close()
        return self._response(start, output)

    async def handle_async_request(self, request: Any) -> Any:
        import anyio.to_thread  # which httpx depends on

        async def post(content: bytes) -> Any:
            changed = self._with_content(request, content)
            if self.sign and is_signed(request.headers.items()):
                await self.sign(changed)
            return await self._send(changed)

        @asynccontextmanager
        async def send(content: bytes) -> AsyncIterator[Response[AsyncIterator[bytes]]]:
            async with aclosing(await post(content)) as response:
                yield Response(_head(response), response.aiter_bytes())

        if not (wire := self._wire(request)):
            return await self._send(request)
        read = _read(wire, request, await request.aread())
        if not read.can_be_paged(self.paging.conversations.unpaged):
            return await post(self.paging.redacted(read))
        steps = self.paging.exchange(read).steps()
        output = drive_async(steps, send, anyio.to_thread.run_sync, partial(self._get_async, request))
        start = await anext(output)
        assert isinstance(start, Start)
        if start.content is not None:
            await output.aclose()
        return self._response(start, output)

    def close(self) -> None:
        self.unpaged.close()

    async def aclose(self) -> None:
        await self.unpaged.aclose()

    def _wire(self, request: Any) -> Wire | None:
        if not (wire := wire_for(request.method, request.url.path, request.url.query.decode())):
            self.paging.conversations.unpaged.other_route(request.method, request.url.path)
        return wire

    def _send(self, request: Any) -> Any:
        return self.unpaged.send(request, stream=True, follow_redirects=False)

    def _get(self, request: Any, path: str) -> Fetched:
        with suppress(self.http.HTTPError):
            response = self.unpaged.send(self._beside(request, path), follow_redirects=False)
            return response.status_code, response.content
        return None

    async def _get_async(self, request: Any, path: str) -> Fetched:
        with suppress(self.http.HTTPError):
            response = await self.unpaged.send(self._beside(request, path), follow_redirects=False)
            return response.status_code, response.content
        return None

    def _beside(self, request: Any, path: str) -> Any:
        timeout = {"timeout": self.http.Timeout(GET_TIMEOUT).as_dict()}
        return self.http.Request("GET", request.url.copy_with(path=path), headers=_headers(request), extensions=timeout)

    def _with_content(self, request: Any, content: bytes) -> Any:
        headers = _headers(request)
        return self.http.Request("POST", request.url, headers=headers, content=content, extensions=request.extensions)

    def _response(self, start: Start, output: object) -> Any:
        body = _stream_class(self.http)(output) if start.content is None else self.http.ByteStream(start.content)
        return self.http.Response(start.head.status, headers=_encoded(start.head.headers), stream=body)


def _read(wire: Wire, request: Any, content: bytes) -> Request:
    return Request(wire, content, request.url.host, request.headers, request.url.path, request.url.port)


def _headers(request: Any) -> list[tuple[bytes, bytes]]:
    return _encoded(unsigned(_decoded(request)))


def _decoded(message: Any) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in message.headers.raw]


def _encoded(headers: list[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def _head(response: Any) -> Head:
    return Head(response.status_code, _decoded(response))


@dataclass
class _Stream:
    output: Any  # a generator, blocking or async as the client is

    def __iter__(self) -> Any:
        return self.output

    __aiter__ = __iter__

    def close(self) -> None:
        self.output.close()

    async def aclose(self) -> None:
        await self.output.aclose()


@cache
def _stream_class(http: ModuleType) -> type:
    """httpx checks a stream's class, and which httpx that is shows only at run time."""
    return type("Stream", (_Stream, http.SyncByteStream, http.AsyncByteStream), {})
