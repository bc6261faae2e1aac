"""For agents that manage their own context: at an eviction, repeated and failed calls make way."""

from msgspec.structs import replace

from pager.paging.keep import KeptMessages, groups, with_tail
from pager.paging.snapshot import Snapshot
from pager.ranges import Ranges
from pager.records.view import Clip

_FAILURES_KEPT = 3  # groups; the agent may still be correcting these


def tidied(snapshot: Snapshot, kept: KeptMessages) -> KeptMessages:
    """Page out each result that an identical later call renewed, and each old step in which every call failed."""
    if not snapshot.overrides.tidy:
        return kept
    spec = kept.spec
    clips, omitted, later = dict(spec.clips), list[int](), set[tuple[str, str]]()
    for age, group in enumerate(groups(spec.tail, snapshot)):
        calls = {
            c.call: (c.tool, c.text) for e in group for i in snapshot.renderer.shown(e.id, spec) for c in i.parsed.calls
        }
        failed = {call_id for entry in group for call_id in entry.failed}
        if calls and age >= _FAILURES_KEPT and failed >= calls.keys() and not any(e.request for e in group):
            omitted += [entry.id for entry in group]
            continue
        for entry in group:
            if entry.results and not entry.request and all(calls.get(id) in later for id in entry.results):
                clips[entry.id] = Clip(0, keeps_media=False)
        later.update(calls.values())
    layout = replace(spec.layout, omitted=spec.layout.omitted | Ranges.of(omitted))
    spec = with_tail(replace(spec, layout=layout, clips=clips), snapshot)
    return KeptMessages(spec, kept.tokens, kept.latest_request, kept.unshown_step)
