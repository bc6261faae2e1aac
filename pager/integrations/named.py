"""Finding the session of a request that has a name.

A name vouches for its client, so a history under it may diverge, or start afresh from a summary (P5-P10).
"""

from msgspec.structs import replace

from pager.integrations.fingerprints import BLANKED, MODEL, RESULT, SIZE, USER, contains, dialogue
from pager.integrations.records import Match, Record, Row, Search, scan
from pager.integrations.request import Request
from pager.records.conventions import is_summary
from pager.records.groups import REACH
from pager_backends import Reader


class NamedSearch(Search):
    def __init__(self, scope: bytes, request: Request) -> None:
        super().__init__(scope, request, dialogue(request.fingerprints))
        self._request = request

    def find(self, reader: Reader) -> Match:
        if row := self._exact(reader):
            return self._continuing(*row)
        answered = contains(self._history, MODEL)
        # A request for a title may well start with the same words as the conversation.
        if rows := [row for row in scan(reader, self.bucket) if answered or self._has_same_signature(row[1])]:
            key, record = max(rows, key=lambda row: self._rank(row[1]))
            if record.profile_changed or record.resembles(self._profile):
                return self._continuing(key, record)
            return self._forking(record, profile_changed=True)  # a side request, or an agent with a new system prompt
        # No conversation opens as this one does, so the agent may have compacted its history.
        if rows := [row for row in scan(reader, self._scope) if self._is_same_agent(row[1])]:
            key, record = max(rows, key=lambda row: (row[1].generation, len(row[1].history)))
            if answered and record.history[-SIZE:] in self._history:  # it lost its head but kept its end
                return self._continuing(key, record)
            if self._holds_a_summary():  # in a fork, the originals could be searched but would not fault in
                return self._continuing(key, record)
            return self._forking(record, profile_changed=False)
        return Match(self._new)

    def _holds_a_summary(self) -> bool:
        parse = self._request.wire.format.parse
        return any(is_summary(parse(message)) for message in self._request.history[len(self._request.head) :][:REACH])

    def held_whole(self, reader: Reader) -> list[Row]:
        """The records that the request holds all of, longest first."""
        rows = [row for row in scan(reader, self.bucket) if self._has_same_signature(row[1]) and self._is_held(row[1])]
        return sorted(rows, key=lambda row: -len(row[1].history))

    def _has_same_signature(self, record: Record) -> bool:
        return record.signature == self._new.signature

    def _is_same_agent(self, record: Record) -> bool:
        alike = self._has_same_signature(record) or (record.profile is not None and record.resembles(self._profile))
        return alike and contains(record.fingerprints(), MODEL)

    def _held(self, record: Record) -> int:
        """How many of its fingerprints the request holds, in order, allowing for added messages and blanked results."""
        stored, held = list(record.fingerprints()), 0
        for item in self._history:
            if held < len(stored) and (item == stored[held] or (item[0], stored[held][0]) == (BLANKED, RESULT)):
                held += 1
            elif item[0] != USER:
                break
        return held

    def _is_held(self, record: Record) -> bool:
        return self._held(record) * SIZE == len(record.history)

    def _rank(self, record: Record) -> tuple[int, ...]:
        alike, same = record.resembles(self._profile), self._has_same_signature(record)
        return alike, alike or record.profile_changed, self._held(record), self._is_held(record), same

    def _continuing(self, key: bytes, record: Record) -> Match:
        repeated = self._has_same_signature(record) and record.history == self._new.history
        changed = record.profile_changed if repeated else not record.resembles(self._profile)
        return Match(replace(self._new, generation=record.generation, profile_changed=changed), (key, record))

    def _forking(self, parent: Record, profile_changed: bool) -> Match:
        record = replace(self._new, generation=parent.generation + 1, profile_changed=profile_changed)
        return Match(record, parent=parent.session)
