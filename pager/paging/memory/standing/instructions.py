"""Instructions in force: modes, the date, rules, skills, and system messages that could not stay in place."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pager.paging.memory.draft import Draft
from pager.paging.memory.standing.pieces import characters, is_cold, quotation
from pager.paging.settings import RULES_SHARE
from pager.paging.story import Story
from pager.paging.story.steps import Step, cut
from pager.quoting import GAP
from pager.records import agents
from pager.records.conventions import has_reminder
from pager.records.derived import kept
from pager.records.message import Page
from pager.records.view import Piece
from pager.records.voices import only_topic

_SHORT = 600  # characters, which every instruction may have whatever the room
_MINOR_SHARE = RULES_SHARE / 4  # for a skill that an earlier request loaded, and for tools that a script printed
_LOOKUPS = 4  # the latest scripts that printed tools
_NAME_WIDTH = 80
_NUMBERING = re.compile(r"^ *\d+[→\t]", re.MULTILINE)


class _Instruction(NamedTuple):
    topic: str  # a later instruction on the same topic replaces it
    text: str
    pages: Sequence[Page]
    sources: Sequence[int] = ()  # other pages that it is made from
    title: str = ""


def in_force(draft: Draft) -> Iterator[Piece]:
    story = draft.story
    given = sorted([*_said(story), *_loaded(story), *_rules_files(story)], key=lambda found: found.pages[0].id)
    newest = [found for found in {found.topic: found for found in given}.values() if is_cold(draft, found.pages)]
    request = draft.kept.open_request
    room, pieces = characters(draft, RULES_SHARE), []
    # Short ones first, as a mode must never be missing, then what the open request has loaded.
    for found in sorted(newest, key=lambda found: (len(found.text) > _SHORT, -found.pages[0].message)):
        is_old_skill = found.topic.startswith("skill ") and request and found.pages[0].message < request
        allowed = min(room, characters(draft, _MINOR_SHARE)) if is_old_skill else room
        title = found.title or f"in force: {cut(found.topic, _NAME_WIDTH)}"
        pieces.append(quotation(title, found.text, found.pages, max(allowed, _SHORT), found.sources))
        room -= len(pieces[-1].text)
    room = min(room, characters(draft, _MINOR_SHARE))
    for step in _lookups(story)[::-1][:_LOOKUPS]:
        if is_cold(draft, step.result_pages) and room > 0:
            pieces.append(quotation("tools that you looked up", step.output, step.result_pages, room, step.ends))
            room -= len(pieces[-1].text)
    yield from sorted(pieces, key=lambda piece: piece.cites.spans[0])


def _said(story: Story) -> Iterator[_Instruction]:
    for said in (said for said in story.dialogue if said.speaker in ("harness", "system")):
        found = said.topic
        if found and said.speaker == "harness":
            yield _Instruction(*found, said.pages, said.step.ends if said.step else ())
        elif said.speaker == "system" and said.text and (found or not has_reminder(said.text)):
            yield _Instruction(only_topic(said.text) or said.text, said.text, said.pages, title="system")


def _loaded(story: Story) -> Iterator[_Instruction]:
    """The modes and skills that the agent's own calls have set."""
    for step in (step for step in story.steps if step.result_pages and not step.failed):
        if step.is_named(agents.MODE_TOOLS):
            text = step.output
            if step.name.startswith("exit"):  # the rest repeats the plan
                text = f"The mode that {step.call.tool} ends is off. " + text.partition("\n")[0]
            yield _Instruction("mode", text, step.result_pages, step.ends)
        elif step.is_named(agents.SKILL_TOOLS) and not step.output.startswith("Launching skill"):
            yield _Instruction(f"skill {step.call.target}", step.output, step.result_pages, step.ends)


@kept
def _looks_up_tools(step: Step) -> bool:
    return agents.TOOL_LOOKUP.match(step.script) is not None


def _lookups(story: Story) -> list[Step]:
    steps = (step for step in story.steps if step.result_pages and not step.failed)
    return list({step.output: step for step in steps if _looks_up_tools(step)}.values())


def _rules_files(story: Story) -> Iterator[_Instruction]:
    reads: dict[str, list[Step]] = {}
    for step in (step for step in story.steps if step.result_pages and not step.failed):
        if step.listing and step.listing.first_line == 1 and agents.RULES_FILE.search(step.listing.path):
            file = story.files.find(step.listing.path)
            reads.setdefault(file.path if file else step.listing.path, []).append(step)
    for path, steps in reads.items():
        file, fullest = story.files.find(path), max(reversed(steps), key=lambda step: len(step.output))
        if file and file.runs:  # as it now stands
            text = GAP.join("".join(line.text for line in run.lines) for run in file.runs)
            sources = [line.page for run in file.runs for line in run.lines]
            sources += [id for step in (fullest, *file.edits) for id in step.ends]
            sources += [page.id for step in file.edits for page in step.call_pages]
            yield _Instruction(f"rules {path}", text, fullest.result_pages, sources)
        elif not (file and file.fate == "deleted"):
            yield _Instruction(f"rules {path}", _NUMBERING.sub("", fullest.output), fullest.result_pages, fullest.ends)
