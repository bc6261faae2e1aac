"""For agents that manage their own context: at an eviction, repeated and failed calls make way."""

from msgspec.structs import replace

from pager.paging.keep import Skeleton, groups, with_tail
from pager.paging.snapshot import Situation
from pager.ranges import Ranges
from pager.records.view import Clip

_FAILURES_KEPT = 3  # groups; the agent may still be correcting these


def tidied(s: Situation, skeleton: Skeleton) -> Skeleton:
    """Page out each result that an identical later call renewed, and each old step in which every call failed."""
    if not s.wishes.tidy:
        return skeleton
    recipe = skeleton.recipe
    clips, omitted, later = dict(recipe.clips), list[int](), set[tuple[str, str]]()
    for age, group in enumerate(groups(recipe.tail, s)):
        calls = {
            c.call: (c.tool, c.text) for e in group for i in s.renderer.shown(e.id, recipe) for c in i.parsed.calls
        }
        failed = {call_id for entry in group for call_id in entry.failed}
        if calls and age >= _FAILURES_KEPT and failed >= calls.keys() and not any(e.request for e in group):
            omitted += [entry.id for entry in group]
            continue
        for entry in group:
            if entry.results and not entry.request and all(calls.get(id) in later for id in entry.results):
                clips[entry.id] = Clip(0, keeps_media=False)
        later.update(calls.values())
    layout = replace(recipe.layout, omitted=recipe.layout.omitted | Ranges.of(omitted))
    recipe = with_tail(replace(recipe, layout=layout, clips=clips), s)
    return Skeleton(recipe, skeleton.tokens, skeleton.latest_request, skeleton.unshown_step)
