"""Page faults: which cold pages come back, unasked, beside a new request.

Faulted text is new to the provider's cache and hastens the next eviction, so it is the dearest text in a prompt.
A request that reaches back is given a lot of it, and one that carries on the current exchange little or none.
"""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from pager.formats import FORMATS
from pager.paging import elsewhere, images
from pager.paging.calendar import with_today
from pager.paging.corrections import Corrections, users_pages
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
from pager.records.view import ELSEWHERE_SECTION, LogReader, MemoryBlock, Section, pages_in, pages_of
from pager_retrieval import Match

MATCHES = 150  # how many a search should give
_QUERY_CHARACTERS = 2_000
_EDIT_PAGES = 3  # a larger edit is only named
_RECENT = 4  # pages that count as the current exchange
_LATELY = 64  # pages that show whether tools are in use
_BARE_REPLY = 18  # bytes; a shorter request is more and more likely a mere "yes please"
_SEEDS = 40  # the best matches, which lend worth to the pages around them
_NEIGHBOURS = 5  # pages on either side
_REACH = 100  # tokens, over which lent worth falls to about a third
_QUESTION_WORTH = 0.4  # a page that only asks holds no answer, however well it matches
_RESULT_DENSITY = 0.7  # as for a message of the best size
_LEAST_WORTH = 0.05  # where the best match has about 1
_RELATED = 0.6  # of the best score; a correction that matches the request this well is taken to be of the best match
_ELSEWHEN = 0.7  # what is left of a match's score outside the time that the request names
_MERELY_THEN = 0.3  # the score of a page for being from that time
_SHORT_PERIOD = 200  # pages
_BEST = 3  # matches, whose images come with them
_LABEL_TOKENS = 4
_ONE_PAGE = 1.5 * PAGE_TOKENS  # room for the largest
_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[。！？])|\n")
_QUESTION_MARKS = ("?", "？", "؟")


class Query(NamedTuple):
    text: str
    within: Ranges  # the pages that may be faulted in


class Then(NamedTuple):
    """The pages from the time that a request names, and the matches among them."""

    pages: Ranges = Ranges()
    matches: Sequence[Match] = ()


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
    matches = _favouring(then, matches, log)
    if not (matches and lately):
        return []
    # Amid tool calls the working set is the better guess, and the agent can look things up itself.
    busy = _tool_share(lately)
    threshold = settings.threshold + busy * (1 - _asking(request))
    earned = min(1.0, _need(request, matches, lately[-_RECENT:]) + bool(then.pages) * _asking(request) - threshold)
    newest = log.entry(lately[-1].message)
    history = newest.tokens_before + (newest.tokens if lately[-1].kind == "document" else 0)
    affordable = min(settings.tokens, settings.of_history * history) / (1 + 2 * busy)
    left = earned * min(max(affordable, _ONE_PAGE), settings.of_room * snapshot.room)
    if left <= 0:
        return []
    matching = {match.id for match in matches if match.score >= _RELATED * matches[0].score}
    corrections, chosen = Corrections(users_pages(log, within), request, matching), dict[str, Page]()
    for page in (page for page in _ranked(matches, log) if page.id in within and page.text not in chosen):
        # Corrections come first, so that a cut of this list never leaves a statement without them.
        together = [each for each in (*corrections.of(page, is_best=not chosen), page) if each.text not in chosen]
        left -= page.tokens + _LABEL_TOKENS
        if left < 0:
            break
        left -= sum(each.tokens + _LABEL_TOKENS for each in together[:-1])
        chosen |= {each.text: each for each in together}
    return list(chosen.values())


def _favouring(then: Then, matches: Sequence[Match], log: LogReader) -> Sequence[Match]:
    """A request may hold no word but the time, so in a short period all that the user said matches a little."""
    if not then.pages:
        return matches
    said = pages_in(then.pages, log) if len(then.pages) <= _SHORT_PERIOD else ()
    found = {match.id: match._replace(score=_ELSEWHEN * match.score) for match in matches if match.id not in then.pages}
    found |= {page.id: Match(page.id, _MERELY_THEN, 0.0, None) for page in said if page.kind == "user"}
    found |= {match.id: match._replace(score=_MERELY_THEN + (1 - _MERELY_THEN) * match.score) for match in then.matches}
    return sorted(found.values(), key=lambda match: -match.score)


def _need(request: str, matches: Sequence[Match], recent: Sequence[Page]) -> float:
    """Three signs that a request reaches back. None is required, so any language and any wording can fault."""
    covered = min(1.0, max(match.lexical for match in matches))  # one page holds most of its words
    newest = {page.id for page in recent}
    changes_subject = 1 - max((m.score for m in matches if m.id in newest), default=0.0) / matches[0].score
    substance = min(1.0, len(request.encode(errors="replace")) / _BARE_REPLY)
    return substance * (2 * covered + changes_subject + _asking(request))


def _newest(pages: Ranges, count: int) -> Ranges:
    return Ranges.of(islice(reversed(IdSequence(pages.spans)), count))


def _tool_share(pages: Sequence[Page]) -> float:
    """The share of these pages' messages that are tool calls or results."""
    return len({page.message for page in pages if page.call}) / len({page.message for page in pages})


def _asking(text: str) -> float:
    """The share of `text` that is questions. Text with no closing mark may be one, and counts half."""
    sentences = list(filter(None, map(str.strip, _SENTENCE_END.split(text))))
    if len(sentences) == 1 and sentences[0][-1].isalnum():
        return 0.5
    return sum(len(s) for s in sentences if s.endswith(_QUESTION_MARKS)) / max(1, sum(map(len, sentences)))


def _ranked(matches: Sequence[Match], log: LogReader) -> list[Page]:
    """The best match, then the other matches and the pages around them by worth per token."""
    found = [(page, match.score) for match in matches for page in log.pages(match.id, match.id + 1)]
    pages = {page.id: page for page, _ in found}
    scores = {page.id: score * (_QUESTION_WORTH if _only_asks(page.text) else 1) for page, score in found}
    seeds = sorted(scores, key=lambda id: -scores[id])[:_SEEDS]
    worth = {id: score / scores[seeds[0]] for id, score in scores.items()}
    for seed, bonus in [(id, worth[id] ** 2.5) for id in seeds]:  # a weak match lends next to nothing
        for page, distance in _around(seed, log):
            pages[page.id] = page
            worth[page.id] = worth.get(page.id, 0.0) + bonus * math.exp(-distance / _REACH)
    values = {id: worth[id] * _density(page, log) for id, page in pages.items()}
    order = sorted(pages, key=lambda id: (id != seeds[0], -values[id]))
    return [pages[id] for id in order if values[id] >= _LEAST_WORTH and pages[id].quotable]


def _only_asks(text: str) -> bool:
    return text.rstrip().endswith(_QUESTION_MARKS) and _asking(text) == 1


def _around(id: int, log: LogReader) -> Iterator[tuple[Page, float]]:
    """The pages on either side of one, with the distance between their middles in tokens."""
    for side in (log.pages(id, id + _NEIGHBOURS + 1), log.pages(max(1, id - _NEIGHBOURS), id + 1)[::-1]):
        distance = 0.0
        for nearer, page in pairwise(side):
            distance += (nearer.tokens + page.tokens) / 2
            yield page, distance


def _density(page: Page, log: LogReader) -> float:
    """How much a page is likely to tell, by the size of its message: a few words say little, and an essay rambles."""
    if page.kind in ("result", "document"):  # a page of a file tells no less for the file's being long
        return _RESULT_DENSITY
    tokens = log.entry(page.message).tokens
    return tokens / (tokens + 10) / math.pow(1 + min(tokens / 150, 3) ** 2, 0.75)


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
