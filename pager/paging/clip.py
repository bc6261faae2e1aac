"""Showing an oversized message as head, marker and tail. A call's arguments are never cut (G5)."""

from collections.abc import Iterable

from pager.formats import Format, Message, Parsed
from pager.formats.plain import TEXT_TYPES, replaced
from pager.notices import Notices
from pager.quoting import encodable, one_line, page_range
from pager.records.message import Entry, Page
from pager.records.view import Clip, LogReader

_MARKER_CHARACTERS = 200  # cutting less than a marker adds gains nothing
_TERSE_MARKER_CHARACTERS = 60
_FEW_PAGES = 64
_FEW_TEXTS = 3
_LARGE_FIELD = 500  # characters
_READ = ("content", "output", "text", "source", "role", "tool_call_id", "tool_use_id", "call_id")


def clipped(
    parsed: Parsed, message: Message, entry: Entry, clip: Clip, format: Format, log: LogReader, read_tool: str
) -> Message:
    first, stop = entry.page_span
    if not (clip.keeps_media or parsed.stateful or parsed.role == "assistant"):
        message = _text_alone(parsed, message, format, page_range(first, stop - 1))
        parsed = format.parse(message)
    shortest = clip.characters + (_MARKER_CHARACTERS if clip.characters else _TERSE_MARKER_CHARACTERS)
    for part in parsed.parts:
        if part.kind in ("text", "result") and part.place and len(part.text) > shortest:
            head, tail = _ends(part.text, clip.characters)
            pages = _left_out(entry, log, part.text, len(head), len(tail)) or (first, stop - 1)
            marker = _marker(
                format.notices, len(part.text) - len(head) - len(tail), page_range(*pages), read_tool, not head
            )
            text = "\n".join(filter(None, [head.removesuffix("\n"), marker, tail]))
            message = replaced(message, part.place, encodable(text))
    return message


def _text_alone(parsed: Parsed, message: Message, format: Format, pages: str) -> Message:
    """The last resort: nothing large is left but a few texts, which can be cut."""
    for part in parsed.parts:
        if part.kind in ("image", "file", "opaque") and part.place and part.tool != "tool_reference":  # A8
            text = format.notices.too_large.format(kind=one_line(part.tool, 40) or part.kind, pages=pages)
            message = replaced(message, part.place, format.text_block(text))
    return _gathered(message)


def _gathered(holder: Message) -> Message:
    """A message or a block with many texts as one, and without any large field of unknown meaning."""
    kept = {key: value for key, value in holder.items() if key in _READ or len(str(value)) <= _LARGE_FIELD}
    for key in ("content", "output"):
        if isinstance(blocks := kept.get(key), list) and all(isinstance(block, dict) for block in blocks):
            kept[key] = blocks = [_gathered(block) for block in blocks]
            texts = [block for block in blocks if block.get("type") in TEXT_TYPES and "text" in block]
            if len(texts) > _FEW_TEXTS:
                others = [block for block in blocks if block.get("type") not in TEXT_TYPES]
                kept[key] = [*others, texts[-1] | {"text": "\n".join(str(block["text"]) for block in texts)}]
    return kept


def _ends(text: str, characters: int) -> tuple[str, str]:
    """Two thirds from the start and one from the end, in whole lines where the lines allow."""
    head, tail = text[: characters * 2 // 3], text[len(text) - characters // 3 :]
    head_end, tail_start = head.rfind("\n") + 1, tail.find("\n") + 1
    return head[:head_end] if head_end > len(head) // 2 else head, tail[tail_start:] if tail_start < len(
        tail
    ) // 2 else tail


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
