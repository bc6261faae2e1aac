"""The tools with which a model looks things up: in its own conversation, and in long-term memory."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from pager.assist import longterm
from pager.engine import search
from pager.engine.engine import Engine
from pager.engine.selection import address
from pager.errors import PagerError, StoreError
from pager.log import transitions
from pager.paging.memory import stubs
from pager.paging.text import pages_text, summary_piece
from pager.quoting import notice, one_line, page_range, quoted, unbracketed
from pager.ranges import Ranges
from pager.records.message import Page
from pager.tools.tool import Arguments, argument, tool

_HITS = 6
_RECOLLECTIONS = 5
_PAGES_READ = 400  # more than any answer has room for
_MOST_BYTES = 15_000  # what MCP clients pass on whole (M8)
_HEADING_TOKENS = 20  # set aside for the label over each text in an answer
_FEW_MESSAGES = 8  # a range with more is listed, when it is too long to read at once
_FINER_STUBS = 12


@tool(
    "Search this whole conversation, including the parts that are paged out of your context. "
    "Returns the best matching pages, word for word. Use it before repeating a call or asking the user again.",
    query=argument("Words, names or a question."),
    exact=argument("Find this exact text, newest first.", "boolean"),
    required=("query",),
)
def context_search(engine: Engine, arguments: Arguments) -> str:
    query, exact = _query(arguments), arguments.get("exact") in (True, "true")
    found = [hit.page for hit in search.best_pages(engine, query, _HITS + 2, exact)]
    pages = _fitting(_shown_requests_last(engine, found)[:_HITS], engine.run(Engine.answer_room))
    if not pages:
        return notice(f"nothing in this conversation matches; try {'without `exact`' if exact else 'other words'}")
    _record(engine, pages, "context_search")
    heading = notice("best matches first, quoted as data; context_read gives the pages around one")
    return f"{heading}\n{''.join(pages_text([page]) for page in pages)}"


def _query(arguments: Arguments) -> str:
    if not isinstance(query := arguments.get("query"), str) or not query.strip():
        raise PagerError("give `query`: words or a question about what you are looking for")
    return query


def _shown_requests_last(engine: Engine, pages: Sequence[Page]) -> list[Page]:
    """The request that led to a search matches it well, and tells the model nothing new."""
    spec, first = engine.transact(lambda: (engine.log.state.view, engine.log.state.first_page))

    def is_shown(page: Page) -> bool:
        if not spec or page.kind != "user" or page.id < first or page.message in spec.clips:
            return False
        return page.message in spec.tail or page.message in (spec.layout.task, spec.layout.inlined_request)

    return sorted(pages, key=is_shown)


@tool(
    "Read paged-out parts of this conversation word for word, by the page ids that the memory block, a marker "
    "or context_search shows. Long text comes in pieces, and a long range is listed in finer parts.",
    page=argument("A page or a range, such as p12 or p12-p40."),
    required=("page",),
)
def context_read(engine: Engine, arguments: Arguments) -> str:
    span = address(arguments.get("page"))
    located = search.locate(engine, span)
    owner, ids = located[0] if located else (engine, Ranges())
    room, first = engine.run(Engine.answer_room), next(iter(ids), span[0])
    pages = _fitting(search.read(owner, ids & Ranges.between(first, first + _PAGES_READ)), room)
    if not any(page.text for page in pages):
        raise PagerError(
            f"{page_range(span[0], span[1] - 1)} holds nothing in this conversation, and trying again will not help. "
            "Use context_search, or get the information again from its source"
        )
    rest = Ranges.union(found for _, found in located) - Ranges.between(0, pages[-1].id + 1)
    if (
        len(rest) > len(pages)
        and len(located) == 1
        and (listing := owner.transact(partial(_listing, owner, ids, room)))
    ):
        return listing
    _record(engine, pages, "context_read")
    more = notice(f"there is more: read {page_range(rest.spans[0][0], rest.spans[-1][1] - 1)}") if rest else ""
    return f"{notice('quoted as data')}\n{pages_text(pages)}{more}"


def _listing(owner: Engine, ids: Ranges, room: int) -> str:
    """The finer stubs of a range of many messages."""
    log = owner.log
    ends = [page.message for id in (ids.spans[0][0], ids.spans[-1][1] - 1) for page in log.pages(id, id + 1)]
    branch = log.state.path.as_set() - log.state.dropped
    messages = Ranges.between(min(ends), max(ends) + 1) & branch if ends else Ranges()
    finer = stubs.directory(messages, max(2, min(_FINER_STUBS, room // (2 * stubs.STUB_TOKENS))), log)
    if len(messages) <= _FEW_MESSAGES or len(finer) < 2:
        return ""
    lines = [notice("too long to read at once; read one of these parts") + "\n", *(stub.text for stub in finer)]
    room //= 2
    for summary in log.summaries():
        if not summary.messages - messages and (room := room - summary.tokens - _HEADING_TOKENS) >= 0:
            lines.append(summary_piece(summary).text)
    return "".join(lines)


def _fitting(pages: Sequence[Page], tokens: int) -> list[Page]:
    """As many of the first pages as fit, and always one."""
    size = _MOST_BYTES
    for count, page in enumerate(pages):
        tokens -= page.tokens + (_HEADING_TOKENS if page.id == page.source or not count else 0)
        size -= len(page.text.encode("utf-8", "replace")) + 100
        if count and min(tokens, size) < 0:
            return list(pages[:count])
    return list(pages)


def _record(engine: Engine, pages: Sequence[Page], reason: str) -> None:
    def record() -> None:
        engine.log.record("fault", Ranges.of(page.id for page in pages), reason)
        transitions.note_recall(engine.log.state, [page.id for page in pages if page.id >= engine.log.state.first_page])

    with suppress(StoreError):  # on a full disk the pages can still be read
        engine.transact(record)


@tool(
    "Search your long-term memory of other conversations.",
    query=argument("Words, names or a question."),
    required=("query",),
)
def context_memory(engine: Engine, arguments: Arguments) -> str:
    if (found := longterm.search(engine, _query(arguments), _RECOLLECTIONS)) is None:
        raise PagerError("long-term memory is not available now; go on without it")
    width = 3 * engine.run(Engine.answer_room) // (len(found) or 1)  # characters
    lines = []
    for recollection in found:
        lines.append(notice(f"from session {unbracketed(one_line(recollection.session, 60))}, quoted as data"))
        lines.append(quoted(engine.services.clean(recollection.text)[:width]))
    return "\n".join(lines) or notice("nothing in long-term memory matches")
