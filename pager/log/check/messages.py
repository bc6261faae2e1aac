"""Each message against what is derived from it: its entry, its pages, and its rows in the small tables."""

from collections.abc import Sequence
from dataclasses import replace as changed
from functools import partial

from msgspec.structs import replace

from pager.errors import MessageError
from pager.formats import FORMATS, Message, detect
from pager.formats.plain import decode
from pager.log import rows, transitions
from pager.log.check.survey import Survey, decoded
from pager.log.log import Log
from pager.log.pages import read_pages
from pager.log.rows import end_of, key, number_of, unpack, unzipped
from pager.quoting import page_range
from pager.ranges import IdSequence, Ranges
from pager.records import VERSION
from pager.records.message import Entry, Page
from pager.records.view import Incoming

_SMALL_TABLES = (rows.REQUEST, rows.ANCHOR, rows.CITES)


class Messages:
    """Goes through the log in the order it was stored, and stores each message again in a draft that is thrown away."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self._log, self._state = survey, survey.log, survey.log.state
        self._rehearsal = Log(survey.snapshot, survey.log.transaction.space, survey.counter)
        self._before = IdSequence()
        self._guessed = False  # no row has confirmed where the last message's pages end
        self._last = Entry(0, self._state.config.format, "user", b"", 0, 0, self._state.first_page, 0, 0)

    def check(self) -> None:
        survey, state = self._survey, self._state
        saved = (decoded(partial(unpack, type=IdSequence), data) for _, data in survey.table(rows.BRANCH))
        known = Ranges.covering(span for sequence in (state.path, *filter(None, saved)) for span in sequence.spans)
        for table in (rows.ENTRY, rows.MESSAGE):
            known |= Ranges.of(number_of(name) for name, _ in survey.table(table))
        ids = list(known | state.dropped)
        if ids and ids[-1] >= state.next_id:
            survey.found(f"message {ids[-1]} is newer than the session's state", repairable=False)
        for id, following in zip(ids, [*ids[1:], 0], strict=False):
            self._last = self._check(id, following)
            self._rehearsal.put_entry(self._last)
            self._rehearsal.transaction.take()
            self._before += IdSequence.of([id])
        if state.next_page != self._next_page:
            self._break_at("the end of the log")
        survey.messages = len(ids) - len(state.dropped) + len(state.head)

    @property
    def _next_page(self) -> int:
        return self._last.page_span[1]

    def _break_at(self, where: str) -> None:
        self._survey.found(f"the numbering of pages breaks at {where}; restore a backup", repairable=False)
        self._survey.misnumbered = True

    def _entry(self, id: int) -> Entry | None:
        entry = decoded(partial(unpack, type=Entry), self._survey.reader.get(key(rows.ENTRY, id)))
        return entry if entry and entry.id == id and entry.format in FORMATS else None

    def _check(self, id: int, following: int) -> Entry:
        survey, state = self._survey, self._state
        stored, dropped = self._entry(id), id in state.dropped
        if not stored:
            survey.found(f"the entry of message {id} is missing or damaged")
        elif stored.first_page != self._next_page:
            self._break_at(f"message {id}")
        first = stored.first_page if stored else self._next_page
        stop = stored.page_span[1] if stored else self._start_of(following)
        data = survey.reader.get(key(rows.MESSAGE, id))
        message = None if dropped else decoded(lambda data: decode(unzipped(data)), data)
        differs = stored and message and FORMATS[stored.format].digest(message) != stored.digest
        altered = differs and id not in state.partly_dropped
        if stop and stop <= first:
            self._break_at(f"message {id}")
            stop = None
        derived = self._derive(id, message, stored, first) if isinstance(message, dict) and not altered else None
        if not derived:
            self._guessed = not stop
            return self._without_message(id, stored, first, stop or first + 1, data)
        entry, pages, small = derived
        kept = self._pages(first, stop or entry.page_span[1])
        if not stop and kept:  # the size of pages depends on the token count, which may have been an estimate
            stop = kept[-1].id + 1 if self._are_sound(kept, pages, range(first, kept[-1].id + 1)) else None
        span = range(first, stop or entry.page_span[1])
        if self._guessed and not stored and len(span) != len(pages):
            self._break_at(f"message {id}")
        self._guessed = not stop
        if not self._are_sound(kept, pages, span):
            survey.found(f"the pages of message {id} ({page_range(span[0], span[-1])}) are missing or damaged")
            self._clear_pages(span)
            self._log.put_pages(kept := _numbered(pages, span))
        for name, value in zip(names := [key(table, id) for table in small], survey.reader.get_many(names)):  # noqa: B905
            expected = small[name[:1]]
            if name[:1] == rows.CITES:
                sound = decoded(partial(unpack, type=Ranges), value) is not None or "recall" not in {
                    p.kind for p in kept
                }
            else:
                sound = value is not None and len(value) == len(expected)
            if not sound and id not in state.partly_dropped:
                survey.found(f"message {id} is missing from a table")
                self._log.transaction.put(name, expected)
        if not stored:
            self._log.put_entry(stored := replace(entry, page_count=len(span), time=self._last.time or entry.time))
        return stored

    def _without_message(self, id: int, stored: Entry | None, first: int, stop: int, data: bytes | None) -> Entry:
        if id not in self._state.dropped:
            advice = f"restore a backup, or read its text in {page_range(first, stop - 1)} and then drop it"
            self._survey.found(f"message {id} is missing or damaged; {advice}", repairable=False)
        elif data is not None or self._survey.reader.scan(key(rows.PAGES, first), key(rows.PAGES, stop), limit=1):
            self._survey.found(f"message {id} was dropped, but its text is still stored")
            self._log.transaction.delete(key(rows.MESSAGE, id))
            self._clear_pages(range(first, stop))
        if not stored:
            last = self._last
            stored = Entry(
                id, last.format, "user", b"", 0, last.tokens_before + last.tokens, first, stop - first, last.time
            )
            self._log.put_entry(stored)
        return stored

    def _derive(
        self, id: int, message: Message, stored: Entry | None, first: int
    ) -> tuple[Entry, list[Page], dict[bytes, bytes]] | None:
        log, state, last = self._rehearsal, self._rehearsal.state, self._last
        format = stored.format if stored else detect([message], otherwise=last.format)
        transitions.rehearse(state, format, id, first, last.tokens_before + last.tokens)
        try:
            entry = log.add(
                Incoming(message, stored.digest if stored else log.format.digest(message)),
                self._before,
                stored.version if stored else VERSION,
                stored.tokens if stored else None,
            )
        except MessageError:
            return None
        written = log.transaction.take()
        pages = [page for name, data in written.items() if name[:1] == rows.PAGES and data for page in read_pages(data)]
        return entry, pages, {n[:1]: data for n, data in written.items() if n[:1] in _SMALL_TABLES and data is not None}

    def _start_of(self, id: int) -> int | None:
        """The first page of a message, where some row still says so. The end of the log follows the last one."""
        if not id:
            return self._state.next_page
        if entry := self._entry(id):
            return entry.first_page
        found = self._survey.reader.scan(key(rows.PAGES, self._next_page), end_of(rows.PAGES), limit=8)
        pages = (page for _, data in found for page in decoded(read_pages, data) or ())
        return next((page.id for page in pages if page.message == id), None)

    def _pages(self, first: int, stop: int) -> list[Page]:
        found = self._survey.reader.scan(key(rows.PAGES, first), key(rows.PAGES, stop))
        read = ((number_of(name), decoded(read_pages, data)) for name, data in found)
        return [page for last, pages in read if pages and pages[-1].id == last for page in pages]

    def _are_sound(self, pages: Sequence[Page], derived: Sequence[Page], span: range) -> bool:
        id, text = derived[0].message, "".join(page.text for page in derived)
        if [(page.id, page.message) for page in pages] != [(number, id) for number in span]:
            return False
        if id in self._state.partly_dropped:
            return all(page.text in text for page in pages)
        return text == "".join(page.text for page in pages)

    def _clear_pages(self, span: range) -> None:
        for name, _ in self._survey.reader.scan(key(rows.PAGES, span.start), key(rows.PAGES, span.stop)):
            self._log.transaction.delete(name)


def _numbered(pages: Sequence[Page], span: range) -> list[Page]:
    """Page ids are permanent. If a message now splits into more or fewer, its last page takes up the difference."""
    kept, rest = list(pages[: len(span) - 1]), pages[len(span) - 1 :]
    if rest:
        text, tokens = "".join(page.text for page in rest), sum(page.tokens for page in rest)
        kept.append(changed(rest[0], text=text, tokens=tokens, ends=True))
    return kept + [changed(pages[-1], id=id, text="", tokens=0) for id in span[len(kept) :]]
