"""The pictures and documents of stored messages. Each has one page of the kind "media", in the order of its parts."""

from collections.abc import Iterator
from itertools import groupby

from pager.formats import FORMATS, Format, Message
from pager.records.message import Entry, Page
from pager.records.view import LogReader

IMAGE = "[image]"  # the text of an image's page

_PAGES_SOUGHT = 400  # of one message; a document's text may stand between its images


def is_image(page: Page) -> bool:
    return page.kind == "media" and page.text == IMAGE


def images_of(entry: Entry, log: LogReader) -> list[Page]:
    start, stop = entry.page_span
    return list(filter(is_image, log.pages(start, min(stop, start + _PAGES_SOUGHT))))


def image_block(page: Page, log: LogReader, format: Format) -> Message | None:
    """A page's image as a content block of this format, if it can be one."""
    entry, message = log.entry(page.message), log.message(page.message)
    parts = [part for part in FORMATS[entry.format].parse(message).parts if part.kind == "image"]
    part = dict(zip((each.id for each in images_of(entry, log)), parts, strict=False)).get(page.id)
    return format.image_block(part, message if entry.format == format.name else None) if part else None


def documents_of(entry: Entry, log: LogReader) -> Iterator[list[Page]]:
    """For each file of a message in turn, the pages of its text."""
    pages = log.pages(*entry.page_span)
    texts = {source: list(run) for source, run in groupby(pages, lambda page: page.source)}
    for page in (page for page in pages if page.kind == "media" and not is_image(page)):
        yield [each for each in texts.get(page.id + 1, ()) if each.kind == "document"]
