"""The log: a session's messages and pages, read through bounded caches."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Generic, TypeVar

from msgspec import Struct

from pager.formats import FORMATS, Message, Parsed
from pager.formats.plain import decode, encode, fingerprint
from pager.log import transaction as rows
from pager.log.transaction import Transaction, end_of, key, number_of, pack, unpack, unzipped, zipped
from pager.ranges import IdSequence, Ranges
from pager.records.conventions import describe_call, has_failed, is_request
from pager.records.message import Call, Entry, Page
from pager.records.quoting import cited_pages, one_line
from pager.records.split import split
from pager.records.state import Advice, EventRecord, State
from pager.records.view import MemoryBlock, Summary, pages_of
from pager.tokens import Counter
from pager_backends import Store

V = TypeVar("V")

RECALL_TOOLS = ("context_search", "context_read", "context_ask", "context_outline")
_PAGES_IN_A_ROW = 32
_CALLS_SOUGHT = 512  # how many messages back a result's call may be
_RECENT = 400  # requests, anchors and summaries that an eviction considers


class PageRow(Struct, array_like=True):
    """Consecutive pages of one message. Text is bytes, as it may hold half a surrogate pair."""

    message: int
    first: int
    pages: list[tuple[int, str, bytes, int, Call | None, bool, bool]]


def read_pages(data: bytes) -> list[Page]:
    row = unpack(unzipped(data), PageRow)
    return [
        Page(id, row.message, source, kind, text.decode("utf-8", "surrogatepass"), tokens, call, failed, ends)
        for id, (source, kind, text, tokens, call, failed, ends) in enumerate(row.pages, row.first)
    ]


class Recent(Generic[V]):
    """A cache that keeps the `capacity` values used last, and at most as many again."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._new: dict[int, V] = {}
        self._old: dict[int, V] = {}

    def get(self, id: int) -> V | None:
        if (value := self._new.get(id)) is None and (value := self._old.get(id)) is not None:
            self.put(id, value)
        return value

    def put(self, id: int, value: V) -> None:
        if len(self._new) >= self.capacity:
            self._old, self._new = self._new, {}
        self._new[id] = value


class Log:
    def __init__(self, store: Store, space: str, counter: Counter) -> None:
        self.transaction, self.count = Transaction(store, space), counter.message
        self.not_precomputed: deque[Page] = deque(maxlen=500)  # new pages, for the background to study
        self.generation = 0  # rises when whatever was built from the log's records must go
        self.events: list[EventRecord] = []  # recorded since the engine last announced them
        self._forget()

    @property
    def state(self) -> State:
        return self.transaction.state

    def _forget(self) -> None:
        self.generation += 1
        self._erase_token = self.state.erase_token
        self._entries = Recent[Entry](2_000)
        self._pages = Recent[Page](2_000)
        self._messages = Recent[Message](8)
        self._blocks = Recent[MemoryBlock](16)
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
        self.events = []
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

    def message(self, id: int) -> Message:
        if (message := self._messages.get(id)) is None:
            self._messages.put(id, message := self.messages([id])[0])
        return message

    def messages(self, ids: Sequence[int]) -> list[Message]:
        stored = self.transaction.get_many([key(rows.MESSAGE, id) for id in ids])
        return [
            decode(unzipped(self.transaction.required(d, f"message {id}"))) for id, d in zip(ids, stored, strict=True)
        ]

    def pages(self, start: int, stop: int) -> list[Page]:
        pages, stop = [], min(stop, self.state.next_page)
        while start < stop:
            if page := self._pages.get(start):
                pages.append(page)
                start += 1
                continue
            found = self.transaction.scan(
                key(rows.PAGES, start), end_of(rows.PAGES), limit=min(64, 1 + (stop - start) // 4)
            )
            for page in (page for _, data in found for page in read_pages(data)):
                page = self._pages.get(page.id) or page
                self._pages.put(page.id, page)
                pages += [page] * (start <= page.id < stop)
            start = number_of(found[-1][0]) + 1 if found else stop
        return pages

    def block(self, number: int) -> MemoryBlock:
        if (memory := self._blocks.get(number)) is None:
            data = self.transaction.required(self.transaction.get(key(rows.MEMORY, number)), "part of the page table")
            self._blocks.put(number, memory := unpack(unzipped(data), MemoryBlock))
        return memory

    def put_block(self, memory: MemoryBlock) -> None:
        self.transaction.put(key(rows.MEMORY, memory.number), zipped(pack(memory)))
        self._blocks.put(memory.number, memory)
        self.state.next_block = max(self.state.next_block, memory.number + 1)

    def summary(self, id: int) -> Summary | None:
        data = self.transaction.get(key(rows.SUMMARY, id))
        return unpack(data, Summary) if data else None

    def summaries(self) -> list[Summary]:
        found = self._newest(rows.SUMMARY) if self.state.next_summary > 1 else []
        others = (summary for _, data in found if not (summary := unpack(data, Summary)).replaces)
        return [*reversed(self.placeholders()), *others]

    def outermost_summaries(self) -> list[Summary]:
        """Those on this branch that no other one covers, in the order of the log."""
        branch, covered, chosen = self.branch().as_set(), Ranges(), []
        for summary in self.summaries():
            if summary.messages - covered and not summary.messages - branch:
                covered |= summary.messages
                chosen.append(summary)
        return sorted(chosen, key=lambda summary: summary.pages.spans)

    def put_summary(self, summary: Summary) -> None:
        state = self.state
        self.transaction.put(key(rows.SUMMARY, summary.id), pack(summary))
        state.next_summary = max(state.next_summary, summary.id + 1)
        if summary.replaces:
            others = {id: messages for id, messages in state.placeholders.items() if id != summary.id}
            state.placeholders = others | ({summary.id: summary.messages} if summary.active else {})

    def placeholders(self) -> list[Summary]:
        """The active ones whose messages are all on this branch."""
        return [summary for id in sorted(self._placeholders_in_force()) if (summary := self.summary(id))]

    def compressed(self) -> Ranges:
        return Ranges.covering(span for messages in self._placeholders_in_force().values() for span in messages.spans)

    def _placeholders_in_force(self) -> dict[int, Ranges]:
        branch = self.state.path.as_set() if self.state.placeholders else Ranges()
        return {id: messages for id, messages in self.state.placeholders.items() if not messages - branch}

    def branch(self) -> IdSequence:
        return self.state.path.without(self.state.dropped)

    def tokens(self, messages: IdSequence) -> int:
        """Reads two entries for each run of ids."""
        altered = self.state.partly_dropped & messages.as_set()
        runs = (self.entries([start, stop - 1]) for start, stop in messages.without(altered).spans)
        total = sum(last.tokens_before + last.tokens - first.tokens_before for first, last in runs)
        return total + sum(entry.tokens for entry in self.entries(altered))

    def put_metadata(self, id: int, metadata: Any) -> None:
        self.transaction.put(key(rows.METADATA, id), zipped(encode(metadata)))

    def requests(self) -> list[tuple[int, int]]:
        if self._requests is None:
            self._requests = [(number_of(key), int.from_bytes(data)) for key, data in self._newest(rows.REQUEST)]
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
        return [number_of(key) for key, _ in self._newest(rows.ANCHOR)]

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

    def text(self, name: bytes) -> Any:
        data = self.transaction.get(rows.TEXT + name) if name else None
        return decode(unzipped(data)) if data else None

    def parse(self, message: Message) -> Parsed:
        return FORMATS[self.state.config.format].parse(message)

    def add(self, message: Message, digest: bytes, before: IdSequence) -> Entry:
        """Store a message that follows `before`. The caller puts it on the path."""
        state, parsed, tokens = self.state, self.parse(message), self.count(message)
        own = tuple(map(describe_call, parsed.calls))
        results = tuple(one_line(id, 256) for id in parsed.results)
        calls = self._calls(results, before) | {call.id: call for call in own}
        recalls = frozenset(id for id in parsed.results if _is_recall(calls.get(one_line(id, 256))))
        pages = split(parsed, state.next_id, state.next_page, tokens, calls, recalls | self._recall_calls(parsed))
        entry = Entry(
            *(state.next_id, state.config.format, parsed.role, digest, tokens, state.tokens_seen),
            *(state.next_page, len(pages), time.time(), own, results),
            failed=tuple({one_line(part.call, 256): 0 for part in parsed.parts if has_failed(part)}),
            request=is_request(parsed),
            stateful=parsed.stateful,
            continues=parsed.continues,
            reasoning=all(part.kind == "thinking" for part in parsed.parts),
        )
        state.next_id, state.next_page, state.tokens_seen = entry.id + 1, entry.page_span[1], state.tokens_seen + tokens
        self.put_entry(entry)
        self.put_message(entry.id, message)
        self.put_pages(pages)
        if entry.request:  # and not an agent's reminders, which would soon push the user's words out of the newest rows
            spoken = 1 + sum(page.tokens for page in pages if page.kind == "user")
            self.transaction.put(key(rows.REQUEST, entry.id), spoken.to_bytes(5))
            self._requests = None
        if parsed.stateful or parsed.role == "system":
            self.transaction.put(key(rows.ANCHOR, entry.id), b"")
        if recalls:
            answers = "\n".join(part.text for part in parsed.parts if part.call in recalls)
            self.transaction.put(key(rows.CITES, entry.id), pack(Ranges.covering(cited_pages(answers))))
        return entry

    @staticmethod
    def _recall_calls(parsed: Parsed) -> frozenset[str]:
        return frozenset(call.call for call in parsed.calls if call.tool.endswith(RECALL_TOOLS))

    def _calls(self, ids: Sequence[str], before: IdSequence) -> dict[str, Call]:
        calls: dict[str, Call] = {}
        for entry in self.entries(islice(reversed(before), _CALLS_SOUGHT if ids else 0)):
            calls = {call.id: call for call in entry.calls if call.id in ids} | calls
            if len(calls) == len(ids):
                break
        return calls

    def put_entry(self, entry: Entry) -> None:
        self.transaction.put(key(rows.ENTRY, entry.id), pack(entry))
        self._entries.put(entry.id, entry)
        if entry.erased:
            self._tombstones = None

    def put_message(self, id: int, message: Message) -> None:
        self.transaction.put(key(rows.MESSAGE, id), zipped(encode(message)))
        self._messages.put(id, message)

    def put_pages(self, pages: Sequence[Page]) -> None:
        for start in range(0, len(pages), _PAGES_IN_A_ROW):
            row = pages[start : start + _PAGES_IN_A_ROW]
            fields = [
                (p.source, p.kind, p.text.encode("utf-8", "surrogatepass"), p.tokens, p.call, p.failed, p.ends)
                for p in row
            ]
            self.transaction.put(key(rows.PAGES, row[-1].id), zipped(pack(PageRow(row[0].message, row[0].id, fields))))
        for page in pages[-self._pages.capacity :]:
            self._pages.put(page.id, page)
        self.not_precomputed.extend(pages)

    def reshape(self, path: IdSequence, reason: str) -> None:
        """Make `path` the current branch."""
        state, in_force = self.state, self._written_over_the_branch()
        if state.path and state.path.last not in path:  # the hypervisor's notes may speak of what is left behind
            state.advice, state.proposal = Advice(state.advice.pinned), None
        state.path, state.branch_version = path, state.branch_version + 1
        if state.amended or self._written_over_the_branch() != in_force:
            state.amended, state.stale = None, "the history changed under a summary or an edit"
        every = Ranges.covering([(state.first_page, state.next_page)])
        state.off_branch_pages = every - pages_of(path.as_set() - state.dropped, self)
        if state.evicted or (state.view and (state.view.layout.blocks or state.view.layout.last_cold)):
            state.stale = state.stale or reason

    def _written_over_the_branch(self) -> tuple[object, ...]:
        return self._placeholders_in_force(), self.state.summary_in_force(), self.state.advice.notes

    def visible_pages(self) -> Ranges:
        return Ranges.covering([(self.state.first_page, self.state.next_page)]) - self.state.off_branch_pages

    def record(self, kind: str, pages: Ranges, reason: str) -> EventRecord:
        record = EventRecord(kind, self.state.turn, pages, reason, time.time())
        self.transaction.put(key(rows.EVENT, self.state.next_event), pack(record))
        self.state.next_event += 1
        self.events.append(record)
        return record


def _is_recall(call: Call | None) -> bool:
    return call is not None and call.tool.endswith(RECALL_TOOLS)
