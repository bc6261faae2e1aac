"""Applying an edited context file. The rest of the view stays as it is, and nothing leaves the log."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from pager.engine.engine import Engine
from pager.engine.turn import last_options
from pager.errors import PagerError
from pager.formats import Message
from pager.formats.plain import replaced
from pager.formats.repair import Item
from pager.log import transitions
from pager.log.log import Log
from pager.log.views import put_variant
from pager.paging.memory import INTRODUCTION, stubs
from pager.paging.memory.notes import section as notes_section
from pager.paging.overrides import inherited_notes
from pager.paging.snapshot import with_tail
from pager.quoting import notice, page_range
from pager.ranges import START, Ranges, common_prefix
from pager.records.groups import find_task, step_of, whole_steps
from pager.records.state import EDITED
from pager.records.view import Incoming, Layout, MemoryBlock, Piece, Section, ViewSpec, blocks_of, pages_of
from pager.tools import notes
from pager.tools.file.sections import FileSection, is_unchanged

_MARKER = re.compile(r"\n?\[ctxpager: (?:edited|removed); the original is [^\]\n]*\]")


@dataclass(frozen=True)
class Receipt:
    tokens_before: int
    tokens_after: int
    cached_tokens_lost: int  # at most: all of the last view from the first message that changes
    removed: list[int]  # message ids
    edited: list[int]


def apply(engine: Engine, found: Sequence[FileSection], bodies: dict[str, str]) -> Receipt:
    """Runs in a transaction, which a refusal rolls back."""
    log, state = engine.log, engine.log.state
    assert state.view
    changes = _changes(found, bodies)
    before, preamble = _preview(engine, state.view, {})
    removed = _removed(log, found, bodies)
    edits = _edit(engine, [section for section in changes if section.id not in removed], bodies)
    noted = any(section.kind == "notes" for section in changes)
    if noted:
        notes.write(engine, bodies.get("notes", ""), append=False)
    edited = list(edits)
    spec = _amended(engine, state.view, changes, removed, edited, noted)
    after, _ = _preview(engine, spec, edits)

    def size(tokens: int) -> int:
        return math.ceil(tokens * engine.factor())

    old, new = (size(preamble + sum(item.tokens for item in items)) for items in (before, after))
    if new > max(old, engine.budget()):
        raise PagerError(f"the edit is over budget: it would take {new:,} tokens of {engine.budget():,}")
    if changes:
        pages = pages_of(removed, log)
        transitions.amend(state, spec, {id: edit.digest for id, edit in edits.items()}, removed, pages)
        log.record("edit", pages | pages_of(Ranges.of(edited), log), EDITED)
    same = common_prefix([item.digest for item in before], [item.digest for item in after])
    return Receipt(old, new, size(sum(item.tokens for item in before[same : len(state.shown)])), list(removed), edited)


def _changes(found: Sequence[FileSection], bodies: dict[str, str]) -> list[FileSection]:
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


def _removed(log: Log, found: Sequence[FileSection], bodies: dict[str, str]) -> Ranges:
    """The steps of which nothing is left. A call whose step stays must stay too, so its result gives way instead."""
    own = [section for section in found if section.kind in ("protected", "text", "bound")]
    stays = {s.id for s in own if s.key in bodies and (bodies[s.key].strip() or not s.text.strip())}
    removed, branch = Ranges(), log.state.branch
    for section in own:
        if section.id != START and section.id not in removed and not bodies.get(section.key, "").strip():
            step = Ranges.of(entry.id for entry in step_of(log, branch, section.id))
            if not stays.intersection(step):
                removed |= whole_steps(log, log.state.branch, step)
            elif section.kind == "bound" and section.key not in bodies and not _loses_text(own, bodies, step):
                raise PagerError(f"section {section.key} can only be deleted with the rest of its step")
    return removed


def _loses_text(own: Sequence[FileSection], bodies: dict[str, str], step: Ranges) -> bool:
    return any(s.id in step and s.kind == "text" and not bodies.get(s.key, "").strip() for s in own)


def _edit(engine: Engine, changes: Sequence[FileSection], bodies: dict[str, str]) -> dict[int, Incoming]:
    log, edited = engine.log, dict[int, Message]()
    for section in (section for section in changes if section.kind == "text"):
        start, stop = log.entry(section.id).page_span
        text = engine.services.clean(_MARKER.sub("", bodies.get(section.key, ""))).rstrip()
        marker = notice(f"{'edited' if text else 'removed'}; the original is {page_range(start, stop - 1)}")
        message = edited.get(section.id, section.message)
        edited[section.id] = replaced(message, section.place, f"{text}\n{marker}" if text else marker)
    edits = {id: Incoming(message, engine.log.format.digest(message)) for id, message in edited.items()}
    for id, edit in edits.items():
        put_variant(log, id, edit)
    return edits


def _preview(engine: Engine, spec: ViewSpec, edits: Mapping[int, Incoming]) -> tuple[list[Item], int]:
    """What a view shows with these edits and the messages that have arrived since, and the size of its preamble."""
    log, options = engine.log, last_options(engine.log)
    engine.renderer.sent = {**engine.intake.stored_wordings(spec), **edits}
    items = engine.renderer.items(with_tail(spec, log.state), blocks_of(spec, log))
    return items or [], engine.intake.preamble(options.system, options.tools, engine.log.state.search_tool).tokens


def _amended(
    engine: Engine, spec: ViewSpec, changes: Sequence[FileSection], removed: Ranges, edited: Sequence[int], noted: bool
) -> ViewSpec:
    log, layout = engine.log, spec.layout
    deleted_excerpts = {section.piece for section in changes if section.kind == "excerpt"}
    deleted_faults = {section.id for section in changes if section.kind == "recalled"}
    state, blocks = log.state, blocks_of(spec, log)

    def kept(section: Section, piece: Piece) -> Piece | None:
        return None if piece in deleted_excerpts or (noted and section.name == "notes") else piece

    numbers = [block.number if (trimmed := block.edited(kept)) == block else _stored(log, trimmed) for block in blocks]
    added = (
        [Section("account", "", tuple(stubs.directory(removed, min(4, len(removed.spans)), log)))] if removed else []
    )
    if noted:
        inherited = inherited_notes(
            state, state.advice.notes, int(engine.working_budget() or engine.budget() / engine.factor())
        )
        added.insert(0, notes_section(state.notes, inherited))
    if any(section.pieces for section in added):
        if not blocks:
            task, _ = find_task(log, state.live)
            layout = Layout(state.live.through(task or START), task, last_cold=task or START)
        elif layout.inlined_request:  # what leaves the tail came after the request
            layout = replace(layout, request_after=layout.request_after or len(blocks))
        cold = blocks[-1].cold | removed if blocks else removed
        numbers.append(_stored(log, MemoryBlock(state.next_block, cold, INTRODUCTION, tuple(added))))
    layout = replace(layout, kept=layout.kept.without(removed), blocks=tuple(numbers), omitted=layout.omitted | removed)
    spec = spec.with_faults_of([id for id in spec.faults if id not in deleted_faults and id not in removed])
    return replace(spec, layout=layout, clips={id: clip for id, clip in spec.clips.items() if id not in edited})


def _stored(log: Log, block: MemoryBlock) -> int:
    log.put_block(block := replace(block, number=log.state.next_block))
    return block.number
