"""Which messages an eviction keeps as messages (invariant 4), and how far each must be clipped.

The log is cut only between groups. A group is an assistant turn with the results and user messages that follow it
(G4), so that the task, which is a user message, is always followed by the assistant.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

from msgspec.structs import replace

from pager.paging.snapshot import Snapshot
from pager.ranges import IdSequence, Ranges
from pager.records.message import Entry
from pager.records.view import Clip, Layout, ViewSpec

LEAST_MEMORY = 200  # tokens for an introduction and one stub
_LEAST_CLIPPED = 200  # tokens shown of an oversized group, where there is room
_OFFLOADED = 1_000  # tokens shown of an offloaded result
_NEAR = 64  # how many messages may precede the task, or belong with one that carries state
_USER_RUN = 8  # a longer run of user messages is cut like any other history


@dataclass(frozen=True)
class KeptMessages:
    spec: ViewSpec
    tokens: int
    latest_request: int
    unshown_step: tuple[int, ...]  # the newest group, if it could not be made to fit


def keep(snapshot: Snapshot, spec: ViewSpec, tail_tokens: float, room: int) -> KeptMessages:
    """Keep the task, the latest request, the newest group and older groups, all within `room`."""
    task, injected = find_task(snapshot)
    request = latest_request(snapshot)
    omitted = snapshot.overrides.omitted - Ranges.of([task, request])
    recent = groups(snapshot.live.after(task).without(omitted), snapshot)
    newest = _ids(next(recent, []))
    spare = room - min(LEAST_MEMORY + snapshot.counter.text(snapshot.overrides.notes), room // 3)
    sizes = _Sizes(snapshot, replace(spec, clips={}))

    def heads(tail: Sequence[int]) -> list[int]:
        """The requests that stand outside the tail."""
        return [id for id in dict.fromkeys([task, request]) if id and id not in tail]

    def taken(tail: Sequence[int]) -> int:
        return sizes.whole(tail) + sizes.own(heads(tail))

    asked = sizes.own(heads(newest))
    most = min(max(snapshot.room // 2, min(snapshot.budget // 4, spare - asked)), spare - min(asked, room // 6))
    tail = newest if _may_follow_the_task(snapshot, newest, task) and sizes.fit_group(newest, request, most) else []
    sizes.shrink(heads(tail), min(spare - sizes.whole(tail), 0.7 * snapshot.room), sizes.own)

    limit = min(spare, tail_tokens + sizes.own(heads(tail)))
    used = taken(tail)
    for group in recent if tail else ():
        if group[0].role != "assistant" or any(
            e.tokens > 4 * snapshot.room and not snapshot.offloads(e) for e in group
        ):
            break
        ids = _ids(group)
        cost = sizes.whole(ids) - sizes.own([request] if request in ids else [])
        if used + cost > limit:
            break
        tail, used = ids + tail, used + cost

    cold = snapshot.live.through(snapshot.live.before(tail[0])) if tail else snapshot.live
    kept = [task] if task else []
    for ids, share in _stateful_messages(snapshot, cold, injected):
        extra = [id for id in ids if id not in kept]
        if sum(e.tokens for e in snapshot.log.entries(extra)) <= min(
            spare - used, share * snapshot.room - sizes.whole(kept[1:])
        ):
            kept, used = kept + extra, used + sizes.whole(extra)
    kept.sort(key=cold.rank)

    inlined_request = request if request not in (*kept, *tail) else 0
    shown = {*kept, inlined_request, *tail}
    clips = {id: clip for id, clip in sizes.spec.clips.items() if id in shown}
    spec = replace(spec, layout=Layout(IdSequence.of(kept), task, (), inlined_request, cold.last, omitted), clips=clips)
    return KeptMessages(with_tail(spec, snapshot), used, request, () if tail else tuple(newest))


def with_tail(spec: ViewSpec, snapshot: Snapshot) -> ViewSpec:
    """The recipe with every message that follows its cold part."""
    following = snapshot.path_after(spec.layout.last_cold)
    left_out = spec.layout.omitted | snapshot.dropped
    tail = following.without(left_out)
    starts = (start for start, _ in (*following.spans, *tail.spans)) if tail != following else ()
    gaps = Ranges.of(id for id in starts if id not in left_out and following.before(id) in left_out)
    return replace(spec, tail=tail, gaps=gaps)


def find_task(snapshot: Snapshot) -> tuple[int, list[int]]:
    """The first real user message (F8), and the user messages that an agent injected just before it."""
    first, injected = 0, list[int]()
    for entry in snapshot.log.entries(islice(snapshot.live, _NEAR)):
        if entry.role == "user" and entry.request:
            return entry.id, injected
        if entry.role == "user":
            first = first or entry.id
            injected.append(entry.id)
        elif entry.role != "system":
            injected = []
    return first, []


def latest_request(snapshot: Snapshot) -> int:
    live = snapshot.live.as_set()
    ids = islice((id for id, _ in snapshot.log.requests() if id in live and snapshot.log.entry(id).request), 4)
    return max(ids, key=snapshot.live.rank, default=0)  # an inserted message is newer than its place


def groups(ids: IdSequence, snapshot: Snapshot) -> Iterator[list[Entry]]:
    """Newest first. The last one may lack its assistant turn."""
    group: list[Entry] = []
    for entry in snapshot.log.entries(reversed(ids)):
        if group and _can_part(entry, group[-1], len(group), snapshot):
            yield group[::-1]
            group = []
        group.append(entry)
    if group:
        yield group[::-1]


def _can_part(before: Entry, first: Entry, length: int, snapshot: Snapshot) -> bool:
    """Whether a group of this length can start with the message `first`."""
    if first.role != "assistant":
        return before.role == first.role == "user" and length >= _USER_RUN
    if before.role == "assistant" and (snapshot.renderer.format.turns_span_messages or first.format == "responses"):
        return False
    return not first.continues


def _ids(entries: Iterable[Entry]) -> list[int]:
    return [entry.id for entry in entries]


def _may_follow_the_task(snapshot: Snapshot, group: Sequence[int], task: int) -> bool:
    """Results without their assistant turn may do so only if they did in the history."""
    return bool(group) and (snapshot.log.entry(group[0]).role != "tool" or snapshot.live.before(group[0]) == task)


def _stateful_messages(
    snapshot: Snapshot, cold: IdSequence, injected: Sequence[int]
) -> Iterator[tuple[list[int], float]]:
    """Cold messages that should stay in place (R7, A20, G7), best first, with the share that may be full by then."""
    members = cold.as_set()
    anchors = list(snapshot.log.entries(id for id in snapshot.log.anchors() if id in members))
    format = snapshot.renderer.format
    for entry in _distinct(e for e in anchors if e.stateful and e.format == format.name):
        yield _with_neighbours(snapshot, entry, cold), 0.5
    yield from (([id], 0.2) for id in injected)
    if format.system_in_messages:  # elsewhere the memory block quotes them
        yield from (
            ([entry.id], 0.2) for entry in _distinct(anchors) if not (entry.stateful or is_reminder(snapshot, entry))
        )


def is_reminder(snapshot: Snapshot, entry: Entry) -> bool:
    """An agent's reminder is for the turn that it came with, and then goes stale."""
    return any("<system-reminder>" in page.text for page in snapshot.log.pages(entry.first_page, entry.first_page + 1))


def _distinct(entries: Iterable[Entry]) -> Iterator[Entry]:
    seen = set()
    for entry in entries:
        if entry.digest not in seen:
            seen.add(entry.digest)
            yield entry


def _with_neighbours(snapshot: Snapshot, entry: Entry, cold: IdSequence) -> list[int]:
    """A message that carries state, with what a provider wants beside it."""
    position = len(cold.through(entry.id))
    if snapshot.renderer.format.results_share_a_message:  # roles alternate, so it needs its whole group
        group = next(
            group for group in groups(cold.slice(position - _NEAR, position + _NEAR), snapshot) if entry in group
        )
        return _ids(group) if group[0].role == "assistant" else []
    earlier = snapshot.log.entries(reversed(cold.slice(position - _NEAR, position)))
    return _ids(takewhile(lambda e: e.stateful or e.reasoning, earlier))  # its call and its reasoning (R3)


def offloaded(snapshot: Snapshot, spec: ViewSpec, ids: Iterable[int]) -> ViewSpec:
    """Clip the tool results among `ids` that are above the session's offload size."""
    sizes = _Sizes(snapshot, spec)
    sizes.offload(ids)
    return sizes.spec


class _Sizes:
    """Measures messages, and gathers in `recipe` the clips that make them fit."""

    def __init__(self, snapshot: Snapshot, spec: ViewSpec) -> None:
        self._snapshot, self.spec = snapshot, spec

    def whole(self, ids: Sequence[int]) -> int:
        self.offload(ids)
        return self._shown(ids)

    def _shown(self, ids: Sequence[int]) -> int:
        return sum(self._snapshot.renderer.tokens(id, self.spec) for id in ids)

    def own(self, ids: Sequence[int]) -> int:
        return sum(self._snapshot.renderer.own_tokens(id, self.spec) for id in ids)

    def offload(self, ids: Iterable[int]) -> None:
        snapshot = self._snapshot
        for entry in snapshot.log.entries(ids) if snapshot.offload else ():
            if (
                snapshot.offload
                and snapshot.offloads(entry)
                and entry.id not in self.spec.clips
                and not self._recalls(entry)
            ):
                self.shrink([entry.id], min(snapshot.offload, _OFFLOADED) * len(entry.results), self._shown)

    def _recalls(self, entry: Entry) -> bool:
        return any(page.kind == "recall" for page in self._snapshot.log.pages(entry.first_page, entry.first_page + 1))

    def fit_group(self, ids: Sequence[int], request: int, most: int) -> bool:
        """Clip a group that takes more than `most`, and say whether it now fits. The request gives way last."""
        if self.whole(ids) <= most:
            return True
        aim = min(most, max(self._snapshot.settings.clipped * self._snapshot.room, _LEAST_CLIPPED))
        spared = [request] if request in ids and not self._snapshot.log.entry(request).results else []
        others, asked = [id for id in ids if id not in spared], self._shown(spared)
        self.shrink(others, max(aim - asked, min(most - asked, aim / 2)), self._shown, most - asked)
        self.shrink(spared, most - self._shown(others), self._shown)
        return self._shown(ids) <= most

    def shrink(self, ids: Sequence[int], aim: float, size: Callable[[Sequence[int]], int], most: float = 0) -> None:
        """Clip these messages alike until they take at most `aim`, or no more can go.

        What cannot be cut, such as media, goes last: only if it alone is more than `most` too.
        """

        def clipped_to(clip: Clip) -> int:
            self.spec = replace(self.spec, clips=self.spec.clips | dict.fromkeys(ids, clip))
            return size(ids)

        if size(ids) <= aim:
            return
        keeps_media = clipped_to(Clip(0)) <= max(aim, most)
        least = clipped_to(Clip(0, keeps_media))
        if least > aim / 2:  # what cannot be cut must not crowd out all the text
            aim = max(aim, min(most, least + aim / 2))
        characters = int(4 * aim)
        while least < aim and characters > 0:
            if (taken := clipped_to(Clip(characters, keeps_media))) <= aim:
                return
            characters = int(characters * min(0.9, (aim - least) / (taken - least)))
        clipped_to(Clip(0, keeps_media))
