"""When to evict under `budget="auto"`: a choice between renting and buying (K8).

Each turn pays *rent*, the price of reading from the cache what an eviction would take out. An eviction has a price too,
that of writing a new layout to the cache. Nobody knows how many turns are left, so it is made once the rent since the
last one has reached that price. That never spends more on a rewrite than going without one has already cost.
"""

from typing import NamedTuple

from pager.formats import FORMATS
from pager.formats.bill import Rates
from pager.paging.settings import AMPLE_ROOM, NEWEST_GROUP_SHARE, REQUESTS_SHARE
from pager.paging.snapshot import Snapshot
from pager.records.groups import always_shown, groups
from pager.records.plan import Plan
from pager.records.state import CACHE_EXPIRED, State
from pager.records.view import LogReader

PAYS = "a rewrite had become cheaper than reading the old pages on every turn"

_MARGIN = 1.05  # sizes in a view are a little above those in the log


class Verdict(NamedTuple):
    rent: float  # since the last eviction, this turn's included, in tokens at the plain input price
    reason: str = ""  # for an eviction now


def working_room(state: State, log: LogReader) -> int:
    """The room that an eviction lays out. It grows rather than have the task, the request or the newest group cut."""
    newest = next(groups(log, state.live, FORMATS[state.config.format]), [])
    requests = _requests_tokens(state, log)
    needed = max(requests / REQUESTS_SHARE, sum(entry.tokens for entry in newest) / NEWEST_GROUP_SHARE)
    return max(AMPLE_ROOM + requests, int(_MARGIN * needed))


def _requests_tokens(state: State, log: LogReader) -> int:
    return sum(entry.tokens for entry in log.entries(always_shown(log, state.live)))


def judge(snapshot: Snapshot, kept: Plan, rates: Rates) -> Verdict:
    """Whether an eviction is cheaper than the plan that has `kept` everything."""
    state = snapshot.state
    if kept.spec.tail == snapshot.last.tail and not snapshot.stale:  # the same request gets the same view
        return Verdict(state.rent)
    requests = _requests_tokens(state, snapshot.log)
    rewritten = snapshot.eviction_settings.low_mark * (snapshot.room - requests)
    # What has only just arrived pays no rent, so a first request goes as it is, however long.
    old = kept.tokens - sum(
        item.tokens for item in kept.items if min(item.entries, default=0) >= state.first_unshown_id
    )
    cached = 0 if snapshot.cache_is_lost else min(old, state.reused_by(kept))
    rent = state.rent + rates.read * max(0, cached - requests - rewritten)
    # Whatever has left the cache must be written again anyway.
    price = (rates.write - rates.read) * (rewritten - (old - cached))
    if not old or kept.tokens <= snapshot.room or rent < price:
        return Verdict(rent)
    return Verdict(rent, CACHE_EXPIRED if snapshot.cache_is_lost else snapshot.stale or PAYS)
