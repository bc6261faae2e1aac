"""The working set: each file in use once and as it now stands, and other output that is likely to be used again."""

from collections.abc import Iterator, Mapping, Set

from pager.paging import images
from pager.paging.memory import excerpts, names, pictures
from pager.paging.memory.draft import Draft
from pager.paging.policies.policy import Scene
from pager.paging.story import Story, bounded_pages
from pager.paging.text import quotations
from pager.quoting import notice
from pager.ranges import Ranges
from pager.records.lines import Lines
from pager.records.media import is_image
from pager.records.message import Page
from pager.records.view import Section

_LABEL_TOKENS = 12
_MOST_FOR_NAMES = 3_000  # tokens; a longer list is of little use, and each name is sought in the whole block
_MISSES = 10  # pages that do not fit, before the search for a smaller one ends


def build(draft: Draft) -> Iterator[Section]:
    forced = _forced(draft)
    pinned = draft.snapshot.calendar.dated(quotations(forced, draft.snapshot.log, draft.story))
    yield Section("pinned", notice("pages that were pinned or asked for"), tuple(pinned))
    room = draft.aim - draft.taken - sum(page.tokens + _LABEL_TOKENS for page in forced)
    if room <= 0:
        return
    current = pictures.current_pages(draft.story)
    names_room = min(int(room * draft.snapshot.settings.names), _MOST_FOR_NAMES)
    scene = _scene(draft, current, draft.shown | Ranges.of(page.id for page in forced), room - names_room)
    if not scene.candidates:
        return
    chosen = _packed(draft, scene, current)
    output = tuple(excerpts.pieces(draft.story, [found for id, found in sorted(chosen.items()) if id not in current]))
    files = tuple(pictures.pieces(draft.story, chosen.keys() & current.keys()))
    newest = draft.snapshot.state.next_page - 1
    yield Section("output", notice("earlier commands and output, word for word"), output)
    yield Section("files", notice(f"parts of files as last seen, with your edits up to p{newest} applied"), files)
    yield from names.build(draft, scene, "".join(piece.text for piece in (*output, *files)), names_room)


def _forced(draft: Draft) -> list[Page]:
    snapshot, overrides, room = draft.snapshot, draft.snapshot.overrides, draft.most - draft.taken
    unshown, forced = draft.cold | Ranges.of(draft.kept.spec.clips), []
    for span in (*overrides.pinned.spans, *(overrides.restored - overrides.pinned).spans):
        cold = (page for page in bounded_pages(snapshot.log, span) if page.message in unshown)
        for page in filter(None, (images.sized(page, snapshot) if is_image(page) else page for page in cold)):
            if (page.quotable or is_image(page)) and page.id not in draft.shown:
                room -= page.tokens + _LABEL_TOKENS
                if room >= 0:
                    forced.append(page)
    return sorted(forced, key=lambda page: page.id)


def _scene(draft: Draft, current: Mapping[int, Page], quoted: Ranges, room: int) -> Scene:
    snapshot, spec, story = draft.snapshot, draft.kept.spec, draft.story
    whole = {*spec.layout.shown, *spec.tail} - spec.clips.keys()
    barred, shown_anyway = set(snapshot.overrides.omitted & draft.cold & Ranges.of(story.pages)), set(quoted)
    resident = {*draft.resident, *snapshot.state.recalled}
    candidates, recent, context = list[Page](), list[Page](), list[Page]()
    for message, pages in sorted(story.pages.items()):
        for page in (page for page in pages if page.quotable and message not in barred):
            if message in whole or page.id in shown_anyway:
                recent.append(page)
            elif message in story.distant and page.id not in resident:
                continue
            elif page.id in current:
                candidates.append(current[page.id])
            else:
                (context if _is_spent(page, story) else candidates).append(page)
    items = (item for id in spec.clips for item in snapshot.renderer.shown(id, spec))
    clipped = (part.text for item in items for part in item.parsed.parts if part.kind in ("text", "result"))
    shown = [*(page.lines for page in recent), *map(Lines.of, (*clipped, draft.text))]
    held = frozenset(key for lines in shown for key in (*lines.keys, *lines.context_keys) if key is not None)
    in_story = frozenset(page.id for page in (*candidates, *recent))
    return Scene(
        candidates, recent, in_story.intersection(draft.resident), snapshot.state.recalled, room, held, context
    )


def _is_spent(page: Page, story: Story) -> bool:
    """Whether a picture, a later run of the same step or another section says all that this page does."""
    if page.id in story.files.absorbed or story.speaker_of(page) in ("harness", "system"):
        return True
    if not (step := story.step_of.get(page.id)):
        return False
    only_asks = page.kind == "call" and step.kind in ("search", "read") and not step.commands
    return only_asks or story.newest[step.signature] is not step or step.kind in ("plan", "aside")


def _packed(draft: Draft, scene: Scene, current: Mapping[int, Page]) -> dict[int, excerpts.Excerpt]:
    """The policy's pages until the room is full. What the prompt already holds is held once."""
    pages, chosen = {page.id: page for page in scene.candidates}, dict[int, excerpts.Excerpt]()
    held, labelled, room, misses = set(scene.held), set[str](), float(scene.room), 0
    for page in (pages[id] for id in draft.snapshot.policy.rank(scene) if id in pages and id not in chosen):
        if page.id in current and page.call:
            taken = [excerpts.whole(each) for each in (page, *_bridges(page, pages, chosen.keys()))]
            heading, label_tokens = page.call.file, _LABEL_TOKENS + len(page.call.file) / 3.5
            starts_a_run = page.id - 1 not in chosen and page.id + 1 not in chosen and len(taken) == 1
            cost = sum(excerpt.page.tokens for excerpt in taken) + (_LABEL_TOKENS if starts_a_run else 0.0)
        elif (excerpt := excerpts.of(page, held, draft.story)).runs:
            taken, heading, label_tokens, cost = [excerpt], str(page.source), 2 * _LABEL_TOKENS, excerpt.tokens
        else:
            continue
        cost += 0 if heading in labelled else label_tokens
        if cost > room:
            misses += 1
            if misses > _MISSES or room < scene.room / 50 + _LABEL_TOKENS:
                break
            continue
        room -= cost
        labelled.add(heading)
        for excerpt in taken:
            chosen[excerpt.page.id] = excerpt
            held.update(filter(None, (*excerpt.page.lines.keys, *excerpt.page.lines.context_keys)))
    return chosen


def _bridges(page: Page, pages: Mapping[int, Page], chosen: Set[int]) -> Iterator[Page]:
    """A single page between this one and another of the same text. An edit needs its passage in one piece."""
    for direction in (-1, 1):
        between, beyond = pages.get(page.id + direction), pages.get(page.id + 2 * direction)
        if between and beyond and beyond.source == page.source and beyond.id in chosen and between.id not in chosen:
            yield between
