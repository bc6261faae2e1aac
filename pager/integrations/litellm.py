"""Paging for every provider behind LiteLLM: `page_litellm(pager, budget=32_000)`.

LiteLLM's callbacks can neither change a blocking call nor add a round to it, so its two functions are replaced.
"""

# ruff: noqa: E402  (the check for the extra comes before the imports that need it)

import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import wraps
from types import ModuleType
from typing import Any

from pager.checks import require

require("litellm", "litellm")

import litellm
from litellm.integrations.custom_logger import CustomLogger

from pager.errors import PagerError
from pager.formats.litellm import PROMPTING_CALLS
from pager.integrations.litellm_paging import CallPaging, is_exempt
from pager.pager import Pager

__all__ = ["page_litellm"]

Function = Callable[..., Any]

_pagings: list[CallPaging] = []  # the last is in force
_replacements: list[Function] = []


def page_litellm(pager: Pager, session: str | None = None, *, tools: bool = True, **options: Any) -> ExitStack:
    """Page `litellm.completion`, `litellm.acompletion` and the Router in this process, until the result is closed.

    Without `session`, conversations are told apart by content. `tools=False` withholds the recall tools. `options` are
    those of `Pager.session`, such as `budget`.
    """
    if not isinstance(pager, Pager):
        raise PagerError(f"page_litellm takes a Pager, also for async calls, not {type(pager).__name__}")
    if "format" in options:
        raise PagerError("page_litellm takes no format: it reads and writes LiteLLM's messages")
    _pagings.append(paging := CallPaging(pager, session, tools, options))
    for function, replace in ((litellm.completion, _blocking), (litellm.acompletion, _async)):
        if function not in _replacements:
            _replacements.append(replacement := replace(function))
            _rebind(function, replacement)
    if _WATCH not in litellm.input_callback:
        litellm.input_callback.append(_WATCH)
    undo = ExitStack()
    undo.callback(_pagings.remove, paging)  # the replacements stay, as others may hold them, and pass calls through
    return undo


def _blocking(original: Function) -> Function:
    @wraps(original)
    def completion(*positional: Any, **named: Any) -> Any:
        paging = _in_force()
        return paging.completion(original, *positional, **named) if paging else original(*positional, **named)

    return completion


def _async(original: Function) -> Function:
    @wraps(original)
    async def acompletion(*positional: Any, **named: Any) -> Any:
        paging = _in_force()
        return await (paging.acompletion(original, *positional, **named) if paging else original(*positional, **named))

    return acompletion


def _in_force() -> CallPaging | None:
    return next(reversed(_pagings), None)


def _rebind(original: object, replacement: object) -> None:
    """Wherever `from litellm import completion` has put it, but not inside LiteLLM, whose async calls end in it."""
    for name, module in sys.modules.copy().items():
        if issubclass(type(module), ModuleType) and not name.startswith("litellm."):
            names = object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module
            names.update({key: replacement for key, value in names.copy().items() if value is original})


class _Watch(CustomLogger):
    """Sees every request that LiteLLM sends, and so those that came by another way."""

    def log_pre_api_call(self, model: str, messages: object, kwargs: Mapping[str, object]) -> None:
        given = kwargs.get("call_type")  # a name, or an enum of one
        kind = str(getattr(given, "value", given))
        if kind.endswith(PROMPTING_CALLS) and not is_exempt() and (paging := _in_force()):
            remedy = "call litellm.completion or litellm.acompletion by that name, with a list of messages"
            paging.unpaged.warn(f"it reached LiteLLM's {kind} by a way that ctxpager does not page", remedy)


_WATCH = _Watch()
