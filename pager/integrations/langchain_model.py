"""A chat model whose input is paged, for graphs that take no middleware.

It is a plain Runnable, so that callbacks, traces and a graph's token stream come from the model itself, once.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, convert_to_messages
from langchain_core.messages.ai import UsageMetadata, add_usage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.base import RunnableBindingBase

from pager import PagerError
from pager.integrations.langchain_fitting import Fitted, Fitter, Prompt, dialogue


class PagedModel(Runnable[LanguageModelInput, Any]):
    def __init__(self, fitter: Fitter, model: Any, runnable: Runnable[Any, Any] | None = None) -> None:
        """`runnable` is what takes the messages, if that is more than the model."""
        self._fitter, self._model, self._runnable = fitter, model, runnable or model
        self._bound: dict[str, Any] = {}
        while isinstance(model, RunnableBindingBase):
            model, self._bound = model.bound, {**model.kwargs, **self._bound}
        if not isinstance(model, BaseChatModel):
            raise PagerError(f"wrap takes a chat model, with or without bound tools, not {type(model).__name__}")
        self._chat_model = model

    def bind_tools(self, *positional: Any, **named: Any) -> "PagedModel":
        return PagedModel(self._fitter, self._model.bind_tools(*positional, **named))

    def with_structured_output(self, *positional: Any, **named: Any) -> "PagedModel":
        return PagedModel(self._fitter, self._chat_model, self._model.with_structured_output(*positional, **named))

    def invoke(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        def send(fitted: Fitted) -> Any:
            return self._runnable.invoke(fitted.messages, config, **kwargs)

        fitted, reply = self._fitter.call(self._prompt(input, config, kwargs), send)
        fitted.record([reply])
        return reply

    async def ainvoke(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        async def send(fitted: Fitted) -> Any:
            return await self._runnable.ainvoke(fitted.messages, config, **kwargs)

        fitted, reply = await self._fitter.call_async(self._prompt(input, config, kwargs), send)
        await asyncio.to_thread(fitted.record, [reply])
        return reply

    def stream(self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        def begin(fitted: Fitted) -> Iterator[Any]:
            chunks = self._runnable.stream(fitted.messages, config, **kwargs)
            return chain(list(islice(chunks, 1)), chunks)  # an overflow shows at the first

        fitted, chunks = self._fitter.call(self._prompt(input, config, kwargs), begin)
        usage = None
        for chunk in chunks:
            usage = _added(usage, chunk)
            yield chunk
        fitted.record([AIMessage("", usage_metadata=usage)])

    async def astream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        async def begin(fitted: Fitted) -> tuple[Any, AsyncIterator[Any]]:
            chunks = self._runnable.astream(fitted.messages, config, **kwargs)
            return await anext(chunks, None), chunks

        fitted, (chunk, chunks) = await self._fitter.call_async(self._prompt(input, config, kwargs), begin)
        usage = _added(None, chunk)
        if chunk is not None:
            yield chunk
        async for chunk in chunks:
            usage = _added(usage, chunk)
            yield chunk
        await asyncio.to_thread(fitted.record, [AIMessage("", usage_metadata=usage)])

    def _prompt(self, input: LanguageModelInput, config: RunnableConfig | None, given: Mapping[str, Any]) -> Prompt:
        listed = input.to_messages() if isinstance(input, PromptValue) else [input] if isinstance(input, str) else input
        messages: list[Any] = convert_to_messages(listed)
        tools = {**self._bound, **given}.get("tools") or ()
        return Prompt(self._fitter.session_id(dialogue(messages), config), self._chat_model, messages, None, tools)


def _added(usage: UsageMetadata | None, chunk: object) -> UsageMetadata | None:
    more = chunk.usage_metadata if isinstance(chunk, AIMessage) else None
    return add_usage(usage, more) if more else usage
