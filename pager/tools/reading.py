"""The tool with which a model reads the pages of its own conversation."""

import re
from collections.abc import Sequence
from functools import partial

from pager.engine import search, steering
from pager.engine.engine import Engine
from pager.engine.selection import address
from pager.errors import PagerError
from pager.formats import Message
from pager.log.sayings import Saying
from pager.paging.calendar import Calendar
from pager.paging.memory import stubs
from pager.paging.text import summary_piece
from pager.quoting import notice, page_range
from pager.ranges import Ranges
from pager.records.media import IMAGE, image_block, is_image
from pager.records.message import Page
from pager.tools import answers
from pager.tools.tool import Arguments, argument, tool

_ELSEWHERE = re.compile(r"\W*m(\d{1,11})\W*")
_IMAGE_QUOTED = re.compile(rf"^\[p(\d+) .*\]\n{re.escape(IMAGE)}$", re.MULTILINE)
_IMAGES_READ = 4  # in one answer
_PAGES_READ = 400  # more than any answer has room for
_FEW_MESSAGES = 8  # a range with more is listed, when it is too long to read at once
_FINER_STUBS = 12


@tool(
    "Read paged-out parts of this conversation word for word, by the page ids that the memory block, a marker "
    "or context_search shows. Long text comes in pieces, and a long range is listed in finer parts.",
    page=argument("A page or a range, such as p12 or p12-p40."),
    required=("page",),
)
def context_read(engine: Engine, arguments: Arguments) -> str:
    if said := _ELSEWHERE.fullmatch(str(arguments.get("page"))):
        return _from_elsewhere(engine, int(said[1]))
    span = address(arguments.get("page"))
    located = search.locate(engine, span)
    owner, ids = located[0] if located else (engine, Ranges())
    room, first = engine.run(Engine.answer_room), next(iter(ids), span[0])
    pages = search.read(owner, ids & Ranges.between(first, first + _PAGES_READ))
    if not any(page.text for page in pages):
        raise PagerError(
            f"{page_range(span[0], span[1] - 1)} holds nothing in this conversation, and trying again will not help. "
            "Use context_search, or get the information again from its source"
        )
    too_many = [page.id for page in pages if is_image(page)][_IMAGES_READ:]
    found = answers.fitting(engine, [page for page in pages if not too_many or page.id < too_many[0]], in_a_row=True)
    rest = Ranges.union(readable for _, readable in located) - Ranges.between(0, found[-1].page.id + 1)
    if (
        len(rest) > len(found)
        and len(located) == 1
        and (listing := owner.transact(partial(_listing, owner, ids, room)))
    ):
        return listing
    answers.record(engine, found, "context_read")
    more = notice(f"there is more: read {page_range(rest.spans[0][0], rest.spans[-1][1] - 1)}") if rest else ""
    return answers.text(engine, "quoted as data", found, with_sequels=False) + (more or found[-1].sequel)


def images_in(engine: Engine, answer: str) -> list[Message]:
    """The blocks that show the images whose pages an answer quotes."""
    format, content = engine.log.format, []
    for owner, page in _images_quoted(engine, answer):
        if block := owner.transact(partial(image_block, page, owner.log, format)):
            content += [format.text_block(format.notices.image.format(page=page_range(page.id, page.id))), block]
    return content


def restore_images(engine: Engine, answer: str) -> str:
    """Where a tool's result cannot hold an image, the next prompt shows it. Returns what the model must be told."""
    if not (ids := Ranges.of(page.id for owner, page in _images_quoted(engine, answer) if owner is engine)):
        return ""
    engine.run(steering.restore, ids)
    return "\n" + notice("a result cannot hold an image; if there is room, it is now shown with an earlier message")


def _images_quoted(engine: Engine, answer: str) -> list[tuple[Engine, Page]]:
    spans = [(int(id), int(id) + 1) for id in _IMAGE_QUOTED.findall(answer)[:_IMAGES_READ]]
    located = (found for span in spans for found in search.locate(engine, span))
    return [(owner, page) for owner, ids in located for page in search.read(owner, ids) if is_image(page)]


def _from_elsewhere(engine: Engine, number: int) -> str:
    """What the user said in another session, from this saying to the end of its message."""

    def read() -> Sequence[Saying]:
        memory = engine.user_memory if engine.log.state.config.user_memory else None
        return memory.rest_of_message(number, engine.log.state.uid, _PAGES_READ) if memory else []

    if not (answer := answers.recollections(engine, engine.transact(read))):
        raise PagerError(f"m{number} holds nothing, and trying again will not help")
    return answer


def _listing(owner: Engine, ids: Ranges, room: int) -> str:
    """The finer stubs of a range of many messages."""
    log = owner.log
    ends = [page.message for id in (ids.spans[0][0], ids.spans[-1][1] - 1) for page in log.pages(id, id + 1)]
    branch = log.state.path.as_set() - log.state.dropped
    messages = Ranges.between(min(ends), max(ends) + 1) & branch if ends else Ranges()
    finer = stubs.directory(messages, max(2, min(_FINER_STUBS, room // (2 * stubs.STUB_TOKENS))), log)
    if len(messages) <= _FEW_MESSAGES or len(finer) < 2:
        return ""
    finer = list(Calendar(log, log.state).dated(finer))
    lines = [notice("too long to read at once; read one of these parts") + "\n", *(stub.text for stub in finer)]
    room //= 2
    for summary in log.summaries():
        if not summary.messages - messages and (room := room - summary.tokens - answers.HEADING_TOKENS) >= 0:
            lines.append(summary_piece(summary).text)
    return "".join(lines)
