"""Calling a user's function, sync or async, without ever being stuck in it."""

import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from pager import threads
from pager.errors import PagerError
from pager.quoting import one_line
from pager.redaction import Redactor
from pager_retrieval.calls import Call

if TYPE_CHECKING:
    import asyncio  # elsewhere on use: it is slow to import

Model = Callable[[str], str | Awaitable[str]]


class CallFailed(PagerError):
    """The function raised, timed out or gave nothing usable."""


class Calls:
    def __init__(self) -> None:
        self.callers_loop: asyncio.AbstractEventLoop | None = None  # an async client may be bound to it
        self._own_loop: tuple[int, asyncio.AbstractEventLoop] | None = None  # with the process that runs it
        self._closed: Future[Any] = Future()
        self._lock = threads.Lock()

    def run(self, function: Callable[..., Any], *arguments: Any, timeout: float) -> Any:
        """A blocking function that overruns is left behind on its thread. A coroutine is cancelled."""
        outcome: Future[Any] = Future()

        def call() -> None:
            try:
                result = function(*arguments)
                if inspect.isawaitable(result):
                    result = self._awaited(result, timeout)
                outcome.set_result(result)
            except BaseException as error:
                outcome.set_exception(error)

        Call(call, "ctxpager-call")
        wait([outcome, self._closed], timeout, FIRST_COMPLETED)
        if not outcome.done() or isinstance(error := outcome.exception(), TimeoutError):
            raise CallFailed(f"it gave no answer in {timeout:g} s")
        if error:
            raise CallFailed(f"it raised {type(error).__name__}: {one_line(_redactor().text(str(error)), 200)}")
        return outcome.result()

    def text(self, model: Model, prompt: str, timeout: float) -> str:
        answer = self.run(model, prompt, timeout=timeout)
        if not isinstance(answer, str) or not answer.strip():
            raise CallFailed(f"it returned {'blank text' if isinstance(answer, str) else type(answer).__name__}")
        return answer.strip()

    def _awaited(self, result: Awaitable[Any], timeout: float) -> Any:
        import asyncio

        return asyncio.run_coroutine_threadsafe(asyncio.wait_for(result, timeout), self._loop()).result(timeout)

    def _loop(self) -> "asyncio.AbstractEventLoop":
        import asyncio

        if self.callers_loop and self.callers_loop.is_running():
            return self.callers_loop
        with self._lock:
            if not self._own_loop or self._own_loop[0] != os.getpid():
                self._own_loop = os.getpid(), asyncio.new_event_loop()
                threading.Thread(target=_serve, args=self._own_loop[1:], name="ctxpager-loop", daemon=True).start()
            return self._own_loop[1]

    def close(self) -> None:
        with suppress(InvalidStateError):
            self._closed.set_result(None)
        if self._own_loop and not self._own_loop[1].is_closed():
            self._own_loop[1].call_soon_threadsafe(self._own_loop[1].stop)


def _serve(loop: "asyncio.AbstractEventLoop") -> None:
    import asyncio

    with asyncio.Runner(loop_factory=lambda: loop) as runner:  # which cancels what is left
        runner.get_loop().run_forever()


@cache
def _redactor() -> Redactor:
    """A provider's error may repeat the key that it was sent."""
    return Redactor()


def checked_function(name: str, function: Any) -> None:
    if not callable(function):
        raise PagerError(f"{name} must be a function from text to text, not {type(function).__name__}")
