"""A page's lines as the working set sees them: without line numbers, and with keys that reveal repeats."""

import re
from dataclasses import dataclass

_NUMBERED = re.compile(r" *(\d+)[→\t]")


@dataclass(frozen=True, slots=True)
class Lines:
    texts: list[str]  # each with its line end, if it has one
    numbers: list[int]  # in the file, where a tool gave them; else 0
    keys: list[int]  # equal for lines that differ only in indentation or a diff's sign

    @classmethod
    def of(cls, text: str) -> "Lines":
        *ended, last = text.split("\n")
        texts = [f"{line}\n" for line in ended] + [last] * bool(last)
        numbers = [0] * len(texts)
        found = [_NUMBERED.match(line) for line in texts]
        counted = [int(match[1][:9]) for match in found if match]
        # Only a run of rising numbers is a tool's numbering. Anything else is data, such as a table's first column.
        if len(counted) > 1 and counted == list(range(counted[0], counted[0] + len(counted))):
            numbers = [int(match[1][:9]) if match else 0 for match in found]
            texts = [line[match.end() :] if match else line for line, match in zip(texts, found, strict=True)]
        return cls(texts, numbers, [hash(line.lstrip("+- \t").rstrip()) for line in texts])
