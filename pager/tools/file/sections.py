"""A view as sections of text, and the file that holds them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.formats import FORMATS, Message, Part
from pager.formats.plain import Place
from pager.paging.preamble import Preamble
from pager.paging.text import pages_text, pieces_text
from pager.quoting import encodable, one_line
from pager.ranges import START
from pager.records.groups import always_shown
from pager.records.plan import Plan
from pager.records.view import MemoryBlock, Piece

_INTRODUCTION = """\
# ctxpager context, turn {turn}, stamp {stamp}
# Edit or delete any section, except those marked protected, and then apply this file. Keep the first line.
# A call can only be deleted, with its result. Whatever you remove is paged out, and can be recalled.
"""
_FIRST_LINE = re.compile(r"\s*# ctxpager context, turn (\d{1,12}), stamp (\w+)")
_HEADER = re.compile(r"(?m)^=== (.*)$")
_LOOKS_LIKE_A_HEADER = re.compile(r"(?m)^(?=\\*=== )")
_ESCAPE = re.compile(r"(?m)^\\(?=\\*=== )")


class FileSection(NamedTuple):
    key: str
    title: str
    text: str
    kind: Literal["protected", "text", "bound", "notes", "excerpt", "recalled"]  # "bound" goes only with its step
    id: int = START  # the message, if it has one
    message: Message | None = None  # as it is shown
    place: Place = ()
    piece: Piece | None = None  # an excerpt's


def sections(engine: Engine, plan: Plan, preamble: Preamble) -> list[FileSection]:
    format, layout = FORMATS[plan.spec.format], plan.spec.layout
    heads = [format.system_message(preamble.system), *preamble.messages] if preamble.system else preamble.messages
    system = "\n\n".join(format.parse(message).text for message in heads)
    found = [FileSection("system", "", system, "protected")] if system else []
    protected = always_shown(engine.log, engine.log.state.live)
    for id in layout.kept:
        found += _message(engine, plan, id, protected=True)
    turn, excerpts = layout.request_after or len(plan.blocks), _excerpt_keys(plan)
    found += _memory(engine, plan, "memory", plan.blocks[:turn], excerpts)
    if layout.inlined_request:
        found += _message(engine, plan, layout.inlined_request, protected=True)
    found += _memory(engine, plan, "memory.2", plan.blocks[turn:], excerpts)
    for id in plan.spec.tail:
        found += _message(engine, plan, id, id in protected)
    return [*found, FileSection("notes", "(they outlast every eviction)", engine.log.state.notes, "notes")]


def _message(engine: Engine, plan: Plan, id: int, protected: bool) -> Iterator[FileSection]:
    items = engine.past.renderer.shown(id, plan.spec)
    parts = [(item, part) for item in items for part in item.parsed.parts if part.kind != "thinking"]
    parts = [(item, part) for item, part in parts if part.text or part.kind not in ("text", "result")]
    if plan.blocks and id in (plan.spec.layout.task, plan.spec.layout.inlined_request):  # shown without its results
        parts = [(item, part) for item, part in parts if not part.call]
    for number, (item, part) in enumerate(parts, 1):
        key, title = f"m{id}.{number}" if len(parts) > 1 else f"m{id}", _title(item.parsed.role, part)
        text = "" if part.kind in ("image", "file") else part.text
        if (protected and not part.call) or item.parsed.role == "system":
            yield FileSection(key, title, text, "protected", id)
        elif part.kind in ("text", "result") and part.place and len(items) == 1:
            yield FileSection(key, title, text, "text", id, item.message, part.place)
        else:
            yield FileSection(key, title, text, "bound", id)
    if pages := [page for n in plan.spec.faults.get(id, ()) for page in engine.log.pages(n, n + 1)]:
        block = plan.spec.fault_blocks.get(id)  # version 1 stored none
        text = pieces_text(engine.log.block(block).pieces, engine.log) if block else pages_text(pages)
        yield FileSection(f"m{id}.recalled", "(keep or delete)", text, "recalled", id)


def _title(role: str, part: Part) -> str:
    if part.kind == "text":
        return "user" if role == "tool" else role
    return f"{part.kind} {one_line(part.tool, 60)}".rstrip()


def _memory(
    engine: Engine, plan: Plan, key: str, blocks: Sequence[MemoryBlock], excerpts: Mapping[Piece, str]
) -> Iterator[FileSection]:
    """The blocks on one side of the open request: what is protected in them, and then each excerpt."""

    def protected_text(block: MemoryBlock) -> str:
        rest = block.edited(lambda section, piece: None if piece.excerpted or section.name == "notes" else piece)
        return engine.past.renderer.block_text(rest, plan.spec, block is plan.blocks[0])

    if blocks:
        yield FileSection(key, "", "".join(map(protected_text, blocks)), "protected")
    for piece in (piece for block in blocks for piece in block.pieces if piece.excerpted):
        text = pieces_text([piece], engine.log)
        yield FileSection(excerpts[piece], "excerpt (keep or delete)", text, "excerpt", piece=piece)


def _excerpt_keys(plan: Plan) -> dict[Piece, str]:
    """Each is named after its first page. Several can share that, as one patch may write several files."""
    keys, counts = dict[Piece, str](), Counter[int]()
    for piece in (piece for block in plan.blocks for piece in block.pieces if piece.excerpted):
        page = piece.excerpted.spans[0][0]
        counts[page] += 1
        keys[piece] = f"p{page}" if counts[page] == 1 else f"p{page}.{counts[page]}"
    return keys


def file_text(found: Sequence[FileSection], turn: int, stamp: str) -> str:
    def written(section: FileSection) -> str:
        words = (section.key, section.title, "(protected)" if section.kind == "protected" else "")
        body = _LOOKS_LIKE_A_HEADER.sub(r"\\", _unix(section.text).rstrip("\n"))
        return f"\n=== {' '.join(filter(None, words))} ===\n{body}\n"

    return encodable(_INTRODUCTION.format(turn=turn, stamp=stamp) + "".join(map(written, found)))


def parse(text: str) -> tuple[int, str, dict[str, str]]:
    """The turn, the stamp and each section's text by its key."""
    introduction, *rest = _HEADER.split(_unix(text))
    if not (first := _FIRST_LINE.match(introduction)):
        raise PagerError("the file is malformed: it must start with the line '# ctxpager context, turn ...'")
    if stray := next((line for line in introduction.splitlines() if line.strip()[:1] not in ("", "#")), None):
        raise PagerError(f"the file is malformed: {stray[:60]!r} stands before the first section")
    bodies: dict[str, str] = {}
    for header, body in zip(rest[::2], rest[1::2], strict=True):
        key = header.partition(" ")[0]
        if not header.rstrip().endswith(" ===") or key in bodies:
            raise PagerError(f"the file is malformed: the header '=== {header[:60]}' is broken or repeated")
        bodies[key] = _ESCAPE.sub("", body).strip("\n")
    return int(first[1]), first[2], bodies


def is_unchanged(section: FileSection, text: str) -> bool:
    """Editors change line ends, and trim the ends of lines, of their own accord."""
    before, after = ([line.rstrip() for line in _unix(t).strip().split("\n")] for t in (encodable(section.text), text))
    return before == after


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
