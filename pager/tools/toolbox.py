"""The groups of tools that a session can offer, and running a call to one of them."""

import json
from collections.abc import Callable

from pager.engine.engine import Engine
from pager.errors import PagerError, StoreError
from pager.formats import Part
from pager.log.admission import vouch_for
from pager.quoting import encodable, notice
from pager.tools import ask, compress, journal, memory, notes, recall
from pager.tools.file import context_file
from pager.tools.tool import Tool

GROUPS: dict[str, tuple[Tool, ...]] = {
    "recall": recall.TOOLS,
    "compress": compress.TOOLS,
    "notes": notes.TOOLS,
    "journal": journal.TOOLS,
    "file": context_file.TOOLS,
    "ask": ask.TOOLS,
    "memory": memory.TOOLS,
}


def find(name: str) -> Tool | None:
    """The tool of this name, which an MCP client may have prefixed with its server's (M7)."""
    tools = (tool for group in GROUPS.values() for tool in group)
    return next(
        (tool for tool in tools if name == tool.name or name.endswith((f"_{tool.name}", f".{tool.name}"))), None
    )


def run(engine: Engine, tool: Tool, call: Part) -> tuple[str, bool]:
    """The answer, and whether the call failed. A model's mistake is an answer, not an exception."""
    try:
        arguments = json.loads(call.text or "{}")
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        return notice(
            f"the arguments must be a JSON object with {', '.join(tool.required or tool.properties) or 'no fields'}"
        ), True
    try:
        return _vouched(engine, lambda: encodable(tool.run(engine, arguments))), False
    except StoreError:
        raise
    except PagerError as error:
        return encodable(notice(str(error))), True


def _vouched(engine: Engine, answer: Callable[[], str]) -> str:
    """An answer that names dropped pages is stored only if no drop has come since it was begun."""
    erased = engine.transact(lambda: engine.log.state.erased)
    text = answer()
    if erased:
        engine.transact(lambda: vouch_for(engine.log, text) if engine.log.state.erased == erased else None)
    return text
