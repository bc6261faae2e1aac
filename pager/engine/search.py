"""Searching and reading a session's pages, and those of the sessions that it descends from."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pager.checks import moment
from pager.engine.engine import Engine
from pager.engine.periods import Period
from pager.engine.ranking import calls_first, rare_first
from pager.engine.selection import address
from pager.engine.services import store_errors
from pager.errors import PagerError
from pager.log import timeline
from pager.log.pages import committed_pages_newest_first
from pager.quoting import page_range
from pager.ranges import Ranges
from pager.records import dates
from pager.records.message import Page
from pager.records.view import pages_in
from pager_retrieval import Match
from pager_retrieval.fusion import Ids
from pager_retrieval.index import Findings


class Found(NamedTuple):
    page: Page
    score: float


def ancestry(engine: Engine) -> Iterator[tuple[Engine, Ranges]]:
    """The session and its ancestors, each with the pages that may be read of it. Page ids never overlap."""
    pages, parent = engine.transact(lambda: (engine.log.state.visible_pages, engine.log.state.parent))
    yield engine, pages
    while parent:
        engine = engine.sibling(parent.id.decode("utf-8", "surrogatepass"))
        state = engine.transact(partial(getattr, engine.log, "state"), must_exist=False)
        if state.uid != parent.uid:  # deleted since, and its name perhaps reused
            return
        yield engine, parent.pages
        parent = state.parent


def locate(engine: Engine, span: tuple[int, int]) -> list[tuple[Engine, Ranges]]:
    """The readable pages in `span`, by the session that holds them, oldest first."""
    found = [(owner, pages & Ranges.between(*span)) for owner, pages in ancestry(engine)]
    return [(owner, pages) for owner, pages in reversed(found) if pages]


def read(owner: Engine, pages: Ranges) -> list[Page]:
    return owner.transact(lambda: pages_in(pages, owner.log))


def original_text(engine: Engine, page: int | str) -> str:
    """Each text starts on a line of its own."""
    start, stop = span = address(page)
    pages = [found for owner, ids in locate(engine, span) for found in read(owner, ids)]
    if not pages:
        raise PagerError(f"session {engine.id!r} has no page {page_range(start, stop - 1)}")
    return pages[0].text + "".join(f"\n{later.text}" if later.id == later.source else later.text for later in pages[1:])


def period(engine: Engine, since: Any, until: Any) -> Period | None:
    """From a caller's or a model's arguments. A date without a time stands for all of that day."""
    if since is None and until is None:
        return None
    zone = dates.zone(engine.transact(lambda: engine.log.state.config.timezone))
    if isinstance(until, str) and re.fullmatch(r"\d{4}-?\d\d-?\d\d", until):
        until += "T23:59:59.999999"
    found = Period(
        -math.inf if since is None else moment("since", since, zone),
        math.inf if until is None else moment("until", until, zone),
    )
    if found.since > found.until:
        raise PagerError("since must not be later than until")
    return found


def best_pages(
    engine: Engine, query: str, limit: int, exact: bool, period: Period | None = None
) -> tuple[list[Found], bool]:
    """The best pages, with each text once, and whether the search was partial."""
    sessions = list(ancestry(engine))
    if period:
        then = (owner.transact(partial(timeline.pages_between, owner.log, *period)) for owner, _ in sessions)
        sessions = [(owner, within & pages) for (owner, within), pages in zip(sessions, then, strict=True)]
    with store_errors():
        if exact:
            found = [hit for owner, within in sessions for hit in _containing(owner, query, within, limit)]
            is_partial = False
        else:
            found, is_partial = _matching(sessions, dates.without_stamp(query) or query, 3 * limit + 10)
    distinct: dict[str, Found] = {}
    for hit in found:
        distinct.setdefault(hit.page.text, hit)
    return list(distinct.values())[:limit], is_partial


def _matching(sessions: Sequence[tuple[Engine, Ranges]], query: str, limit: int) -> tuple[list[Found], bool]:
    """One ranking for all the sessions, as a word that is rare in one may be common in another."""
    pages: dict[int, Page] = {}
    matches: list[Match] = []
    holders: dict[str, list[Ids]] = defaultdict(list)
    is_partial = False
    for owner, within in sessions:
        findings, has_backlog = owner.indexing.search(query, within, limit)
        is_partial |= has_backlog
        owner.catch_up()
        pages |= {page.id: page for page in read(owner, Ranges.of(match.id for match in findings.matches))}
        matches += calls_first(findings.matches, pages, query)
        for word, ids in findings.holders.items():
            holders[word].append(ids)

    def page(id: int) -> list[Page]:
        owner = next(owner for owner, within in sessions if id in within)
        return [pages[id]] if id in pages else read(owner, Ranges.of([id]))

    matches.sort(key=lambda match: -match.score)
    merged = Findings(matches, {word: np.concatenate(ids) for word, ids in holders.items()})
    ranked = rare_first(merged, page, holders)
    return [Found(p, match.score) for match in ranked for p in page(match.id) if p.text], is_partial


def _containing(owner: Engine, text: str, within: Ranges, limit: int) -> list[Found]:
    """The newest pages in which `text` starts. It may run on into the next ones."""
    found: dict[str, Found] = {}
    following = ""
    for page in committed_pages_newest_first(owner.services.store, owner.log.transaction.space) if text else ():
        joined = page.text + ("" if page.ends else following)
        following = joined[: len(text)]
        if 0 <= joined.find(text) < len(page.text) and page.kind != "recall" and page.id in within:
            found.setdefault(page.text, Found(page, 1.0))
            if len(found) == limit:
                break
    return list(found.values())
