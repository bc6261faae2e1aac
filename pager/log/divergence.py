"""How a history that departs from the current branch compares with the rest of that branch."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from pager.formats import Parsed
from pager.log import echoes, likeness, tombstones
from pager.log.log import Log
from pager.ranges import IdSequence, Ranges
from pager.records.conventions import is_summary
from pager.records.message import Entry
from pager.records.view import Incoming
from pager.threads import lazy

_HEAD = 4  # a divergence among this many first messages may be a compaction
_TWINS = 1_000  # how many equal messages are considered for one arrival


class Divergence:
    """`old` is the path beyond the message `after`, and `arrivals` are what the history has there instead."""

    def __init__(self, log: Log, after: int, arrivals: Sequence[Incoming], paged_out: Ranges, rewordings: bool) -> None:
        self._log, self._after, self._arrivals = log, after, arrivals
        state = log.state
        self._old = list(log.entries(state.path.after(after)))
        absent = state.removed_by_caller | state.hidden | state.dropped | paged_out
        self._visible = [place for place, entry in enumerate(self._old) if entry.id not in absent]
        self._places = list(self._aligned(rewordings))  # for each arrival, its place in `old`
        self._matched = {place for place in self._places if place is not None}
        self._removed = [self._old[place] for place in self._visible if place not in self._matched]
        self.gone = {entry.id for entry in self._removed}  # what is no longer to be shown
        self.gone |= {entry.id for run, has_reply in self._hidden_rounds() if not has_reply for entry in run}

    def _aligned(self, rewordings: bool) -> Iterator[int | None]:
        """Places rise. An arrival that the branch lacks has None."""
        log, old = self._log, self._old
        index: dict[bytes | str, list[int]] = defaultdict(list)
        for place, entry in enumerate(old):
            index[entry.digest].append(place)
            for name in (*entry.results, *(call.id for call in entry.calls)):
                index[name].append(place)
            for fingerprint in entry.erased:
                index[fingerprint].append(place)
        reached, follows_a_match = 0, True

        def ahead(places: Sequence[int], count: int) -> Sequence[int]:
            return places[(start := bisect_left(places, reached)) : start + count]

        for arrival, following in zip(self._arrivals, [*self._arrivals[1:], None], strict=False):
            twins = ahead(index.get(arrival.digest, ()), _TWINS)
            # Of several equal messages, take one that is next in line, or is followed by the right thing.
            runs_on = (p for p in twins if not following or p + 1 == len(old) or old[p + 1].digest == following.digest)
            found = next(runs_on, twins[0] if len(twins) == 1 or twins[:1] == [reached] else None)
            if found is not None and not follows_a_match and self._is_said_anew(arrival, old[found]):
                found = None
            elif found is None and reached < len(old):
                parsed = log.parse(arrival.message)
                same_call = ahead(index.get(next((part.call for part in parsed.parts if part.call), ""), ()), 2)
                # After another call, a result with the id of a dropped one is another result.
                may_be_erased = log.tombstones() and (follows_a_match or tombstones.is_distinctive(parsed))
                names = likeness.identity(parsed) if may_be_erased else ()
                erased = sorted(place for name in names for place in ahead(index.get(name, ()), 1))
                candidates = (*same_call, *ahead(self._visible, 1), *erased)
                found = next((p for p in candidates if likeness.is_variant(log, old[p], parsed, rewordings)), None)
                if found is None and echoes.cut_page(parsed) is not None:
                    cut = (p for p in range(reached, len(old)) if likeness.is_cut_copy(log, old[p], parsed))
                    found = next(cut, None)
            follows_a_match = found is not None
            reached = reached if found is None else found + 1
            yield found

    def _is_said_anew(self, arrival: Incoming, twin: Entry) -> bool:
        """Whether a dropped twin says too little to be the same message, now that it follows something else."""
        dropped = twin.id in self._log.state.dropped and twin.role != "tool"
        return dropped and not tombstones.is_distinctive(self._log.parse(arrival.message))

    def _hidden_rounds(self) -> Iterator[tuple[list[Entry], bool]]:
        """Each run of hidden messages that the history has no part of, and whether it keeps its surroundings."""
        hidden, removed = self._log.state.hidden, {entry.id for entry in self._removed}
        for is_hidden, members in groupby(enumerate(self._old), lambda pair: pair[1].id in hidden):
            places = [place for place, _ in members]
            if is_hidden and self._matched.isdisjoint(places):
                around = self._old[max(places[0] - 1, 0) : places[-1] + 2]
                yield [self._old[place] for place in places], removed.isdisjoint(entry.id for entry in around)

    def is_tidying(self) -> bool:
        """Whether the caller has only tidied its history (P7, P8), rather than changed what was said."""
        if all(self._is_reminder(entry) or self._may_be_blanked(entry) for entry in self._removed):
            return True
        if len(self._removed) < 2:
            return False
        log, state = self._log, self._log.state
        before = state.path.through(self._after).without(state.removed_by_caller | state.hidden)
        at_head = len(before) < _HEAD or all(e.role != "assistant" or e.stateful for e in log.entries(before))
        kept_the_end = self._visible[-1] in self._matched
        new = [index for index, place in enumerate(self._places) if place is None]
        if any(is_summary(log.parse(self._arrivals[index].message)) for index in new[:_HEAD]):
            return at_head or kept_the_end
        if not (at_head and kept_the_end):
            return False
        # With no summary to recognise, the sign is that a few messages, or none at the very start, stand for many.
        inserted = bisect_left(new, self._places.index(self._visible[-1]))
        return len(self._removed) > inserted + 1 if inserted else len(before) <= 1

    @staticmethod
    def _is_reminder(entry: Entry) -> bool:
        return entry.role in ("user", "system") and not entry.request

    def _may_be_blanked(self, entry: Entry) -> bool:
        """Where it is in doubt whether a result was blanked or has changed, both texts stay searchable."""
        return any(likeness.may_be_variant(self._log, entry, sent) for sent in self._new_results.get(entry.results, ()))

    @lazy
    def _new_results(self) -> dict[tuple[str, ...], list[Parsed]]:
        found = defaultdict(list)
        for arrival, place in zip(self._arrivals, self._places, strict=True):
            if place is None and (parsed := self._log.parse(arrival.message)).results:
                found[tuple(parsed.results)].append(parsed)
        return found

    def merged(self, continues: bool) -> Iterator[tuple[IdSequence, Incoming | None, int]]:
        """The new path in steps: old messages that stay though the history lacks them, an arrival, its id or 0."""
        old, hidden = self._old, self._log.state.hidden
        places = sorted(self._matched)
        leaving = set() if continues else self._left_behind()
        reached = 0
        for arrival, place in zip(self._arrivals, self._places, strict=True):
            # What was removed goes before what replaces it, but a hidden round stays with the reply that it led to.
            following = places[(start := bisect_left(places, reached)) : start + 1]
            stop = following[0] if following else len(old)
            while place is None and following and stop > reached and old[stop - 1].id in hidden:
                stop -= 1
            passed = IdSequence.of(entry.id for entry in old[reached:stop] if entry.id not in leaving)
            yield passed, arrival, 0 if place is None else old[place].id
            reached = stop + (place is not None)
        yield IdSequence.of(entry.id for entry in old[reached:] if entry.id not in leaving), None, 0

    def _left_behind(self) -> set[int]:
        """A new branch takes along no recall rounds, which may quote the old one, and nothing past its last match."""
        state, last = self._log.state, max(self._matched, default=-1)
        rounds = {entry.id for run, _ in self._hidden_rounds() for entry in run}
        return self.gone | rounds | {entry.id for entry in self._old[last + 1 :] if entry.id not in state.hidden}
