"""The proxy's handling of one HTTP request."""

import asyncio
import logging
import urllib.request
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

import aiohttp
from aiohttp import web
from yarl import URL

from pager.formats.http import error_body, wire_for
from pager.integrations.conversations import Conversations
from pager.integrations.exchange import Exchange
from pager.integrations.request import Request
from pager.integrations.steps import BODY_HEADERS, GET_TIMEOUT, Fetched, Head, Response, Start, drive_async, is_signed
from pager.serve.proxy import admission, monitoring
from pager.serve.proxy.admission import Refusal, Target, Upstream
from pager.threads import lazy

Headers = list[tuple[str, str]]

_HOP_BY_HOP = frozenset({"connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer"})
_NOT_FORWARDED = _HOP_BY_HOP | {"expect", "host", "http2-settings", "transfer-encoding", "upgrade"}
_OWN_HEADERS = frozenset({admission.TOKEN_HEADER, admission.NAME_HEADER, admission.USER_HEADER})
_SIGNED = (
    "this request is signed with AWS credentials, and no signature survives a proxy; send a Bedrock API key as a "
    "bearer token (AWS_BEARER_TOKEN_BEDROCK), or page the client in its own process with pager.wrap"
)

log = logging.getLogger("ctxpager")


@dataclass
class Proxy:
    conversations: Conversations
    upstream: Upstream
    token: str | None = None
    tenant: str | None = None
    shadow: bool = False
    tools: bool = True

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """The server cancels this when the client leaves, which in turn hangs up on the upstream."""
        stream = web.StreamResponse()
        try:
            target = Target.parse(request.raw_path)
            admission.admit(request.headers, target, self.token)
            if target.path.startswith(monitoring.PREFIX):
                return await monitoring.answer(request.method, target.path, self.conversations.services, self.shadow)
            if request.headers.get("expect", "").lower() == "100-continue":
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            return await self._serve(request, target, stream)
        except Refusal as refusal:
            return refused(refusal)
        except (aiohttp.ClientError, OSError) as error:
            if request.transport is None or request.transport.is_closing():
                return stream
            # The error's own text may hold the URL, and so a key.
            cause = getattr(error, "strerror", None) or type(error).__name__
            log.warning("the connection to %s failed: %s", self.upstream.origin, cause)
            if not stream.prepared:
                return refused(Refusal(502, f"the connection to {self.upstream.origin} failed: {cause}"))
            request.transport.close()  # a stream that broke must not look finished
            return stream

    async def _serve(self, request: web.BaseRequest, target: Target, stream: web.StreamResponse) -> web.StreamResponse:
        wire, unpaged = wire_for(request.method, target.path, target.query), self.conversations.unpaged
        if wire is None:
            unpaged.other_route(request.method, target.path)
            return await self._forward(request, target, request.content if request.body_exists else None, stream)
        if is_signed(request.headers.items()):
            raise Refusal(400, _SIGNED)
        original = await _read(request)
        encoding = request.headers.get("content-encoding")
        content = await asyncio.to_thread(admission.decompress, original, encoding) if encoding else original
        if content is None:
            unpaged.warn("its body cannot be decompressed", "have the client send it plain, or with gzip or zstd")
            return await self._forward(request, target, original, stream)
        url = URL(self.upstream.url(target), encoded=True)
        paged = Request(wire, content, url.host or "", request.headers, url.raw_path, url.port)
        if not paged.can_be_paged(unpaged):
            return await self._forward(request, target, original, stream)
        caller = admission.identify(request.headers, target, self.tenant)
        exchange = Exchange(self.conversations, caller, paged, tools=self.tools)
        if self.shadow:
            await asyncio.to_thread(exchange.shadow)
            return await self._forward(request, target, original, stream)
        headers = _forwardable(request.headers.items(), _OWN_HEADERS | BODY_HEADERS | {"accept-encoding"})
        headers.append(("Accept-Encoding", "gzip"))  # the reply is read here
        send = partial(self._request, "POST", target, headers, decompress=True)
        get = partial(self._get, url, headers)
        async with aclosing(drive_async(exchange.steps(), send, asyncio.to_thread, get)) as output:
            async for item in output:
                if not isinstance(item, Start):
                    await stream.write(item)
                elif item.content is None:
                    await _begin(stream, request, item.head)
                else:
                    return web.Response(status=item.head.status, headers=item.head.headers, body=item.content)
        return stream

    async def _forward(
        self, request: web.BaseRequest, target: Target, content: object, stream: web.StreamResponse
    ) -> web.StreamResponse:
        headers = _forwardable(request.headers.items(), _OWN_HEADERS)
        async with self._request(request.method, target, headers, content, decompress=False) as response:
            await _begin(stream, request, response.head)
            async for chunk in response.chunks:
                await stream.write(chunk)
        return stream

    @asynccontextmanager
    async def _request(
        self, method: str, target: Target, headers: Headers, content: object, *, decompress: bool
    ) -> AsyncIterator[Response[AsyncIterator[bytes]]]:
        url = URL(self.upstream.url(target), encoded=True)
        async with self._client.request(
            method, url, headers=headers, data=content, allow_redirects=False, auto_decompress=decompress
        ) as response:
            yield Response(Head(response.status, _forwardable(response.headers.items())), response.content.iter_any())

    async def _get(self, beside: URL, headers: Headers, path: str) -> Fetched:
        url, timeout = beside.with_path(path, encoded=True), aiohttp.ClientTimeout(GET_TIMEOUT)
        with suppress(aiohttp.ClientError, OSError):
            async with self._client.get(url, headers=headers, allow_redirects=False, timeout=timeout) as response:
                return response.status, await response.read()
        return None

    @lazy
    def _client(self) -> aiohttp.ClientSession:
        origin = URL(self.upstream.origin)
        direct = admission.is_loopback(origin.host or "") or urllib.request.proxy_bypass(origin.host or "")
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            proxy=None if direct else urllib.request.getproxies().get(origin.scheme),
            cookie_jar=aiohttp.DummyCookieJar(),  # one client's cookies are not for the next
            timeout=aiohttp.ClientTimeout(sock_connect=30),  # how long a reply may take is the client's choice
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )

    async def close(self) -> None:
        await self._client.close()


async def _read(request: web.BaseRequest) -> bytes:
    if (request.content_length or 0) > admission.REQUEST_BYTES:
        raise admission.too_large()
    content = bytearray()
    async for chunk in request.content.iter_any():
        content += chunk
        if len(content) > admission.REQUEST_BYTES:
            raise admission.too_large()
    return bytes(content)


async def _begin(stream: web.StreamResponse, request: web.BaseRequest, head: Head) -> None:
    stream.set_status(head.status)
    stream.headers.extend(head.headers)
    await stream.prepare(request)


def _forwardable(headers: Iterable[tuple[str, str]], without: frozenset[str] = frozenset()) -> Headers:
    """All but the headers that concern one hop (P1)."""
    pairs = list(headers)
    named = {word.strip().lower() for name, value in pairs if name.lower() == "connection" for word in value.split(",")}
    dropped = _NOT_FORWARDED | without | named
    return [(name, value) for name, value in pairs if name.lower() not in dropped]


def refused(refusal: Refusal) -> web.Response:
    body = error_body(refusal.status, f"ctxpager: {refusal}")
    response = web.Response(status=refusal.status, body=body, content_type="application/json")
    response.force_close()  # the request's body may be unread
    return response
