"""The steps that an exchange asks for, and the two loops that carry them out: blocking and async."""

from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Generator,
    Iterable,
    Iterator,
)
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack, ExitStack
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Chunks = TypeVar("Chunks")

GET_TIMEOUT = 5  # seconds

# Headers that describe the upstream's bytes, which the client does not get as they are.
BODY_HEADERS = frozenset({"content-encoding", "content-length", "transfer-encoding"})
_SIGNATURE = "AWS4-"  # starts the Authorization of a request whose signature covers its body
_SIGNED_HEADERS = frozenset({"authorization", "x-amz-date", "x-amz-security-token", "x-amz-content-sha256"})


def is_signed(headers: Iterable[tuple[str, str]]) -> bool:
    return any(name.lower() == "authorization" and value.startswith(_SIGNATURE) for name, value in headers)


def unsigned(headers: Collection[tuple[str, str]]) -> list[tuple[str, str]]:
    """A request's headers less those that hold only for its own body."""
    stale = {"content-length", "transfer-encoding", *(_SIGNED_HEADERS if is_signed(headers) else ())}
    return [(name, value) for name, value in headers if name.lower() not in stale]


@dataclass(frozen=True, slots=True)
class Head:
    status: int
    headers: list[tuple[str, str]]

    @property
    def content_type(self) -> str:
        return next((value.lower() for name, value in self.headers if name.lower() == "content-type"), "")


@dataclass(frozen=True, slots=True)
class Response(Generic[Chunks]):
    head: Head
    chunks: Chunks  # decompressed


@dataclass(frozen=True, slots=True)
class Send:
    """Post this to the upstream, leaving any earlier response. Answered with the response's `Head`."""

    content: bytes


@dataclass(frozen=True, slots=True)
class Get:
    """Fetch this path from the upstream. Answered with the status and the content, or None if that cannot be done."""

    path: str


@dataclass(frozen=True, slots=True)
class Read:
    """Answered with the response's next chunk, or None at its end."""


@dataclass(frozen=True, slots=True)
class Work:
    """Call this, where it may block on the store. Answered with its result."""

    function: Callable[[], object]


@dataclass(frozen=True, slots=True)
class Start:
    """The client's response begins: with its whole content, or else as a stream of the bytes that follow."""

    head: Head
    content: bytes | None = None


Fetched = tuple[int, bytes] | None
Steps = Generator[Send | Get | Read | Work | Start | bytes, Any, None]


def drive(
    steps: Steps,
    send: Callable[[bytes], AbstractContextManager[Response[Iterator[bytes]]]],
    get: Callable[[str], Fetched] | None = None,
) -> Generator[Start | bytes, None, None]:
    """Yields the client's response. Closing the generator hangs up on the upstream."""
    answer: object = None
    with ExitStack() as upstream:
        while (step := _advance(steps, answer)) is not None:
            if isinstance(step, Send):
                upstream.close()
                response = upstream.enter_context(send(step.content))
                answer = response.head
            elif isinstance(step, Get):
                answer = get(step.path) if get else None
            elif isinstance(step, Read):
                answer = next(response.chunks, None)
            elif isinstance(step, Work):
                answer = step.function()
            elif step:
                yield step


async def drive_async(
    steps: Steps,
    send: Callable[[bytes], AbstractAsyncContextManager[Response[AsyncIterator[bytes]]]],
    in_thread: Callable[[Callable[[], object]], Awaitable[object]],
    get: Callable[[str], Awaitable[Fetched]] | None = None,
) -> AsyncGenerator[Start | bytes, None]:
    answer: object = None
    async with AsyncExitStack() as upstream:
        while (step := _advance(steps, answer)) is not None:
            if isinstance(step, Send):
                await upstream.aclose()
                response = await upstream.enter_async_context(send(step.content))
                answer = response.head
            elif isinstance(step, Get):
                answer = await get(step.path) if get else None
            elif isinstance(step, Read):
                answer = await anext(response.chunks, None)
            elif isinstance(step, Work):
                answer = await in_thread(step.function)
            elif step:
                yield step


def _advance(steps: Steps, answer: object) -> Send | Get | Read | Work | Start | bytes | None:
    try:
        return steps.send(answer)
    except StopIteration:
        return None
