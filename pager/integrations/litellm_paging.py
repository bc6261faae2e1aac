"""Whether a call to LiteLLM is paged, in which conversation, and within what budget."""

import logging
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

from pager.engine.options import Budget
from pager.errors import PagerError
from pager.formats import litellm as translation
from pager.formats.http.base import MALFORMED
from pager.formats.http.litellm import OLLAMA, provider
from pager.integrations.conversations import Caller, Conversations
from pager.integrations.exchange import Exchange
from pager.integrations.litellm_call import UNDER_WAY, Call
from pager.integrations.request import Request
from pager.integrations.steps import Steps, Work
from pager.integrations.unpaged import Unpaged
from pager.pager import Pager

_NAME = "ctxpager_session"  # in a call's metadata
_OLLAMA_WINDOW = 4_096  # the smallest that a server may choose by itself (OL5)

log = logging.getLogger("ctxpager")


def is_exempt() -> bool:
    """Whether a call is part of a paged one, or is made by a function that ctxpager runs, such as a summariser."""
    return UNDER_WAY.get() or threading.current_thread().name.startswith("ctxpager-")


class Paging:
    def __init__(self, pager: Pager, session: str | None, tools: bool, options: Mapping[str, Any]) -> None:
        self.unpaged = Unpaged()
        self._pager, self._session, self._tools, self._options = pager, session, tools, options
        self._budget: Budget = "window" if options.get("budget") is None else options["budget"]
        self._sessions_budget = self._budget
        self._told_of_window = False
        self._within = lru_cache(16)(self._conversations)
        self._within(self._budget).prepare(session)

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
            request = Request(translation.WIRE, translation.request_content(arguments))
            request.host = translation.host(arguments, request.body)
            budget, caller = self._budget_for(request, arguments), self._caller(arguments)
        except (PagerError, *MALFORMED) as error:
            self.unpaged.warn(f"its arguments cannot be read ({type(error).__name__})", "check the model and messages")
            return None
        if not request.can_be_paged(self.unpaged):
            return None
        return Call(function, arguments, request.body), self._steps(budget, caller, request)

    def _caller(self, arguments: translation.Arguments) -> Caller:
        name = (arguments.get("metadata") or {}).get(_NAME)
        return Caller(session=self._session) if name is None else Caller(names=(str(name),))

    def _budget_for(self, request: Request, arguments: translation.Arguments) -> Budget:
        """Ollama cuts a prompt that exceeds its window without a word, so no refusal would correct a guess (OL6)."""
        window = arguments.get("num_ctx")
        if not (isinstance(window, int) and window > 0):
            if isinstance(self._budget, int) or provider(request.body) not in OLLAMA:
                return self._budget
            if not self._told_of_window:
                log.warning("Ollama's window is taken to be %d tokens; give num_ctx or a budget", _OLLAMA_WINDOW)
            window, self._told_of_window = _OLLAMA_WINDOW, True
        room = window - max(window // 4, min(request.wire.reply_limit(request.body), window // 2))
        return min(room, self._budget) if isinstance(self._budget, int) else room

    def _conversations(self, budget: Budget) -> Conversations:
        conversations = Conversations(self._pager, {**self._options, "budget": budget})
        conversations.unpaged = self.unpaged
        return conversations

    def _steps(self, budget: Budget, caller: Caller, request: Request) -> Steps:
        if caller.session is not None and budget != self._sessions_budget:
            yield Work(partial(self._resize, budget))
        yield from Exchange(self._within(budget), caller, request, tools=self._tools).steps()

    def _resize(self, budget: Budget) -> None:
        """An exchange leaves the budget of a session that the caller chose as it finds it."""
        try:
            self._within(budget).prepare(self._session)
            self._sessions_budget = budget
        except PagerError as error:
            log.warning("the budget could not be set to %s: %s", budget, ascii(error))
