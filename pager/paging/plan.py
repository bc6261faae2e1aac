"""Planning one turn: extend the last view if that fits, else evict; then fault in what the request needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from itertools import islice

from msgspec.structs import replace

from pager.errors import BudgetError
from pager.formats.repair import Item
from pager.paging import faults
from pager.paging.keep import Skeleton, find_task, latest_request, offloaded, skeleton, with_tail
from pager.paging.memory import remember
from pager.paging.readahead import around_new_edit
from pager.paging.snapshot import Situation
from pager.paging.tidy import tidied
from pager.ranges import Ranges
from pager.records.message import Page
from pager.records.state import BRANCHED, OVER_BUDGET
from pager.records.view import Layout, Memory, Recipe, hot_pages, pages_of

_LOWEST_MARK = 0.6  # that the wish for headroom can bring about
_CHAT = 100  # so many messages without a tool call make a conversation a chat


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    memories: tuple[Memory, ...]
    items: list[Item]
    reason: str = ""  # why this view does not extend the last one
    faulted: tuple[int, ...] = ()

    @property
    def tokens(self) -> int:
        return sum(item.tokens for item in self.items)


def plan_turn(s: Situation, last: Recipe, stale: str, relevant: Callable[[], Sequence[Page]]) -> Plan:
    """`stale` is a reason why the last layout cannot stand. `relevant` retrieves pages for a new request."""
    memories = tuple(s.shelf.memory(number) for number in last.layout.memories)
    plan = _rearranged(s, last, memories, stale) if stale else _rendered(s, _extended(s, last), memories)
    if plan and not plan.memories:
        return plan
    pages = relevant() or _read_ahead(s, last, memories)
    if plan and (with_faults := _faulted(s, plan, pages, strict=True)):
        return with_faults
    if not stale and (plan := _without_old_faults(s, last, memories, pages)):
        return plan
    reserve = sum(page.tokens for page in pages)
    plan = _evicted(s, last, memories, stale or OVER_BUDGET, reserve)
    return _faulted(s, plan, pages, strict=False) or plan


def _read_ahead(s: Situation, last: Recipe, memories: Sequence[Memory]) -> Sequence[Page]:
    pages = around_new_edit(s, last)
    hot = hot_pages(last, memories, s.shelf, partly=True) if pages else Ranges()
    return [page for page in pages if page.id not in hot]


def _extended(s: Situation, last: Recipe) -> Recipe:
    recipe = with_tail(last, s)
    return offloaded(s, recipe, recipe.tail.without(last.tail.as_set())) if s.offload else recipe


def _rendered(s: Situation, recipe: Recipe, memories: tuple[Memory, ...], reason: str = "") -> Plan | None:
    """The plan, if it fits."""
    items = s.renderer.items(recipe, memories, ceiling=1.5 * s.room)
    plan = None if items is None else Plan(recipe, memories, items, reason)
    return plan if plan and plan.tokens <= s.room else None


def _rearranged(s: Situation, last: Recipe, memories: tuple[Memory, ...], reason: str) -> Plan | None:
    """After a change that was asked for, keep as much as can be kept: the last layout, or else everything."""
    if reason == BRANCHED and memories and _still_stands(s, last.layout, memories[-1]):
        recipe = _extended(s, last)
        branch = pages_of(s.branch.as_set(), s.shelf)
        kept = {id: pages for id, pages in last.faults.items() if id in s.live and all(p in branch for p in pages)}
        if plan := _rendered(s, replace(recipe, faults=kept), memories, reason):
            return plan
    task, _ = find_task(s)
    request = latest_request(s)
    omitted = (s.wishes.omitted & s.live.as_set()) - Ranges.of([task, request])
    recipe = _extended(s, _fresh(s, last))
    if not (omitted or s.wishes.notes):
        return _rendered(s, recipe, (), reason)
    opening = s.live.through(task)
    first = next(iter(opening.without(omitted)), None)
    if first and first != next(iter(s.path_after(0))) and s.shelf.entry(first).role != "user":
        return None  # the user's first turn has gone, and only an eviction puts the memory block in its place
    recipe = with_tail(replace(recipe, layout=Layout(opening.without(omitted), task, (), 0, task, omitted)), s)
    recipe = tidied(s, Skeleton(recipe, 0, request, ())).recipe
    if not (plan := _rendered(s, recipe, ())):
        return None
    free = s.room - plan.tokens
    memory = remember(s, Skeleton(recipe, plan.tokens, request, ()), Ranges(), 0, free)
    placeholders = {found.id for found in s.shelf.summaries() if found.replaces and found.messages & omitted}
    complete = not memory.terse and memory.notes == s.wishes.notes and placeholders <= set(memory.summaries)
    return _rendered(s, _holding(recipe, [memory]), (memory,), reason) if complete else None


def _still_stands(s: Situation, layout: Layout, memory: Memory) -> bool:
    """Whether a change of branch has left the cold part, and what the layout keeps of it, as it was."""
    if layout.last_cold not in s.live or not s.live.after(layout.last_cold):
        return False
    kept, tail = layout.kept.as_set() | Ranges.of(filter(None, [layout.folded])), s.live.after(layout.last_cold)
    request = latest_request(s)
    shows_request = request in (0, layout.folded) or request in tail or (request == layout.task and not layout.folded)
    cold, covered = s.branch.as_set() - tail.without(layout.omitted).as_set(), memory.cold | kept
    same_cold = not covered - cold and not cold - covered - s.retired  # a reminder that has gone needs no stub
    starts_well = s.shelf.entry(next(iter(tail))).role == "assistant"
    return same_cold and shows_request and starts_well and not kept - s.live.as_set()


def _fresh(s: Situation, last: Recipe) -> Recipe:
    return Recipe(last.format, unsigned=last.unsigned, reader=last.reader)


def _holding(recipe: Recipe, memories: Sequence[Memory]) -> Recipe:
    return replace(recipe, layout=replace(recipe.layout, memories=tuple(memory.number for memory in memories)))


def _without_old_faults(s: Situation, last: Recipe, memories: tuple[Memory, ...], pages: Sequence[Page]) -> Plan | None:
    """The smallest eviction: where the end of the prompt is mostly faulted pages, only they go."""
    if not last.faults:
        return None
    freed = sum(page.tokens for ids in last.faults.values() for id in ids for page in s.shelf.pages(id, id + 1))
    rewritten = s.shelf.entry(s.live.last).tokens_before - s.shelf.entry(min(last.faults)).tokens_before
    if freed < 2 * rewritten:
        return None
    plan = _rendered(s, replace(_extended(s, last), faults={}), memories, OVER_BUDGET)
    return plan and _faulted(s, plan, pages, strict=True)


def _evicted(s: Situation, last: Recipe, memories: tuple[Memory, ...], reason: str, reserve: int) -> Plan:
    if not any(entry.calls for entry in s.shelf.entries(islice(reversed(s.live), _CHAT))):
        s = changed(s, settings=s.settings.for_chat())
    resident = hot_pages(last, memories, s.shelf, partly=True)
    recipe = _fresh(s, last)
    if s.signs_thinking:
        recipe = replace(recipe, unsigned=s.path.as_set())
    # Sizes are planned from estimates, so a plan can come out too large. Each further try aims lower.
    for room in (s.room - 40, s.room * 0.85 - 40, s.room * 0.6 - 40, s.room * 0.3, 0):
        bones = tidied(s, skeleton(s, recipe, s.settings.tail * s.room, int(room)))
        free = int(room - bones.tokens)
        memory = remember(s, bones, resident, int(min(_aim(s, bones), 0.8 * (free - reserve))), free)
        parts = (memory,) if memory.cold or memory.notes else ()
        if plan := _rendered(s, _holding(bones.recipe, parts), parts, reason):
            return plan
    raise BudgetError(f"{s.room:,} tokens are too few to show the task and the newest message")


def _aim(s: Situation, bones: Skeleton) -> float:
    """The memory block's size. A large newest group will be gone by the next eviction, so it does not shrink it."""
    passing = sum(s.renderer.tokens(id, bones.recipe) for id in bones.recipe.tail)
    lasting = bones.tokens - passing
    mark = min(s.settings.low_mark, max(_LOWEST_MARK, 1 - s.settings.headroom / s.room))
    return mark * (s.room - lasting) - min(passing, 2 * s.settings.tail * s.room)


def _faulted(s: Situation, plan: Plan, pages: Sequence[Page], strict: bool) -> Plan | None:
    """Add the cold ones among `pages` to the newest message. Unless `strict`, as many as fit."""
    newest = next((item for item in reversed(plan.items) if item.parsed.role != "system"), None)
    if not (pages and newest and newest.entries and newest.parsed.role in ("user", "tool")):
        return plan
    if not s.renderer.format.carrier(newest.message):
        return plan
    cold = faults.missing(pages, hot_pages(plan.recipe, plan.memories, s.shelf))
    while cold:
        ids = tuple(sorted(page.id for page in cold))
        recipe = replace(plan.recipe, faults=plan.recipe.faults | {max(newest.entries): ids})
        if faulted := _rendered(s, recipe, plan.memories, plan.reason):
            return changed(faulted, faulted=ids)
        if strict:
            return None
        cold = cold[: len(cold) * 3 // 4]
    return plan
