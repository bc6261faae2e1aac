"""Cutting a message into pages."""

import json
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from pager.formats import Parsed, Part
from pager.formats.base import FREE_TEXT, Role, arguments_object
from pager.quoting import cited_pages, one_line
from pager.ranges import Ranges
from pager.records.conventions import RECALL_TOOLS, describe_call, has_failed, is_request
from pager.records.message import Call, Entry, Page, call_key
from pager.records.voices import voices

PAGE_TOKENS = 200
_BYTES_A_TOKEN = 3.6  # in the text of a document, which its message's count does not include
_LONGEST_NAME = 64  # characters

# For the parts that are not all of the kind that their role says: each kind, by where in the text it starts.
Kinds = Callable[[Parsed], Mapping[Part, Mapping[int, str]]]


def split(parsed: Parsed, entry: Entry, calls: Mapping[str, Call], recalls: frozenset[str], kinds: Kinds) -> list[Page]:
    """Cut a message into pages, at line ends where it has them. Every message gets a page."""
    texts = [(part, argument, text) for part in parsed.parts for argument, text in texts_of(part)]
    texts = [found for found in texts if found[2]] or texts[:1] or [(Part("text"), "", "")]
    # Sizes are shared out by length, which spares counting twice. The bounds discount media and hidden reasoning.
    own = [text for part, _, text in texts if part.kind != "document"]
    shared = min(max(entry.tokens / (sum(map(len, own)) or 1), 0.1), 0.6 if all(map(str.isascii, own)) else 3)
    pages: list[Page] = []
    own_kinds = kinds(parsed)
    speaker = one_line(parsed.speaker, _LONGEST_NAME)
    for part, argument, text in texts:
        density = len(text.encode(errors="replace")) / len(text) / _BYTES_A_TOKEN if part.kind == "document" else shared
        width, call = int(PAGE_TOKENS / density), calls.get(call_key(part.call)) if part.call else None
        if call and argument:
            call = replace(call, argument=one_line(argument, 40))
        starts = own_kinds.get(part) or {0: _kind(part, parsed.role, recalls)}
        spans = pairwise([*starts, len(text)])
        pieces = [(starts[start], piece) for start, stop in spans for piece in _pieces(text[start:stop], width)]
        source, failed = entry.first_page + len(pages), has_failed(part)
        for id, (kind, piece) in enumerate(pieces, source):
            size = max(1, round(len(piece) * density))
            ends, name = id == source + len(pieces) - 1, speaker if kind in ("user", "assistant") else ""
            pages.append(Page(id, entry.id, source, kind, piece, size, call, failed, ends, name))
    return pages


def texts_of(part: Part) -> Iterator[tuple[str, str]]:
    """A part as a reader wants it, as (argument, text). Arguments are unescaped, so that code keeps its spacing."""
    if part.kind != "call":
        yield "", f"[{part.kind}]" if part.kind in ("image", "file") else part.text
    elif (arguments := arguments_object(part.text)).get(FREE_TEXT) is part.text:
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


def _kind(part: Part, role: Role, recalls: frozenset[str]) -> str:
    if part.kind in ("image", "file"):
        return "media"
    if part.call in recalls:
        return "recall"
    if part.kind in ("call", "thinking", "document"):
        return part.kind
    if part.call or (role == "tool" and part.kind == "opaque"):
        return "result"
    return "user" if role == "tool" else role


def _special_kinds(parsed: Parsed) -> dict[Part, dict[int, str]]:
    if parsed.turn_scoped:
        return {part: {0: "turn-scoped"} for part in parsed.parts}
    summaries = {
        part: {0: "compaction"} for part in parsed.parts if part.tool == "compaction" and part.kind == "opaque"
    }
    return summaries | (_authors(parsed) if parsed.role in ("user", "tool") else {})


def _authors(parsed: Parsed) -> dict[Part, dict[int, str]]:
    """Who wrote which stretch of each text. The tags and the space around a voice go with a neighbouring one."""
    parts = [part for part in parsed.parts if part.kind == "text" and not part.call]
    heard = voices(part.text for part in parts)[::-1]
    authors: dict[Part, dict[int, str]] = {}
    for part in parts:
        starts, position, last = authors.setdefault(part, {}), 0, None
        while heard and (start := part.text.find(heard[-1].text, position)) >= 0:
            author, text = heard.pop()
            if author != last:
                starts[start if last else 0] = author
            position, last = start + len(text), author
    return authors


def _pieces(text: str, width: int) -> Iterator[str]:
    start = 0
    while len(text) - start > width * 5 // 4:
        near, stop = start + width // 3, start + width
        ends = (text.rfind(mark, near, stop) + len(mark) for mark in ("\n", ". ", "。", " "))
        stop = next((end for end in ends if end > near), stop)
        yield text[start:stop]
        start = stop
    yield text[start:]


def describe(
    parsed: Parsed, blank: Entry, answered: Mapping[str, Call], kinds: Kinds = _special_kinds
) -> tuple[Entry, list[Page], Ranges | None]:
    """Fill in a new message's entry, given the calls that it answers.

    Also returns its pages, and the pages that it quotes if it holds the answer of a recall tool.
    """
    own = tuple(map(describe_call, parsed.calls))
    calls = {**answered, **{call.id: call for call in own}}
    answers = {id for id in parsed.results if (call := calls.get(call_key(id))) and call.tool.endswith(RECALL_TOOLS)}
    recalls = answers.union(call.call for call in parsed.calls if call.tool.endswith(RECALL_TOOLS))
    pages = split(parsed, blank, calls, frozenset(recalls), kinds)
    entry = replace(
        blank,
        page_count=len(pages),
        calls=own,
        results=tuple(map(call_key, parsed.results)),
        failed=tuple(dict.fromkeys(call_key(part.call) for part in parsed.parts if has_failed(part))),
        request=is_request(parsed),
        stateful=parsed.stateful or bool(parsed.loads or parsed.running),
        continues=parsed.continues,
        reasoning=all(part.kind == "thinking" for part in parsed.parts),
    )
    quotations = "\n".join(part.text for part in parsed.parts if part.call in answers)
    return entry, pages, Ranges.covering(cited_pages(quotations)) if answers else None
