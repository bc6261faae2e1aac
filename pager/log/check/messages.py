"""Each message against what is derived from it: its entry, its pages, and its rows in the small tables."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace as changed
from itertools import zip_longest

from msgspec.structs import replace

from pager.errors import MessageError
from pager.formats import FORMATS, detect
from pager.log import rows, transitions
from pager.log.check.survey import Survey
from pager.log.log import Log
from pager.log.pages import read_pages
from pager.log.rows import end_of, if_sound, key, number_of, unpack, unpack_json
from pager.quoting import page_range
from pager.ranges import START, IdSequence, Ranges
from pager.records.message import Entry, Page
from pager.records.view import Incoming

_BLANK = Entry(START, format="", role="user", digest=b"", tokens=0, tokens_before=0, first_page=1, page_count=0, time=0)


class Messages:
    """Goes through the log in the order it was stored, and stores each message again in a scratch log to compare."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self._log, self._state = survey, survey.log, survey.log.state
        self._scratch = Log(survey.snapshot, survey.log.transaction.space, survey.counter)
        self._before = IdSequence()
        self._guessed = False  # no row has confirmed where the last message's pages end
        self._last = replace(_BLANK, format=self._state.config.format, first_page=self._state.first_page)

    def check(self) -> None:
        survey, state = self._survey, self._state
        saved = filter(None, (if_sound(unpack, data, IdSequence) for _, data in survey.table(rows.BRANCH)))
        known = Ranges.covering(span for branch in (state.path, *saved) for span in branch.spans)
        known |= Ranges.of(number_of(name) for table in (rows.ENTRY, rows.MESSAGE) for name, _ in survey.table(table))
        ids = list(known | state.dropped)
        if ids and ids[-1] >= state.next_id:
            survey.found(f"message {ids[-1]} is newer than the session's state", repairable=False)
        for id, following in zip_longest(ids, ids[1:]):
            self._last = self._check(id, following)
            self._scratch.put_entry(self._last)
            self._scratch.transaction.take()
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
        entry = if_sound(unpack, self._survey.reader.get(key(rows.ENTRY, id)), Entry)
        return entry if entry and entry.id == id and entry.format in FORMATS else None

    def _check(self, id: int, following: int | None) -> Entry:
        """Returns the message's entry, made again if it was lost."""
        stored = self._entry(id)
        first, stop = stored.page_span if stored else (self._next_page, self._start_of(following))
        if not stored:
            self._survey.found(f"the entry of message {id} is missing or damaged")
        elif first != self._next_page:
            self._break_at(f"message {id}")
        if stop and stop <= first:
            self._break_at(f"message {id}")
            stop = None
        if not (entry := self._store_again(id, stored, first)):
            self._guessed = not stop
            return self._without_message(id, stored, range(first, stop or first + 1))
        derived = {name: data for name, data in self._scratch.transaction.take().items() if data is not None}
        pages = [page for name, data in derived.items() if name.startswith(rows.PAGES) for page in read_pages(data)]
        kept = self._pages(first, stop or entry.page_span[1])
        if not stop and kept:  # the size of pages depends on the token count, which may have been an estimate
            stop = kept[-1].id + 1 if self._are_sound(kept, pages, range(first, kept[-1].id + 1)) else None
        span = range(first, stop or entry.page_span[1])
        if self._guessed and not stored and len(span) != len(pages):
            self._break_at(f"message {id}")
        self._guessed = not stop
        if not self._are_sound(kept, pages, span):
            self._survey.found(f"the pages of message {id} ({page_range(span[0], span[-1])}) are missing or damaged")
            self._log.transaction.delete_range(*_keys(span))
            self._log.put_pages(kept := _numbered(pages, span))
        if id not in self._state.partly_dropped:
            self._check_small_tables(id, derived, kept)
        if not stored:
            self._log.put_entry(stored := replace(entry, page_count=len(span), time=self._last.time or entry.time))
        return stored

    def _store_again(self, id: int, stored: Entry | None, first: int) -> Entry | None:
        """None if the message is dropped, missing or damaged."""
        log, last = self._scratch, self._last
        message = if_sound(unpack_json, self._survey.reader.get(key(rows.MESSAGE, id)))
        if id in self._state.dropped or not isinstance(message, dict):
            return None
        format = stored.format if stored else detect([message], otherwise=last.format)
        transitions.rehearse(log.state, format, id, first, last.tokens_before + last.tokens)
        with suppress(MessageError):
            digest = log.format.digest(message)
            if not stored:
                return log.add(Incoming(message, digest), self._before)
            if digest == stored.digest or id in self._state.partly_dropped:
                return log.add(Incoming(message, stored.digest), self._before, stored.version, stored.tokens)
        return None

    def _check_small_tables(self, id: int, derived: Mapping[bytes, bytes], pages: Sequence[Page]) -> None:
        for name in (name for name in derived if name[:1] in (rows.REQUEST, rows.ANCHOR, rows.CITES)):
            data = self._survey.reader.get(name)
            if name.startswith(rows.CITES):
                sound = if_sound(unpack, data, Ranges) is not None or all(page.kind != "recall" for page in pages)
            else:
                sound = data is not None and len(data) == len(derived[name])
            if not sound:
                self._survey.found(f"message {id} is missing from a table")
                self._log.transaction.put(name, derived[name])

    def _without_message(self, id: int, stored: Entry | None, span: range) -> Entry:
        survey, last, name = self._survey, self._last, key(rows.MESSAGE, id)
        if id not in self._state.dropped:
            advice = f"restore a backup, or read its text in {page_range(span[0], span[-1])} and then drop it"
            survey.found(f"message {id} is missing or damaged; {advice}", repairable=False)
            left = {page.id: page for page in self._pages(span.start, span.stop)}
            if list(left) != list(span):  # indexing must read past them, and a drop follows their ids to any copies
                survey.found(f"pages of message {id} are lost too, and a repair leaves them empty")
                empty = Page(span.start, message=id, source=span.start, kind="user", text="", tokens=0)
                self._log.transaction.delete_range(*_keys(span))
                self._log.put_pages([left.get(number) or changed(empty, id=number) for number in span])
        elif survey.reader.get(name) is not None or survey.reader.scan(*_keys(span), limit=1):
            survey.found(f"message {id} was dropped, but its text is still stored")
            self._log.transaction.delete(name)
            self._log.transaction.delete_range(*_keys(span))
        if not stored:
            blank = replace(_BLANK, format=last.format, tokens_before=last.tokens_before + last.tokens, time=last.time)
            self._log.put_entry(stored := replace(blank, id=id, first_page=span.start, page_count=len(span)))
        return stored

    def _start_of(self, id: int | None) -> int | None:
        """The first page of a message, where some row still says so. The end of the log follows the last one."""
        if id is None:
            return self._state.next_page
        if entry := self._entry(id):
            return entry.first_page
        found = self._survey.reader.scan(key(rows.PAGES, self._next_page), end_of(rows.PAGES), limit=8)
        pages = (page for _, data in found for page in if_sound(read_pages, data) or ())
        return next((page.id for page in pages if page.message == id), None)

    def _pages(self, first: int, stop: int) -> list[Page]:
        found = self._survey.reader.scan(key(rows.PAGES, first), key(rows.PAGES, stop))
        read = ((number_of(name), if_sound(read_pages, data)) for name, data in found)
        return [page for last, pages in read if pages and pages[-1].id == last for page in pages]

    def _are_sound(self, pages: Sequence[Page], derived: Sequence[Page], span: range) -> bool:
        """Another version of pypdf, or redaction, may have given other text for a document."""
        id, text = derived[0].message, "".join(page.text for page in derived if page.kind != "document")
        if [(page.id, page.message) for page in pages] != [(number, id) for number in span]:
            return False
        if id in self._state.partly_dropped:
            return all(page.text in text for page in pages if page.kind != "document")
        return text == "".join(page.text for page in pages if page.kind != "document")


def _keys(pages: range) -> tuple[bytes, bytes]:
    return key(rows.PAGES, pages.start), key(rows.PAGES, pages.stop)


def _numbered(pages: Sequence[Page], span: range) -> list[Page]:
    """Page ids are permanent. If a message now splits into more or fewer, its last page takes up the difference."""
    kept, rest = list(pages[: len(span) - 1]), pages[len(span) - 1 :]
    if rest:
        text, tokens = "".join(page.text for page in rest), sum(page.tokens for page in rest)
        kept.append(changed(rest[0], text=text, tokens=tokens, ends=True))
    return kept + [changed(pages[-1], id=id, text="", tokens=0) for id in span[len(kept) :]]
