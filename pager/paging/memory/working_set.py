"""The working set: each file in use once and as it now stands, and other output that is likely to be used again."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace

from pager.paging.memory import excerpts, names
from pager.paging.memory.draft import Draft
from pager.paging.policies.policy import Scene
from pager.paging.story import bounded_pages
from pager.paging.story.files import File, Run
from pager.paging.text import quotations
from pager.quoting import label, notice, quoted
from pager.ranges import Ranges
from pager.records.lines import Lines
from pager.records.message import Call, Page
from pager.records.view import Piece, Section

_LABEL_TOKENS = 12
_SEARCHED = 200  # pages that do not fit, before the search for a smaller one ends


def build(draft: Draft) -> Iterator[Section]:
    forced = _forced(draft)
    yield Section("pinned", notice("pages that were pinned or asked for"), tuple(quotations(forced, draft.story)))
    room = draft.aim - draft.taken - sum(page.tokens + _LABEL_TOKENS for page in forced)
    if room <= 0:
        return
    pictures = _current_pages(draft)
    names_room = int(room * draft.snapshot.settings.names)
    scene = _scene(draft, pictures, draft.shown | Ranges.of(page.id for page in forced), room - names_room)
    if not scene.candidates:
        return
    chosen = _packed(draft, scene, pictures)
    owners = chosen.keys() & pictures.keys()
    files = sorted((file for file in draft.story.files.all if _shown_runs(file, owners)), key=_last_seen)
    output = tuple(excerpts.pieces(draft.story, [found for id, found in sorted(chosen.items()) if id not in owners]))
    shown = tuple(_picture(draft, file, owners) for file in files)
    yield Section("output", notice("earlier commands and output, word for word"), output)
    yield Section(
        "files",
        notice(f"files as last seen, with your edits up to p{draft.snapshot.state.next_page - 1} applied"),
        shown,
    )
    yield from names.build(draft, scene, "".join(piece.text for piece in (*output, *shown)), names_room)


def _forced(draft: Draft) -> list[Page]:
    snapshot, overrides, room = draft.snapshot, draft.snapshot.overrides, draft.most - draft.taken
    unshown, forced = draft.cold | Ranges.of(draft.kept.spec.clips), []
    for span in (*overrides.pinned.spans, *(overrides.restored - overrides.pinned).spans):
        for page in bounded_pages(snapshot.log, span):
            if page.quotable and page.message in unshown and page.id not in draft.shown:
                room -= page.tokens + _LABEL_TOKENS
                forced += [page] if room >= 0 else []
    return sorted(forced, key=lambda page: page.id)


def _current_pages(draft: Draft) -> dict[int, Page]:
    """The pages that hold lines of a file, each with those lines as they now stand."""
    lines: dict[int, list[str]] = defaultdict(list)
    paths: dict[int, str] = {}
    for file in draft.story.files.all:
        for line in (line for run in file.runs for line in run.lines):
            lines[line.page].append(line.text)
            paths[line.page] = file.path
    pages = {}
    for page in (page for own in draft.story.pages.values() for page in own if page.id in lines):
        text, current = "".join(lines[page.id]), page.derived.get(Page)
        if current is None or current.text != text:
            call = page.call or Call("", "")
            call = Call(
                call.id,
                call.tool,
                call.target,
                paths[page.id],
                page.kind == "call",
                "new" if page.kind == "call" else "",
            )
            numbering = 3 * len(lines[page.id]) if any(page.lines.numbers) else 0
            density = max(page.tokens - numbering, page.tokens / 2) / max(1, sum(map(len, page.lines.texts)))
            tokens = max(1, round(len(text) * min(density, 0.36 if text.isascii() else density)))
            current = page.derived[Page] = replace(page, text=text, tokens=tokens, call=call)
        pages[page.id] = current
    return pages


def _scene(draft: Draft, pictures: Mapping[int, Page], quoted: Ranges, room: int) -> Scene:
    snapshot, spec, story = draft.snapshot, draft.kept.spec, draft.story
    whole = {*spec.layout.shown, *spec.tail} - spec.clips.keys()
    barred, shown_anyway = set(snapshot.overrides.omitted & draft.cold & Ranges.of(story.pages)), set(quoted)
    resident = {*draft.resident, *snapshot.state.recalled}
    candidates, recent, context = list[Page](), list[Page](), list[Page]()
    for message, pages in sorted(story.pages.items()):
        for page in (page for page in pages if page.quotable and message not in barred):
            step = story.step_of.get(page.id)
            is_spent = page.id in story.files.absorbed or (
                step and (story.newest[step.signature] is not step or step.kind in ("plan", "aside"))
            )
            if message in whole or page.id in shown_anyway:
                recent.append(page)
            elif message in story.distant and page.id not in resident:
                continue
            elif page.id in pictures:
                candidates.append(pictures[page.id])
            else:
                (context if is_spent else candidates).append(page)
    items = (item for id in spec.clips for item in snapshot.renderer.shown(id, spec))
    clipped = (part.text for item in items for part in item.parsed.parts if part.kind in ("text", "result"))
    shown = [*(page.lines for page in recent), *map(Lines.of, (*clipped, draft.text))]
    held = frozenset(key for lines in shown for key in lines.keys + lines.context_keys)
    in_story = frozenset(page.id for page in (*candidates, *recent))
    return Scene(
        candidates, recent, in_story.intersection(draft.resident), snapshot.state.recalled, room, held, context
    )


def _packed(draft: Draft, scene: Scene, pictures: Mapping[int, Page]) -> dict[int, excerpts.Excerpt]:
    """The policy's pages until the room is full. What the prompt already holds is held once."""
    pages, chosen = {page.id: page for page in scene.candidates}, dict[int, excerpts.Excerpt]()
    held, labelled, room, misses = set(scene.held), set[object](), float(scene.room), 0
    for page in (pages[id] for id in draft.snapshot.policy.rank(scene) if id in pages and id not in chosen):
        if page.id in pictures and page.call:
            excerpt, heading = excerpts.whole(page), page.call.file
            cost = page.tokens + (0 if heading in labelled else _LABEL_TOKENS + len(heading) / 3.5)
            cost += 0 if page.id - 1 in chosen or page.id + 1 in chosen else _LABEL_TOKENS
        else:
            excerpt, heading = excerpts.of(page, held, draft.story), str(page.source)
            cost = excerpt.tokens + (0 if heading in labelled else 2 * _LABEL_TOKENS)
        if excerpt.runs and cost <= room:
            room -= cost
            chosen[page.id] = excerpt
            held.update(page.lines.keys, page.lines.context_keys)
            labelled.add(heading)
        elif excerpt.runs and (room < scene.room / 50 + _LABEL_TOKENS or (misses := misses + 20) > _SEARCHED):
            break
    return chosen


def _last_seen(file: File) -> int:
    return max(line.seen for run in file.runs for line in run.lines)


def _shown_runs(file: File, owners: Set[int]) -> list[Run]:
    """A few lines between two shown parts are shown too, since an edit needs its place in one piece."""
    shown = []
    for run in file.runs:
        indexes = [index for index, line in enumerate(run.lines) if line.page in owners]
        starts = [later for index, later in zip([-9, *indexes], indexes, strict=False) if later - index > 3]
        stops = [index + 1 for index, later in zip(indexes, [*indexes[1:], 2**40], strict=False) if later - index > 3]
        shown += [run.part(start, stop) for start, stop in zip(starts, stops, strict=True)]
    return shown


def _picture(draft: Draft, file: File, owners: Set[int]) -> Piece:
    runs = _shown_runs(file, owners)
    lines = [line for run in runs for line in run.lines]
    oldest = min(line.seen for line in lines)
    edits = [step for step in file.edits if step.page >= oldest]
    doubts = [doubt for doubt in file.doubts if doubt.page > oldest]

    text = ""
    for index, run in enumerate(runs):
        pages = [line.page for line in run.lines]
        source = [page for page in pages if abs(page - pages[0]) <= len(pages)]
        heading = ", ".join(filter(None, [file.path if index == 0 else "the same file", _place(run)]))
        if index == 0 and edits:
            heading += f"; last edited at p{edits[-1].page}"
        text += label(min(source), max(source), heading)
        text += quoted("".join(line.text for line in run.lines))
    certain = [doubt for doubt in doubts if doubt.is_certain][-3:]
    warnings = [f"changed at p{doubt.page} by `{doubt.text}`" for doubt in certain]
    warnings += [f"perhaps changed at p{doubt.page} by `{doubt.text}`" for doubt in doubts[-1:] if not certain]
    if warnings:
        first, _, rest = text.partition("]\n")
        text = (
            f"{first}; outdated: {_safe(', '.join(warnings))}, which is not applied here]\n{rest}"
            if certain
            else f"{first}; {_safe(warnings[0])}]\n{rest}"
        )

    ids, plain = Ranges.of(line.page for line in lines), "".join(line.text for line in lines)
    originals = (page for id in ids for page in draft.snapshot.log.pages(id, id + 1))
    hot = Ranges.of(page.id for page in originals if "".join(page.lines.texts).strip() in plain)
    steps = [*edits, *filter(None, map(draft.story.step_of.get, [*ids, *(doubt.page for doubt in doubts)]))]
    carried = Ranges.of(id for step in steps for id in step.ends)
    written = Ranges.of(page.id for step in edits for page in step.call_pages)
    return Piece(text, ids | carried | written, hot, ids, carried=carried)


def _safe(text: str) -> str:
    return quoted(text.replace("[", "(").replace("]", ")"))


def _place(run: Run) -> str:
    if run.first is None or run.stop is None:
        return "lines from somewhere in it"
    return f"lines {run.first}-{run.stop - 1}" if run.is_exact else f"about lines {run.first}-{run.stop - 1}"
