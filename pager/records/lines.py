"""A page's lines and names as the working set sees them, with keys that reveal repeats.

Keys are Python's string hashes. They differ between processes, so they are compared, but never stored or ordered.
"""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SIGNIFICANT = 24  # characters; shorter lines repeat by chance

_NUMBERED = re.compile(r" *(\d{1,9})[→\t]")
_PREFIX = re.compile(r"[\w./-]*?\d+[:-]|[a-z_]+(?:\.\w+)*: ")  # grep's place, or an argument's name
_WORD = re.compile(r"[\w./~-]{8,}", re.ASCII)
_CODE_LIKE = re.compile(r"[A-Za-z]\w*[_/\d]|[_/\d][A-Za-z]|[a-z][A-Z]|\w\.[A-Za-z]")
_LONGEST_NAME = 200


@dataclass(frozen=True, slots=True)
class Lines:
    texts: list[str]  # each with its line end, if it has one, and without a tool's line number
    numbers: list[int]  # in the file, where a tool gave them; else 0
    keys: list[int]  # equal for lines that differ only in indentation or a diff's sign; 0 unless the line is telling
    context_keys: list[int]  # equal only for lines with the same spacing after the same line; 0 unless telling
    table: NDArray[np.int64]  # a row (key, length) for each telling line
    context_table: NDArray[np.int64]  # and (place, length)

    @classmethod
    def of(cls, text: str) -> "Lines":
        *ended, last = text.split("\n")
        texts = [f"{line}\n" for line in ended] + [last] * bool(last)
        numbers = [0] * len(texts)
        found = [_NUMBERED.match(line) for line in texts]
        counted = [int(match[1]) for match in found if match]
        # Only a run of rising numbers is a tool's numbering. Anything else is data, such as a table's first column.
        if len(counted) > 1 and counted == list(range(counted[0], counted[0] + len(counted))):
            numbers = [int(match[1]) if match else 0 for match in found]
            texts = [line[match.end() :] if match else line for line, match in zip(texts, found, strict=True)]
        cores = [core(line) if len(line) >= SIGNIFICANT else "" for line in texts]
        keys = [hash(core) if len(core) >= SIGNIFICANT else 0 for core in cores]
        context_keys, before = [], ""
        for line, key in zip(map(str.rstrip, texts), keys, strict=True):
            context_keys.append(key and hash((before, line)))
            before = line or before
        rows = [(key, len(core), place) for key, core, place in zip(keys, cores, context_keys, strict=True) if key]
        table = np.array(rows, np.int64).reshape(-1, 3)
        return cls(texts, numbers, keys, context_keys, table[:, :2], table[:, :0:-1])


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
        words = dict.fromkeys(word.rstrip("./-").lstrip("-") for word in _WORD.findall(text))
        texts = [word for word in words if 8 <= len(word) <= _LONGEST_NAME and _CODE_LIKE.search(word)]
        rows = [(hash(name), len(name), base_key(name), name.count("/")) for name in texts]
        return cls(texts, np.array(rows, np.int64).reshape(-1, 4))


def base_key(path: str) -> int:
    return hash(path.rpartition("/")[2])
