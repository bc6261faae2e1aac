"""Bringing cold images back. A piece names its image, and rendering adds it after the text that it belongs to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pager.paging.settings import IMAGES_SHARE
from pager.paging.snapshot import Snapshot
from pager.records.media import image_block, images_of
from pager.records.message import Page

_MOST = 4  # images in one fault


def sized(page: Page, snapshot: Snapshot) -> Page | None:
    """An image's page with the image's own size, if the view's format can carry it."""
    format = snapshot.format
    if not (block := image_block(page, snapshot.log, format)):
        return None
    return replace(page, tokens=format.count(format.with_content(format.say("user", ""), [block]), snapshot.counter))


def of_best(pages: Sequence[Page], snapshot: Snapshot) -> Iterator[Page]:
    """The images in the messages of the best matches. One that came without words is known by the reply to it."""
    log, room, count = snapshot.log, IMAGES_SHARE * snapshot.room, 0
    messages = []
    for page in pages:
        before = (
            snapshot.branch.before(page.message)
            if page.kind == "assistant" and page.message in snapshot.branch
            else None
        )
        messages += [page.message, *([before] if before and log.entry(before).request else [])]
    for entry in log.entries(id for id in dict.fromkeys(messages) if id not in snapshot.overrides.omitted):
        for image in filter(None, (sized(page, snapshot) for page in images_of(entry, log)[:_MOST])):
            if image.tokens <= room and count < _MOST:
                room, count = room - image.tokens, count + 1
                yield image
