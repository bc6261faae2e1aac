"""The log's two kinds of record: an entry for each message, and the pages that its text is split into."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from pager.formats import Parsed, Part
from pager.formats.base import Role, arguments_object
from pager.paging.lazy import lazy
from pager.paging.lines import Lines, Names, base_key
from pager.paging.quoting import one_line
from pager_retrieval import keywords

PAGE_TOKENS = 200
KINDS = ("call", "result", "assistant", "user", "system", "thinking", "media", "recall")

_SHORT_CALL = 80  # tokens
_FILE_KEYS = ("file_path", "path", "filePath", "filename", "file", "notebook_path", "target_file")
_TARGET_KEYS = ("command", "cmd", "pattern", "query", "url", "description")
_WRITE_KEYS = frozenset({"new_string", "new_str", "newText", "newString", "content", "file_text", "edits"})
_PATCHED_FILE = re.compile(r"\*\*\* (?:Update|Add|Delete) File: ([^\s\\]+)")
_FILE_NAME = re.compile(r"(?<![\w./-])[\w.-]*/[\w./-]*\w\.[a-z]{1,5}\b(?![\w/])")
_SCRIPTED_COMMAND = re.compile(r"""\b(?:cmd|command)["']?\s*:\s*["'`](.{1,200}?)["'`]\s*[,}]""")
_CHANGE_DIRECTORY = re.compile(r"^cd \S+ *(?:&&|;) *")
_FAILURE = re.compile(
    r"\A\s*(?:<tool_use_error>|error\b|fatal:|Traceback \()|\b(?:exit|exited with) (?:code|status):? [1-9]", re.I
)
_INJECTED = re.compile(
    r"\s*(?:<(system[-_]reminder|environment_context|user_instructions|local-command-\w+|turn_aborted"
    r"|task-notification|ide_\w+|permissions instructions)>.*?</\1>\s*"
    r"|# AGENTS\.md instructions.*|Caveat: The messages below .*|\[Request interrupted by user[^\]]*\])",
    re.DOTALL,
)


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
    anchored: bool = False
    continues: bool = False
    reasoning: bool = False  # holds nothing but thinking
    erased: tuple[bytes, ...] = ()  # fingerprints of what a drop took from it, to refuse that if it is sent again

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

    @lazy
    def lines(self) -> Lines:
        return Lines.of(self.text)

    @lazy
    def names(self) -> Names:
        return Names.of(self.text)

    @lazy
    def editable(self) -> bool:
        """Whether this is a file's content, which an edit may quote in one piece."""
        return bool(self.call and self.call.file and (self.call.writes or self.kind == "result"))

    @lazy
    def terms(self) -> list[str]:
        """Words for a stub. A call's are mostly the names of its arguments, and its target is listed anyway."""
        return keywords(self.text[:600], 4) if self.id == self.source and self.kind != "call" else []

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

    def study(self) -> None:
        """Work out now what an eviction would otherwise have to."""
        if self.quotable:
            _ = self.row, self.names, self.terms

    @lazy
    def quotable(self) -> bool:
        """Thinking is not for quoting, and a recall tool's answer is itself a quotation."""
        return self.kind not in ("thinking", "media", "recall") and not self.text.isspace() and bool(self.text)

    @property
    def label(self) -> str:
        if not self.call:
            return self.kind
        call = self.call
        if self.kind == "call":  # its text shows its target, unless that is in another argument
            argument = f"{call.argument} (since replaced)" if call.replaced else call.argument
            return " ".join(filter(None, [call.tool, "call", argument and shortened(call.file, 44), argument]))
        return " ".join(filter(None, [call.tool, shortened(call.target), "(failed)" * self.failed]))


def shortened(target: str, width: int = 60) -> str:
    """A path loses its first folders, anything else its end."""
    if len(target) <= width:
        return target
    if " " not in target and "/" in target[-width:-1]:
        return "…/" + target[-width:].partition("/")[2]
    return target[: width - 1] + "…"


def own_words(text: str) -> str:
    """A user message without the reminders and context that agents inject (F8)."""
    position = 0
    while found := _INJECTED.match(text, position):
        position = found.end()
    end = text.find("<system-reminder>", position)
    return text[position : end if end >= 0 and text.rstrip().endswith("</system-reminder>") else None].strip()


def is_request(parsed: Parsed) -> bool:
    own = (part for part in parsed.parts if not part.call and parsed.role in ("user", "tool"))
    return any(part.kind in ("image", "file") or (part.kind == "text" and own_words(part.text)) for part in own)


def has_failed(part: Part) -> bool:
    return part.kind == "result" and (part.failed or bool(_FAILURE.search(part.text[:200])))


def describe_call(part: Part) -> Call:
    arguments = arguments_object(part.text)
    texts = {key: _command_text(value) for key, value in arguments.items()}
    file = next((texts[key] for key in _FILE_KEYS if texts.get(key)), "")
    target = next((texts[key] for key in _TARGET_KEYS if texts.get(key)), "")
    writes = bool(file and _WRITE_KEYS & arguments.keys())
    if patched := _PATCHED_FILE.search(part.text[:2_000]):
        target, file, writes = patched[1], patched[1], True
    elif file:
        target = f"{target} {file}" if texts.get("pattern") or texts.get("query") else file
    else:
        target = (target or next(filter(None, texts.values()), ""))[:2_000]
        if scripted := _SCRIPTED_COMMAND.search(target):
            target = scripted[1]
        target = _CHANGE_DIRECTORY.sub("", target.strip())
        file = next(iter(_FILE_NAME.findall(target[:300])), "")
    return Call(one_line(part.call, 256), one_line(part.tool), one_line(target), one_line(file), writes)


def _command_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return " ".join(value)
    return value if isinstance(value, str) else ""


def _texts(part: Part) -> Iterator[tuple[str, str]]:
    """A part as a reader wants it, as (argument, text). Arguments are unescaped, so that code keeps its spacing."""
    if part.kind != "call":
        yield "", f"[{part.kind}]" if part.kind in ("image", "file") else part.text
    elif (arguments := arguments_object(part.text)).get("input") is part.text:
        yield "", part.text
    else:
        fields = list(_fields(arguments))
        yield "", "\n".join(f"{name}: {text}" for name, text in fields if "\n" not in text) or "{}" * (not fields)
        yield from ((name, text) for name, text in fields if "\n" in text)


def _fields(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list) and depth < 5 and (value or not name):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _fields(item, f"{name}.{key}" if name else str(key), depth + 1)
    else:
        yield name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def split(
    parsed: Parsed, message: int, first: int, tokens: int, calls: Mapping[str, Call], recalls: frozenset[str]
) -> list[Page]:
    """Cut a message of `tokens` tokens into pages, at line ends where it has them. Every message gets a page."""
    texts = [(part, argument, text) for part in parsed.parts for argument, text in _texts(part)]
    texts = [found for found in texts if found[2]] or texts[:1] or [(Part("text"), "", "")]
    # Sizes are shared out by length, which spares counting twice. The bounds discount media and hidden reasoning.
    characters = sum(len(text) for _, _, text in texts) or 1
    density = min(max(tokens / characters, 0.1), 0.6 if all(text.isascii() for _, _, text in texts) else 3)
    pages: list[Page] = []
    for part, argument, text in texts:
        call = calls.get(one_line(part.call, 256)) if part.call else None
        if call and argument:
            call = replace(call, argument=one_line(argument, 40))
        kind, source = _kind(part, parsed.role, recalls), first + len(pages)
        pieces, failed = list(_pieces(text, int(PAGE_TOKENS / density))), has_failed(part)
        for id, piece in enumerate(pieces, source):
            size = max(1, round(len(piece) * density))
            pages.append(Page(id, message, source, kind, piece, size, call, failed, id == source + len(pieces) - 1))
    return pages


def _kind(part: Part, role: Role, recalls: frozenset[str]) -> str:
    if part.kind in ("image", "file"):
        return "media"
    if part.call in recalls:
        return "recall"
    if part.kind in ("call", "thinking"):
        return part.kind
    if part.call or (role == "tool" and part.kind == "opaque"):
        return "result"
    return "user" if role == "tool" else role


def _pieces(text: str, width: int) -> Iterator[str]:
    start = 0
    while len(text) - start > width * 5 // 4:
        near, stop = start + width // 3, start + width
        ends = (text.rfind(mark, near, stop) + len(mark) for mark in ("\n", ". ", "。", " "))
        stop = next((end for end in ends if end > near), stop)
        yield text[start:stop]
        start = stop
    yield text[start:]
