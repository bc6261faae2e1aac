"""Which messages an eviction keeps as messages (invariant 4), and how far each must be clipped.

The log is cut only between groups. A group is an assistant turn with the results and user messages that follow it
(G4), so that the task, which is a user message, is always followed by the assistant.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from msgspec.structs import replace

from pager.paging.pages import Entry
from pager.paging.situation import Situation
from pager.paging.table import Clip, Layout, Recipe
from pager.ranges import Ranges, Trail

LEAST_MEMORY = 200  # tokens for an introduction and one stub
_OFFLOADED = 1_000  # tokens shown of an offloaded result
_OPENING = 64  # how many messages may precede the task
_USER_RUN = 8  # a longer run of user messages is cut like any other history


@dataclass(frozen=True)
class Skeleton:
    recipe: Recipe
    tokens: int
    latest_request: int
    unshown_step: tuple[int, ...]  # the newest group, if it could not be made to fit


def with_tail(recipe: Recipe, s: Situation) -> Recipe:
    """The recipe with every message that follows its cold part."""
    layout = recipe.layout
    following = s.path_after(layout.last_cold)
    left_out = layout.omitted | s.dropped
    tail = following.without(left_out)
    gaps = Ranges()
    if tail != following:
        starts = {start for start, _ in following.spans} | {stop for _, stop in left_out.spans}
        gaps = Ranges.of(id for id in starts if id in tail and _before(following, id) in left_out)
    return replace(recipe, tail=tail, gaps=gaps)


def _before(trail: Trail, id: int) -> int:
    return trail.through(id).without(Ranges.of([id])).last


def find_task(s: Situation) -> tuple[int, list[int]]:
    """The first real user message (F8), and the user messages that an agent injected just before it."""
    opening: list[Entry] = []
    fallback: tuple[int, list[int]] = (0, [])
    for entry in s.shelf.entries(islice(s.live, _OPENING)):
        if entry.role == "user" and entry.request:
            return entry.id, [before.id for before in opening]
        if entry.role == "user" and not fallback[0]:
            fallback = (entry.id, [])
        opening = [*opening, entry] if entry.role == "user" else opening if entry.role == "system" else []
    return fallback


def latest_request(s: Situation) -> int:
    live = s.live.as_set()
    ids = islice((id for id, _ in s.shelf.requests() if id in live and s.shelf.entry(id).request), 4)
    return min(ids, key=lambda id: len(s.live.after(id)), default=0)  # an inserted message is newer than its place


def groups(ids: Trail, s: Situation) -> Iterator[list[Entry]]:
    """Newest first. The last one may lack its assistant turn."""
    group: list[Entry] = []
    for entry in s.shelf.entries(reversed(ids)):
        if group and _starts_group(entry, group, s):
            yield group[::-1]
            group = []
        group.append(entry)
    if group:
        yield group[::-1]


def _starts_group(before: Entry, group: Sequence[Entry], s: Situation) -> bool:
    entry = group[-1]
    if entry.role != "assistant":
        return before.role == entry.role == "user" and len(group) >= _USER_RUN
    if before.role == "assistant" and (s.renderer.format.turns_span_messages or entry.format == "responses"):
        return False
    return not entry.continues


def skeleton(s: Situation, recipe: Recipe, floor: int, tail_tokens: float, room: int) -> Skeleton:
    """Keep the task, the latest request, the newest group and older groups after `floor`, all within `room`."""
    task, injected = find_task(s)
    request = latest_request(s)
    omitted = s.wishes.omitted - Ranges.of([task, request])
    after = s.live.after(floor or task).without(omitted)
    recent = groups(after, s)
    newest = next(recent, [])
    recipe = replace(recipe, clips={})

    def size(ids: Sequence[int]) -> int:
        nonlocal recipe
        recipe = offloaded(s, recipe, ids)
        return sum(s.renderer.tokens(id, recipe) for id in ids)

    heads = [id for id in dict.fromkeys([task, request]) if id and all(id != entry.id for entry in newest)]
    spare = room - min(LEAST_MEMORY, room // 3)
    half = max(s.room // 2, min(s.budget // 4, spare - size(heads)))
    allowed = min(half, spare - min(size(heads), room // 6))
    if size([entry.id for entry in newest]) > allowed:
        recipe = _clip_group(s, recipe, newest, request, min(allowed, max(s.settings.clipped * s.room, 200)), allowed)
    tail, unshown = [entry.id for entry in newest], []
    # A group without its assistant turn can only follow the task directly, as it did in the history.
    headless = newest and newest[0].role == "tool" and len(newest) < len(s.live.after(task))
    if size(tail) > allowed or headless:
        tail, unshown = [], tail
        heads = [id for id in dict.fromkeys([task, request]) if id]
    recipe = shrunk(s, recipe, heads, min(spare - size(tail), 0.7 * s.room))
    left = spare - size(tail) - size(heads)

    wanted = min(tail_tokens - size(tail), left)
    for group in recent if tail else ():
        ids = [entry.id for entry in group]
        if group[0].role != "assistant" or any(e.tokens > 4 * s.room and not s.offloads(e) for e in group):
            break
        if (cost := size([id for id in ids if id not in heads])) > wanted:
            break
        tail, wanted, left = ids + tail, wanted - cost, left - cost

    kept = [task] * bool(task)
    cold = s.live.through(_before(s.live, tail[0])) if tail else s.live
    for ids in [*_anchors(s, cold), *([id] for id in injected)]:
        extra = [id for id in ids if id not in kept]
        if sum(entry.tokens for entry in s.shelf.entries(extra)) <= min(left, s.room // 5 - size(kept[1:])):
            kept, left = kept + extra, left - size(extra)
    kept.sort(key=lambda id: -len(s.live.after(id)))
    folded = request if request not in (*kept, *tail) else 0
    layout = Layout(Trail.of(kept), task, (), folded, cold.last, omitted)
    shown = {*kept, folded, *tail}
    recipe = replace(recipe, layout=layout, clips={id: clip for id, clip in recipe.clips.items() if id in shown})
    return Skeleton(with_tail(recipe, s), spare - left, request, tuple(unshown))


def _anchors(s: Situation, cold: Trail) -> Iterator[list[int]]:
    """Cold messages that should stay in place, newest first, each with what a provider wants beside it."""
    format, members, seen = s.renderer.format, cold.as_set(), set()
    for entry in s.shelf.entries(id for id in s.shelf.anchors() if id in members):
        if entry.digest in seen or (entry.anchored and entry.format != format.name):
            continue
        seen.add(entry.digest)
        if not format.results_share_a_message:
            before = _before(cold, entry.id)
            yield [before, entry.id] if entry.anchored and before and s.shelf.entry(before).reasoning else [entry.id]
        elif entry.anchored:  # where roles alternate, it needs its whole group; a system message is quoted instead
            position = len(cold.through(entry.id))
            near = groups(cold.slice(position - _OPENING, position + _OPENING), s)
            group = next(group for group in near if entry in group)
            if group[0].role == "assistant":
                yield [member.id for member in group]


def _clip_group(s: Situation, recipe: Recipe, group: Sequence[Entry], request: int, aim: float, most: int) -> Recipe:
    """Clip an oversized group to about `aim` tokens. The user's request is the last to give way."""
    ids = [entry.id for entry in group]
    spared = [entry.id for entry in group if entry.id == request and not entry.results]
    others = [id for id in ids if id not in spared]
    spared_size = sum(s.renderer.tokens(id, recipe) for id in spared)
    recipe = shrunk(s, recipe, others, max(aim - spared_size, min(most - spared_size, aim / 2)))
    return shrunk(s, recipe, spared, most - sum(s.renderer.tokens(id, recipe) for id in others))


def shrunk(s: Situation, recipe: Recipe, ids: Sequence[int], tokens: float) -> Recipe:
    """Clip these messages alike until they take at most `tokens`, or no more can go. Media goes last."""

    def size(trial: Recipe) -> int:
        return sum(s.renderer.tokens(id, trial) for id in ids)

    def clipped_to(clip: Clip) -> Recipe:
        return replace(recipe, clips=recipe.clips | dict.fromkeys(ids, clip))

    if size(recipe) <= tokens:
        return recipe
    keeps_media = size(clipped_to(Clip(0))) <= tokens
    trial = clipped_to(Clip(0, keeps_media))
    least, characters = size(trial), int(4 * tokens)
    while least < tokens and characters > 0:
        candidate = clipped_to(Clip(characters, keeps_media))
        if (taken := size(candidate)) <= tokens:
            return candidate
        characters = int(characters * min(0.9, (tokens - least) / (taken - least)))
    return trial


def offloaded(s: Situation, recipe: Recipe, ids: Iterable[int]) -> Recipe:
    """Clip the tool results among `ids` that are above the session's offload size."""
    for entry in s.shelf.entries(ids) if s.offload else ():
        if s.offload and s.offloads(entry) and entry.id not in recipe.clips:
            recalls = any(page.kind == "recall" for page in s.shelf.pages(entry.first_page, entry.first_page + 1))
            recipe = (
                recipe if recalls else shrunk(s, recipe, [entry.id], min(s.offload, _OFFLOADED) * len(entry.results))
            )
    return recipe
