"""The searches behind a turn's faults: in the session, in the time that a request names, and in the user's memory."""

from functools import partial
from itertools import accumulate

from pager.engine import users
from pager.engine.engine import Engine
from pager.engine.periods import Period, named_period
from pager.log import timeline
from pager.paging import elsewhere, faults
from pager.paging.relevance import Then
from pager.paging.settings import RECOLLECTED_SHARE
from pager.paging.snapshot import Recollected, Snapshot
from pager.ranges import Ranges
from pager.records.message import Page

_TOLD_LATER = 2 * 86_400  # seconds; people tell of a day on the days after it
_RECOLLECTIONS = 5  # for one request, besides their corrections


def relevant_pages(engine: Engine, snapshot: Snapshot, query: faults.Query) -> list[Page]:
    log, calendar = engine.log, snapshot.calendar
    search = partial(engine.indexing.quick_search, log, query.text, limit=faults.MATCHES)
    # A conversation of one day is spared loading the reader of phrases.
    is_one_day = calendar.day(log.entry(next(iter(snapshot.branch)))) == calendar.today
    period = None if is_one_day else _period(snapshot, query)
    then = timeline.pages_between(log, *period) & query.within if period else Ranges()
    return faults.relevant(snapshot, query, search(query.within), Then(then, search(then) if then else []))


def recollections(engine: Engine, snapshot: Snapshot, query: faults.Query) -> list[Recollected]:
    if not (snapshot.state.config.user_memory and (memory := engine.user_memory)):
        return []
    search = partial(memory.search, query.text, snapshot.state.uid, _RECOLLECTIONS)
    period = _period(snapshot, query)
    found = (search(period) if period else []) or search()
    sizes = accumulate(saying.tokens + elsewhere.LABEL_TOKENS for saying in found)
    fitting = [saying for saying, size in zip(found, sizes, strict=True) if size <= RECOLLECTED_SHARE * snapshot.room]
    return users.borrowed(engine, fitting)


def _period(snapshot: Snapshot, query: faults.Query) -> Period | None:
    now = snapshot.log.entry(snapshot.live.last).sent_at
    period = None if now is None else named_period(query.text, now, snapshot.state.config.timezone)
    return period and Period(period.since, period.until + _TOLD_LATER)
