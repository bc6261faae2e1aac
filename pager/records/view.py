"""The page table: plain values that say what a view shows. A view is a function of them and the log (G1)."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from pager.formats import Message
from pager.notices import Notices
from pager.ranges import START, IdSequence, Ranges
from pager.records.message import Entry, Page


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


class Clip(Struct, frozen=True, array_like=True):
    """Each text in a message is cut to this many characters: head, marker and tail."""

    characters: int
    keeps_media: bool = True
    newest_images: int | None = None  # how many of its images it keeps, if not all


UNCUT = Clip(2**31)  # cuts nothing, but marks a message as not shown whole


class Piece(Struct, frozen=True, array_like=True):
    """Some text of a memory block, stored as it was written."""

    text: str
    cites: Ranges = Ranges()  # the pages that it was made from; it goes when one of them is dropped
    hot: Ranges = Ranges()  # the pages that it shows whole
    excerpted: Ranges = Ranges()  # the pages that a policy chose, whole or not
    remainder: str = ""  # what stands in its place once it has gone
    quotes: bool = False  # the text of the hot pages follows it, which spares storing that twice
    summary: int | None = None  # the id of the summary that it shows
    carried: Ranges = Ranges()  # pages of the messages that the next eviction must read to say this again
    image: int | None = None  # the page of an image that follows the block's text


class Section(Struct, frozen=True, array_like=True):
    name: str
    title: str  # not shown without pieces
    pieces: tuple[Piece, ...]


class MemoryBlock(Struct, frozen=True):
    """What a view says of its cold messages, or the pages that a fault adds to a message."""

    number: int
    cold: Ranges = Ranges()  # the messages that this block and those before it stand for
    heading: str = ""  # HOW_TO_READ in it stands for advice that depends on the tools on offer
    sections: tuple[Section, ...] | None = None  # None only in a row of version 1, which the log converts

    @property
    def pieces(self) -> Iterator[Piece]:
        return (piece for section in self.sections or () for piece in section.pieces)

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections or () if section.name == name and section.pieces), None)

    def edited(self, edit: Callable[[Section, Piece], Piece | None]) -> "MemoryBlock":
        """With each piece replaced by what `edit` gives, or left out for None."""
        sections = (
            replace(section, pieces=tuple(filter(None, (edit(section, piece) for piece in section.pieces))))
            for section in self.sections or ()
        )
        return replace(self, sections=tuple(sections))


HOW_TO_READ = "{how to read}"
ELSEWHERE_SECTION = "other conversations"  # in a fault's block
EVERY_PAGE = Ranges(((0, 2**40),))  # cited by text whose sources are not known, which goes with any drop


class Layout(Struct, frozen=True, rename={"blocks": "memories", "inlined_request": "folded"}):
    """What an eviction decides. It stands until the next one."""

    kept: IdSequence = IdSequence()  # messages before the tail that stay: the task, and what carries state
    task: int | None = None  # the message that holds the memory block
    blocks: tuple[int, ...] = ()  # an edit of the context file adds a second
    inlined_request: int | None = None  # the open request, if it follows the memory block and is not in the tail
    last_cold: int = START  # the tail is whatever follows this message; it may itself be among the kept
    omitted: Ranges = Ranges()  # left out of the tail on request
    request_after: int | None = None  # how many of the blocks stand before the inlined request; by default all
    compaction: int | None = None  # the message whose compaction opens the view, apart from the rest of it

    def __post_init__(self) -> None:
        for name in ("task", "inlined_request"):  # version 1 stored 0 for none
            force_setattr(self, name, getattr(self, name) or None)

    @property
    def shown(self) -> IdSequence:
        """The messages that stand before the tail."""
        return self.kept + IdSequence.of(filter(None, [self.inlined_request]))


class ViewSpec(Struct, frozen=True, rename={"thinking_stripped": "unsigned", "read_tool": "reader"}):
    """Everything needed to build one view again."""

    format: str
    layout: Layout = Layout()
    tail: IdSequence = IdSequence()
    gaps: Ranges = Ranges()  # messages of the tail that follow one which is left out
    clips: dict[int, Clip] = {}
    faults: dict[int, tuple[int, ...]] = {}  # message -> the pages that joined it
    fault_blocks: dict[int, int] = {}  # message -> the block that quotes those pages
    remarks: dict[int, str] = {}  # message -> a notice that joined it
    thinking_stripped: Ranges = Ranges()  # messages whose thinking an edit has invalidated (A15)
    variants: dict[int, bytes] = {}  # messages that the caller has reworded -> the digest of that wording
    read_tool: str = ""  # the name under which context_read is on offer
    preamble: tuple[bytes, ...] = ()  # keys of the system text, the tools and the leading system messages
    budget: int | None = None  # this and `factor` are set only in the record of a turn, for the page map
    factor: float = 1.0
    version: int = 1  # of the rules that repair its messages
    notices: bytes = b""  # the key of its notices; version 1 stored none
    compacted: bool = False  # the caller's summary stands for cold messages, which may fault in

    def with_remark(self, message: int, text: str) -> "ViewSpec":
        others = (remark for remark in self.remarks.get(message, "").split(". ") if remark and remark not in text)
        return replace(self, remarks=self.remarks | {message: ". ".join([*others, text])})

    def with_faults_of(self, messages: Container[int]) -> "ViewSpec":
        faults = {id: pages for id, pages in self.faults.items() if id in messages}
        return replace(self, faults=faults, fault_blocks={id: n for id, n in self.fault_blocks.items() if id in faults})


class Incoming(NamedTuple):
    """A message as the caller sends it, with today's cache markers and wording."""

    message: Message
    digest: bytes


class LogReader(Protocol):
    """The log, as paging reads it."""

    def entry(self, id: int) -> Entry: ...

    def entries(self, ids: Iterable[int]) -> Iterable[Entry]: ...

    def message(self, id: int) -> Message: ...

    def pages(self, start: int, stop: int) -> Sequence[Page]:
        """The pages with `start <= id < stop`, less any that were dropped."""

    def block(self, number: int) -> MemoryBlock: ...

    def notices(self, key: bytes) -> Notices: ...

    def summary(self, id: int) -> Summary | None: ...

    def summaries(self) -> Sequence[Summary]:
        """The newest active ones, newest first."""

    def requests(self) -> Sequence[tuple[int, int]]:
        """(id, tokens of text) for the newest messages from the user, newest first."""

    def anchors(self) -> Sequence[int]:
        """The newest system messages and messages that carry state, newest first."""

    def rules(self) -> Sequence[int]:
        """The newest messages in which the user seems to set a standing rule, newest first."""

    def corrections(self) -> Sequence[int]:
        """The same for those that seem to take something back."""


def pages_of(messages: Ranges, log: LogReader) -> Ranges:
    ends = ((log.entry(start), log.entry(stop - 1)) for start, stop in messages.spans)
    return Ranges.covering((first.first_page, last.page_span[1]) for first, last in ends)


def pages_in(ids: Ranges, log: LogReader) -> list[Page]:
    return [page for span in ids.spans for page in log.pages(*span)]


def blocks_of(spec: ViewSpec, log: LogReader) -> tuple[MemoryBlock, ...]:
    return tuple(map(log.block, spec.layout.blocks))


def placed_pages(spec: ViewSpec, blocks: Sequence[MemoryBlock], log: LogReader, partly: bool = False) -> Ranges:
    """The pages that paging has left whole in a view, and with `partly` those that it has chosen some lines of.

    This needs no rendering. The caller or a repair may yet take text out, so only `hot_pages` says what is shown.
    """
    whole = (spec.layout.shown + spec.tail).as_set() - Ranges.of(spec.clips)
    pieces = [piece for block in blocks for piece in block.pieces]
    quoted = [piece.hot for piece in pieces] + ([piece.excerpted for piece in pieces] if partly else [])
    faulted = Ranges.of(id for pages in spec.faults.values() for id in pages)
    return Ranges.covering(span for pages in (pages_of(whole, log), faulted, *quoted) for span in pages.spans)
