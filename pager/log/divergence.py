"""What becomes of the current branch when a history departs from it.

If the caller has only compacted its history or cleared old results, the branch continues, and what the caller removed
stays searchable. If it has changed what was said, the rest of the branch is set aside and a new one starts.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

from pager.formats import Parsed
from pager.log import branches, echoes, likeness, tombstones
from pager.log.admission import admit
from pager.log.log import Log
from pager.ranges import IdSequence, Ranges
from pager.records.conventions import is_summary
from pager.records.groups import REACH
from pager.records.message import Entry
from pager.records.view import Incoming
from pager.threads import lazy

_OPENING = 4  # a divergence among this many first messages may be a compaction
_TWINS = 1_000  # how many equal messages are considered for one arrival


class Divergence:
    """The path beyond the message `after` is `old`, and a history has `arrivals` there. A place is an index in `old`.

    The history lacks `paged_out` because it is one of our views, and has not removed them.
    """

    def __init__(self, log: Log, after: int, arrivals: list[Incoming], paged_out: Ranges, diverged: str | None) -> None:
        self._log, self._after, self._arrivals, self._diverged = log, after, arrivals, diverged
        state = log.state
        self._old = list(log.entries(state.path.after(after)))
        absent = state.removed_by_caller | state.hidden | state.dropped | paged_out
        self._visible = [place for place, entry in enumerate(self._old) if entry.id not in absent]
        self._by_name: dict[bytes | str, list[int]] = defaultdict(list)
        for place, entry in enumerate(self._old):
            names: list[bytes | str] = [entry.digest, *entry.erased, *entry.results, *(call.id for call in entry.calls)]
            for name in names:
                self._by_name[name].append(place)
        self._places = list(self._align())
        self._matched = [place for place in self._places if place is not None]
        self._removed = [self._old[place] for place in sorted(set(self._visible).difference(self._matched))]

    def apply(self, earlier: Sequence[int]) -> list[int]:
        """Put the arrivals on the branch, after the history's `earlier` messages. Returns their ids."""
        log, state, rounds = self._log, self._log.state, list(self._hidden_rounds())
        gone = {entry.id for entry in self._removed}
        if self._diverged == "continue" or (not self._diverged and self._is_compaction()):
            path, ids = self._merge(earlier, left_out=set())
            # A hidden round goes with the request or the reply beside it.
            gone.update(*[members for members, neighbours in rounds if not gone.isdisjoint(neighbours)])
            removed_by_caller = state.removed_by_caller | Ranges.of(gone)
        else:
            branches.set_aside(log, self._after)
            # A new branch takes along no recall rounds, which may quote the old one, and nothing past its last match.
            beyond = self._old[self._matched[-1] + 1 :] if self._matched else self._old
            gone.update(*(members for members, _ in rounds), (e.id for e in beyond if e.id not in state.hidden))
            path, ids = self._merge(earlier, left_out=gone)
            removed_by_caller = state.removed_by_caller
        log.rebranch(path, removed_by_caller - Ranges.of(ids))
        return ids

    def _merge(self, earlier: Sequence[int], left_out: set[int]) -> tuple[IdSequence, list[int]]:
        """The new path, and the arrivals' ids. Old messages that the history lacks stay in order, unless `left_out`."""
        path, ids, start = self._log.state.path.through(self._after), [], 0
        taken = {*earlier, *(self._old[place].id for place in self._matched)}
        for arrival, place in zip(self._arrivals, self._places, strict=True):
            stop = self._insertion_place(start) if place is None else place
            path += IdSequence.of(entry.id for entry in self._old[start:stop] if entry.id not in left_out)
            if place is None:
                id, start = admit(self._log, arrival, path, taken, newest=arrival is self._arrivals[-1]), stop
                path = path.without(Ranges.of([id]))  # a dropped message moves to where the history has it
                taken.add(id)
                left_out.add(id)
            else:
                id, start = self._old[place].id, place + 1
            ids.append(id)
            path += IdSequence.of([id])
        return path + IdSequence.of(entry.id for entry in self._old[start:] if entry.id not in left_out), ids

    def _insertion_place(self, start: int) -> int:
        """A new message follows what it replaces, but does not part a hidden round from the reply that it led to."""
        if not (next_match := _from(self._matched, start, 1)):
            return len(self._old)
        [place] = next_match
        while place > start and self._old[place - 1].id in self._log.state.hidden:
            place -= 1
        return place

    def _align(self) -> Iterator[int | None]:
        """The place of each arrival, or None for a new one. Places rise."""
        start, follows_a_match = 0, True
        for arrival, following in zip_longest(self._arrivals, self._arrivals[1:]):
            place = self._find_equal(arrival, following, start)
            if place is None and start < len(self._old):
                place = self._find_alike(self._log.parse(arrival.message), start, follows_a_match)
            elif place is not None and not follows_a_match and self._is_said_anew(arrival, self._old[place]):
                place = None
            follows_a_match = place is not None
            start = start if place is None else place + 1
            yield place

    def _find_equal(self, arrival: Incoming, following: Incoming | None, start: int) -> int | None:
        """Of several equal messages, take one that is followed by the right thing, or else is next in line."""
        twins = _from(self._by_name[arrival.digest], start, _TWINS)
        for place in twins:
            if not following or place + 1 == len(self._old) or self._old[place + 1].digest == following.digest:
                return place
        return twins[0] if len(twins) == 1 or start in twins else None

    def _find_alike(self, sent: Parsed, start: int, follows_a_match: bool) -> int | None:
        """The stored message that the caller has reworded, that a drop has erased, or that a view has cut short."""
        log, old, rewordings = self._log, self._old, self._diverged != "branch"
        call_id = next((part.call for part in sent.parts if part.call), "")
        candidates = _from(self._by_name[call_id], start, 2) + _from(self._visible, start, 1)
        # After another call, a result with the id of a dropped one is another result.
        if log.tombstones() and (follows_a_match or tombstones.is_distinctive(sent)):
            candidates += sorted(p for name in likeness.identity(sent) for p in _from(self._by_name[name], start, 1))
        found = next((place for place in candidates if likeness.is_variant(log, old[place], sent, rewordings)), None)
        if found is None and echoes.cut_page(sent) is not None:
            return next((p for p in range(start, len(old)) if likeness.is_cut_copy(log, old[p], sent)), None)
        return found

    def _is_said_anew(self, arrival: Incoming, twin: Entry) -> bool:
        """Whether a dropped twin says too little to be the same message, now that it follows something else."""
        dropped = twin.id in self._log.state.dropped and twin.role != "tool"
        return dropped and not tombstones.is_distinctive(self._log.parse(arrival.message))

    def _hidden_rounds(self) -> Iterator[tuple[list[int], list[int]]]:
        """The ids of each run of hidden messages that the history has no part of, alone and with its neighbours."""
        ids, hidden = [entry.id for entry in self._old], self._log.state.hidden
        for is_hidden, run in groupby(range(len(ids)), lambda place: ids[place] in hidden):
            places = list(run)
            start, stop = places[0], places[-1] + 1
            if is_hidden and bisect_left(self._matched, start) == bisect_left(self._matched, stop):
                yield ids[start:stop], ids[max(start - 1, 0) : stop + 1]

    def _is_compaction(self) -> bool:
        """Whether the caller has only made room in its history (P7, P8), rather than changed what was said."""
        if all(_is_reminder(entry) or self._may_be_blanked(entry) for entry in self._removed):
            return True
        if len(self._removed) < 2:
            return False
        log, state = self._log, self._log.state
        before = state.path.through(self._after).without(state.removed_by_caller | state.hidden)
        at_start = len(before) < _OPENING or all(e.role != "assistant" or e.stateful for e in log.entries(before))
        kept_the_end = self._visible[-1] in self._matched
        new = [index for index, place in enumerate(self._places) if place is None]
        if any(is_summary(log.parse(self._arrivals[index].message)) for index in new[:REACH]):
            return at_start or kept_the_end
        if not (at_start and kept_the_end):
            return False
        # With no summary to recognise, the sign is that a few messages, or none at the very start, stand for many.
        inserted = bisect_left(new, self._places.index(self._visible[-1]))
        return len(self._removed) > inserted + 1 if inserted else len(before) <= 1

    def _may_be_blanked(self, entry: Entry) -> bool:
        """Where it is in doubt whether a result was blanked or has changed, both texts stay searchable."""
        return any(likeness.may_be_variant(self._log, entry, sent) for sent in self._new_results[entry.results])

    @lazy
    def _new_results(self) -> dict[tuple[str, ...], list[Parsed]]:
        found = defaultdict(list)
        for arrival, place in zip(self._arrivals, self._places, strict=True):
            if place is None and (parsed := self._log.parse(arrival.message)).results:
                found[tuple(parsed.results)].append(parsed)
        return found


def _from(places: list[int], start: int, count: int) -> list[int]:
    """The first `count` of these rising places that are not below `start`."""
    first = bisect_left(places, start)
    return places[first : first + count]


def _is_reminder(entry: Entry) -> bool:
    return entry.role in ("user", "system") and not entry.request
