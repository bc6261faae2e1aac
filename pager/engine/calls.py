"""Calling a user's function, sync or async, without ever being stuck in it."""

import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from pager import threads
from pager.errors import PagerError
from pager.quoting import one_line
from pager.redaction import Redactor
from pager_retrieval.calls import Call

if TYPE_CHECKING:
    import asyncio  # elsewhere on use: it is slow to import

Model = Callable[[str], str | Awaitable[str]]

_POLL_SECONDS = 0.05  # how soon a waiting thread notices that the pager is closed


class CallFailed(PagerError):
    """The function raised, timed out or gave nothing usable."""


class Calls:
    def __init__(self) -> None:
        self.callers_loop: asyncio.AbstractEventLoop | None = None  # an async client may be bound to it
        self._own_loop: tuple[int, asyncio.AbstractEventLoop] | None = None  # with the process that runs it
        self._closed = False
        self._lock = threads.Lock()

    def start(self, function: Callable[..., Any], *arguments: Any, timeout: float) -> Callable[[], Any]:
        """Begin a call, and return a function that waits for its result or raises CallFailed.

        A blocking function that overruns is left behind on its thread. A coroutine is cancelled.
        """
        call = Call(lambda: self._awaited(function(*arguments), timeout), "ctxpager-call")

        def wait() -> Any:
            while call.is_alive() and call.age < timeout and not self._closed:
                call.join(_POLL_SECONDS)
            if call.is_alive() or isinstance(error := call.error, TimeoutError):
                raise CallFailed(f"it gave no answer in {timeout:g} s")
            if error:  # a provider's error may repeat the key that it was sent
                raise CallFailed(f"it raised {type(error).__name__}: {one_line(Redactor().text(str(error)), 200)}")
            return call.result

        return wait

    def run(self, function: Callable[..., Any], *arguments: Any, timeout: float) -> Any:
        return self.start(function, *arguments, timeout=timeout)()

    def _awaited(self, result: Any, timeout: float) -> Any:
        if not inspect.isawaitable(result):
            return result
        import asyncio

        loop = self.callers_loop
        if not (loop and loop.is_running()):
            with self._lock:
                if not self._own_loop or self._own_loop[0] != os.getpid():
                    self._own_loop = os.getpid(), asyncio.new_event_loop()
                    threading.Thread(target=_serve, args=self._own_loop[1:], name="ctxpager-loop", daemon=True).start()
                loop = self._own_loop[1]
        return asyncio.run_coroutine_threadsafe(asyncio.wait_for(result, timeout), loop).result(timeout)

    def close(self) -> None:
        self._closed = True
        if self._own_loop and not self._own_loop[1].is_closed():
            self._own_loop[1].call_soon_threadsafe(self._own_loop[1].stop)


def _serve(loop: "asyncio.AbstractEventLoop") -> None:
    import asyncio

    with asyncio.Runner(loop_factory=lambda: loop) as runner:  # which cancels what is left
        runner.get_loop().run_forever()


def answer_text(answer: Any) -> str:
    """What a Model gave, if that is some text."""
    if not isinstance(answer, str) or not answer.strip():
        raise CallFailed(f"it returned {'blank text' if isinstance(answer, str) else type(answer).__name__}")
    return answer.strip()
