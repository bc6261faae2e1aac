"""What a request gives the model beside its history, as hashes. It tells an agent from its side requests (P6)."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import msgspec

from pager.formats import digest
from pager.formats.http.base import tool_name
from pager.formats.http.codec import Json, hashed

_SIZE = 8
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\s*\n\s*")


class Profile(msgspec.Struct, array_like=True, frozen=True):
    opening: bytes  # the first sentence of the system text, without its digits
    sentences: tuple[bytes, ...]
    tool_names: tuple[bytes, ...]
    others: tuple[bytes, ...]  # tool definitions, and whatever else is not system text

    @classmethod
    def of(cls, texts: Sequence[str], others: Sequence[Json], tools: Sequence[Json]) -> Self:
        text = "\n".join(filter(None, texts)).strip()
        return cls(
            opening=_hash(re.sub(r"\d+", "", _SENTENCE_END.split(text, 1)[0])),
            sentences=_sentences(text),
            tool_names=tuple(sorted(_hash(tool_name(tool) or "") for tool in tools)),
            others=tuple(sorted(digest(other)[:_SIZE] for other in (*tools, *others))),
        )

    def lost_in(self, later: "Profile") -> int:
        """How many of its parts the later one lacks."""
        return len({*self.sentences, *self.others}.difference(later.sentences, later.others))

    def resembles(self, later: "Profile") -> bool:
        """Whether both seem to be one agent's, which may have changed a date, a mode or some of its tools."""
        if (self.tool_names or later.tool_names) and set(self.tool_names).isdisjoint(later.tool_names):
            return False
        kept = set(self.sentences).intersection(later.sentences)
        return self.opening == later.opening or 2 * len(kept) > len(set(self.sentences))


@lru_cache(32)
def _sentences(text: str) -> tuple[bytes, ...]:
    return tuple(_hash(sentence) for sentence in _SENTENCE_END.split(text) if sentence)


def _hash(text: str) -> bytes:
    return hashed(text)[:_SIZE]
