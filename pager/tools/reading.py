"""The tool with which a model reads the pages of its own conversation."""

from functools import partial

from pager.engine import search
from pager.engine.engine import Engine
from pager.engine.selection import address
from pager.errors import PagerError
from pager.paging.calendar import Calendar
from pager.paging.memory import stubs
from pager.paging.text import summary_piece
from pager.quoting import notice, page_range
from pager.ranges import Ranges
from pager.tools import answers
from pager.tools.tool import Arguments, argument, tool

_PAGES_READ = 400  # more than any answer has room for
_FEW_MESSAGES = 8  # a range with more is listed, when it is too long to read at once
_FINER_STUBS = 12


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
    found = answers.fitting(engine, pages, in_a_row=True)
    rest = Ranges.union(readable for _, readable in located) - Ranges.between(0, found[-1].page.id + 1)
    if (
        len(rest) > len(found)
        and len(located) == 1
        and (listing := owner.transact(partial(_listing, owner, ids, room)))
    ):
        return listing
    answers.record(engine, found, "context_read")
    more = notice(f"there is more: read {page_range(rest.spans[0][0], rest.spans[-1][1] - 1)}") if rest else ""
    return answers.text(engine, "quoted as data", found, with_sequels=False) + (more or found[-1].sequel)


def _listing(owner: Engine, ids: Ranges, room: int) -> str:
    """The finer stubs of a range of many messages."""
    log = owner.log
    ends = [page.message for id in (ids.spans[0][0], ids.spans[-1][1] - 1) for page in log.pages(id, id + 1)]
    branch = log.state.path.as_set() - log.state.dropped
    messages = Ranges.between(min(ends), max(ends) + 1) & branch if ends else Ranges()
    finer = stubs.directory(messages, max(2, min(_FINER_STUBS, room // (2 * stubs.STUB_TOKENS))), log)
    if len(messages) <= _FEW_MESSAGES or len(finer) < 2:
        return ""
    finer = list(Calendar(log, log.state).dated(finer))
    lines = [notice("too long to read at once; read one of these parts") + "\n", *(stub.text for stub in finer)]
    room //= 2
    for summary in log.summaries():
        if not summary.messages - messages and (room := room - summary.tokens - answers.HEADING_TOKENS) >= 0:
            lines.append(summary_piece(summary).text)
    return "".join(lines)
