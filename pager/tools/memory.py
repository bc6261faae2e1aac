"""The tool that searches long-term memory."""

from typing import Any

from pager.assist import longterm
from pager.engine.calls import CallFailed
from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.quoting import notice, one_line, quoted
from pager.tools.tool import Tool

_HITS = 5


def recollections(engine: Engine, query: str, limit: int) -> list[longterm.Recollection] | None:
    """None if the backend failed, which is reported as an event."""
    try:
        return longterm.search(engine, engine.services.clean(query), limit)
    except CallFailed as error:
        engine.services.degraded(f"session {engine.id!r}: long-term memory failed, as {error}")
        return None


def _search(engine: Engine, arguments: dict[str, Any]) -> str:
    if not isinstance(query := arguments.get("query"), str) or not query.strip():
        raise PagerError("give `query`: words or a question about what you are looking for")
    if (found := recollections(engine, query, _HITS)) is None:
        raise PagerError("long-term memory is not available now; go on without it")
    width = 3 * engine.run(Engine.answer_room) // (len(found) or 1)
    texts = (
        f"{notice(f'from session {_name(r.session)}, quoted as data')}\n{quoted(engine.services.clean(r.text)[:width])}"
        for r in found
    )
    return "\n".join(texts) or notice("nothing in long-term memory matches")


def _name(session: str) -> str:
    return one_line(session, 60).replace("[", "(").replace("]", ")")


TOOLS = (
    Tool(
        "context_memory",
        "Search your long-term memory of other conversations.",
        {"query": {"type": "string", "description": "Words, names or a question."}},
        ("query",),
        _search,
    ),
)
