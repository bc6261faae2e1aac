"""What happens to the path when a history departs from it. Nothing is deleted: a branch can be taken up again."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from pager.formats import FORMATS, Parsed
from pager.log import draft as rows
from pager.log import likeness
from pager.log.draft import end_of, key, number_of, pack, unpack
from pager.log.log import Log
from pager.paging.pages import Entry
from pager.paging.plan import BRANCHED
from pager.paging.render import Sent
from pager.ranges import Ranges, Trail

_HEAD = 4  # a divergence among this many first messages may be a compaction


def parsed_entry(log: Log, entry: Entry) -> Parsed:
    return FORMATS[entry.format].parse(log.message(entry.id))


def abandon(log: Log, after: int, replacement: Trail | None = None) -> None:
    """Set aside what follows the message `after`, under the first message that a caller would send of it."""
    state = log.state
    rest = state.path.after(after)
    known = next(iter(rest.without(state.retired | state.hidden)), 0) or next(iter(rest), 0)
    if known:
        log.draft.put(key(rows.BRANCH, after, log.entry(known).digest), pack(rest))
    log.reshape(state.path.through(after) + (replacement or Trail()), BRANCHED)


def resume(log: Log, after: int, digest: bytes) -> bool:
    """Take up the branch that went on from the message `after` with this message, if there is one."""
    saved = log.draft.get(key(rows.BRANCH, after, digest)) if log.state.shape else None
    return bool(saved) and _take_up(log, after, unpack(saved or b"", Trail))


def resume_at(log: Log, id: int) -> bool:
    """Take up a branch that holds the message `id`."""
    for name, saved in log.draft.scan(rows.BRANCH, end_of(rows.BRANCH)):
        after, trail = number_of(name), unpack(saved, Trail)
        if id in trail and (not after or after in log.state.path):
            return _take_up(log, after, trail)
    return False


def _take_up(log: Log, after: int, trail: Trail) -> bool:
    trail = trail.without(log.state.path.through(after).as_set())
    if trail == log.state.path.after(after):
        return False
    abandon(log, after, trail)
    return True


def diverge(log: Log, after: int, arrivals: Sequence[Sent], diverged: str | None) -> list[int]:
    """Put `arrivals` in place of what follows the message `after`, reusing what is stored. Returns their ids."""
    state = log.state
    old = list(log.entries(state.path.after(after)))
    places = _align(old, arrivals)
    matched = {old[place].id for place in places if place is not None}
    absent = state.retired | state.hidden | state.dropped
    removed = [entry for entry in old if entry.id not in matched and entry.id not in absent]
    continues = diverged == "continue" if diverged else _continues(log, after, old, removed, arrivals, places)

    path, ids, reached = state.path.through(after), [], 0
    gone = {entry.id for entry in removed} | _hidden_with(log, old, removed)
    last_match = max((place for place in places if place is not None), default=-1)

    def passed(stop: int) -> Trail:
        stay = (
            e.id for i, e in enumerate(old[reached:stop], reached) if continues or (e.id not in gone and i < last_match)
        )
        return Trail.of(stay)

    upcoming = [place for place in places if place is not None] + [len(old)]
    for arrival, place in zip(arrivals, places, strict=True):
        # What the caller has removed came before what replaces it, and hidden rounds before the reply that follows.
        stop = upcoming[bisect_left(upcoming, reached)]
        while place is None and stop > reached and old[stop - 1].id in state.hidden and old[stop - 1].id not in gone:
            stop -= 1
        path, reached = path + passed(stop), stop + (place is not None)
        ids.append(log.add(*arrival, path).id if place is None else old[place].id)
        path += Trail.of(ids[-1:])
    path += passed(len(old))

    state.retired = (state.retired | Ranges.of(gone if continues else ())) - Ranges.of(matched)
    if continues:
        log.reshape(path, BRANCHED)
    else:
        abandon(log, after, path.after(after))
    return ids


def _align(old: Sequence[Entry], arrivals: Sequence[Sent]) -> list[int | None]:
    """For each arrival, the place in `old` of the same message. Places rise."""
    by_digest = defaultdict(list)
    for place, entry in enumerate(old):
        by_digest[entry.digest].append(place)
    places: list[int | None] = []
    reached = 0
    for arrival, following in zip(arrivals, [*arrivals[1:], None], strict=True):
        options = by_digest.get(arrival.digest, [])
        options = options[(start := bisect_left(options, reached)) : start + 1_000]
        # Of several equal messages, take one that is followed by the right thing.
        runs_on = (p for p in options if p + 1 == len(old) or not following or old[p + 1].digest == following.digest)
        found = next(runs_on, options[0] if options and (len(options) == 1 or options[0] == reached) else None)
        places.append(found)
        reached = reached if found is None else found + 1
    return places


def _hidden_with(log: Log, old: Sequence[Entry], removed: Sequence[Entry]) -> set[int]:
    """Hidden rounds go when the reply that they led to goes."""
    gone, goes, ids = set(), bool(removed), {entry.id for entry in removed}
    for entry in reversed(old):
        if entry.id not in log.state.hidden:
            goes = entry.id in ids or entry.id in log.state.retired
        elif goes:
            gone.add(entry.id)
    return gone


def _continues(
    log: Log,
    after: int,
    old: Sequence[Entry],
    removed: Sequence[Entry],
    arrivals: Sequence[Sent],
    places: Sequence[int | None],
) -> bool:
    """Whether the caller has only tidied its history (P7, P8), rather than changed what was said."""
    if all(e.role in ("user", "system") and not e.request for e in removed):  # reminders come and go
        return True
    if len(removed) < 2:
        return False
    state = log.state
    at_head = len(state.path.through(after).without(state.retired | state.hidden)) < _HEAD
    last_match = max((index for index, place in enumerate(places) if place is not None), default=-1)
    inserted = [arrivals[index] for index in range(last_match) if places[index] is None]
    kept_the_end = last_match >= 0 and places[last_match] == max(
        i for i, e in enumerate(old) if e.id not in state.hidden
    )
    new = (arrival for arrival, place in zip(arrivals, places, strict=True) if place is None)
    if any(likeness.is_summary(log.parse(arrival.message)) for arrival in islice(new, _HEAD)):
        return at_head or kept_the_end
    # With no summary to recognise, the sign is that a few messages, or none at the very start, stand for many.
    shorter = (
        len(removed) > len(inserted) + 1 if inserted else len(state.path.through(after).without(state.retired)) <= 1
    )
    return at_head and kept_the_end and shorter
