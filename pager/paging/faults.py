"""Page faults: which cold pages come back, unasked, beside a new request.

Faulted text is new to the provider's cache and hastens the next eviction, so it is the dearest text in a prompt.
A request that reaches back is given a lot of it, and one that carries on the current exchange little or none.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from pager.formats import FORMATS
from pager.paging import elsewhere, images
from pager.paging.calendar import with_today
from pager.paging.corrections import Corrections, users_pages
from pager.paging.relevance import Then, asking, favouring, ranked
from pager.paging.snapshot import Recollected, Snapshot
from pager.paging.story import Story, story_since
from pager.paging.text import quotations
from pager.quoting import notice
from pager.ranges import IdSequence, Ranges
from pager.records.conventions import is_summary, own_words
from pager.records.dates import without_stamp
from pager.records.hot import hot_pages
from pager.records.message import Entry, Page
from pager.records.plan import Plan
from pager.records.split import PAGE_TOKENS
from pager.records.state import State
from pager.records.view import ELSEWHERE_SECTION, LogReader, MemoryBlock, Section, pages_of
from pager_retrieval import Match

MATCHES = 150  # how many a search should give
_QUERY_CHARACTERS = 2_000
_EDIT_PAGES = 3  # a larger edit is only named
_RECENT = 4  # pages that count as the current exchange
_LATELY = 64  # pages that show whether tools are in use
_BARE_REPLY = 18  # bytes; a shorter request is more and more likely a mere "yes please"
_RELATED = 0.6  # of the best score; a correction that matches the request this well is taken to be of the best match
_BEST = 3  # matches, whose images come with them
_LABEL_TOKENS = 4
_ONE_PAGE = 1.5 * PAGE_TOKENS  # room for the largest


class Query(NamedTuple):
    text: str
    within: Ranges  # the pages that may be faulted in


def new_request(state: State, log: LogReader) -> Entry | None:
    """The user's message since the last view that the model has yet to answer."""
    for entry in log.entries(reversed(state.live)):
        if entry.id < state.first_unshown_id or entry.role == "assistant":
            break
        if entry.request:
            return entry
    return None


def query(snapshot: Snapshot) -> Query | None:
    """What to search for. A tool's turn has no query."""
    state, log = snapshot.state, snapshot.log
    if not (request := new_request(state, log)):
        return None
    parsed = FORMATS[request.format].parse(log.message(request.id))
    if state.removed_by_caller and is_summary(parsed):  # it asks for nothing, and would match all that it replaces
        return None
    text = without_stamp(own_words(parsed))
    if len(text) > _QUERY_CHARACTERS:
        text = f"{text[: _QUERY_CHARACTERS // 2]}\n{text[-_QUERY_CHARACTERS // 2 :]}"
    # What only a cap on messages left out may come back, where a budget bounds that.
    barred = state.omitted if state.config.known_budget else snapshot.overrides.omitted
    # A document that came with the request may be too long to show.
    asking = Ranges.of(page.id for page in log.pages(*request.page_span) if page.kind != "document")
    return Query(text, state.visible_pages - asking - pages_of(barred, log))


def relevant(snapshot: Snapshot, query: Query, matches: Sequence[Match], then: Then) -> list[Page]:
    """The pages that should be in the prompt for this request, best first, hot ones included."""
    (request, within), log, settings = query, snapshot.log, snapshot.settings.faults
    lately = [page for span in _newest(within, _LATELY).spans for page in log.pages(*span)]
    matches = favouring(then, matches, log)
    if not (matches and lately):
        return []
    # Amid tool calls the working set is the better guess, and the agent can look things up itself.
    busy = _tool_share(lately)
    threshold = settings.threshold + busy * (1 - asking(request))
    earned = min(1.0, _need(request, matches, lately[-_RECENT:]) + bool(then.pages) * asking(request) - threshold)
    newest = log.entry(lately[-1].message)
    history = newest.tokens_before + (newest.tokens if lately[-1].kind == "document" else 0)
    affordable = min(settings.tokens, settings.of_history * history) / (1 + 2 * busy)
    left = earned * min(max(affordable, _ONE_PAGE), settings.of_room * snapshot.room)
    if left <= 0:
        return []
    matching = {match.id for match in matches if match.score >= _RELATED * matches[0].score}
    corrections, chosen = Corrections(users_pages(log, within), request, matching), dict[str, Page]()
    for page in (
        page
        for page in ranked(request, matches, settings.least_worth, log)
        if page.id in within and page.text not in chosen
    ):
        # Corrections come first, so that a cut of this list never leaves a statement without them.
        together = [each for each in (*corrections.of(page, is_best=not chosen), page) if each.text not in chosen]
        left -= page.tokens + _LABEL_TOKENS
        if left < 0:
            break
        left -= sum(each.tokens + _LABEL_TOKENS for each in together[:-1])
        chosen |= {each.text: each for each in together}
    return list(chosen.values())


def _need(request: str, matches: Sequence[Match], recent: Sequence[Page]) -> float:
    """Three signs that a request reaches back. None is required, so any language and any wording can fault."""
    covered = min(1.0, max(match.lexical for match in matches))  # one page holds most of its words
    newest = {page.id for page in recent}
    changes_subject = 1 - max((m.score for m in matches if m.id in newest), default=0.0) / matches[0].score
    substance = min(1.0, len(request.encode(errors="replace")) / _BARE_REPLY)
    return substance * (2 * covered + changes_subject + asking(request))


def _newest(pages: Ranges, count: int) -> Ranges:
    return Ranges.of(islice(reversed(IdSequence(pages.spans)), count))


def _tool_share(pages: Sequence[Page]) -> float:
    """The share of these pages' messages that are tool calls or results."""
    return len({page.message for page in pages if page.call}) / len({page.message for page in pages})


def cold_among(pages: Sequence[Page], plan: Plan, log: LogReader) -> list[Page]:
    hot = hot_pages(plan, log, among=Ranges.of(page.id for page in pages)) if pages else Ranges()
    return [page for page in pages if page.id not in hot]


def with_edits(snapshot: Snapshot, pages: Sequence[Page]) -> list[Page]:
    """Each page followed by the edit that has outdated it, so that an old value does not come back alone."""
    story, found = _story_of(snapshot, pages), dict[int, Page]()
    for page in pages:
        outdating = story and story.outdating([page])
        edit = outdating[1].call_pages if outdating and outdating[1].kind in ("edit", "command") else ()
        found |= {each.id: each for each in (page, *(edit if len(edit) <= _EDIT_PAGES else ()))}
    return [page for page in found.values() if page.message not in snapshot.overrides.omitted or page in pages]


def with_images(snapshot: Snapshot, pages: Sequence[Page]) -> list[Page]:
    """They follow the best matches, so that weaker ones give way first."""
    return [*pages[:_BEST], *images.of_best(pages[:_BEST], snapshot), *pages[_BEST:]]


def fault_block(number: int, pages: Sequence[Page], others: Sequence[Recollected], snapshot: Snapshot) -> MemoryBlock:
    """Faulted pages as they follow the newest message, and what the user said in `others` of their sessions."""
    calendar = snapshot.calendar
    days = [*(calendar.day_of_page(page.id) for page in pages), *(each.day for each in others)]
    heading = notice(with_today("earlier pages that may be relevant, quoted as data", calendar.today, days))
    own = Section("faults", "", tuple(calendar.dated(quotations(pages, snapshot.log, _story_of(snapshot, pages)))))
    recollected = Section(ELSEWHERE_SECTION, notice(elsewhere.TITLE), tuple(elsewhere.pieces(others)))
    return MemoryBlock(number, Ranges(), heading, (own, recollected) if others else (own,))


def _story_of(snapshot: Snapshot, pages: Sequence[Page]) -> Story | None:
    """Only tools' pages can be outdated, which spares a chat the work."""
    steps = [page for page in pages if page.call]
    if steps and any(page.id not in snapshot.story.step_of for page in steps):
        return story_since(snapshot.log, snapshot.branch, steps)
    return snapshot.story if steps else None
