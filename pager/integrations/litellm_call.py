"""One call to LiteLLM as an exchange, for which LiteLLM's own function stands where the provider would."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import urljoin

import httpx
from litellm.litellm_core_utils.streaming_handler import CustomStreamWrapper

from pager.formats import litellm as translation
from pager.formats.http.codec import Json
from pager.integrations.steps import GET_TIMEOUT, Fetched, Head, Response, Start, Steps, drive, drive_async

# LiteLLM calls itself, as for a retry, and what it passes on is paged already.
UNDER_WAY: ContextVar[bool] = ContextVar("ctxpager_litellm", default=False)

_IDENTITY = ("litellm_logging_obj", "litellm_call_id")
_WHOLE = Head(200, [("content-type", "application/json")])
_STREAMED = Head(200, [("content-type", "text/event-stream")])


@contextmanager
def _under_way() -> Iterator[None]:
    token = UNDER_WAY.set(True)
    try:
        yield
    finally:
        UNDER_WAY.reset(token)


class Call:
    def __init__(self, function: Callable[..., Any], arguments: translation.Arguments, request: Json) -> None:
        self._function, self._arguments, self._request = function, arguments, request
        self._chunks = translation.Chunks()
        self._error: Exception | None = None  # the latest, which the caller gets if the exchange has no remedy
        self.reply: Any = None  # LiteLLM's, in the latest round

    def run(self, steps: Steps) -> Any:
        output = drive(steps, self._send, self._get)
        start = next(output)
        assert isinstance(start, Start)
        if start.content is None:
            return _Stream(self, output)
        output.close()
        return self._whole(start.head, start.content)

    async def run_async(self, steps: Steps) -> Any:
        output = drive_async(
            steps, self._send_async, asyncio.to_thread, lambda path: asyncio.to_thread(self._get, path)
        )
        start = await anext(output)
        assert isinstance(start, Start)
        if start.content is None:
            return _AsyncStream(self, output)
        await output.aclose()
        return self._whole(start.head, start.content)

    def _whole(self, head: Head, content: bytes) -> Any:
        return translation.reply_for(content, self.reply) if head.status == 200 else self.shown(None)

    def chunks(self, events: bytes) -> list[Any]:
        return self._chunks.back(events)

    def shown(self, chunk: Any) -> Any:
        if chunk is None:
            assert self._error
            raise self._error
        return chunk

    @contextmanager
    def _send(self, content: bytes) -> Iterator[Response[Iterator[bytes]]]:
        with ExitStack() as upstream:
            try:
                with _under_way():
                    self.reply = self._function(**self._round(content))
                if self._streams:
                    upstream.callback(getattr(self.reply, "close", lambda: None))  # older releases cannot hang up
                    self.reply.fetch_sync_stream()  # some providers are not asked until then, and may yet refuse
            except Exception as error:
                response: Response[Iterator[bytes]] = Response(_refusal(error), iter([self._failure(error)]))
            else:
                events = self._events(self.reply) if self._streams else iter([translation.reply_content(self.reply)])
                response = Response(_STREAMED if self._streams else _WHOLE, events)
            yield response

    @asynccontextmanager
    async def _send_async(self, content: bytes) -> AsyncIterator[Response[AsyncIterator[bytes]]]:
        async with AsyncExitStack() as upstream:
            try:
                with _under_way():
                    self.reply = await self._function(**self._round(content))
                if self._streams:
                    upstream.push_async_callback(getattr(self.reply, "aclose", lambda: asyncio.sleep(0)))
                    await self.reply.fetch_stream()
            except Exception as error:
                response = Response(_refusal(error), _once(self._failure(error)))
            else:
                reply = self.reply
                events = self._events_async(reply) if self._streams else _once(translation.reply_content(reply))
                response = Response(_STREAMED if self._streams else _WHOLE, events)
            yield response

    def _get(self, path: str) -> Fetched:
        url = urljoin(translation.ollama_url(self._arguments, self._request) or "", path)
        with suppress(httpx.HTTPError, httpx.InvalidURL):
            response = httpx.get(url, timeout=GET_TIMEOUT)
            return response.status_code, response.content
        return None

    def _round(self, content: bytes) -> Json:
        arguments = translation.arguments_for(content, self._request, self._arguments)
        # LiteLLM reports a call to its callbacks once, so a further round must be a call of its own to be billed.
        self._arguments = {name: value for name, value in self._arguments.items() if name not in _IDENTITY}
        return arguments

    @property
    def _streams(self) -> bool:
        return isinstance(self.reply, CustomStreamWrapper)

    def _failure(self, error: Exception) -> bytes:
        self._error = error
        return translation.error_content(error)

    def _events(self, stream: Any) -> Iterator[bytes]:
        try:
            for chunk in stream:
                yield self._chunks.event(chunk)
        except Exception as error:
            yield b"data: %s\n\n" % self._failure(error)
        else:
            yield translation.END

    async def _events_async(self, stream: Any) -> AsyncIterator[bytes]:
        try:
            async for chunk in stream:
                yield self._chunks.event(chunk)
        except Exception as error:
            yield b"data: %s\n\n" % self._failure(error)
        else:
            yield translation.END


def _refusal(error: Exception) -> Head:
    status = getattr(error, "status_code", None)
    return Head(status if isinstance(status, int) and status >= 400 else 500, _WHOLE.headers)


async def _once(content: bytes) -> AsyncIterator[bytes]:
    yield content


class _Relayed(CustomStreamWrapper):
    """The rounds as one stream. It has LiteLLM's class, which the Router checks, and the latest round's attributes."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._waiting: deque[Any] = deque()
        self.chunks = []

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_call").reply, name)

    def _take(self) -> Any:
        self.chunks.append(chunk := self._call.shown(self._waiting.popleft()))
        return chunk


class _Stream(_Relayed):
    def __init__(self, call: Call, output: Generator[Any, None, None]) -> None:
        super().__init__(call)
        self._output = output

    def __next__(self) -> Any:
        while not self._waiting:
            self._waiting += self._call.chunks(next(self._output))
        return self._take()

    async def __anext__(self) -> Any:
        """LiteLLM lets `async for` read a blocking call's stream."""
        if (chunk := await asyncio.to_thread(next, self, None)) is None:
            raise StopAsyncIteration
        return chunk

    def close(self) -> None:
        self._waiting.clear()
        self._output.close()

    async def aclose(self) -> None:
        self.close()


class _AsyncStream(_Relayed):
    def __init__(self, call: Call, output: AsyncGenerator[Any, None]) -> None:
        super().__init__(call)
        self._output = output

    def __next__(self) -> Any:
        raise TypeError("read the stream of acompletion with 'async for'")

    async def __anext__(self) -> Any:
        while not self._waiting:
            self._waiting += self._call.chunks(await anext(self._output))
        return self._take()

    def close(self) -> None:
        self._call.reply.close()

    async def aclose(self) -> None:
        self._waiting.clear()
        await self._output.aclose()
