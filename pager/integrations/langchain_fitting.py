"""Fitting a LangChain model's calls into sessions, for the middleware and for a wrapped model alike."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, AnyMessage, SystemMessage
from langchain_core.runnables import RunnableConfig, ensure_config

from pager import MessageError, Pager, PagerError, Session, StoreError, models
from pager.formats.langchain import FORMAT, Translation, provider_usage
from pager.paging.window import legal_window

T = TypeVar("T")

log = logging.getLogger("ctxpager")

_OPEN_SESSIONS = 64


@dataclass(frozen=True)
class Prompt:
    session: str
    model: object
    messages: Sequence[AnyMessage]
    system: str | None
    tools: Sequence[Any]


@dataclass(frozen=True)
class Fitted:
    session: Session | None  # None if the call goes unpaged
    messages: list[AnyMessage]

    def record(self, replies: Sequence[object]) -> None:
        usage = next((reply.usage_metadata for reply in replies if isinstance(reply, AIMessage)), None)
        if self.session and usage:
            try:
                self.session.record_usage(provider_usage(usage))
            except PagerError as error:  # the reply is paid for, so it must not be lost
                log.warning("usage was not recorded: %s", ascii(error))


class Fitter:
    def __init__(self, pager: Pager, session: str | None, options: Mapping[str, Any]) -> None:
        self._pager, self._session, self._options = pager, session, options
        self._open = lru_cache(_OPEN_SESSIONS)(self._configured)  # or each call would undo a `shrink`

    def session_id(self, messages: Sequence[AnyMessage], config: RunnableConfig | None = None) -> str:
        if self._session is not None:
            return self._session
        configurable = ensure_config(config).get("configurable", {})
        thread, first = configurable.get("thread_id"), messages[0].id if messages else None
        if thread is None and first is None:  # all such conversations would share a session
            raise PagerError("nothing names this conversation: give the run a thread_id, or PagingMiddleware a session")
        if thread is None:
            return f"langchain:{first}"
        # An agent inside another graph or tool inherits the thread, but may hold a conversation of its own.
        return f"{thread}:agent:{first}" if "|" in configurable.get("checkpoint_ns", "") else str(thread)

    def call(self, prompt: Prompt, send: Callable[[Fitted], T]) -> tuple[Fitted, T]:
        """Send the prompt fitted, and once more after an overflow."""
        fitted = self._fit(prompt)
        try:
            return fitted, send(fitted)
        except Exception as error:
            if fitted.session is None or not fitted.session.shrink(error):
                raise
        fitted = self._fit(prompt)
        return fitted, send(fitted)

    async def call_async(self, prompt: Prompt, send: Callable[[Fitted], Awaitable[T]]) -> tuple[Fitted, T]:
        fitted = await asyncio.to_thread(self._fit, prompt)
        try:
            return fitted, await send(fitted)
        except Exception as error:
            if fitted.session is None or not await asyncio.to_thread(fitted.session.shrink, error):
                raise
        fitted = await asyncio.to_thread(self._fit, prompt)
        return fitted, await send(fitted)

    def _configured(self, id: str, model: str | None) -> Session:
        return self._pager.session(id, **{"model": model, **self._options}, format=FORMAT)

    def _fit(self, prompt: Prompt) -> Fitted:
        history, model = Translation(prompt.messages), _model_name(prompt.model)
        system, tools = prompt.system, list(prompt.tools) or None
        try:
            session = self._open(prompt.session, model)
            view = session.fit(history.messages, system=system, tools=tools)
        except (StoreError, MessageError) as error:
            log.warning("paging failed, so this request goes on unpaged: %s", ascii(error))
            given = self._options.get("budget")
            budget = given if isinstance(given, int) else models.default_budget(model)
            if not budget or isinstance(error, MessageError):
                return Fitted(None, list(prompt.messages))
            window = legal_window(history.messages, FORMAT, budget, system=system, tools=tools)
            return Fitted(None, history.back(window))
        return Fitted(session, history.leading + history.back(view.messages))


def dialogue(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """What names a wrapped model's conversation. A node makes its system text anew for each call, with a new id."""
    return [message for message in messages if not isinstance(message, SystemMessage)]


def _model_name(model: object) -> str | None:
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    return next((name for name in names if name and isinstance(name, str)), None)
