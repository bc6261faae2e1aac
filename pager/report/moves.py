"""Where each page is on each turn, read off the stored views."""

from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum

from pager.log.log import Log
from pager.ranges import Ranges
from pager.records.hot import hot_pages
from pager.records.plan import Plan
from pager.records.state import BRANCHED, EventRecord
from pager.records.view import pages_in, pages_of
from pager.report import reasons
from pager.report.reasons import Departures, Reason


class Place(IntEnum):
    """Where a page is on one turn. script/data.js has the same numbers."""

    ABSENT = 0
    COLD = 1
    PARTLY_HOT = 2
    HOT = 3
    FAULTED = 4


class Moves:
    """For each page, every change in where or how it is shown: the turn, the place and the number of a reason."""

    def __init__(self, log: Log, events: Iterable[EventRecord]) -> None:
        self.of: dict[int, list[tuple[int, Place, int]]] = defaultdict(list)
        self.reasons: dict[Reason, int] = {}
        self._log = log
        self._branchings = {event.turn for event in events if event.reason == BRANCHED}
        self._known = Ranges()
        self._shown: dict[int, tuple[Place, Reason]] = {}
        self._faults: dict[int, Reason] = {}  # by the message that the pages joined

    def add(self, turn: int, plan: Plan, history: Ranges) -> None:
        log = self._log
        known, shown = pages_of(history, log), self._in_prompt(plan, history)
        for id, (place, reason) in shown.items() - self._shown.items():
            self._move(id, turn, place, reason)
        gone = Ranges.of(self._shown.keys() - shown.keys())
        for page in pages_in((self._known | gone) - known - Ranges.of(shown), log):
            removed = page.message in log.state.removed_by_caller
            self._move(page.id, turn, Place.ABSENT, reasons.REMOVED if removed else reasons.OTHER_BRANCH)
        if cold := pages_in(((known - self._known) | (gone & known)) - Ranges.of(shown), log):
            departures = Departures(log, plan, history, cold)
            for page in cold:
                place, held = self._shown.get(page.id, (Place.ABSENT, None))
                removed = turn in self._branchings and page.message in log.state.removed_by_caller
                reason = reasons.REMOVED if removed else departures.reason(page, held, place is Place.FAULTED)
                self._move(page.id, turn, Place.COLD, reason)
        self._known, self._shown = known, shown

    def _move(self, id: int, turn: int, place: Place, reason: Reason) -> None:
        self.of[id].append((turn, place, self.reasons.setdefault(reason, len(self.reasons))))

    def _in_prompt(self, plan: Plan, history: Ranges) -> dict[int, tuple[Place, Reason]]:
        log, hot = self._log, hot_pages(plan, self._log)
        shown = dict.fromkeys(hot, (Place.HOT, reasons.RECENT))
        for pages, reason in reasons.for_holding(plan, log):
            for id in pages:
                if id in shown:
                    shown[id] = Place.HOT, reason
        for pages, reason in reasons.for_excerpts(plan):
            for id in pages:
                shown.setdefault(id, (Place.PARTLY_HOT, reason))
        for message, ids in plan.spec.faults.items():
            if message not in self._faults:
                self._faults[message] = reasons.for_fault(log, history, message)
            shown |= {id: (Place.FAULTED, self._faults[message]) for id in ids if id in hot}
        return shown
