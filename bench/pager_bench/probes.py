"""Reads a user's probes: facts to look for in the prompts, each given by quotes from a conversation."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from pager.errors import MessageError
from pager.transcripts import records
from pager.transcripts.source import open_text
from pager.transcripts.transcript import Record
from pager_bench import text
from pager_bench.workloads import Conversation, Fact, Workload


class _Probe(msgspec.Struct, forbid_unknown_fields=True):
    quotes: list[str]
    until: str | None = None
    conversation: str | None = None
    kind: str | None = None
    note: str | None = None

    def __post_init__(self) -> None:
        if not self.quotes or not all(map(str.strip, self.quotes)):
            raise ValueError('"quotes" needs at least one quote, and none may be blank')
        if self.until is not None and not self.until.strip():
            raise ValueError('"until" is blank; leave it out if nothing replaces the fact')


def with_probes(workloads: Sequence[Workload], file: Path) -> list[Workload]:
    """The workloads, with each of the file's probes as a fact of the conversations that hold its quotes."""
    searched = [[_Searched(conversation) for conversation in workload.conversations] for workload in workloads]
    everywhere = [conversation for group in searched for conversation in group]
    try:
        for record in _records(file):
            try:
                _place(msgspec.convert(record.value, _Probe), everywhere)
            except (MessageError, msgspec.ValidationError) as error:
                raise record.error(str(error)) from None
    except MessageError as error:
        raise MessageError(f"{file}: {error}") from None
    return [
        replace(workload, conversations=[found.conversation for found in group])
        for workload, group in zip(workloads, searched, strict=True)
    ]


def _records(file: Path) -> list[Record]:
    with open_text(str(file)) as source:
        found = records.parse(source, lambda problem: logging.getLogger("pager").warning("%s: %s", file, problem))
    if len(found) == 1 and isinstance(found[0].value, list):
        found = Record("", None).inside("probe", found[0].value)
    if not found:
        raise MessageError("there are no probes in it")
    return found


class _Searched:
    """A conversation in which quotes are looked up."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self._texts = [text.flat(text.whole(message)) for message in conversation.messages]

    def find(self, quote: str, start: int = 0) -> int | None:
        """The index of the first message from `start` on that holds the quote."""
        quote = text.flat(quote)
        return next((index for index in range(start, len(self._texts)) if quote in self._texts[index]), None)

    def add(self, probe: _Probe) -> None:
        stated = min(index for index in map(self.find, probe.quotes) if index is not None)
        replaced = self.find(probe.until, stated + 1) if probe.until else None
        if probe.until and replaced is None:
            raise MessageError(f'no later message of {self.conversation.name} holds the "until" text {probe.until!r}')
        fact = Fact(probe.kind or "other", tuple(probe.quotes), stated, replaced)
        self.conversation = replace(self.conversation, facts=(*self.conversation.facts, fact))


def _place(probe: _Probe, conversations: list[_Searched]) -> None:
    holders = [found for found in conversations if probe.conversation in (None, found.conversation.name)]
    if not holders:
        raise MessageError(f"there is no conversation {probe.conversation!r} among {_names(conversations)}")
    for quote in probe.quotes:
        tried, holders = holders, [found for found in holders if found.find(quote) is not None]
        if not holders:
            raise MessageError(f"no message of {_names(tried)} holds the quote {quote!r}; copy it exactly")
    for found in holders:
        found.add(probe)


def _names(conversations: list[_Searched], most: int = 3) -> str:
    names = ", ".join(found.conversation.name for found in conversations[:most])
    return f"{names} and {len(conversations) - most:,} more" if len(conversations) > most else names
