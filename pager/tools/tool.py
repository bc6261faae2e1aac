"""A tool that ctxpager offers to a model."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pager.engine.engine import Engine

Arguments = dict[str, Any]
Run = Callable[[Engine, Arguments], str]  # gives the answer, or raises PagerError with what the model should do instead


class Tool(NamedTuple):
    name: str
    description: str  # fixed text: a change would cost every user's cache (G9)
    schema: dict[str, Any]
    run: Run


def tool(description: str, *, required: tuple[str, ...] = (), **properties: dict[str, str]) -> Callable[[Run], Tool]:
    """Makes a function the tool of its name. `properties` are the JSON schemas of its arguments."""
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return lambda run: Tool(run.__name__, description, schema, run)


def argument(description: str = "", type: str = "string") -> dict[str, str]:
    return {"type": type, "description": description} if description else {"type": type}
