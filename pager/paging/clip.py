"""Showing an oversized message as head, marker and tail. A call's arguments are never cut (G5)."""

from collections.abc import Iterable

from pager.formats import Format, Message, Parsed
from pager.notices import Notices
from pager.quoting import encodable, one_line, page_range, quoted
from pager.records.media import documents_of
from pager.records.message import Entry, Page
from pager.records.view import Clip, LogReader

_MARKER_CHARACTERS = 200  # cutting less than a marker adds gains nothing
_TERSE_MARKER_CHARACTERS = 60
_FEW_PAGES = 64


def clipped(
    parsed: Parsed, message: Message, entry: Entry, clip: Clip, format: Format, log: LogReader, read_tool: str
) -> Message:
    first, stop = entry.page_span
    if not (clip.keeps_media or parsed.stateful or parsed.role == "assistant"):
        return _text_alone(parsed, message, entry, clip, format, log, read_tool)
    for part in (part for part in parsed.parts if part.is_text and part.place):
        if (text := _cut(part.text, entry, clip, format.notices, log, read_tool)) is not None:
            message = format.with_text(message, part, text)
    if clip.newest_images is not None:
        images = [part for part in parsed.parts if part.kind == "image" and part.place]
        notice = format.notices.older_image.format(pages=page_range(first, stop - 1))
        for part in reversed(images[: max(0, len(images) - clip.newest_images)]):
            message = format.with_text(message, part, notice)
    return message


def _cut(text: str, entry: Entry, clip: Clip, notices: Notices, log: LogReader, read_tool: str) -> str | None:
    """None if it is short enough."""
    if len(text) <= clip.characters + (_MARKER_CHARACTERS if clip.characters else _TERSE_MARKER_CHARACTERS):
        return None
    head, tail = _ends(text, clip.characters)
    pages = _left_out(entry, log, text, len(head), len(tail)) or (entry.first_page, entry.page_span[1] - 1)
    marker = _marker(notices, len(text) - len(head) - len(tail), page_range(*pages), read_tool, terse=not head)
    return encodable("\n".join(filter(None, [head.removesuffix("\n"), marker, tail])))


def _text_alone(
    parsed: Parsed, message: Message, entry: Entry, clip: Clip, format: Format, log: LogReader, read_tool: str
) -> Message:
    """The last resort: nothing large is left but a few texts, which can be cut. A PDF's text stands in for it."""
    notices, pages, stand_ins = format.notices, page_range(entry.first_page, entry.page_span[1] - 1), set()
    documents, replacements = documents_of(entry, log), []
    for part in parsed.parts:
        words = "".join(page.text for page in next(documents, ())) if part.kind == "file" else ""
        if words and part.place:
            words = quoted(words)
            text = f"{notices.document}\n{_cut(words, entry, clip, notices, log, read_tool) or words}"
            replacements.append((part, text))
            stand_ins.add(text)
        elif part.kind in ("image", "file", "opaque") and part.place and not part.essential:
            text = notices.too_large.format(kind=one_line(part.tool, 40) or part.kind, pages=pages)
            replacements.append((part, text))
    for part, text in reversed(replacements):
        message = format.with_text(message, part, text)
    if not stand_ins:  # each of which is cut by itself, so that its marker names its own pages
        message = format.gathered(message)
    for part in (
        part for part in format.parse(message).parts if part.is_text and part.place and part.text not in stand_ins
    ):
        if (shorter := _cut(part.text, entry, clip, notices, log, read_tool)) is not None:
            message = format.with_text(message, part, shorter)
    return message


def _ends(text: str, characters: int) -> tuple[str, str]:
    """Two thirds from the start and one from the end, in whole lines where the lines allow."""
    head, tail = text[: characters * 2 // 3], text[len(text) - characters // 3 :]
    head_end, tail_start = head.rfind("\n") + 1, tail.find("\n") + 1
    if head_end > len(head) // 2:
        head = head[:head_end]
    if tail_start < len(tail) // 2:
        tail = tail[tail_start:]
    return head, tail


def _marker(notices: Notices, characters: int, pages: str, read_tool: str, terse: bool) -> str:
    if terse and not read_tool:
        return notices.terse_cut.format(pages=pages)
    advice = notices.cut_with_tool.format(tool=read_tool) if read_tool else notices.cut_without_tool
    return notices.cut.format(characters=characters, pages=pages, advice=advice)


def _left_out(entry: Entry, log: LogReader, text: str, head: int, tail: int) -> tuple[int, int] | None:
    """The first and last page of what lies between a text's head and tail."""
    start, stop = entry.page_span
    reach = _FEW_PAGES + (head + tail) // 50
    if stop - start <= 2 * reach:
        pages = list(log.pages(start, stop))
    else:
        pages = [*log.pages(start, start + reach), *log.pages(stop - reach, stop)]
    sources = [page.id for page in pages if page.id == page.source and page.text and text.startswith(page.text)]
    ends = [page.source for page in pages if page.ends and page.source in sources and text.endswith(page.text)]
    if len(ends) != 1:
        return None
    own = [page for page in pages if page.source == ends[0]]
    return _page_at(own, head), _page_at(reversed(own), tail)


def _page_at(pages: Iterable[Page], offset: int) -> int:
    for page in pages:
        offset -= len(page.text)
        if offset < 0:
            break
    return page.id
