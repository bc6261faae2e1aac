"""Matching the history that a caller owns to the log, by content.

The history is walked beside the current branch for as long as each message can be recognised: as the next stored one,
as part of one of our views, or as the start of a branch that was set aside. What remains is appended if the branch has
ended there, and otherwise is a `Divergence`.
"""

from collections import deque
from collections.abc import Callable, Sequence
from copy import deepcopy
from itertools import chain, dropwhile
from typing import Any, NamedTuple

from pager.formats import Parsed
from pager.formats.plain import fingerprint
from pager.log import branches, echoes, likeness, rows, transitions
from pager.log.admission import admit
from pager.log.divergence import Divergence
from pager.log.log import Log
from pager.ranges import START, IdSequence, Ranges, common_prefix
from pager.records.message import Entry
from pager.records.view import Incoming


class Matched(NamedTuple):
    """Where one message of the history stands in the log."""

    sent: Incoming
    id: int  # of its entry, or for an addition of ours, of the last one before it
    chain: bytes  # a hash of the history up to here
    ours: bool  # the caller has it from one of our views
    in_view: bool  # this message or one before it is ours


_BEFORE_ALL = Matched(Incoming({}, b""), START, chain=b"", ours=False, in_view=False)


class Cursor:
    """The path beyond the point that a history has reached, read as far as it is needed."""

    def __init__(self, log: Log, reached: int) -> None:
        self._log = log
        self.restart(reached)

    def restart(self, reached: int) -> None:
        state = self._log.state
        self._unread = self._log.entries(state.path.after(reached).without(state.removed_by_caller))
        self._read: deque[Entry] = deque()

    def _is_visible(self, entry: Entry) -> bool:
        """A history may lack the others without departing from the path."""
        return entry.id not in self._log.state.hidden and entry.id not in self._log.state.dropped

    def upcoming(self) -> Sequence[Entry]:
        """The entries that the next message could be: up to the first visible one."""
        while not (self._read and self._is_visible(self._read[-1])) and (entry := next(self._unread, None)):
            self._read.append(entry)
        return self._read

    def is_at_end(self) -> bool:
        return not any(map(self._is_visible, self.upcoming()))

    def pass_to(self, entry: Entry) -> int:
        while self._read.popleft() is not entry:
            pass
        return entry.id

    def awaits_caller(self) -> bool:
        """Whether the hidden messages ahead hold a call that only the caller can answer."""
        hidden = [entry for entry in self.upcoming() if entry.id in self._log.state.hidden]
        calls = {call.id for entry in hidden for call in entry.calls}
        return bool(calls.difference(*(entry.results for entry in hidden)))


class HistoryMatcher:
    """Keeps a copy of the last history, so that an unchanged prefix costs one comparison (invariant 8)."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._copies: list[Any] = []
        self._matched: list[Matched] = []
        self._branch_version: int | None = None  # of the path that `_matched` refers to
        self.sent: dict[int, Incoming] = {}  # the caller's present wording of each message
        self.shortened: dict[int, int] = {}  # by how many tokens that is shorter than the stored one, if it differs

    def match(self, history: list[Any], receive: Callable[[Any, int], Incoming], diverged: str | None) -> None:
        """Make the current branch hold `history`. `receive` checks the message at an index."""
        log = self._log
        same = common_prefix(history, self._copies) if self._branch_version == log.state.branch_version else 0
        arrivals = [
            self._matched[index].sent if self._is_unchanged(raw, index) else receive(raw, index)
            for index, raw in enumerate(history[same:], same)
        ]
        arrivals = self._paired(arrivals, same)
        self._branch_version = None  # until the work below has succeeded
        for matched in self._matched[same:]:
            if not matched.ours:
                self.sent.pop(matched.id, None)
                self.shortened.pop(matched.id, None)
        del self._matched[same:]
        self._copies[same:] = [
            arrival.message if raw == arrival.message else deepcopy(raw)
            for raw, arrival in zip(history[same:], arrivals, strict=True)
        ]

        cursor = Cursor(log, self._last.id)
        rest = list(dropwhile(lambda arrival: self._recognise(arrival, cursor, diverged), arrivals))
        if not cursor.is_at_end():
            self._depart(rest, diverged or (None if rest else "branch"))
        else:
            if cursor.awaits_caller():  # a hidden reply with the caller's calls lapses if the caller goes on without it
                branches.abandon(log, self._last.id)
            if log.state.paged and not log.state.path:  # after a reset, the history may still be one of our views
                self._depart(rest, "continue")
            else:
                self._extend(rest)
        self._branch_version = log.state.branch_version

    def _paired(self, arrivals: Sequence[Incoming], start: int) -> list[Incoming]:
        """These follow the first `start` messages of the last history."""
        format, paired = self._log.format, list[Incoming]()
        for arrival in arrivals:
            earlier = chain(reversed(paired), (self._matched[index].sent for index in reversed(range(start))))
            message = format.paired(arrival.message, (format.parse(each.message) for each in earlier))
            paired.append(arrival if message is arrival.message else Incoming(message, arrival.digest))
        return paired

    def places_from(self, first: int) -> dict[int, int]:
        """Where the messages with ids from `first` on stand in the last history."""
        return {each.id: place for place, each in enumerate(self._matched) if each.id >= first and not each.ours}

    def _extend(self, arrivals: Sequence[Incoming]) -> None:
        log = self._log
        taken = {matched.id for matched in self._matched} if log.tombstones() else set()
        for arrival in arrivals:
            id = admit(log, arrival, log.state.path, taken, newest=arrival is arrivals[-1])
            if id in log.state.dropped or id in log.state.partly_dropped:
                moved = Ranges.of([id])
                log.rebranch(log.state.path.without(moved) + IdSequence.of([id]), log.state.removed_by_caller - moved)
                taken.add(id)
            else:
                transitions.append(log.state, id)
            self._match(arrival, id)

    def _depart(self, arrivals: Sequence[Incoming], diverged: str | None) -> None:
        """Put these in place of the rest of the branch."""
        bare = [self._without_additions(arrival) for arrival in arrivals]
        divergence = Divergence(self._log, self._last.id, list(filter(None, bare)), self._paged_out(arrivals), diverged)
        ids = iter(divergence.apply([matched.id for matched in self._matched]))
        for arrival, own in zip(arrivals, bare, strict=True):
            self._match(arrival, next(ids) if own else self._last.id, ours=own is not arrival)

    def _without_additions(self, arrival: Incoming) -> Incoming | None:
        """The caller's own part of a message that may have come from a view. None if all of it is ours."""
        log = self._log
        if not log.state.paged:
            return arrival
        message = echoes.without_additions(arrival.message, log.format)
        if message is None:
            return None
        if message is arrival.message or not self._may_be_from_a_view(log.parse(message)):
            return arrival
        return Incoming(message, log.format.digest(message))

    def _may_be_from_a_view(self, parsed: Parsed) -> bool:
        """A result that we have never seen cannot be, whatever it quotes."""
        log = self._log
        if not parsed.results or not likeness.identity(parsed).isdisjoint(log.tombstones()):
            return True
        return any(parsed.results[0] in entry.results for entry in log.entries(reversed(log.state.path)))

    def _paged_out(self, arrivals: Sequence[Incoming]) -> Ranges:
        """The messages that the last memory block stands for, if the history holds such a block."""
        log, spec = self._log, self._log.state.view
        if not (spec and spec.layout.blocks):
            return Ranges()
        ours = (matched.sent for matched in self._matched if matched.ours)
        if not any(echoes.holds_memory(log.parse(sent.message)) for sent in chain(ours, arrivals)):
            return Ranges()
        return log.block(spec.layout.blocks[-1]).cold | Ranges.of(filter(None, [spec.layout.inlined_request]))

    def _is_unchanged(self, raw: Any, index: int) -> bool:
        return index < len(self._matched) and bool(raw == self._copies[index])

    @property
    def _last(self) -> Matched:
        return self._matched[-1] if self._matched else _BEFORE_ALL

    def _match(self, arrival: Incoming, id: int, ours: bool = False) -> bool:
        state, last = self._log.state, self._last
        self._matched.append(Matched(arrival, id, fingerprint(last.chain + arrival.digest), ours, ours or last.in_view))
        if not (ours or id in state.hidden or id in state.partly_dropped or id in state.dropped):
            self.sent[id] = arrival
            if arrival.digest != (entry := self._log.entry(id)).digest:
                self.shortened[id] = entry.tokens - self._log.format.count(arrival.message, self._log.counter)
        return True

    def _recognise(self, arrival: Incoming, cursor: Cursor, diverged: str | None) -> bool:
        """Match the arrival, if the log holds it. The surest signs are tried first."""
        if self._last.in_view:  # a view skips messages, one of which may look like its next, and may end early
            found = self._by_link(arrival, cursor) or self._by_digest(arrival, cursor)
            found = found or (self._last.ours and self._by_tail(arrival, cursor))
        else:
            found = self._by_digest(arrival, cursor) or self._by_link(arrival, cursor)
        return found or self._by_branch(arrival, cursor) or self._by_likeness(arrival, cursor, diverged)

    def _by_digest(self, arrival: Incoming, cursor: Cursor) -> bool:
        entry = next((entry for entry in cursor.upcoming() if entry.digest == arrival.digest), None)
        return entry is not None and self._match(arrival, cursor.pass_to(entry))

    def _by_link(self, arrival: Incoming, cursor: Cursor) -> bool:
        """Up to here the history is one of our views, which left a link to the message that it had reached."""
        log, name = self._log, rows.LINK + fingerprint(self._last.chain + arrival.digest)
        if not log.state.paged or (link := log.transaction.get(name)) is None:
            return False
        id = int.from_bytes(link)
        if id != START and id not in log.state.path and not branches.resume_at(log, id):
            return False
        cursor.restart(id)
        return self._match(arrival, id, ours=True)

    def _by_tail(self, arrival: Incoming, cursor: Cursor) -> bool:
        """The last view came back with its first message reworded, so that no link matches."""
        state = self._log.state
        if not (state.view and state.view.tail):
            return False
        first = next(iter(state.view.tail))
        if first not in state.path.after(self._last.id) or self._log.entry(first).digest != arrival.digest:
            return False
        cursor.restart(first)
        return self._match(arrival, first)

    def _by_branch(self, arrival: Incoming, cursor: Cursor) -> bool:
        if not branches.resume(self._log, self._last.id, arrival.digest):
            return False
        cursor.restart(self._last.id)
        return self._by_digest(arrival, cursor)

    def _by_likeness(self, arrival: Incoming, cursor: Cursor, diverged: str | None) -> bool:
        log = self._log
        for entry in cursor.upcoming():
            if not (bare := self._without_additions(arrival)):
                return False
            parsed = log.parse(bare.message)
            if entry.id in log.state.hidden and not (parsed.calls or parsed.results or cursor.awaits_caller()):
                continue  # a later reply may well say what a hidden one said
            if likeness.is_cut_copy(log, entry, parsed):
                return self._match(arrival, cursor.pass_to(entry), ours=True)
            ours = bare is not arrival
            if bare.digest == entry.digest or likeness.is_variant(log, entry, parsed, ours or diverged != "branch"):
                return self._match(arrival, cursor.pass_to(entry), ours)
        return False
