"""The messages that outlast evictions in place: system messages, and those that carry the provider's state."""

from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

from pager.formats import FORMATS, Parsed
from pager.paging.snapshot import Snapshot
from pager.ranges import START, IdSequence, Ranges
from pager.records.conventions import lasts
from pager.records.groups import answers, groups
from pager.records.message import Entry, call_key
from pager.records.voices import only_topic
from pager.threads import lazy

_NEAR = 64  # how many messages may belong with one that carries state


class Anchors:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._log, self._format = snapshot, snapshot.log, snapshot.format

    @lazy
    def _all(self) -> dict[Entry, Parsed]:
        """Newest first. The log lists only its newest anchors, so the last layout passes on the older ones."""
        live, layout = self._snapshot.live, self._snapshot.last.layout
        ids = Ranges.of([*self._log.anchors(), *layout.kept, *filter(None, [layout.compaction])]) & live.as_set()
        entries = self._log.entries(sorted(ids, key=live.rank, reverse=True))
        return {entry: self._parse(entry) for entry in entries if self._can_stay(entry)}

    def _can_stay(self, entry: Entry) -> bool:
        """State means nothing in another format, and a system message may become the user's there."""
        is_native = entry.format == self._format.name
        return (
            (is_native or self._format.system_in_messages) if entry.role == "system" else is_native and entry.stateful
        )

    def _parse(self, entry: Entry) -> Parsed:
        return FORMATS[entry.format].parse(self._log.message(entry.id))

    @lazy
    def compaction(self) -> int | None:
        """The message with the provider's newest summary (A20, R7)."""
        return next((entry.id for entry, parsed in self._all.items() if parsed.compacts), None)

    def needs_eviction(self, omitted: Ranges) -> bool:
        """Whether merely leaving these out would lose an anchor, or put the memory block before a compaction."""
        lasting = (entry for entry, parsed in self._all.items() if lasts(parsed))
        return bool(self.compaction) or any(entry.id in omitted for entry in lasting)

    def opening(self, task: int | None) -> tuple[list[int], int]:
        """The system messages right after the task that still hold, and the message that the history goes on after."""
        live = self._snapshot.live
        following = self._log.entries(islice(live.after(task), _NEAR)) if task else ()
        run = list(takewhile(lambda entry: entry.role == "system" and self._can_stay(entry), following))
        end = run[-1].id if run else task or START
        return [entry.id for entry in run if end == live.last or not self._parse(entry).turn_scoped], end

    def settings(self, cold: Ranges) -> list[int]:
        """The newest message that configures the model (A23), and those that add and remove tools (A20)."""
        systems = [entry for entry in self._all if entry.role == "system" and entry.id in cold]
        newest = [entry.id for entry in systems if self._all[entry].configures][:1]
        return [*newest, *(entry.id for entry in _distinct(systems) if entry.stateful)]

    def instructions(self, cold: Ranges) -> list[int]:
        """System messages whose text still holds, newest first (G7)."""
        holding, set_anew = [], set[str | None]()
        for entry in _distinct(entry for entry in self._all if entry.role == "system"):
            parsed = self._all[entry]
            topics = {only_topic(part.text) for part in parsed.parts}
            if entry.id in cold and lasts(parsed) and not topics <= set_anew:
                holding.append(entry.id)
            set_anew |= topics - {None} if lasts(parsed) else set()
        return holding

    def states(self, cold: IdSequence) -> Iterator[list[int]]:
        """Messages that load tools or carry other state, each with what must stand beside it. Newest first."""
        members, loaded = cold.as_set(), set[str]()
        for entry in _distinct(entry for entry in self._all if entry.role != "system" and entry.id in members):
            parsed = self._all[entry]
            is_summary = any(part.tool == "compaction" for part in parsed.parts)
            loads_more = not loaded.issuperset(parsed.loads)
            if loads_more or (parsed.stateful and not (parsed.loads or is_summary)) or self._still_runs(entry, cold):
                yield self._with_neighbours(entry, cold)
            loaded.update(parsed.loads)

    def _still_runs(self, entry: Entry, cold: IdSequence) -> bool:
        """Whether it opens a call whose last result is not among the `cold` messages, and so will need it (G4)."""
        layout, before = self._snapshot.last.layout, self._log.entry(cold.before(entry.id) or entry.id)
        made = {call.id for each in (entry, before) for call in each.calls}
        waiting = made.intersection(map(call_key, self._all[entry].running))
        later = cold.after(entry.id)
        if waiting and layout.last_cold in later:  # the last eviction has looked that far
            waiting, later = waiting if entry.id in layout.kept else set(), later.after(layout.last_cold)
        for answer in self._log.entries(later) if waiting else ():
            if not waiting.isdisjoint(answer.results):
                waiting -= set(answer.results).difference(map(call_key, self._parse(answer).running))
            if not waiting:
                break
        return bool(waiting)

    def _with_neighbours(self, entry: Entry, cold: IdSequence) -> list[int]:
        log, position = self._log, len(cold.through(entry.id))
        if self._format.results_share_a_message:  # roles alternate, so it needs its whole group
            nearby = groups(log, cold.slice(position - _NEAR, position + _NEAR), self._format)
            group = next(group for group in nearby if entry in group)
            return [each.id for each in group if each.role != "system"] if group[0].role == "assistant" else []
        earlier = log.entries(reversed(cold.slice(position - _NEAR, position)))
        run = list(takewhile(lambda each: each.stateful or each.reasoning, earlier))  # R3
        return [each.id for item in run for each in (item, *answers(log, cold, item))]

    def in_order(self, ids: Iterable[int], task: int | None) -> list[int]:
        """As in the history, but with system messages straight after the task, as far as they change no tools.

        A change of effort starts only at the user's next words unless it follows them at once (A23).
        """
        live = self._snapshot.live
        ordered = sorted(ids, key=live.rank)
        start = ordered.index(task) + 1 if task else 0
        systems = (entry for entry in self._log.entries(ordered[start:]) if entry.role == "system")
        first = [entry.id for entry in takewhile(lambda entry: not entry.stateful, systems)]
        return list(dict.fromkeys([*ordered[:start], *first, *ordered[start:]]))


def _distinct(entries: Iterable[Entry]) -> Iterator[Entry]:
    seen = set()
    for entry in entries:
        if entry.digest not in seen:
            seen.add(entry.digest)
            yield entry
