"""After the caller has replaced part of its history by a summary, the originals fault in, and the prompt names them."""

from itertools import chain, islice

from msgspec.structs import replace

from pager.formats import FORMATS
from pager.paging.snapshot import Snapshot
from pager.quoting import page_range
from pager.ranges import Ranges
from pager.records.conventions import is_summary
from pager.records.groups import REACH
from pager.records.view import ViewSpec, pages_of

_NEAR = 16  # messages on either side of the summary that may take the remark


def with_originals_named(snapshot: Snapshot, spec: ViewSpec) -> ViewSpec:
    """A remark, not a memory block: the caller has just made room, and its summary tells the story."""
    log, state = snapshot.log, snapshot.state
    removed = state.removed_by_caller & snapshot.branch.as_set()
    if not (summary := _summary(snapshot, removed)) or summary not in spec.tail:
        return spec
    spec, tool = replace(spec, compacted=True), snapshot.preamble.read_tool
    later, earlier = spec.tail.after(summary), reversed(spec.tail.through(summary))
    nearby = chain([summary], islice(later, _NEAR), islice(earlier, _NEAR))
    holder = next((id for id in nearby if _takes_a_remark(snapshot, id, spec)), None)
    if not (tool and holder and (spans := pages_of(removed, log).spans)):
        return spec  # a model that cannot read them has no use for their ids
    pages = page_range(spans[0][0], spans[-1][1] - 1)
    text = f"the messages that the summary replaces are intact as {pages}; {tool} shows them"
    return spec.with_remark(holder, text)


def _summary(snapshot: Snapshot, removed: Ranges) -> int | None:
    """It follows the last reply that was removed, or else opens the history."""
    log, branch, live = snapshot.log, snapshot.branch, snapshot.live
    gone = log.entries(islice(reversed(branch.without(live.as_set())), REACH)) if removed else ()
    if not (last := next((entry.id for entry in gone if entry.role == "assistant"), None)):
        return None
    following = (islice(branch.after(last).without(removed), REACH), islice(live, REACH))
    entries = log.entries(chain(*following))
    return next((each.id for each in entries if is_summary(FORMATS[each.format].parse(log.message(each.id)))), None)


def _takes_a_remark(snapshot: Snapshot, id: int, spec: ViewSpec) -> bool:
    items = snapshot.renderer.shown(id, spec)
    return any(item.parsed.role in ("user", "tool") and snapshot.format.append_point(item.message) for item in items)
