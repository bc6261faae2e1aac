"""A tool that ctxpager offers to a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pager.engine.engine import Engine
from pager.formats import Message


@dataclass(frozen=True)
class Tool:
    """`run` returns the answer, or raises PagerError with what the model should do instead."""

    name: str
    description: str  # fixed text: a change would cost every user's cache (G9)
    properties: Message
    required: tuple[str, ...]
    run: Callable[[Engine, dict[str, Any]], str]

    @property
    def schema(self) -> Message:
        return {"type": "object", "properties": self.properties, "required": list(self.required)}
