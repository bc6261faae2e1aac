"""Where things stand: the newest value of whatever has one. What the messages in view already show is left out."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from pager.paging.memory.draft import Draft
from pager.paging.settings import ACTIONS_SHARE, KEPT_RESULTS_SHARE, LISTS_SHARE, PLAN_SHARE, RULES_SHARE
from pager.paging.story import Said, shell
from pager.paging.story.files import File
from pager.paging.story.steps import Step, cut
from pager.quoting import GAP, counted, label, notice, page_range, quoted
from pager.ranges import Ranges
from pager.records import agents
from pager.records.conventions import has_reminder
from pager.records.message import Page
from pager.records.view import Piece, Section
from pager.records.voices import topic

_CHARACTERS_A_TOKEN = 3.8
_LEAST_EXCERPT = 200  # characters; less of a text only misleads
_BOXES = {"completed": "[x]", "done": "[x]", "complete": "[x]", "in_progress": "[in progress]", "pending": "[ ]"}
_ENDED = re.compile(
    r"\b(?:completed?|finished|exited|done|failed|killed|terminated|stopped|cancell?ed|succe\w+|closed)\b", re.I
)
_PASSING = ("description", "body", "content", "text", "message", "html", "prompt")  # arguments that identify least


def build(draft: Draft) -> Iterator[Section]:
    parts = (_in_force, _plan, _todo, _kept_results, _files, _actions, _running, _failure)
    pieces = tuple(piece for part in parts for piece in part(draft))
    yield Section("standing", notice("where things stand; this overrides anything older"), pieces)


def _characters(draft: Draft, share: float) -> int:
    return int(share * draft.room * _CHARACTERS_A_TOKEN)


def _is_cold(draft: Draft, pages: Sequence[Page]) -> bool:
    return pages[0].message in draft.cold and pages[0].message not in draft.snapshot.overrides.omitted


def _quotation(title: str, text: str, pages: Sequence[Page], room: int, carried: Iterable[int] = ()) -> Piece:
    """As much of a text as there is room for, and always where to find it."""
    if len(text) > room:
        text = (
            f"{text[: text.rfind(chr(10), room // 2, room) + 1 or room].rstrip()}\n{GAP}"
            if room >= _LEAST_EXCERPT
            else "[…] left out for room"
        )
    hot = Ranges.of(page.id for page in pages if page.text.strip() in text)
    heading, cites = label(pages[0].id, pages[-1].id, title).rstrip(), Ranges(((pages[0].id, pages[-1].id + 1),))
    return Piece(f"{heading} {quoted(text).rstrip()}\n", cites, hot, carried=Ranges.of([pages[0].id, *carried]))


def _line(text: str, pages: Iterable[int]) -> Piece:
    ids = Ranges.of(pages)
    return Piece(f"{quoted(text)}\n", ids, carried=ids)


def _in_force(draft: Draft) -> Iterator[Piece]:
    """Modes, the date, rules, skills, and system messages that could not stay in place."""
    settings = sorted(_settings(draft), key=lambda found: found[1].pages[0].id)
    newest = [(name, said) for name, said in dict(settings).items() if _is_cold(draft, said.pages)]
    request = draft.kept.open_request or 0
    room, pieces = _characters(draft, RULES_SHARE), []
    # Short ones first, as a mode must never be missing, then what the open request has loaded.
    for name, said in sorted(newest, key=lambda found: (len(found[1].text) > 600, -found[1].message)):
        is_old_skill = name.startswith("skill ") and said.message < request
        allowed = min(room, _characters(draft, RULES_SHARE / 4)) if is_old_skill else room
        title = "system" if said.speaker == "system" else f"in force: {cut(name, 80)}"
        pieces.append(_quotation(title, said.text, said.pages, max(allowed, 600), said.step.ends if said.step else ()))
        room -= len(pieces[-1].text)
    yield from sorted(pieces, key=lambda piece: piece.cites.spans[0])


def _settings(draft: Draft) -> Iterator[tuple[str, Said]]:
    for said in draft.story.dialogue:
        if said.speaker in ("harness", "system") and (found := topic(said.text)):
            yield found[0], said._replace(text=found[1] if said.speaker == "harness" else said.text)
        elif said.speaker == "system" and not has_reminder(said.text) and said.text:
            yield said.text, said
    for step in draft.story.steps:
        name = None
        if step.is_named(agents.MODE_TOOLS):
            name = "mode"
        elif step.is_named(agents.SKILL_TOOLS) and not step.output.startswith("Launching skill"):
            name = f"skill {step.call.target}"
        elif step.listing and step.listing.first_line == 1 and agents.RULES_FILE.search(step.listing.path):
            name = f"rules {step.listing.path}"
        if name and step.result_pages and not step.failed:
            text = step.output.partition("\n")[0] if step.name.startswith("exit") else step.output
            text = f"The mode that {step.call.tool} ends is off. {text}" if step.name.startswith("exit") else text
            yield name, Said("harness", re.sub(r"(?m)^ *\d+[→\t]", "", text), step.result_pages, step)


def _plan(draft: Draft) -> Iterator[Piece]:
    plans = [step for step in draft.story.steps if isinstance(step.arguments.get("plan"), str) and not step.failed]
    if plans and _is_cold(draft, plans[-1].call_pages):
        step = plans[-1]
        yield _quotation(
            "your plan", step.arguments["plan"], step.call_pages, _characters(draft, PLAN_SHARE), step.ends
        )


def _todo(draft: Draft) -> Iterator[Piece]:
    """One call may set the whole list, or add or change one item."""
    items: dict[str, dict[str, str]] = {}
    steps: list[Step] = []
    for step in (step for step in draft.story.steps if not step.failed):
        if step.todo is not None:
            if not step.arguments.get("merge"):
                items, steps = {}, []
            for index, item in enumerate(step.todo):
                old = items.get(key := item.get("id") or f"item {index}", {})
                items[key] = old | {name: value for name, value in item.items() if value}
        elif step.kind == "plan" and (key := _item_key(step) or ""):
            changes = {
                "text": step.arguments.get("subject"),
                "state": step.arguments.get("status"),
                "details": step.arguments.get("description"),
            }
            items[key] = items.get(key, {"state": "pending"}) | {
                name: str(value) for name, value in changes.items() if value
            }
        else:
            continue
        steps.append(step)
    listed = [(key, item) for key, item in items.items() if item.get("text") and item["state"] != "deleted"]
    if not listed or not _is_cold(draft, steps[0].call_pages):
        return
    finished = [key for key, item in listed if _BOXES.get(item["state"]) == "[x]"]
    lines = [f"{counted(len(finished) - 6, 'earlier item')} done"] if len(finished) > 6 else []
    for key, item in (found for found in listed if found[0] not in finished[:-6]):
        box, number = _BOXES.get(item["state"], f"({item['state']})"), f"#{key} " if key.isdigit() else ""
        details = (
            f": {cut(item['details'], 400)}" if "details" in item and (box != "[x]" or key in finished[-3:]) else ""
        )
        lines.append(f"{box} {number}{cut(item['text'], 300)}{details}")
    text = "\n".join([f"To do, as of p{steps[-1].page}:", *lines])
    yield _line(
        text if len(text) <= (room := _characters(draft, PLAN_SHARE)) else f"{text[:room]} […]",
        (id for step in steps for id in step.ends),
    )


def _item_key(step: Step) -> str | None:
    made = re.search(r"#(\w+)", step.output) if "subject" in step.arguments else None
    return str(step.arguments.get("taskId") or "") or (made[1] if made else None)


def _kept_results(draft: Draft) -> Iterator[Piece]:
    tools = draft.snapshot.state.config.keep_results
    newest = {
        step.call.tool: step
        for step in draft.story.steps
        if step.call.tool in tools and step.result_pages and not step.failed
    }
    cold = sorted(
        (step for step in newest.values() if _is_cold(draft, step.result_pages)), key=lambda step: len(step.output)
    )
    room = _characters(draft, KEPT_RESULTS_SHARE)
    for index, step in enumerate(cold):
        title = f"newest result of {step.call.tool} {cut(step.call.target, 60)}".rstrip()
        yield (piece := _quotation(title, step.output, step.result_pages, room // (len(cold) - index), step.ends))
        room -= len(piece.text)


def _files(draft: Draft) -> Iterator[Piece]:
    """Newer ones first, while there is room."""
    touched = sorted((file for file in draft.story.files.all if file.fate), key=lambda file: -file.edits[-1].page)
    touched = [file for file in touched if _is_cold(draft, file.edits[0].call_pages)]
    room = _characters(draft, LISTS_SHARE)
    shown = [file for file in touched if (room := room - len(posixpath.basename(file.path)) - 12) >= 0]
    for fate in ("changed", "created", "deleted"):
        if files := [file for file in shown if file.fate == fate]:
            pages = (id for file in files for step in (file.edits[0], file.edits[-1]) for id in step.ends)
            yield _line(f"Files {fate}: {_by_folder(files)}", pages)
    if older := touched[len(shown) :]:
        yield Piece(f"And {counted(len(older), 'file')} touched before p{older[0].edits[-1].page + 1}.\n")


def _by_folder(files: Sequence[File]) -> str:
    """A folder is given once, with its first file."""
    folders = groupby(sorted((file.path for file in files), key=posixpath.split), posixpath.dirname)
    listed = ([first, *map(posixpath.basename, rest)] for _, (first, *rest) in folders)
    return "; ".join(paths[0] + (f" and, beside it, {', '.join(paths[1:])}" if paths[1:] else "") for paths in listed)


def _actions(draft: Draft) -> Iterator[Piece]:
    """What was sent or changed outside the conversation, so that it is not done twice."""
    done = [
        step for step in draft.story.steps if step.result_pages and _is_cold(draft, step.call_pages) and not step.failed
    ]
    done = [
        step
        for step in done
        if (step.kind == "action" and not step.handle) or any(map(shell.publishing, step.commands))
    ]
    room = _characters(draft, ACTIONS_SHARE if any(step.kind == "action" for step in done) else LISTS_SHARE)
    by_tool: dict[str, list[Step]] = {}
    for step in done:
        by_tool.setdefault("commands" if step.commands else step.tool.rpartition("__")[2], []).append(step)
    for index, (tool, steps) in enumerate(sorted(by_tool.items(), key=lambda found: len(found[1]))):
        own = room // (len(by_tool) - index)
        for width in (200, 110, 60, 30):  # the last few in full, the others as fully as there is room for
            if sum(map(len, entries := _described(steps, width)[:-3] + _described(steps, 200)[-3:])) <= own:
                break
        count = sum((own := own - len(entry) - 2) >= 0 for entry in reversed(entries))
        shown, older = steps[len(steps) - count :], steps[: len(steps) - count]
        earlier = [f"{len(older)} times in {page_range(older[0].page, older[-1].page)}"] if older else []
        text = f"Already done, with {tool}: {'; '.join([*earlier, *entries[len(older) :]])}"
        yield _line(text, (id for step in (*older[:1], *shown) for id in step.ends))
        room -= len(text)


def _described(steps: Sequence[Step], width: int) -> list[str]:
    """Each by the arguments that tell it from the others, and by the start of its result."""
    described = []
    for step in steps:
        fields = {name: value for name, value in step.arguments.items() if value not in (None, "", [], {})}
        differing = {
            name: value
            for name, value in fields.items()
            if any(other.arguments.get(name) != value for other in (steps[0], *steps[-2:]))
        }
        chosen = sorted(
            (differing if width < 100 and differing else fields).items(),
            key=lambda field: (field[0] in _PASSING, field[0] not in differing),
        )
        values = [
            (name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)) for name, value in chosen
        ]
        text = ", ".join(f"{name} {cut(value, 80)}" if width > 60 else cut(value, 80) for name, value in values)
        if step.commands:
            text = re.sub(r"""\$\(cat <<'?EOF'?\s*""", "", next(filter(None, map(shell.publishing, step.commands))))
        first = values[0][1] if values and not step.commands else ""
        gave = " ".join(step.output.strip().split("\n")[-3:]) if step.commands else step.output
        outcome = (
            f", which gave “{cut(gave, width * 2 // 3 if step.commands else width // 3)}”"
            if width > 100 and gave.strip()
            else ""
        )
        described.append(f"{cut(text, max(width * 2 // 3, min(len(first), 80) + 1))}{outcome} (p{step.page})")
    return described


def _running(draft: Draft) -> Iterator[Piece]:
    story, started = draft.story, dict[str, Step]()
    for step in story.steps:
        for handle in [handle for handle in started if _ends(step, handle)]:
            del started[handle]
        if step.handle:
            started.setdefault(step.handle, step)
    for handle, step in list(started.items())[-8:]:
        later = (said.text for said in story.dialogue if said.speaker == "harness" and said.pages[0].id > step.page)
        if _is_cold(draft, step.call_pages) and not any(_reports_the_end(text, handle) for text in later):
            what = cut(
                shell.bare(step.commands[0]) if step.commands else str(step.arguments.get("description", step.tool)), 80
            )
            yield _line(f"Started and not seen to end: {handle} ({what}, p{step.page})", step.ends)


def _ends(step: Step, handle: str) -> bool:
    """Whether this step has waited for that work or stopped it, or says that it has ended."""
    if re.search(rf"(?<![\w-]){re.escape(handle)}(?![\w-])", json.dumps(step.arguments)) and step.kind != "edit":
        stops = re.search("kill|stop|close|cancel|abort|terminate", step.name)
        return bool(
            stops
            or (
                step.result_pages
                and not step.handle
                and _ENDED.search(step.result[:400])
                and "running" not in step.result[:200]
            )
        )
    return len(handle) > 4 and step.kind in ("aside", "lookup") and _reports_the_end(step.result, handle)


def _reports_the_end(text: str, handle: str) -> bool:
    mentions = re.finditer(rf"(?<![\w-]){re.escape(handle)}(?![\w-])(.{{0,250}})", text, re.DOTALL)
    return any(
        (word := re.search(rf"running|{_ENDED.pattern}", found[1], re.I)) and word[0].lower() != "running"
        for found in mentions
    )


def _failure(draft: Draft) -> Iterator[Piece]:
    """The last check, if it failed. Any later one that passed may have covered it."""
    checks = [
        step
        for step in draft.story.steps
        if step.kind == "command" and step.result_pages and shell.checks(step.commands[-1])
    ]
    if checks and (step := checks[-1]).failed and not step.was_refused and _is_cold(draft, step.result_pages):
        command = cut(shell.bare(step.commands[-1]), 120)
        yield _line(f"The last check, `{command}` (p{step.page}), {step.outcome}", step.ends)
