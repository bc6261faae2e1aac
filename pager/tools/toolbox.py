"""The groups of tools that a session can offer, and running a call to one of them."""

import json
from collections.abc import Iterable
from typing import Any

from pager.checks import choice
from pager.engine.engine import Engine
from pager.errors import MessageError, PagerError, StoreError
from pager.formats import Format, Message, Part
from pager.formats.plain import copy, json_value
from pager.log.admission import vouch_for
from pager.quoting import encodable, notice
from pager.records import search_tool
from pager.records.tally import Tally
from pager.tools import ask, compress, journal, notes, reading, searching
from pager.tools.file import context_file
from pager.tools.tool import Arguments, Tool

GROUPS: dict[str, tuple[Tool, ...]] = {
    "recall": (searching.context_search, reading.context_read),
    "compress": (compress.context_outline, compress.context_compress, compress.context_expand),
    "notes": (notes.context_notes,),
    "journal": (journal.context_journal_add, journal.context_journal_query),
    "file": (context_file.context_file_write, context_file.context_file_apply),
    "ask": (ask.context_ask,),
    "memory": (searching.context_memory,),
}


def definitions(format: Format, groups: Iterable[str], version: int = search_tool.NEWEST) -> list[Message]:
    tools = [tool for name in groups for tool in GROUPS[choice("group", name, GROUPS)]]
    newest = [format.tool(tool.name, tool.description, tool.schema) for tool in tools]
    return list(copy(search_tool.in_version(newest, format, version)))


def handle(engine: Engine, call: Any) -> Message | None:
    format, call = engine.log.format, json_value("the tool call", call, engine.log.format.binary_fields)
    if not isinstance(call, dict):
        raise MessageError(f"a tool call must be an object, not {type(call).__name__}")
    if not (tool := find(format.called_tool(call) or "")):
        return None
    text, failed = run(engine, tool, format.read_call(call), shows_images=format.images_in_results)
    has_images = tool is reading.context_read and format.images_in_results and not failed
    return format.sendable(format.answer(call, text, failed, reading.images_in(engine, text) if has_images else ()))


def find(name: str) -> Tool | None:
    """The tool of this name, which an MCP client may have prefixed with its server's (M7)."""
    tools = (tool for group in GROUPS.values() for tool in group)
    return next((tool for tool in tools if f".{name}".endswith((f"_{tool.name}", f".{tool.name}"))), None)


def run(engine: Engine, tool: Tool, call: Part, shows_images: bool = False) -> tuple[str, bool]:
    """The answer, and whether the call failed. A model's mistake is an answer, not an exception."""
    try:
        arguments = json.loads(call.text or "{}")
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        fields = ", ".join(tool.schema["required"] or tool.schema["properties"]) or "no fields"
        return notice(f"the arguments must be a JSON object with {fields}"), True
    try:
        text = _vouched(engine, tool, arguments)
        if tool is reading.context_read and not shows_images:
            text += reading.restore_images(engine, text)
        return text, False
    except StoreError:
        raise
    except PagerError as error:
        return encodable(notice(str(error))), True


def _vouched(engine: Engine, tool: Tool, arguments: Arguments) -> str:
    """An answer that names dropped pages is stored only if no drop has come since it was begun."""
    erased = engine.transact(lambda: engine.log.state.erased)
    text = encodable(tool.run(engine, arguments))

    def record() -> None:
        if erased and engine.log.state.erased == erased:
            vouch_for(engine.log, text)
        if tool in (*GROUPS["recall"], *GROUPS["memory"]):
            engine.log.count(Tally(recall_calls=1))

    engine.transact(record)
    return text
