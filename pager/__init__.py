"""ctxpager: virtual memory for an LLM's context."""

import importlib
from typing import TYPE_CHECKING, Any

from pager.errors import BudgetError, MessageError, PagerError, StoreError

if TYPE_CHECKING:
    from pager.aio import AsyncPager, AsyncSession
    from pager.assist.clients import responder, summarizer
    from pager.assist.compactor import Compactor
    from pager.assist.hermes import HermesMemory
    from pager.assist.hypervisor import Hypervisor
    from pager.assist.longterm import LinkedSessions, LongTermMemory, NoMemory, Recollection
    from pager.pager import Pager, wrap
    from pager.session import Session
    from pager.values import Event, Hit, View

__all__ = [
    "AsyncPager",
    "AsyncSession",
    "BudgetError",
    "Compactor",
    "Event",
    "HermesMemory",
    "Hit",
    "Hypervisor",
    "LinkedSessions",
    "LongTermMemory",
    "MessageError",
    "NoMemory",
    "Pager",
    "PagerError",
    "Recollection",
    "Session",
    "StoreError",
    "View",
    "responder",
    "summarizer",
    "wrap",
]

# Imported on first use, so that a command which needs none of them starts at once.
_HOMES = {
    "aio": ("AsyncPager", "AsyncSession"),
    "pager": ("Pager", "wrap"),
    "session": ("Session",),
    "assist.clients": ("responder", "summarizer"),
    "assist.compactor": ("Compactor",),
    "assist.hermes": ("HermesMemory",),
    "assist.hypervisor": ("Hypervisor",),
    "assist.longterm": ("LinkedSessions", "LongTermMemory", "NoMemory", "Recollection"),
    "values": ("Event", "Hit", "View"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
