"""Matching the history that a caller owns to the log, by content."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import takewhile
from typing import Any, NamedTuple

from pager.formats.plain import fingerprint
from pager.log import branches, likeness
from pager.log import draft as rows
from pager.log.branches import parsed_entry
from pager.log.log import Log
from pager.paging.pages import Entry
from pager.paging.render import Sent

_BLOCK = 512


class Mark(NamedTuple):
    """Where one message of the history stands in the log."""

    sent: Sent
    entry: int
    chain: bytes  # a hash of the history up to here
    ours: bool  # the caller has it from one of our views


def common_prefix(first: Sequence[Any], second: Sequence[Any]) -> int:
    end = min(len(first), len(second))
    for start in range(0, end, _BLOCK):
        stop = min(start + _BLOCK, end)
        if first[start:stop] != second[start:stop]:
            return next(index for index in range(start, stop) if first[index] != second[index])
    return end


class Follower:
    """Keeps a copy of the last history, so that an unchanged prefix costs one comparison (invariant 8)."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._copies: list[Any] = []
        self._marks: list[Mark] = []
        self._shape = -1
        self.sent: dict[int, Sent] = {}

    def follow(self, history: list[Any], receive: Callable[[Any, int], Sent], diverged: str | None) -> None:
        """Make the current branch hold `history`. `receive` checks the message at an index."""
        log = self._log
        same = common_prefix(history, self._copies) if self._shape == log.state.shape else 0
        arrivals = [self._arrival(history, index, receive) for index in range(same, len(history))]
        if not same:
            self.sent.clear()
        for mark in self._marks[same:]:
            if not mark.ours:
                self.sent.pop(mark.entry, None)
        self._shape = -1  # until the work below has succeeded
        del self._marks[same:]
        self._copies[same:] = [
            arrival.message if raw == arrival.message else deepcopy(raw)
            for raw, arrival in zip(history[same:], arrivals, strict=True)
        ]
        for arrival, entry, ours in self._place(arrivals, diverged):
            self._marks.append(Mark(arrival, entry, self._chain(arrival), ours))
            if not (ours or entry in log.state.hidden or entry in log.state.hollowed or entry in log.state.dropped):
                self.sent[entry] = arrival
        self._shape = log.state.shape

    def _arrival(self, history: list[Any], index: int, receive: Callable[[Any, int], Sent]) -> Sent:
        if index < len(self._marks) and history[index] == self._copies[index]:
            return self._marks[index].sent
        return receive(history[index], index)

    def _chain(self, arrival: Sent) -> bytes:
        return fingerprint((self._marks[-1].chain if self._marks else b"") + arrival.digest)

    @property
    def _reached(self) -> int:
        return self._marks[-1].entry if self._marks else 0

    def _place(self, arrivals: Sequence[Sent], diverged: str | None) -> Iterator[tuple[Sent, int, bool]]:
        """Each arrival with its message id. The consumer marks each one before the next is looked for."""
        log, ahead = self._log, Ahead(self._log, self._reached)
        for index, arrival in enumerate(arrivals):
            found = self._recognise(arrival, ahead, diverged)
            if found:
                yield arrival, *found
            elif any(entry.id not in ahead.absent for entry in ahead.upcoming()):
                ids = branches.diverge(log, self._reached, arrivals[index:], diverged)
                yield from ((arrival, id, False) for arrival, id in zip(arrivals[index:], ids, strict=True))
                return
            else:
                self._leave_unanswered(ahead)
                yield from ((new, log.append(*new).id, False) for new in arrivals[index:])
                return
        if any(entry.id not in ahead.absent for entry in ahead.upcoming()):
            branches.diverge(log, self._reached, [], diverged or "branch")
        else:
            self._leave_unanswered(ahead)

    def _recognise(self, arrival: Sent, ahead: "Ahead", diverged: str | None) -> tuple[int, bool] | None:
        log, in_view = self._log, bool(self._marks) and self._marks[-1].ours
        if in_view and (linked := self._linked(arrival, ahead)):
            return linked, True
        for entry in ahead.upcoming():
            if entry.digest == arrival.digest:
                return ahead.pass_to(entry), False
        if not in_view and (linked := self._linked(arrival, ahead)):
            return linked, True
        for entry in ahead.upcoming():
            parsed = log.parse(arrival.message)
            if entry.role != parsed.role or entry.id in log.state.dropped:
                continue
            stored = parsed_entry(log, entry)
            if entry.id in log.state.hidden:
                if likeness.is_same_reply(stored, parsed) and (parsed.calls or ahead.awaits_caller()):
                    return ahead.pass_to(entry), False
            elif likeness.is_our_rendering(stored, parsed):
                return ahead.pass_to(entry), True
            elif diverged != "branch" and (
                likeness.is_rewording(stored, parsed)
                or (entry.id in log.state.hollowed and stored.results == parsed.results)
            ):
                return ahead.pass_to(entry), False
        if branches.resume(log, self._reached, arrival.digest):
            ahead.restart(self._reached)
            for entry in ahead.upcoming():
                if entry.digest == arrival.digest:
                    return ahead.pass_to(entry), False
        return None

    def _linked(self, arrival: Sent, ahead: "Ahead") -> int:
        """The message that the history has reached, if up to here it is one of our views."""
        log = self._log
        found = log.draft.get(rows.LINK + self._chain(arrival)) if log.state.paged else None
        id = int.from_bytes(found or b"")
        if not id or not (id in log.state.path or branches.resume_at(log, id)):
            return 0
        ahead.restart(id)
        return id

    def _leave_unanswered(self, ahead: "Ahead") -> None:
        """A hidden reply that also calls the caller's tools lapses if the caller goes on without it."""
        if ahead.awaits_caller():
            branches.abandon(self._log, self._reached)


class Ahead:
    """The path beyond the point that a history has reached."""

    def __init__(self, log: Log, reached: int) -> None:
        self._log = log
        self.absent = log.state.hidden | log.state.dropped  # what a history may lack without departing from the path
        self.restart(reached)

    def restart(self, reached: int) -> None:
        state = self._log.state
        self._unread = self._log.entries(state.path.after(reached).without(state.retired))
        self._read: deque[Entry] = deque()

    def upcoming(self) -> Iterator[Entry]:
        """The entries that the next message could be: any absent ones, and the first that is not."""
        index = 0
        while index < len(self._read) or self._read_one():
            yield (entry := self._read[index])
            if entry.id not in self.absent:
                return
            index += 1

    def _read_one(self) -> bool:
        if entry := next(self._unread, None):
            self._read.append(entry)
        return entry is not None

    def pass_to(self, entry: Entry) -> int:
        while self._read.popleft() is not entry:
            pass
        return entry.id

    def awaits_caller(self) -> bool:
        """Whether the hidden messages ahead hold a call that only the caller can answer."""
        hidden = [
            e for e in takewhile(lambda e: e.id in self.absent, self.upcoming()) if e.id in self._log.state.hidden
        ]
        return bool({call.id for entry in hidden for call in entry.calls} - {id for e in hidden for id in e.results})
