"""Paging for LangChain agents: `create_agent(model, tools, middleware=[PagingMiddleware(pager, budget=32_000)])`."""

# ruff: noqa: E402  (the check for the extra comes before the imports that need it)

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache
from typing import Any

from pager.checks import require

require("langchain.agents", "langchain")

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config

from pager import MessageError, Pager, PagerError, Session, StoreError, models
from pager.formats import Part
from pager.formats.langchain import FORMAT, Translation, provider_usage
from pager.paging.window import legal_window
from pager.records import search_tool
from pager.tools import toolbox
from pager.tools.tool import Tool

__all__ = ["PagingMiddleware"]

log = logging.getLogger("ctxpager")

_OPEN_SESSIONS = 64


class PagingMiddleware(AgentMiddleware[Any, Any, Any]):
    """Fits every model call into a budget, and leaves the agent's state whole.

    Without `session`, each `thread_id` is a session. `tools=False` withholds the recall tools. `options` are those of
    `Pager.session`, such as `budget`.
    """

    def __init__(self, pager: Pager, session: str | None = None, *, tools: bool = True, **options: Any) -> None:
        if not isinstance(pager, Pager):
            raise PagerError(f"PagingMiddleware takes a Pager, also for async agents, not {type(pager).__name__}")
        if "format" in options:
            raise PagerError("PagingMiddleware takes no format: it reads and writes LangChain's messages")
        self._pager, self._session, self._options = pager, session, options
        self._open = lru_cache(_OPEN_SESSIONS)(self._configured)  # or each call would undo a `shrink`
        has_backend = options.get("memory") not in (None, False, "user")
        groups = ("recall", "memory") if has_backend else ("recall",)
        self.tools = [self._tool(tool) for group in groups for tool in toolbox.GROUPS[group] if tools]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        session, paged = self._fit(request)
        try:
            response = handler(paged)
        except Exception as error:
            if session is None or not session.shrink(error):
                raise
            session, paged = self._fit(request)
            response = handler(paged)
        _record_usage(session, response)
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        session, paged = await asyncio.to_thread(self._fit, request)
        try:
            response = await handler(paged)
        except Exception as error:
            if session is None or not await asyncio.to_thread(session.shrink, error):
                raise
            session, paged = await asyncio.to_thread(self._fit, request)
            response = await handler(paged)
        await asyncio.to_thread(_record_usage, session, response)
        return response

    def _configured(self, id: str, model: str | None) -> Session:
        return self._pager.session(id, **{"model": model, **self._options}, format=FORMAT)

    def _session_id(self, messages: Sequence[AnyMessage]) -> str:
        if self._session is not None:
            return self._session
        configurable = get_config().get("configurable", {})
        thread, first = configurable.get("thread_id"), messages[0].id if messages else None
        if thread is None:
            return f"langchain:{first}"
        # An agent inside another graph or tool inherits the thread, but may hold a conversation of its own.
        return f"{thread}:agent:{first}" if "|" in configurable.get("checkpoint_ns", "") else str(thread)

    def _fit(self, request: ModelRequest[Any]) -> tuple[Session | None, ModelRequest[Any]]:
        if not request.messages:
            return None, request
        history, model = Translation(request.messages), _model_name(request.model)
        system = request.system_message.text if request.system_message else None
        tools = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in request.tools] or None
        try:
            session = self._open(self._session_id(request.state["messages"]), model)
            view = session.fit(history.messages, system=system, tools=tools)
        except (StoreError, MessageError) as error:
            log.warning("paging failed, so this request goes on unpaged: %s", ascii(error))
            given = self._options.get("budget")
            budget = given if isinstance(given, int) else models.default_budget(model)
            if not budget or isinstance(error, MessageError):
                return None, request
            window = legal_window(history.messages, FORMAT, budget, system=system, tools=tools)
            return None, request.override(messages=history.back(window))
        request = request.override(messages=history.leading + history.back(view.messages))
        return session, request.override(tools=[self._as_in_force(tool, session) for tool in request.tools])

    def _as_in_force(self, tool: Any, session: Session) -> Any:
        """A session keeps an older definition of context_search until its next eviction."""
        if tool not in self.tools or tool.name != search_tool.NAME:
            return tool
        description, schema = search_tool.DEFINITIONS[session._log.state.search_tool]
        return tool.model_copy(update={"description": description, "args_schema": schema})

    def _tool(self, tool: Tool) -> StructuredTool:
        def run(runtime: ToolRuntime[Any, Any], **arguments: Any) -> ToolMessage:
            session = self._pager.session(self._session_id(runtime.state["messages"]))
            text, failed = toolbox.run(session._engine, tool, Part("call", json.dumps(arguments)))
            status = "error" if failed else "success"
            return ToolMessage(text, tool_call_id=runtime.tool_call_id, name=tool.name, status=status)

        return StructuredTool(name=tool.name, description=tool.description, args_schema=tool.schema, func=run)


def _model_name(model: object) -> str | None:
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    return next((name for name in names if name and isinstance(name, str)), None)


def _record_usage(session: Session | None, response: ModelResponse[Any]) -> None:
    usage = next((message.usage_metadata for message in response.result if isinstance(message, AIMessage)), None)
    if session and usage:
        try:
            session.record_usage(provider_usage(usage))
        except PagerError as error:  # the reply is paid for, so it must not be lost
            log.warning("usage was not recorded: %s", ascii(error))
