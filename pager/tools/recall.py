"""The tools with which a model looks things up: in its own conversation, and in long-term memory."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate

from pager.assist import longterm
from pager.engine import search
from pager.engine.engine import Engine
from pager.engine.selection import address
from pager.errors import PagerError, StoreError
from pager.log import transitions
from pager.paging.memory import stubs
from pager.paging.text import summary_piece
from pager.quoting import notice, one_line, page_range, quoted, unbracketed
from pager.ranges import Ranges
from pager.records.groups import open_request
from pager.records.message import Page
from pager.tools.quotations import Quotation, quotations
from pager.tools.tool import Arguments, argument, tool

_HITS = 6
_WEAK = 0.3  # of the best hit's score; from 0.4 up, a page that matches by meaning alone would go
_RECOLLECTIONS = 5
_PAGES_READ = 400  # more than any answer has room for
_MOST_BYTES = 15_000  # what MCP clients pass on whole (M8)
_HEADING_TOKENS = 20  # set aside for the heading of an answer, or the label of a summary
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
    hits = search.best_pages(engine, query, _HITS + 2, exact)
    pages = engine.transact(partial(_worth_showing, engine, hits))
    if not pages:
        return notice(f"nothing in this conversation matches; try {'without `exact`' if exact else 'other words'}")
    found = _quoted(engine, pages, in_a_row=False)
    _record(engine, found, "context_search")
    heading = notice(f"{'newest' if exact else 'best'} matches first, quoted as data; context_read gives other pages")
    return f"{heading}\n{''.join(each.text + each.sequel for each in found)}"


def _query(arguments: Arguments) -> str:
    if not isinstance(query := arguments.get("query"), str) or not query.strip():
        raise PagerError("give `query`: words or a question about what you are looking for")
    return query


def _worth_showing(engine: Engine, hits: Sequence[search.Found]) -> list[Page]:
    """The request that led to a search matches it well and tells nothing new, so it comes last and sets no standard."""
    request = open_request(engine.log, engine.log.state.live)
    asking = Ranges((engine.log.entry(request).page_span,) if request else ())
    best = max((hit.score for hit in hits if hit.page.id not in asking), default=0.0)
    strong = (hit.page for hit in hits if hit.score >= _WEAK * best)
    return sorted(strong, key=lambda page: page.id in asking)[:_HITS]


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
    pages = search.read(owner, ids & Ranges.between(first, first + _PAGES_READ))
    if not any(page.text for page in pages):
        raise PagerError(
            f"{page_range(span[0], span[1] - 1)} holds nothing in this conversation, and trying again will not help. "
            "Use context_search, or get the information again from its source"
        )
    found = _quoted(engine, pages, in_a_row=True)
    rest = Ranges.union(readable for _, readable in located) - Ranges.between(0, found[-1].page.id + 1)
    if (
        len(rest) > len(found)
        and len(located) == 1
        and (listing := owner.transact(partial(_listing, owner, ids, room)))
    ):
        return listing
    _record(engine, found, "context_read")
    more = notice(f"there is more: read {page_range(rest.spans[0][0], rest.spans[-1][1] - 1)}") if rest else ""
    return f"{notice('quoted as data')}\n{''.join(each.text for each in found)}{more or found[-1].sequel}"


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


def _quoted(engine: Engine, pages: Sequence[Page], in_a_row: bool) -> list[Quotation]:
    """As many of the first pages as an answer has room for, and always one."""
    room = engine.run(Engine.answer_room)
    pages = pages[: _fitting([page.tokens for page in pages], room)]  # which spares labelling the others
    by_page: dict[int, Quotation] = {}
    for owner, readable in search.ancestry(engine):
        if own := [page for page in pages if page.id in readable]:
            labelled = owner.transact(partial(quotations, owner.log, own, readable, in_a_row))
            by_page |= {each.page.id: each for each in labelled}
    if not (found := [by_page[page.id] for page in pages if page.id in by_page]):
        raise PagerError("those pages have just been deleted")
    additions = [each.label + ("" if in_a_row else each.sequel) for each in found]
    tokens = [each.page.tokens + engine.counter.text(text) for each, text in zip(found, additions, strict=True)]
    sizes = [len((each.text + each.sequel).encode()) for each in found]
    return found[: min(_fitting(tokens, room - _HEADING_TOKENS), _fitting(sizes, _MOST_BYTES))]


def _fitting(sizes: Sequence[int], room: int) -> int:
    return max(1, bisect_right(list(accumulate(sizes)), room))


def _record(engine: Engine, found: Sequence[Quotation], reason: str) -> None:
    pages = [each.page for each in found]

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
