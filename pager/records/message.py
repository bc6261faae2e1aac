"""The log's two kinds of record: an entry for each message, and the pages that its text is split into."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from pager.formats.base import Role
from pager.quoting import one_line
from pager.records.lines import Lines, Names, base_key
from pager.threads import lazy

KINDS = (
    *("call", "result", "assistant", "user", "system", "thinking", "media", "recall"),
    *("harness", "output"),  # what others have put into a message with the user's role
    "turn-scoped",  # a system message that holds for one turn
    "compaction",  # the provider's summary
    "document",  # the text of the file before it
)
# Thinking is sealed, a recall tool's answer is itself a quotation, and the last two hold only in their place.
UNQUOTED = ("thinking", "media", "recall", "turn-scoped", "compaction")

_SHORT_CALL = 80  # tokens
_LINE_NUMBER_TOKENS = 3


class Call(Struct, frozen=True, array_like=True):
    """A tool call, as much of it as labels and stubs need."""

    id: str
    tool: str
    target: str = ""  # the file, command or query
    file: str = ""
    writes: bool = False
    argument: str = ""  # on a page that holds one argument of several lines

    @property
    def replaced(self) -> bool:
        """Whether that argument is the text that an edit took out."""
        return self.writes and self.argument.rpartition(".")[2].startswith("old")


class Entry(Struct, frozen=True, array_like=True):
    """What is known of a stored message without reading it."""

    id: int
    format: str
    role: Role
    digest: bytes
    tokens: int
    tokens_before: int  # in all the entries stored earlier
    first_page: int
    page_count: int
    time: float
    calls: tuple[Call, ...] = ()
    results: tuple[str, ...] = ()  # ids of the calls that it answers
    failed: tuple[str, ...] = ()
    request: bool = False  # holds the user's own words, not only what an agent injected
    stateful: bool = False
    continues: bool = False
    reasoning: bool = False  # holds nothing but thinking
    erased: tuple[bytes, ...] = ()  # fingerprints of what a drop took from it, to refuse that if it is sent again
    version: int = 1  # of the rules that read it and split it
    sent_at: float | None = None  # `time` is when it was stored
    announced: bool = False  # the history gave that date, which then holds for the messages after it

    @property
    def page_span(self) -> tuple[int, int]:
        return self.first_page, self.first_page + self.page_count


@dataclass(frozen=True, eq=False)
class Page:
    id: int
    message: int
    source: int  # the first page of the text that this one is a piece of
    kind: str  # one of KINDS
    text: str
    tokens: int
    call: Call | None = None  # the call that this is, or is the result of
    failed: bool = False
    ends: bool = True  # the last piece of its text
    speaker: str = ""  # in a group chat

    @lazy
    def derived(self) -> dict[Hashable, Any]:
        """What paging has worked out from this page (see derived.py)."""
        return {}

    @lazy
    def lines(self) -> Lines:
        return Lines.of(self.text)

    @lazy
    def names(self) -> Names:
        return Names.of(self.text)

    @lazy
    def density(self) -> float:
        """Tokens a character, once a tool's line numbers are gone."""
        numbered = sum(1 for number in self.lines.numbers if number is not None)
        tokens = max(self.tokens - _LINE_NUMBER_TOKENS * numbered, self.tokens / 2)
        return tokens / max(1, sum(map(len, self.lines.texts)))

    @lazy
    def editable(self) -> bool:
        """Whether this is a file's content, which an edit may quote in one piece."""
        return bool(self.call and self.call.file and (self.call.writes or self.kind == "result"))

    @lazy
    def row(self) -> tuple[int, ...]:
        """The page in numbers, for `Reuse`."""
        call = self.call or Call("", "")
        arguments = self.kind == "call" and not call.argument
        flags = (
            call.writes,
            self.failed,
            any(self.lines.numbers),
            self.editable,
            bool(call.argument),
            call.replaced,
            arguments and call.target == call.file != "" and self.tokens < _SHORT_CALL,
        )
        return (
            self.id,
            self.source,
            self.tokens,
            KINDS.index(self.kind),
            base_key(call.file) if call.file else 0,
            *flags,
        )

    def precompute(self) -> None:
        """Work out now what an eviction would otherwise have to."""
        if self.quotable:
            _ = self.row, self.names

    @lazy
    def quotable(self) -> bool:
        return self.kind not in UNQUOTED and not self.text.isspace() and bool(self.text)

    @property
    def label(self) -> str:
        if self.kind == "document":
            return "text of a PDF"
        if not self.call:
            return f"{self.kind} {self.speaker}".rstrip()
        call = self.call
        if self.kind == "call":  # its text shows its target, unless that is in another argument
            argument = f"{call.argument} (since replaced)" if call.replaced else call.argument
            return " ".join(filter(None, [call.tool, "call", argument and shortened(call.file, 44), argument]))
        return " ".join(filter(None, [call.tool, shortened(call.target), "(failed)" if self.failed else ""]))


def shortened(target: str, width: int = 60) -> str:
    """A path loses its first folders, anything else its end."""
    if len(target) <= width:
        return target
    if " " not in target and "/" in target[-width:-1]:
        return "…/" + target[-width:].partition("/")[2]
    return target[: width - 1] + "…"


def call_key(call_id: str) -> str:
    """A call's id as records hold it: short, and fit to be encoded."""
    return one_line(call_id, 256)
