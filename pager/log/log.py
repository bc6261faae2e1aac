"""The log: a session's messages and pages, read through bounded caches."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace as changed
from itertools import islice
from typing import Any

from pager import frozen
from pager.formats import FORMATS, Format, Message, Parsed, Part, pdf
from pager.formats.plain import encode, fingerprint
from pager.frozen import memory as frozen_memory
from pager.log import ledger, rows, transitions
from pager.log.pages import page_rows, read_pages
from pager.log.rows import end_of, key, number_of, pack, pack_json, unpack, unpack_json, unzipped, zipped
from pager.log.transaction import Transaction
from pager.notices import Notices
from pager.quoting import one_line
from pager.ranges import IdSequence, Ranges
from pager.recent import Recent
from pager.records import VERSION, statements
from pager.records.groups import calls_answered
from pager.records.message import Entry, Page, call_key
from pager.records.state import EventRecord, State
from pager.records.tally import Tally, TallyRecord
from pager.records.view import Incoming, MemoryBlock, Summary, pages_of
from pager.tokens import Counter
from pager_backends import Store

_RECENT = 400  # of the requests, anchors, rules, corrections and summaries that an eviction considers
_BEYOND_ALL_IDS = 2**39  # and still fits a key


class Log:
    def __init__(self, store: Store, space: str, counter: Counter, clean: Callable[[str], str] = str) -> None:
        """`clean` redacts the text of documents, which no message shows."""
        self.transaction, self.counter, self.clean = Transaction(store, space), counter, clean
        self.not_precomputed: deque[Page] = deque(maxlen=500)  # new pages, for the background to precompute
        self.generation = 0  # rises when whatever was built from the log's records must go
        self.events: list[EventRecord] = []  # recorded since the engine last announced them
        self.tallies: list[Tally] = []  # likewise
        self._forget()

    @property
    def state(self) -> State:
        return self.transaction.state

    def _forget(self) -> None:
        self.generation += 1
        self._erase_token = self.state.erase_token
        self._entries = Recent[int, Entry](2_000)
        self._pages = Recent[int, Page](2_000)
        self._messages = Recent[int, Message](8)
        self._blocks = Recent[int, MemoryBlock](16)
        self._requests: list[tuple[int, int]] | None = None
        self._tombstones: tuple[object, dict[bytes, list[Entry]]] | None = None

    def size_caches(self, budget: int) -> None:
        self._entries.capacity = self._pages.capacity = max(2_000, budget // 4)

    def refresh(self) -> None:
        version = self.state.version
        self.transaction.refresh()
        if self.state.erase_token != self._erase_token:
            self._forget()
        elif self.state.version != version:
            self._requests = None

    def rollback(self) -> None:
        changed = self.transaction.changed
        self.transaction.rollback()  # in any case, as changes to a session that does not exist yet do not count
        if changed:
            self._forget()

    def start_afresh(self) -> None:
        """Trust nothing in memory, as after a fork in the middle of another thread's work."""
        self.transaction.rollback()
        self.events, self.tallies = [], []
        self._forget()

    def entry(self, id: int) -> Entry:
        return self._entries.get(id) or next(self.entries([id]))

    def entries(self, ids: Iterable[int]) -> Iterator[Entry]:
        """Read lazily, in growing batches, so that a caller may stop early."""
        ids, batch_size = iter(ids), 4
        while batch := list(islice(ids, batch_size)):
            found = {id: self._entries.get(id) for id in batch}
            missing = [id for id, entry in found.items() if entry is None]
            stored = self.transaction.get_many([key(rows.ENTRY, id) for id in missing]) if missing else ()
            for id, data in zip(missing, stored, strict=True):
                found[id] = entry = unpack(self.transaction.required(data, f"message {id}"), Entry)
                self._entries.put(id, entry)
            yield from filter(None, map(found.get, batch))
            batch_size = min(4 * batch_size, 256)

    def stored_ids(self, start: int = 1, stop: int = _BEYOND_ALL_IDS) -> Ranges:
        """The messages of every branch in this span, dropped ones included."""
        found = self.transaction.scan(key(rows.ENTRY, start), key(rows.ENTRY, min(stop, _BEYOND_ALL_IDS)))
        return Ranges.of(number_of(name) for name, _ in found)

    def message(self, id: int) -> Message:
        if (message := self._messages.get(id)) is None:
            self._messages.put(id, message := self.messages([id])[0])
        return message

    def messages(self, ids: Sequence[int]) -> list[Message]:
        stored = self.transaction.get_many([key(rows.MESSAGE, id) for id in ids])
        found = zip(ids, stored, strict=True)
        return [unpack_json(self.transaction.required(data, f"message {id}")) for id, data in found]

    def pages(self, start: int, stop: int) -> list[Page]:
        pages, stop = [], min(stop, self.state.next_page)
        while start < stop:
            if page := self._pages.get(start):
                pages.append(page)
                start += 1
                continue
            limit = min(64, 1 + (stop - start) // 4)  # a guess at how many rows hold the rest
            found = self.transaction.scan(key(rows.PAGES, start), end_of(rows.PAGES), limit=limit)
            for page in (page for _, data in found for page in read_pages(data)):
                page = self._pages.get(page.id) or page
                self._pages.put(page.id, page)
                if start <= page.id < stop:
                    pages.append(page)
            start = number_of(found[-1][0]) + 1 if found else stop
        return pages

    def block(self, number: int) -> MemoryBlock:
        if (block := self._blocks.get(number)) is None:
            data = self.transaction.required(self.transaction.get(key(rows.MEMORY, number)), "part of the page table")
            self._blocks.put(number, block := self.read_block(data))
        return block

    def read_block(self, data: bytes) -> MemoryBlock:
        block = unpack(data := unzipped(data), MemoryBlock)
        return frozen_memory.converted(unpack(data, frozen_memory.Memory), self) if block.sections is None else block

    def put_block(self, block: MemoryBlock) -> None:
        self.transaction.put(key(rows.MEMORY, block.number), zipped(pack(block)))
        self._blocks.put(block.number, block)
        transitions.store_block(self.state, block.number)

    def notices(self, key: bytes) -> Notices:
        if key == b"":
            return frozen_memory.NOTICES
        return Notices(**self.transaction.required(self.text(key), "the notices of a view"))

    def summary(self, id: int) -> Summary | None:
        data = self.transaction.get(key(rows.SUMMARY, id))
        return unpack(data, Summary) if data else None

    def summaries(self) -> list[Summary]:
        found = self._newest(rows.SUMMARY) if self.state.next_summary > 1 else []
        others = (summary for _, data in found if not (summary := unpack(data, Summary)).replaces)
        return [*reversed(self.placeholders()), *others]

    def outermost_summaries(self) -> list[Summary]:
        """Those on this branch that no other one covers, in the order of the log."""
        branch, covered, chosen = self.state.branch.as_set(), Ranges(), []
        for summary in self.summaries():
            if summary.messages - covered and not summary.messages - branch:
                covered |= summary.messages
                chosen.append(summary)
        return sorted(chosen, key=lambda summary: summary.pages.spans)

    def put_summary(self, summary: Summary) -> None:
        self.transaction.put(key(rows.SUMMARY, summary.id), pack(summary))
        transitions.store_summary(self.state, summary)

    def stored_summaries(self) -> list[Summary]:
        """All of them, on any branch and active or not, oldest first."""
        return [unpack(data, Summary) for _, data in self.transaction.table(rows.SUMMARY)]

    def placeholders(self) -> list[Summary]:
        """The active ones whose messages are all on this branch."""
        return [summary for id in sorted(self.state.placeholders_in_force) if (summary := self.summary(id))]

    def tokens(self, messages: IdSequence) -> int:
        """The size of these messages. It takes two entries for each run of ids, however long."""
        altered = self.state.partly_dropped & messages.as_set()
        runs = (self.entries([start, stop - 1]) for start, stop in messages.without(altered).spans)
        total = sum(last.tokens_before + last.tokens - first.tokens_before for first, last in runs)
        return total + sum(entry.tokens for entry in self.entries(altered))

    def requests(self) -> list[tuple[int, int]]:
        if self._requests is None:
            self._requests = [(number_of(name), int.from_bytes(data)) for name, data in self._newest(rows.REQUEST)]
        return self._requests

    def tombstones(self) -> dict[bytes, list[Entry]]:
        """The entries that have lost text to a drop, by their digest and by each fingerprint of what they lost."""
        dropped, partly_dropped = self.state.dropped, self.state.partly_dropped
        if self._tombstones is None or self._tombstones[0] != (dropped, partly_dropped):
            self._tombstones = (dropped, partly_dropped), {}
            for entry in self.entries(dropped | partly_dropped):
                for name in (entry.digest, *entry.erased):
                    self._tombstones[1].setdefault(name, []).append(entry)
        return self._tombstones[1]

    def anchors(self) -> list[int]:
        return [number_of(name) for name, _ in self._newest(rows.ANCHOR)]

    def rules(self) -> list[int]:
        return [number_of(name) for name, _ in self._newest(rows.RULE)]

    def corrections(self) -> list[int]:
        return [number_of(name) for name, _ in self._newest(rows.CORRECTION)]

    def _newest(self, table: bytes) -> list[tuple[bytes, bytes]]:
        return self.transaction.scan(table, end_of(table), reverse=True, limit=_RECENT)

    def put_text(self, value: Any) -> bytes:
        """Store system text or tools once, however many turns use them."""
        if value is None:
            return b""
        name = fingerprint(data := encode(value))
        if self.transaction.get(rows.TEXT + name) is None:
            self.transaction.put(rows.TEXT + name, zipped(data))
        return name

    def has_text(self, value: Any) -> bool:
        return self.transaction.get(rows.TEXT + fingerprint(encode(value))) is not None

    def text(self, name: bytes) -> Any:
        data = self.transaction.get(rows.TEXT + name) if name else None
        return unpack_json(data) if data else None

    @property
    def format(self) -> Format:
        return FORMATS[self.state.config.format]

    def parse(self, message: Message) -> Parsed:
        return self.format.parse(message)

    def add(self, incoming: Incoming, before: IdSequence, version: int = VERSION, tokens: int | None = None) -> Entry:
        """Store a message that follows `before`. The caller puts it on the path."""
        state, rules = self.state, frozen.rules(version)
        parsed = rules.formats[state.config.format].parse(incoming.message)
        blank = Entry(
            id=state.next_id,
            format=state.config.format,
            role=parsed.role,
            digest=incoming.digest,
            tokens=self.format.count(incoming.message, self.counter) if tokens is None else tokens,
            tokens_before=state.tokens_seen,
            first_page=state.next_page,
            page_count=0,
            time=time.time(),
            version=version,
        )
        answered = calls_answered(self, before, [call_key(id) for id in parsed.results])
        parsed, problems = self._with_documents(parsed, incoming.message) if version > 1 else (parsed, [])
        entry, pages, cites = rules.describe(parsed, blank, answered)
        transitions.store_message(state, entry)
        for problem in problems:
            reason = f"the text of a PDF in message {entry.id} is missing: {problem}"
            self.record("degraded", Ranges.between(*entry.page_span), reason)
        self.put_entry(entry)
        self.put_message(entry.id, incoming.message)
        self.put_pages(pages)
        if entry.request:  # and not an agent's reminders, which would soon push the user's words out of the newest rows
            spoken = 1 + sum(page.tokens for page in pages if page.kind == "user")
            self.transaction.put(key(rows.REQUEST, entry.id), spoken.to_bytes(5))
            if self._requests is not None:
                self._requests = [(entry.id, spoken), *self._requests[: _RECENT - 1]]
            words = "".join(page.text for page in pages if page.kind == "user")
            for table, holds in ((rows.RULE, statements.sets_a_rule), (rows.CORRECTION, statements.corrects)):
                if holds(words):
                    self.transaction.put(key(table, entry.id), b"")
        if entry.stateful or entry.role == "system":
            self.transaction.put(key(rows.ANCHOR, entry.id), b"")
        if cites is not None:
            self.transaction.put(key(rows.CITES, entry.id), pack(cites))
        return entry

    def _with_documents(self, parsed: Parsed, message: Message) -> tuple[Parsed, list[str]]:
        """Each PDF followed by its text, and what went wrong in reading them."""
        parts, problems = list[Part](), []
        for part in parsed.parts:
            parts.append(part)
            name, data = self.format.document(message, part) if part.kind == "file" else ("", b"")
            if pdf.is_pdf(data):
                text, problem = pdf.extract(data)
                title = f"(file {one_line(name)})\n" if name else ""
                parts += [Part("document", self.clean(title + text), call=part.call)] if text else []
                problems += [problem] if problem else []
        return changed(parsed, parts=parts) if len(parts) > len(parsed.parts) else parsed, problems

    def put_entry(self, entry: Entry) -> None:
        self.transaction.put(key(rows.ENTRY, entry.id), pack(entry))
        self._entries.put(entry.id, entry)
        if entry.erased:
            self._tombstones = None

    def put_message(self, id: int, message: Message) -> None:
        self.transaction.put(key(rows.MESSAGE, id), pack_json(message))
        self._messages.put(id, message)

    def put_pages(self, pages: Sequence[Page]) -> None:
        for name, data in page_rows(pages):
            self.transaction.put(name, data)
        for page in pages[-self._pages.capacity :]:
            self._pages.put(page.id, page)
        self.not_precomputed.extend(pages)

    def rebranch(self, path: IdSequence, removed_by_caller: Ranges | None = None) -> None:
        """Make `path` the current branch."""
        removed = self.state.removed_by_caller if removed_by_caller is None else removed_by_caller
        transitions.rebranch(self.state, path, pages_of(path.as_set() - self.state.dropped, self), removed)

    def record(self, kind: str, pages: Ranges, reason: str) -> None:
        event = EventRecord(kind, self.state.turn, pages, reason, time.time())
        self.transaction.put(key(rows.EVENT, transitions.take_number(self.state, "next_event")), pack(event))
        self.events.append(event)

    def count(self, tally: Tally) -> None:
        self.transaction.put(*ledger.row(TallyRecord(time.time(), self.state.config.model, tally)))
        self.tallies.append(tally)
