"""What a request gives the model beside its history, as hashes. It tells an agent from its side requests (P6)."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self

import msgspec

from pager.formats import digest
from pager.formats.http.base import tool_name
from pager.formats.http.codec import Json
from pager.integrations.marks import blocks, fingerprint
from pager.integrations.request import Request

_SIZE = 8
_BILLING = "x-anthropic-billing"  # this block changes with every request, and no model sees it (P4)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\s*\n\s*")
# Other fields that put text before the model, or say whom it is for.
_FIELDS = (
    *("functions", "mcp_servers", "prompt", "documents", "prediction"),
    *("response_format", "text", "output_config", "output_format", "user", "safety_identifier"),
)


class Profile(msgspec.Struct, array_like=True, frozen=True):
    opening: bytes  # the first sentence of the system text, without its digits
    sentences: tuple[bytes, ...]
    tool_names: tuple[bytes, ...]
    others: tuple[bytes, ...]  # tool definitions, and whatever else is not system text

    @classmethod
    def of(cls, request: Request) -> Self:
        fields = [{field: request.body[field]} for field in _FIELDS if request.body.get(field)]
        return cls.of_parts(request.system, request.head, request.tools, fields)

    @classmethod
    def of_parts(cls, system: Any, head: Sequence[Json], tools: Sequence[Json], fields: Sequence[Json] = ()) -> Self:
        parts = _system_blocks(system, head)
        text = "\n".join(part["text"] for part in parts if part.get("text")).strip()
        others = [*tools, *fields, *(part for part in parts if "text" not in part)]
        others += [tool for message in head for tool in message.get("tools") or ()]  # R7
        return cls(
            _hash(re.sub(r"\d+", "", _SENTENCE_END.split(text, 1)[0])),
            _sentences(text),
            tuple(sorted(_hash(tool_name(tool) or "") for tool in tools)),
            tuple(sorted(digest(other)[:_SIZE] for other in others)),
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


def signature(request: Request) -> bytes:
    """One hash of the system text and the tools' names. The keys of stored records hold it, so it must not change."""
    texts = [block.get("text", "") for block in _system_blocks(request.system, request.head)]
    return fingerprint(*texts, *sorted(tool_name(tool) or "" for tool in request.tools))


def _system_blocks(system: Any, head: Sequence[Json]) -> list[Json]:
    found = [*blocks(system), *(block for message in head for block in blocks(message.get("content")))]
    return [block for block in found if not block.get("text", "").startswith(_BILLING)]


@lru_cache(32)
def _sentences(text: str) -> tuple[bytes, ...]:
    return tuple(_hash(sentence) for sentence in _SENTENCE_END.split(text) if sentence)


def _hash(text: str) -> bytes:
    return fingerprint(text)[:_SIZE]
