"""Every text of a page map, with each line held once: pages, messages and memory blocks quote one another."""

import re
from collections.abc import Iterable

_PIECE = re.compile(r"[^\n]*?(?:\n|\. )|[^\n]+")
_WORTH_A_RUN = 16  # characters; a shorter piece costs less to repeat than to point at


class Texts:
    """A text is a flat list of runs in `pieces`: start, stop, start, stop, ..."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self._first: dict[str, int] = {}

    def add(self, text: str) -> list[int]:
        found: list[int] = []
        for piece in _PIECE.findall(text):
            index = found[-1] + 1 if found else len(self.pieces)
            if self.pieces[index : index + 1] != [piece]:
                index = self._first.get(piece, len(self.pieces))
            if index == len(self.pieces):
                self.pieces.append(piece)
                if len(piece) >= _WORTH_A_RUN:
                    self._first[piece] = index
            found.append(index)
        return runs(found)


def runs(numbers: Iterable[int]) -> list[int]:
    flat: list[int] = []
    for number in numbers:
        if flat and flat[-1] == number:
            flat[-1] += 1
        else:
            flat += (number, number + 1)
    return flat
