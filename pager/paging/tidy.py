"""For agents that manage their own context: at an eviction, repeated and failed calls make way."""

from dataclasses import replace as changed

from msgspec.structs import replace

from pager.paging.keep import KeptMessages
from pager.paging.snapshot import Snapshot
from pager.ranges import Ranges
from pager.records.groups import groups
from pager.records.view import Clip

_FAILURES_KEPT = 3  # groups; the agent may still be correcting these


def tidied(snapshot: Snapshot, kept: KeptMessages) -> KeptMessages:
    """Page out each result that an identical later call renewed, and each old step in which every call failed."""
    if not snapshot.overrides.tidy:
        return kept
    spec = kept.spec
    clips, omitted, later = dict(spec.clips), list[int](), set[tuple[str, str]]()
    for age, group in enumerate(groups(snapshot.log, spec.tail, snapshot.format)):
        items = (item for entry in group for item in snapshot.renderer.shown(entry.id, spec))
        calls = {call.call: (call.tool, call.text) for item in items for call in item.parsed.calls}
        failed = {call_id for entry in group for call_id in entry.failed}
        lasts = any(entry.request or entry.stateful or entry.role == "system" for entry in group)
        if calls and age >= _FAILURES_KEPT and failed >= calls.keys() and not lasts:
            omitted += [entry.id for entry in group]
            continue
        for entry in group:
            if entry.results and not entry.request and all(calls.get(id) in later for id in entry.results):
                clips[entry.id] = Clip(0, keeps_media=False)
        later.update(calls.values())
    layout = replace(spec.layout, omitted=spec.layout.omitted | Ranges.of(omitted))
    spec = snapshot.with_tail(replace(spec, layout=layout, clips=clips))
    return changed(kept, spec=spec)
