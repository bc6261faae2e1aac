"""Paging for the `openai` and `anthropic` clients, beneath the SDK, so that every way of calling them is covered."""

import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from types import ModuleType
from typing import Any, TypeVar

from pager.errors import PagerError
from pager.formats.http import wire_for
from pager.formats.http.codec import decode, encode
from pager.integrations.conversations import Caller, Conversations
from pager.integrations.exchange import Exchange
from pager.integrations.request import Request
from pager.integrations.steps import Head, Response, Start, drive, drive_async
from pager.integrations.unpaged import redacted
from pager.pager import Pager
from pager.redaction import Redactor

Client = TypeVar("Client")

# These put the model in the path or sign the body, which can then not be changed on its way out.
_UNSUPPORTED = ("Bedrock", "Vertex", "AnthropicAWS")


def wrap(pager: Pager, client: Client, session: str | None = None, *, tools: bool = True, **options: Any) -> Client:
    """A copy of `client` whose requests are paged. Without `session`, conversations are told apart by content."""
    sdk: Any = client
    inner = getattr(sdk, "_client", None)
    inner = getattr(getattr(inner, "_transport", None), "unpaged", inner)  # a second wrap replaces the first
    base = next((kind for kind in type(inner).__mro__ if kind.__module__.split(".")[0] in ("httpx", "httpx2")), None)
    if inner is None or base is None or not hasattr(sdk, "with_options"):
        raise PagerError(f"wrap takes an openai or anthropic client, not {type(client).__name__}")
    if any(word in type(client).__name__ for word in _UNSUPPORTED):
        raise PagerError(f"{type(client).__name__} cannot be wrapped; call session.fit() before each request instead")
    conversations = Conversations(pager, options)
    conversations.prepare(session)

    def exchange(request: Any, content: bytes) -> Exchange | None:
        wire = wire_for(request.method, request.url.path)
        if wire is None or (paged := Request.read(wire, content)) is None:
            return None
        return Exchange(conversations, Caller(session=session), paged, tools=tools)

    http = sys.modules[base.__module__.split(".")[0]]
    blocking = isinstance(inner, http.Client)
    outer = (http.Client if blocking else http.AsyncClient)(
        transport=(_Blocking if blocking else _Async)(http, inner, exchange, conversations.redactor),
        trust_env=False,  # the inner client has the proxies, the certificates and the hooks
        **{name: getattr(inner, name) for name in ("base_url", "headers", "params", "timeout", "follow_redirects")},
    )
    outer.cookies = inner.cookies.jar
    wrapped: Client = sdk.with_options(http_client=outer)
    return wrapped


class _Transport:
    """An httpx transport that sends through the SDK's own client. `http` is httpx or httpx2, as that client uses."""

    def __init__(
        self,
        http: ModuleType,
        unpaged: Any,
        exchange: Callable[[Any, bytes], Exchange | None],
        redactor: Redactor | None,
    ) -> None:
        self.unpaged = unpaged
        self._http = http
        self._exchange = exchange
        self._redactor = redactor

    def _redacted(self, request: Any) -> Any:
        """A request that is not paged, such as one whose history the provider holds."""
        wire = wire_for(request.method, request.url.path)
        if not (self._redactor and wire and (body := decode(request.content))):
            return request
        cleaned = redacted(body, wire, self._redactor)
        return request if cleaned is body else self._with_content(request, encode(cleaned))

    def _with_content(self, request: Any, content: bytes) -> Any:
        headers = [
            pair for pair in request.headers.raw if pair[0].lower() not in (b"content-length", b"transfer-encoding")
        ]
        return self._http.Request("POST", request.url, headers=headers, content=content, extensions=request.extensions)

    def _response(self, start: Start | bytes, stream: Callable[[], Any]) -> Any:
        assert isinstance(start, Start)
        headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in start.head.headers]
        body = stream() if start.content is None else self._http.ByteStream(start.content)
        return self._http.Response(start.head.status, headers=headers, stream=body)


def _head(response: Any) -> Head:
    return Head(response.status_code, [(k.decode("latin-1"), v.decode("latin-1")) for k, v in response.headers.raw])


class _Blocking(_Transport):
    def handle_request(self, request: Any) -> Any:
        paged = wire_for(request.method, request.url.path)
        if not paged or (exchange := self._exchange(request, request.read())) is None:
            return self.unpaged.send(self._redacted(request), stream=True, follow_redirects=False)

        @contextmanager
        def send(content: bytes) -> Iterator[Response[Iterator[bytes]]]:
            response = self.unpaged.send(self._with_content(request, content), stream=True, follow_redirects=False)
            try:
                yield Response(_head(response), response.iter_bytes())
            finally:
                response.close()

        output = drive(exchange.steps(), send)
        start = next(output)
        if isinstance(start, Start) and start.content is not None:
            output.close()
        return self._response(start, lambda: _with_base(_BlockingStream, self._http.SyncByteStream)(output))

    def close(self) -> None:
        self.unpaged.close()


class _Async(_Transport):
    async def handle_async_request(self, request: Any) -> Any:
        import anyio.to_thread  # which both SDKs depend on

        paged = wire_for(request.method, request.url.path)
        if not paged or (exchange := self._exchange(request, await request.aread())) is None:
            return await self.unpaged.send(self._redacted(request), stream=True, follow_redirects=False)

        @asynccontextmanager
        async def send(content: bytes) -> AsyncIterator[Response[AsyncIterator[bytes]]]:
            paged = self._with_content(request, content)
            response = await self.unpaged.send(paged, stream=True, follow_redirects=False)
            try:
                yield Response(_head(response), response.aiter_bytes())
            finally:
                await response.aclose()

        output = drive_async(exchange.steps(), send, anyio.to_thread.run_sync)
        start = await anext(output)
        if isinstance(start, Start) and start.content is not None:
            await output.aclose()
        return self._response(start, lambda: _with_base(_AsyncStream, self._http.AsyncByteStream)(output))

    async def aclose(self) -> None:
        await self.unpaged.aclose()


class _BlockingStream:
    def __init__(self, output: Generator[Any, None, None]) -> None:
        self._output = output

    def __iter__(self) -> Iterator[bytes]:
        return self._output

    def close(self) -> None:
        self._output.close()


class _AsyncStream:
    def __init__(self, output: AsyncGenerator[Any, None]) -> None:
        self._output = output

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._output

    async def aclose(self) -> None:
        await self._output.aclose()


@cache
def _with_base(stream: type, base: type) -> type:
    """httpx checks a stream's class, and which httpx that is shows only at run time."""
    return type(stream.__name__, (stream, base), {})
