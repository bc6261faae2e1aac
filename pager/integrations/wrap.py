"""Paging for the `openai` and `anthropic` clients, beneath the SDK, so that every way of calling them is covered."""

import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any, TypeVar

from pager.errors import PagerError
from pager.formats.http import Wire, wire_for
from pager.formats.http.codec import decode, encode
from pager.integrations.conversations import Caller, Conversations
from pager.integrations.exchange import Exchange
from pager.integrations.request import Request
from pager.integrations.steps import Head, Response, Start, drive, drive_async
from pager.pager import Pager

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
    if isinstance(options.get("memory"), str) and options.get("user") is None:
        raise PagerError('memory="user" needs an owner: give user= too')
    conversations = Conversations(pager, options)
    conversations.prepare(session)
    http = sys.modules[base.__module__.split(".")[0]]
    outer = (http.Client if isinstance(inner, http.Client) else http.AsyncClient)(
        transport=_Transport(http, inner, conversations, Caller(session=session), tools),
        trust_env=False,  # the inner client has the proxies, the certificates and the hooks
        **{name: getattr(inner, name) for name in ("base_url", "headers", "params", "timeout", "follow_redirects")},
    )
    outer.cookies = inner.cookies.jar
    wrapped: Client = sdk.with_options(http_client=outer)
    return wrapped


@dataclass(eq=False)
class _Transport:
    """An httpx transport, blocking or async, that sends through the SDK's own client."""

    http: ModuleType  # httpx or httpx2, as that client uses
    unpaged: Any
    conversations: Conversations
    caller: Caller
    tools: bool

    def handle_request(self, request: Any) -> Any:
        wire = wire_for(request.method, request.url.path)
        if not (paged := self._pageable(request, wire, request.read() if wire else b"")):
            return self._send(self._redacted(request, wire))

        @contextmanager
        def send(content: bytes) -> Iterator[Response[Iterator[bytes]]]:
            with closing(self._send(self._with_content(request, content))) as response:
                yield Response(_head(response), response.iter_bytes())

        output = drive(Exchange(self.conversations, self.caller, paged, tools=self.tools).steps(), send)
        start = next(output)
        assert isinstance(start, Start)
        if start.content is not None:
            output.close()
        return self._response(start, output)

    async def handle_async_request(self, request: Any) -> Any:
        import anyio.to_thread  # which both SDKs depend on

        wire = wire_for(request.method, request.url.path)
        if not (paged := self._pageable(request, wire, await request.aread() if wire else b"")):
            return await self._send(self._redacted(request, wire))

        @asynccontextmanager
        async def send(content: bytes) -> AsyncIterator[Response[AsyncIterator[bytes]]]:
            async with aclosing(await self._send(self._with_content(request, content))) as response:
                yield Response(_head(response), response.aiter_bytes())

        exchange = Exchange(self.conversations, self.caller, paged, tools=self.tools)
        output = drive_async(exchange.steps(), send, anyio.to_thread.run_sync)
        start = await anext(output)
        assert isinstance(start, Start)
        if start.content is not None:
            await output.aclose()
        return self._response(start, output)

    def close(self) -> None:
        self.unpaged.close()

    async def aclose(self) -> None:
        await self.unpaged.aclose()

    def _pageable(self, request: Any, wire: Wire | None, content: bytes) -> Request | None:
        if wire is None:
            self.conversations.unpaged.other_route(request.method, request.url.path)
            return None
        read = Request(wire, content, request.url.host, request.headers)
        return read if read.can_be_paged(self.conversations.unpaged) else None

    def _send(self, request: Any) -> Any:
        return self.unpaged.send(request, stream=True, follow_redirects=False)

    def _redacted(self, request: Any, wire: Wire | None) -> Any:
        """A request that is not paged, such as one whose history the provider holds."""
        if not (self.conversations.redactor and wire and (body := decode(request.content))):
            return request
        cleaned = wire.redacted(body, self.conversations.redactor)
        return request if cleaned is body else self._with_content(request, encode(cleaned))

    def _with_content(self, request: Any, content: bytes) -> Any:
        sizing = (b"content-length", b"transfer-encoding")
        headers = [(name, value) for name, value in request.headers.raw if name.lower() not in sizing]
        return self.http.Request("POST", request.url, headers=headers, content=content, extensions=request.extensions)

    def _response(self, start: Start, output: object) -> Any:
        headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in start.head.headers]
        body = _stream_class(self.http)(output) if start.content is None else self.http.ByteStream(start.content)
        return self.http.Response(start.head.status, headers=headers, stream=body)


def _head(response: Any) -> Head:
    headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in response.headers.raw]
    return Head(response.status_code, headers)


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
