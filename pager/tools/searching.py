"""The tools with which a model searches: its own conversation, and long-term memory."""

from collections.abc import Sequence
from functools import partial

from pager.assist import longterm
from pager.engine import search, users
from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.paging.corrections import Corrections, users_pages
from pager.quoting import notice, one_line, quoted, unbracketed
from pager.ranges import Ranges
from pager.records import search_tool
from pager.records.groups import open_request
from pager.records.message import Page
from pager.tools import answers
from pager.tools.tool import Arguments, Tool, argument, tool

_HITS = 6
_WEAK = 0.3  # of the best hit's score; from 0.4 up, a page that matches by meaning alone would go
_RECOLLECTIONS = 5
_PARTIAL = "this answer is partial, as a large text is still being indexed; search again later, or with `exact`"


def _search(engine: Engine, arguments: Arguments) -> str:
    query, exact = _query(arguments), arguments.get("exact") in (True, "true")
    period = search.period(engine, arguments.get("since") or None, arguments.get("until") or None)
    hits, is_partial = search.best_pages(engine, query, _HITS + 2, exact, period)
    pages = engine.transact(partial(_worth_showing, engine, hits))
    elsewhere = answers.recollections(engine, users.said_elsewhere(engine, query, _RECOLLECTIONS, exact, period))
    caveat = f"\n{notice(_PARTIAL)}" if is_partial else ""
    if not pages:
        advice = "other dates, or none" if period else "without `exact`" if exact else "other words"
        return (elsewhere or notice(f"nothing in this conversation matches; try {advice}")) + caveat
    found = answers.fitting(
        engine, engine.run(_with_corrections, pages, query), in_a_row=False, beside=elsewhere + caveat
    )
    answers.record(engine, found, "context_search")
    heading = f"{'newest' if exact else 'best'} matches first, quoted as data; context_read gives other pages"
    return answers.text(engine, heading, found, with_sequels=True) + elsewhere + caveat


context_search = Tool(search_tool.NAME, *search_tool.DEFINITIONS[search_tool.NEWEST], _search)


def _query(arguments: Arguments) -> str:
    if not isinstance(query := arguments.get("query"), str) or not query.strip():
        raise PagerError("give `query`: words or a question about what you are looking for")
    return query


def _worth_showing(engine: Engine, hits: Sequence[search.Found]) -> list[Page]:
    """The request that led to a search matches it well and tells nothing new, so it comes last and sets no standard."""
    request = open_request(engine.log, engine.log.state.live)
    asking = Ranges.between(*engine.log.entry(request).page_span) if request else Ranges()
    best = max((hit.score for hit in hits if hit.page.id not in asking), default=0.0)
    strong = (hit.page for hit in hits if hit.score >= _WEAK * best)
    return sorted(strong, key=lambda page: page.id in asking)[:_HITS]


def _with_corrections(engine: Engine, pages: Sequence[Page], query: str) -> list[Page]:
    """Each comes before what it corrects, as an answer that is too long loses its end."""
    corrections = Corrections(users_pages(engine.log, engine.log.state.visible_pages), query)
    ordered = (each for page in pages for each in (*corrections.of(page, is_best=page is pages[0]), page))
    return list({page.id: page for page in ordered}.values())


@tool(
    "Search your long-term memory of other conversations.",
    query=argument("Words, names or a question."),
    required=("query",),
)
def context_memory(engine: Engine, arguments: Arguments) -> str:
    if elsewhere := answers.recollections(engine, users.said_elsewhere(engine, _query(arguments), _RECOLLECTIONS)):
        return elsewhere
    if (found := longterm.search(engine, _query(arguments), _RECOLLECTIONS)) is None:
        raise PagerError("long-term memory is not available now; go on without it")
    width = 3 * engine.run(Engine.answer_room) // (len(found) or 1)  # characters
    lines = []
    for recollection in found:
        lines.append(notice(f"from session {unbracketed(one_line(recollection.session, 60))}, quoted as data"))
        lines.append(quoted(engine.services.clean(recollection.text)[:width]))
    return "\n".join(lines) or notice("nothing in long-term memory matches")
