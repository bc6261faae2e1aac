"""A secret that a tool once printed, and that nobody has used since, is not carried forward."""

from itertools import chain

from msgspec.structs import replace

from pager.paging.story import Story
from pager.ranges import Ranges
from pager.records.derived import kept
from pager.records.message import Page
from pager.records.view import Piece, pages_in
from pager.redaction.patterns import Patterns, secret_span

# Besides the shapes that redaction knows. A wrong guess costs little here, as the page can still be read.
_ASSIGNED = (
    r"(?m)^\W*(?:export )?[A-Z0-9_]*(?:SECRET|PASSWORD|PASSWD|TOKEN|_KEY|_PASS)[A-Z0-9_]*=[\"']?"
    r"(?![\w.]+[(\[])(?P<secret>[^\s\"'$]{8,})"  # not a call or a subscript, which is code
)
_PATTERNS = Patterns([_ASSIGNED])


def _secrets(text: str) -> set[str]:
    spans = (secret_span(found) for _, pattern in _PATTERNS.likely(text) for found in pattern.finditer(text))
    return {text[start:stop] for start, stop in spans}


@kept
def _secrets_of(page: Page) -> set[str]:
    return _secrets(page.text)


def unused_in(page: Page, story: Story) -> list[str]:
    return [secret for secret in _secrets_of(page) if not _is_used(secret, story)]


def _is_used(secret: str, story: Story) -> bool:
    spoken = (said.text for said in story.dialogue if said.speaker in ("user", "assistant", "system", "harness"))
    called = (page.text for step in story.steps for page in step.call_pages)
    return any(secret in text for text in chain(spoken, called))


def without_unused(piece: Piece, story: Story) -> Piece:
    """Notes, summaries and pages that were asked for stay as they are: they carry no page and are no stub."""
    if not (piece.carried or piece.remainder):
        return piece
    text, hot = piece.text, piece.hot
    if (found := story.reading.secrets.get(text)) is None:
        story.reading.secrets.put(text, found := _secrets(text))
    for secret in sorted((each for each in found if not _is_used(each, story)), key=len, reverse=True):
        text = text.replace(secret, "[a secret, left out]")
        hot -= Ranges.of(page.id for page in pages_in(hot, story.log) if secret in page.text)
    return piece if text is piece.text else replace(piece, text=text, hot=hot)
