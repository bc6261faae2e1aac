"""Applying an edited context file. The rest of the view stays as it is, and nothing leaves the log."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from pager.engine import overrides
from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.formats import Message, digest
from pager.formats.base import notice
from pager.formats.plain import encode, replaced
from pager.log import transaction as rows
from pager.log.log import Log
from pager.log.transaction import key, zipped
from pager.paging.memory import stubs
from pager.ranges import Ranges, common_prefix
from pager.records.groups import step_of, task_of, whole_steps
from pager.records.quoting import page_range
from pager.records.view import Layout, MemoryBlock, ViewSpec, pages_of
from pager.tools import notes
from pager.tools.file.sections import Section, is_unchanged

_MARKER = re.compile(r"\n?\[ctxpager: (?:edited|removed); the original is [^\]\n]*\]")


@dataclass(frozen=True)
class Receipt:
    tokens_before: int
    tokens_after: int
    cached_tokens_lost: int  # at most: all of the last view from the first message that changes
    removed: list[int]  # message ids
    edited: list[int]


def apply(engine: Engine, found: Sequence[Section], bodies: dict[str, str]) -> Receipt:
    """Runs in a transaction, which a refusal rolls back."""
    log, state = engine.log, engine.log.state
    assert state.view
    changes = _changes(found, bodies)
    before, fixed = engine.turns.preview(state.view)
    removed = _removed(log, found, bodies)
    edited = _edit(engine, [section for section in changes if section.id not in removed], bodies)
    noted = any(section.kind == "notes" for section in changes)
    if noted:
        notes.write(engine, bodies.get("notes", ""), append=False)
    spec = _amended(engine, state.view, changes, removed, edited, noted)
    after, _ = engine.turns.preview(spec)

    def size(tokens: int) -> int:
        return math.ceil(tokens * engine.factor())

    old, new = (size(fixed + sum(item.tokens for item in items)) for items in (before, after))
    if new > max(old, engine.budget()):
        raise PagerError(f"the edit is over budget: it would take {new:,} tokens of {engine.budget():,}")
    if changes:
        pages = pages_of(removed, log)
        state.amended, state.paged, state.evicted, state.pinned = (
            spec,
            True,
            state.evicted | removed,
            state.pinned - pages,
        )
        log.record("edit", pages | pages_of(Ranges.of(edited), log), overrides.EDITED)
    same = common_prefix([item.digest for item in before], [item.digest for item in after])
    return Receipt(old, new, size(sum(item.tokens for item in before[same : len(state.shown)])), list(removed), edited)


def _changes(found: Sequence[Section], bodies: dict[str, str]) -> list[Section]:
    """The sections that were edited or deleted."""
    order = {section.key: index for index, section in enumerate(found)}
    if unknown := next((key for key in bodies if key not in order), None):
        raise PagerError(f"the file is malformed: there was no section {unknown[:40]!r}; put new text in the notes")
    if (places := [order[key] for key in bodies]) != sorted(places):
        raise PagerError("the file is malformed: its sections have changed places")
    changes = [section for section in found if not is_unchanged(section, bodies.get(section.key, ""))]
    changes += [s for s in found if s.key not in bodies and s not in changes and s.kind != "notes"]
    for section in changes:
        if section.kind == "protected":
            raise PagerError(f"section {section.key} is protected, and must stay as it was")
        if section.kind not in ("text", "notes") and bodies.get(section.key, "").strip():
            raise PagerError(f"section {section.key} can be deleted, but not edited")
    return changes


def _removed(log: Log, found: Sequence[Section], bodies: dict[str, str]) -> Ranges:
    """The steps of which nothing is left. A call whose step stays must stay too, so its result gives way instead."""
    own = [section for section in found if section.kind in ("protected", "text", "bound")]
    stays = {s.id for s in own if s.key in bodies and (bodies[s.key].strip() or not s.text.strip())}
    removed, branch = Ranges(), log.branch()
    for section in own:
        if section.id and section.id not in removed and not bodies.get(section.key, "").strip():
            step = Ranges.of(entry.id for entry in step_of(log, branch, section.id))
            if not stays.intersection(step):
                removed |= whole_steps(log, step)
            elif section.kind == "bound" and section.key not in bodies and not _loses_text(own, bodies, step):
                raise PagerError(f"section {section.key} can only be deleted with the rest of its step")
    return removed


def _loses_text(own: Sequence[Section], bodies: dict[str, str], step: Ranges) -> bool:
    return any(s.id in step and s.kind == "text" and not bodies.get(s.key, "").strip() for s in own)


def _edit(engine: Engine, changes: Sequence[Section], bodies: dict[str, str]) -> list[int]:
    log, edited = engine.log, dict[int, Message]()
    for section in (section for section in changes if section.kind == "text"):
        start, stop = log.entry(section.id).page_span
        text = engine.services.clean(_MARKER.sub("", bodies.get(section.key, ""))).rstrip()
        marker = notice(f"{'edited' if text else 'removed'}; the original is {page_range(start, stop - 1)}")
        message = edited.get(section.id, section.message)
        edited[section.id] = replaced(message, section.place, f"{text}\n{marker}" if text else marker)
    for id, message in edited.items():
        log.transaction.put(key(rows.VARIANT, id, digest(message)), zipped(encode(message)))
    log.state.edits = log.state.edits | {id: digest(message) for id, message in edited.items()}
    return list(edited)


def _amended(
    engine: Engine, spec: ViewSpec, changes: Sequence[Section], removed: Ranges, edited: Sequence[int], noted: bool
) -> ViewSpec:
    log, layout = engine.log, spec.layout
    deleted = {kind: {s.id for s in changes if s.kind == kind} for kind in ("excerpt", "recalled")}
    parts = [log.block(number) for number in layout.blocks]
    numbers = []
    for part in parts:
        kept = (e for e in part.excerpts if log.pages(e.page, e.page + 1)[0].source not in deleted["excerpt"])
        trimmed = replace(part, excerpts=tuple(kept), notes="" if noted else part.notes)
        numbers.append(part.number if trimmed == part else _stored(log, trimmed))
    shown_notes = overrides.shown_notes(log.state, int(engine.budget() / engine.factor())) if noted else ""
    if removed or shown_notes:
        if not parts:
            task = task_of(log)
            layout = Layout(log.branch().without(log.state.removed_by_caller).through(task), task, last_cold=task)
        directory = tuple(stubs.directory(removed, min(4, len(removed.spans)), log, skew=1)) if removed else ()
        numbers.append(
            _stored(log, MemoryBlock(0, parts[-1].cold | removed if parts else removed, shown_notes, stubs=directory))
        )
    layout = replace(layout, kept=layout.kept.without(removed), blocks=tuple(numbers), omitted=layout.omitted | removed)
    faults = {id: pages for id, pages in spec.faults.items() if id not in deleted["recalled"] and id not in removed}
    clips = {id: clip for id, clip in spec.clips.items() if id not in edited}
    return replace(spec, layout=layout, faults=faults, clips=clips)


def _stored(log: Log, memory: MemoryBlock) -> int:
    log.put_block(memory := replace(memory, number=log.state.next_block))
    return memory.number
