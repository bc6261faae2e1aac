"""A page's lines and names as the working set sees them, with keys that reveal repeats.

Keys are Python's string hashes. They differ between processes, so they are compared, but never stored or ordered.
"""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SIGNIFICANT = 24  # characters; shorter lines repeat by chance
SHORTEST_NAME = 8

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_NUMBERED = re.compile(r" *(\d{1,9})[→\t]")
_PREFIX = re.compile(r"(?:[\w./-]+:|[\w./-]*?)\d+[:-]|[a-z_]+(?:\.\w+)*: ")  # grep's place, or an argument's name
_WORD = re.compile(rf"[\w./~-]{{{SHORTEST_NAME},}}", re.ASCII)
_CODE_LIKE = re.compile(r"[A-Za-z]\w*[_/\d]|[_/\d][A-Za-z]|[a-z][A-Z]|\w\.[A-Za-z]")
_LONGEST_NAME = 200


@dataclass(frozen=True, slots=True)
class Lines:
    texts: list[str]  # each with its line end, if it has one, and without a tool's line number
    numbers: list[int | None]  # in the file, where a tool gave them
    # Only significant lines have keys.
    keys: list[int | None]  # equal for lines that differ only in indentation or a diff's sign
    context_keys: list[int | None]  # equal only for lines with the same spacing after the same line
    table: NDArray[np.int64]  # a row (key, length) for each significant line
    context_table: NDArray[np.int64]  # the same, with its context key

    @classmethod
    def of(cls, text: str) -> "Lines":
        texts, numbers = _without_numbering(_LINE.findall(text))
        keys, context_keys, rows, before = list[int | None](), list[int | None](), [], ""
        for line in map(str.rstrip, texts):
            key = context_key = None
            if len(line) >= SIGNIFICANT and len(bare := core(line)) >= SIGNIFICANT:
                key, context_key = hash(bare), hash((before, line))
                rows.append((key, context_key, len(bare)))
            keys.append(key)
            context_keys.append(context_key)
            before = line or before
        table = np.array(rows, np.int64).reshape(-1, 3)
        return cls(texts, numbers, keys, context_keys, table[:, ::2], table[:, 1:])


def _without_numbering(lines: list[str]) -> tuple[list[str], list[int | None]]:
    """Only a run of rising numbers is a tool's numbering. Anything else is data, such as a table's first column."""
    found = [_NUMBERED.match(line) for line in lines]
    counted = [int(match[1]) for match in found if match]
    if len(counted) < 2 or counted != list(range(counted[0], counted[0] + len(counted))):
        return lines, [None] * len(lines)
    texts = [line[match.end() :] if match else line for line, match in zip(lines, found, strict=True)]
    return texts, [int(match[1]) if match else None for match in found]


def core(line: str) -> str:
    prefix = _PREFIX.match(line)
    return line[prefix.end() if prefix else 0 :].lstrip("+- \t").rstrip()


@dataclass(frozen=True, slots=True)
class Names:
    """The distinct paths, identifiers and hashes in a text."""

    texts: list[str]
    table: NDArray[np.int64]  # a row (key, length, key of the last path part, slashes) for each

    @classmethod
    def of(cls, text: str) -> "Names":
        words = dict.fromkeys(word.rstrip("./-").lstrip("-") for word in words_in(text))
        texts = [word for word in words if SHORTEST_NAME <= len(word) <= _LONGEST_NAME and _CODE_LIKE.search(word)]
        rows = [(hash(name), len(name), base_key(name), name.count("/")) for name in texts]
        return cls(texts, np.array(rows, np.int64).reshape(-1, 4))


def words_in(text: str) -> list[str]:
    """Whatever could hold a name."""
    return _WORD.findall(text)


def base_key(path: str) -> int:
    return hash(path.rpartition("/")[2])
