"""Dates in a prompt. A date holds until the next one, so each is given once, where it changes."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from pager.records.dates import day_of
from pager.records.message import Entry
from pager.records.state import State
from pager.records.view import LogReader, Piece, pages_in

_LIKE_A_DATE_LINE = re.compile(r"^\[\d{4}-\d\d-\d\d\]$", re.MULTILINE)


def date_line(day: str | None) -> str:
    return f"[{day or 'date unknown'}]\n"


class DateLines:
    """The lines that go before quotes, as they follow one another in a prompt."""

    def __init__(self) -> None:
        self._day: str | None = None
        self._is_in_doubt = False

    def before(self, day: str | None, quote: str = "") -> str:
        changes = day != self._day or (self._is_in_doubt and day is not None)
        self._day, self._is_in_doubt = day, bool(_LIKE_A_DATE_LINE.search(quote))
        return date_line(day) if changes else ""


class Calendar(NamedTuple):
    log: LogReader
    state: State

    def day(self, entry: Entry) -> str | None:
        return day_of(entry.sent_at, self.state.config.timezone)

    def day_of_page(self, id: int) -> str | None:
        return next((self.day(self.log.entry(page.message)) for page in self.log.pages(id, id + 1)), None)

    @property
    def today(self) -> str | None:
        """The day of the newest message."""
        return self.day(self.log.entry(last)) if (last := self.state.live.last) else None

    def dated(self, pieces: Iterable[Piece], lines: DateLines | None = None) -> Iterator[Piece]:
        """Each piece under the date of its first page. A drop leaves the date, which later pieces rely on."""
        lines = lines or DateLines()
        for piece in pieces:
            text = "".join(page.text for page in pages_in(piece.hot, self.log)) if piece.quotes else piece.text
            line = lines.before(self.day_of_page(piece.cites.spans[0][0]), text)
            yield replace(piece, text=line + piece.text, remainder=line + piece.remainder) if line else piece


def with_today(heading: str, today: str | None, days: Iterable[str | None]) -> str:
    """The heading of some quotes, which must tell how long ago their `days` were."""
    return f"{heading}. The newest message is from {today}" if today and set(days) - {today, None} else heading
