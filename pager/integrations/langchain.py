"""Paging for LangChain agents: `create_agent(model, tools, middleware=[PagingMiddleware(pager, budget=32_000)])`."""

# ruff: noqa: E402  (the check for the extra comes before the imports that need it)

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from pager.checks import require

require("langchain.agents", "langchain")

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AnyMessage, convert_to_messages
from langchain_core.runnables import Runnable
from langchain_core.tools import StructuredTool, ToolException
from langchain_core.utils.function_calling import convert_to_openai_tool

from pager import Pager, PagerError, Session
from pager.formats import Part
from pager.integrations.langchain_fitting import Fitted, Fitter, Prompt, dialogue
from pager.integrations.langchain_model import PagedModel
from pager.records import search_tool
from pager.tools import toolbox
from pager.tools.tool import Tool

__all__ = ["PagingMiddleware"]

log = logging.getLogger("ctxpager")

_NO_RUNTIME: Any = None  # a tool gets one from a ToolNode, but not from a node that calls it itself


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
        self._pager, self._fitter = pager, Fitter(pager, session, options)
        has_backend = options.get("memory") not in (None, False, "user")
        groups = ("recall", "memory") if has_backend else ("recall",)
        self.tools = [self._tool(tool) for group in groups for tool in toolbox.GROUPS[group] if tools]

    def wrap(self, model: Runnable[LanguageModelInput, Any]) -> PagedModel:
        """`model` with its input paged, for a graph that takes no middleware. Give the graph `self.tools` too."""
        return PagedModel(self._fitter, model)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        if not request.messages:
            return handler(request)
        fitted, response = self._fitter.call(self._prompt(request), lambda each: handler(self._paged(request, each)))
        fitted.record(response.result)
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        if not request.messages:
            return await handler(request)
        prompt = await asyncio.to_thread(self._prompt, request)
        fitted, response = await self._fitter.call_async(prompt, lambda each: handler(self._paged(request, each)))
        await asyncio.to_thread(fitted.record, response.result)
        return response

    def _prompt(self, request: ModelRequest[Any]) -> Prompt:
        system = request.system_message.text if request.system_message else None
        tools = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in request.tools]
        session = self._fitter.session_id(request.state["messages"] or request.messages)
        return Prompt(session, request.model, request.messages, system, tools)

    def _paged(self, request: ModelRequest[Any], fitted: Fitted) -> ModelRequest[Any]:
        tools = [self._as_in_force(tool, fitted.session) if fitted.session else tool for tool in request.tools]
        return request.override(messages=fitted.messages, tools=tools)

    def _as_in_force(self, tool: Any, session: Session) -> Any:
        """A session keeps an older definition of context_search until its next eviction."""
        if tool not in self.tools or tool.name != search_tool.NAME:
            return tool
        description, schema = search_tool.DEFINITIONS[session._log.state.search_tool]
        return tool.model_copy(update={"description": description, "args_schema": schema})

    def _session_of(self, messages: list[AnyMessage]) -> Session:
        """The one that the middleware has paged these messages in, or else a wrapped model."""
        for id in (self._fitter.session_id(naming) for naming in (messages, dialogue(messages))):
            if id in self._pager:
                return self._pager.session(id)
        log.warning("a recall tool found no session; wrap the graph's model, and give the run a thread_id")
        raise ToolException("Nothing of this conversation is stored.")

    def _tool(self, tool: Tool) -> StructuredTool:
        def run(runtime: ToolRuntime[Any, Any] = _NO_RUNTIME, **arguments: Any) -> str:
            session = self._session_of(_messages(runtime.state) if runtime else [])
            text, failed = toolbox.run(session._engine, tool, Part("call", json.dumps(arguments)))
            if failed:
                raise ToolException(text)
            return text

        return StructuredTool(
            name=tool.name, description=tool.description, args_schema=tool.schema, func=run, handle_tool_error=True
        )


def _messages(state: Any) -> list[Any]:
    """A graph's state is a mapping, an object, or the messages themselves."""
    held = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    return convert_to_messages(held) if isinstance(held, list) else []
