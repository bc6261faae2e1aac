"""The working set: the lines and names that the policy expects the agent to use again."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace as changed
from itertools import chain, groupby

from pager.paging.keep import KeptMessages
from pager.paging.memory import working_set
from pager.paging.memory.draft import Draft
from pager.paging.memory.requests import answer_before
from pager.paging.memory.working_set import Excerpt
from pager.paging.policies.policy import Scene
from pager.paging.policies.scene import bounded_pages, scene_of
from pager.paging.snapshot import Snapshot
from pager.quoting import GAP, ended, label, notice, quoted
from pager.ranges import Ranges
from pager.records.message import Page
from pager.records.view import Piece, Section

_LABEL_TOKENS = 9


def build(draft: Draft) -> Iterator[Section]:
    snapshot, spec = draft.snapshot, draft.kept.spec
    unshown = draft.cold | Ranges.of(spec.clips)
    forced = [
        p for p in _forced(snapshot, draft.most - draft.taken) if p.message in unshown and p.id not in draft.shown
    ]
    scene = scene_of(snapshot, spec, draft.cold, draft.shown, draft.resident, max(0, draft.aim - draft.taken))
    if not (scene.candidates and scene.room):
        yield _section(working_set.excerpts(scene, (), forced), {})
        return
    names_room = int(scene.room * snapshot.settings.names)
    scene = changed(scene, room=scene.room - names_room)
    ranked = chain(_lead_in(snapshot, scene, draft.kept), snapshot.policy.rank(scene))
    excerpts = working_set.excerpts(scene, ranked, forced)
    shown = [page for page, _ in excerpts]
    remarks = {source: f", may be superseded by p{newer}" for source, newer in working_set.superseded(scene, shown)}
    yield _section(excerpts, remarks | dict.fromkeys(working_set.failed_calls(scene, shown), ", which failed"))
    names = tuple(Piece(f"{quoted(name)} ") for name in working_set.names(scene, shown, names_room))
    yield Section("names", notice("other names used earlier"), names)


def _section(excerpts: Iterable[tuple[Page, Excerpt]], remarks: Mapping[int, str]) -> Section:
    texts = groupby(excerpts, lambda pair: pair[0].source)
    pieces = tuple(_piece(list(group), remarks.get(source, "")) for source, group in texts)
    return Section("excerpts", notice(f"excerpts, word for word; {GAP.strip()} marks lines left out"), pieces)


def _piece(excerpts: Sequence[tuple[Page, Excerpt]], remark: str) -> Piece:
    """The excerpts of one text under one label."""
    first, last = excerpts[0][0], excerpts[-1][0]
    numbers = [n for page, excerpt in excerpts for n in page.lines.numbers[excerpt.start : excerpt.stop] if n]
    heading = first.label + (f", lines {numbers[0]}-{numbers[-1]}" if numbers else "") + remark
    runs, reached = [""], (first.source, 0)
    for page, excerpt in excerpts:
        if (page.id, excerpt.start) != reached:
            runs.append("")
        runs[-1] += "".join(page.lines.texts[excerpt.start : excerpt.stop])
        reached = (page.id + 1, 0) if excerpt.stop == len(page.lines.texts) else (page.id, excerpt.stop)
    if not last.ends or reached != (last.id + 1, 0):
        runs.append("")
    ids = Ranges.of(page.id for page, _ in excerpts)
    whole = Ranges.of(page.id for page, excerpt in excerpts if excerpt[1:] == (0, len(page.lines.texts)))
    return Piece(label(first.id, last.id, heading) + GAP.join(ended(quoted(run)) for run in runs), ids, whole, ids)


def _lead_in(snapshot: Snapshot, scene: Scene, kept: KeptMessages) -> Iterator[int]:
    """The end of the answer that the latest request replies to. "Yes, do that" means nothing without it."""
    answer, room = answer_before(snapshot, kept.open_request), scene.room * snapshot.settings.lead_in
    for page in reversed(snapshot.log.pages(*snapshot.log.entry(answer).page_span)[-20:] if answer else ()):
        if (room := room - page.tokens) >= 0:
            yield page.id


def _forced(snapshot: Snapshot, room: int) -> Iterator[Page]:
    for span in (*snapshot.overrides.pinned.spans, *(snapshot.overrides.restored - snapshot.overrides.pinned).spans):
        for page in bounded_pages(snapshot.log, span):
            room -= page.tokens + _LABEL_TOKENS
            if room >= 0 and page.quotable:
                yield page
