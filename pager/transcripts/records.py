"""The JSON values in a text: one document, several in a row, or one on each line."""

import json
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from pager import limits
from pager.errors import MessageError
from pager.transcripts.source import UNDECODABLE
from pager.transcripts.transcript import Json, Record, ShapeError

# Besides white space: byte-order marks of joined files, the zeros that a crash leaves, and DOS's end of file.
_PADDING = " \t\n\ufeff\x00\x1a"
_GAP = re.compile(f"[{_PADDING}]*")
_MEANT_AS_JSON = re.compile(rf'[{_PADDING}]*(\{{|\[\s*([\[{{"]|\Z)|```|/[/*])')
_BANNER = re.compile(r"\AExporting session: ?\w*")  # opencode's, where its two outputs went to one file
_UNFINISHED_TOKEN = re.compile(r"t(ru?)?|f(a(ls?)?)?|n(ul?)?|-|\.|[eE][+-]?|\\?u[0-9a-fA-F]{0,4}|")


def parse(file: IO[str], warn: Callable[[str], None]) -> list[Record]:
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip(_PADDING))
    records: list[Record] = []
    for number, whole in lines:
        line = whole if records else _BANNER.sub("", whole)
        try:
            # Only the last line has no newline, and only there can half a character be part of a cut.
            records += list(_values(line.removesuffix(UNDECODABLE).rstrip(_PADDING), number))
        except json.JSONDecodeError as error:
            if not records:
                return _documents(line + file.read(), number, error)
            if not _is_cut_off(error) or next(lines, None):
                raise _damage(error, number) from None
            warn(f"line {number} is cut off and was left out")
    return records


def _documents(text: str, first: int, first_line_error: json.JSONDecodeError) -> list[Record]:
    """Values that span lines. Their first line is never JSON by itself."""
    try:
        return list(_values(text.rstrip(_PADDING), first))
    except json.JSONDecodeError as error:
        if not _MEANT_AS_JSON.match(text):
            raise ShapeError(f"line {first}: not JSON") from None
        # Lines that follow each other with no comma between are JSON Lines, of which the first is damaged.
        if re.match(r"[^\n]*\n\s*\{[^\n]*\}\s*(\{|\Z)", text) and not text.lstrip().startswith("[\n"):
            raise _damage(first_line_error, first) from None
        raise _damage(error, first) from None


def _values(text: str, line: int) -> Iterator[Record]:
    start = end = 0
    while (following := _GAP.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", start, following)
        start = following
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError:
            raise
        except RecursionError:
            raise MessageError(f"line {line}: nested deeper than the limit of {limits.NESTING} levels") from None
        except ValueError as error:
            raise MessageError(f"line {line}: {error}") from None
        if (bad := text.find(UNDECODABLE, start, end)) >= 0:
            raise _bad_encoding(line + text.count("\n", start, bad))
        yield Record(f"line {line}", value)


def _object(pairs: list[tuple[str, Any]]) -> Json:
    """JSON parsers let the last of two equal keys win, which would lose a message without a word."""
    result = dict(pairs)
    if len(result) < len(pairs):
        for key, value in pairs:
            if key in ("messages", "conversations", "role", "content") and value != result[key]:
                raise ValueError(f'an object has the key "{key}" twice')
    return result


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _is_cut_off(error: json.JSONDecodeError) -> bool:
    """Whether more text could have completed the value."""
    if not error.doc.lstrip(_PADDING).startswith(("{", "[")):
        return False
    return error.msg.startswith("Unterminated string") or bool(_UNFINISHED_TOKEN.fullmatch(error.doc, error.pos))


def _damage(error: json.JSONDecodeError, first: int) -> MessageError:
    line = first + error.lineno - 1
    if _is_cut_off(error):
        return MessageError(f"line {line}: the JSON is cut off")
    if error.doc.startswith(UNDECODABLE, error.pos):
        return _bad_encoding(line)
    before, after = error.doc[max(error.pos - 200, 0) : error.pos].rstrip(), error.doc[error.pos : error.pos + 3]
    if after.startswith(("```", "//", "/*", "#")):
        problem = "remove the Markdown fence" if after == "```" else "JSON has no comments"
    elif before.endswith(",") and after.startswith(("]", "}")):
        problem = "remove the comma before the closing bracket"
    else:
        problem = error.msg.removesuffix(" at").lower()
    return MessageError(f"line {line}, column {error.colno}: not valid JSON ({problem})")


def _bad_encoding(line: int) -> MessageError:
    return MessageError(f"line {line}: not text in UTF-8, UTF-16 or UTF-32; save the file as UTF-8")
