"""The page table: plain values that say what a view shows. A view is a function of them and the log (G1)."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

from pager.formats import Message
from pager.ranges import IdSequence, Ranges
from pager.records.message import Entry, Page


class Excerpt(Struct, frozen=True, array_like=True):
    """Lines `start` up to `stop` of a page."""

    page: int
    start: int
    stop: int


class Stub(Struct, frozen=True, array_like=True):
    first_page: int
    last_page: int
    text: str


class Request(Struct, frozen=True, array_like=True):
    message: int
    answered: bool


class Summary(Struct, frozen=True):
    """A stub whose text a caller or a model wrote, tied to the messages that it stands for."""

    id: int
    messages: Ranges
    pages: Ranges
    text: str
    tokens: int
    time: float
    replaces: bool = False  # a placeholder: its messages stay out of the view even when there is room
    active: bool = True
    deactivated: float | None = None
    nested_in: int | None = None
    is_range: bool = True
    tokens_removed: int = 0
    tool_calls: int = 0


class MemoryBlock(Struct, frozen=True):
    """The memory block that an eviction writes. An edit of the context file adds a further part after it."""

    number: int
    cold: Ranges  # the messages that this part and those before it stand for
    notes: str = ""
    task_answered: bool = False
    requests: tuple[Request, ...] = ()
    stubs: tuple[Stub, ...] = ()
    summaries: tuple[int, ...] = ()
    excerpts: tuple[Excerpt, ...] = ()
    superseded: tuple[tuple[int, int], ...] = ()  # (an excerpt's source page, the page that outdates it)
    failed: tuple[int, ...] = ()  # source pages of the excerpted calls that failed
    names: tuple[str, ...] = ()
    outcome: tuple[int, ...] = ()  # pages of the newest step, where that was too large to show
    terse: bool = False  # for budgets that cannot spare the full introduction


class Clip(Struct, frozen=True, array_like=True):
    """Each text in a message is cut to this many characters: head, marker and tail."""

    characters: int
    keeps_media: bool = True


class Layout(Struct, frozen=True, rename={"blocks": "memories", "inlined_request": "folded"}):
    """What an eviction decides. It stands until the next one."""

    kept: IdSequence = IdSequence()  # messages before the tail that stay: the task, and what carries state
    task: int = 0  # the message that holds the memory block
    blocks: tuple[int, ...] = ()
    inlined_request: int = 0  # the latest request, where it follows the memory block instead of standing in the tail
    last_cold: int = 0  # the tail is whatever follows this message
    omitted: Ranges = Ranges()  # left out of the tail on request


class ViewSpec(Struct, frozen=True, rename={"thinking_stripped": "unsigned", "read_tool": "reader"}):
    """Everything needed to build one view again."""

    format: str
    layout: Layout = Layout()
    tail: IdSequence = IdSequence()
    gaps: Ranges = Ranges()  # messages of the tail that follow one which is left out
    clips: dict[int, Clip] = {}
    faults: dict[int, tuple[int, ...]] = {}  # message -> the pages that joined it
    remarks: dict[int, str] = {}  # message -> a notice that joined it
    thinking_stripped: Ranges = Ranges()  # messages whose thinking an edit has invalidated (A15)
    variants: dict[int, bytes] = {}  # messages that the caller has reworded -> the digest of that wording
    read_tool: str = ""  # the name under which context_read is on offer
    preamble: tuple[bytes, ...] = ()  # keys of the leading system messages, the system text and the tools
    budget: int = 0  # this and `factor` are set only in the record of a turn, for the page map
    factor: float = 1.0


class LogReader(Protocol):
    """The log, as paging reads it."""

    def entry(self, id: int) -> Entry: ...

    def entries(self, ids: Iterable[int]) -> Iterable[Entry]: ...

    def message(self, id: int) -> Message: ...

    def pages(self, start: int, stop: int) -> Sequence[Page]:
        """The pages with `start <= id < stop`, less any that were dropped."""

    def block(self, number: int) -> MemoryBlock: ...

    def summary(self, id: int) -> Summary | None: ...

    def summaries(self) -> Sequence[Summary]:
        """The newest active ones, newest first."""

    def requests(self) -> Sequence[tuple[int, int]]:
        """(id, tokens of text) for the newest messages from the user, newest first."""

    def anchors(self) -> Sequence[int]:
        """The newest system messages and messages that carry state, newest first."""


class Incoming(NamedTuple):
    """A stored message as the caller now sends it, with today's cache markers and wording."""

    message: Message
    digest: bytes


def pages_of(messages: Ranges, log: LogReader) -> Ranges:
    spans = messages.spans
    return Ranges.covering((log.entry(start).first_page, log.entry(stop - 1).page_span[1]) for start, stop in spans)


def hot_pages(spec: ViewSpec, blocks: Sequence[MemoryBlock], log: LogReader, partly: bool = False) -> Ranges:
    """The pages that a view shows word for word. With `partly`, also those that it shows some lines of."""
    layout = spec.layout
    quoted = [layout.inlined_request, *(request.message for memory in blocks for request in memory.requests)]
    shown = ((layout.kept + spec.tail).as_set() | Ranges.of(filter(None, quoted))) - Ranges.of(spec.clips)
    ids = [id for pages in (*spec.faults.values(), *(memory.outcome for memory in blocks)) for id in pages]
    for excerpt in (excerpt for memory in blocks for excerpt in memory.excerpts):
        pages = log.pages(excerpt.page, excerpt.page + 1) if excerpt.start == 0 and not partly else ()
        if partly or any(excerpt.stop == len(page.lines.texts) for page in pages):
            ids.append(excerpt.page)
    return pages_of(shown, log) | Ranges.of(ids)
