"""Whether a call to LiteLLM is paged, and in which conversation."""

import threading
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from pager.errors import PagerError
from pager.formats import litellm as translation
from pager.formats.http.base import MALFORMED
from pager.integrations.conversations import Caller, Conversations
from pager.integrations.exchange import Exchange
from pager.integrations.litellm_call import UNDER_WAY, Call
from pager.integrations.request import Request
from pager.integrations.steps import Steps
from pager.pager import Pager

_NAME = "ctxpager_session"  # in a call's metadata


def is_exempt() -> bool:
    """Whether a call is part of a paged one, or is made by a function that ctxpager runs, such as a summariser."""
    return UNDER_WAY.get() or threading.current_thread().name.startswith("ctxpager-")


class CallPaging:
    def __init__(self, pager: Pager, session: str | None, tools: bool, options: Mapping[str, Any]) -> None:
        self._conversations, self._session, self._tools = Conversations(pager, options), session, tools
        self.unpaged = self._conversations.unpaged
        self._conversations.prepare(session)

    def completion(self, function: Callable[..., Any], /, *positional: Any, **named: Any) -> Any:
        if named.get("acompletion"):  # LiteLLM then returns a coroutine
            return self.acompletion(function, *positional, **named)
        if not (paged := self._paged(function, positional, named)):
            return function(*positional, **named)
        call, steps = paged
        return call.run(steps)

    async def acompletion(self, function: Callable[..., Any], /, *positional: Any, **named: Any) -> Any:
        if not (paged := self._paged(function, positional, named)):
            return await function(*positional, **named)
        call, steps = paged
        return await call.run_async(steps)

    def _paged(
        self, function: Callable[..., Any], positional: tuple[Any, ...], named: Mapping[str, Any]
    ) -> tuple[Call, Steps] | None:
        if is_exempt() or translation.tries_several_models(named):  # each has its own window and cache markers
            return None
        try:
            arguments = dict(zip(translation.parameters(function), positional, strict=False)) | dict(named)
            content = translation.request_content(arguments)
            request = Request(translation.WIRE, content)
            if url := translation.ollama_url(arguments, request.body):  # which can be asked for its window
                server = urlsplit(url)
                request = Request(translation.WIRE, content, server.hostname or "", None, server.path, server.port)
            else:
                request.host = translation.host(arguments, request.body)
            caller = self._caller(arguments)
        except (PagerError, *MALFORMED) as error:
            self.unpaged.warn(f"its arguments cannot be read ({type(error).__name__})", "check the model and messages")
            return None
        if not request.can_be_paged(self.unpaged):
            return None
        return Call(function, arguments, request.body), Exchange(
            self._conversations, caller, request, tools=self._tools
        ).steps()

    def _caller(self, arguments: translation.Arguments) -> Caller:
        name = (arguments.get("metadata") or {}).get(_NAME)
        return Caller(session=self._session) if name is None else Caller(names=(str(name),))
