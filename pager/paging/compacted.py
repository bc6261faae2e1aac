"""After the caller has replaced part of its history by a summary, the prompt says that the originals still exist."""

from itertools import chain, islice

from msgspec.structs import replace

from pager.formats import FORMATS
from pager.paging.snapshot import Snapshot
from pager.quoting import page_range
from pager.ranges import Ranges
from pager.records.conventions import is_summary
from pager.records.groups import REACH
from pager.records.view import ViewSpec, pages_of

_NEAR = 16  # messages that an agent may put between what it has removed and its summary


def with_originals_named(snapshot: Snapshot, spec: ViewSpec) -> ViewSpec:
    """A remark, not a memory block: the caller has just made room, and its summary tells the story."""
    log, state = snapshot.log, snapshot.state
    removed = state.removed_by_caller & snapshot.branch.as_set()
    if not (summary := _summary(snapshot, removed)):
        return spec
    earlier = spec.tail.through(summary)
    nearby = chain([summary], islice(spec.tail.after(summary), _NEAR), islice(reversed(earlier), 1, _NEAR))
    holder = next((id for id in nearby if _takes_a_remark(snapshot, id, spec)), None)
    if holder is None or not (spans := pages_of(removed, log).spans):
        return spec
    pages, tool = page_range(spans[0][0], spans[-1][1] - 1), snapshot.preamble.read_tool
    way_back = f"{tool} shows them" if tool else "those that bear on a new request are quoted after it"
    text = f"the messages that the summary replaces are intact as {pages}; {way_back}"
    return replace(spec, remarks=spec.remarks | {holder: text}, compacted=True)


def _summary(snapshot: Snapshot, removed: Ranges) -> int | None:
    """It follows the last reply that was removed, or else opens the history."""
    log, branch, live = snapshot.log, snapshot.branch, snapshot.live
    gone = log.entries(islice(reversed(branch.without(live.as_set())), REACH)) if removed else ()
    if not (last := next((entry.id for entry in gone if entry.role == "assistant"), None)):
        return None
    following = (islice(branch.after(last).without(removed), _NEAR), islice(live, _NEAR))
    entries = log.entries(chain(*following))
    return next((each.id for each in entries if is_summary(FORMATS[each.format].parse(log.message(each.id)))), None)


def _takes_a_remark(snapshot: Snapshot, id: int, spec: ViewSpec) -> bool:
    items = snapshot.renderer.shown(id, spec)
    return any(item.parsed.role in ("user", "tool") and snapshot.format.append_point(item.message) for item in items)
