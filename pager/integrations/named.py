"""Finding the session of a request that has a name.

A name vouches for its client, so a history under it may diverge, or start afresh from a summary (P5-P10).
"""

from msgspec.structs import replace

from pager.integrations import marks, records
from pager.integrations.profile import Profile, signature
from pager.integrations.records import Match, Record, Row
from pager.integrations.request import Request
from pager_backends import Reader


class NamedSearch:
    def __init__(self, scope: bytes, request: Request) -> None:
        self._scope, self._outline = scope, marks.spoken(request.outline)
        self._profile, self._signature = Profile.of(request), signature(request)
        self._new = Record("", self._signature, b"".join(self._outline), None, 0, self._profile)
        self.shelf = records.shelf(scope, self._outline)

    def key(self, record: Record) -> bytes:
        return self._key(record.outline)

    def _key(self, outline: bytes) -> bytes:
        return self.shelf + marks.fingerprint(self._signature, outline)

    def find(self, reader: Reader) -> Match:
        for outline in (self._outline, marks.before_last_reply(self._outline)):
            if outline and (record := records.get(reader, key := self._key(b"".join(outline)))):
                return self._continuing((key, record))
        answered = marks.has_reply(self._outline)
        # A request for a title may well start with the same words as the conversation.
        rivals = [row for row in records.scan(reader, self.shelf) if answered or self._is_same(row[1])]
        if best := max(rivals, key=self._rank, default=None):
            _, record = best
            if record.restless or record.resembles(self._profile):
                return self._continuing(best)
            return self._forking(record, restless=True)  # a side request, or an agent with a new system prompt
        kin = [row for row in records.scan(reader, self._scope) if self._is_kin(row[1])]
        if not kin:
            return Match(self._new)
        _, record = latest = max(kin, key=lambda row: (row[1].generation, len(row[1].outline)))
        if answered and record.outline[-marks.SIZE :] in self._outline:  # it lost its head but kept its end
            return self._continuing(latest)
        return self._forking(record, restless=False)

    def held_whole(self, reader: Reader) -> list[Row]:
        """The records that the request holds all of, longest first."""
        rows = [row for row in records.scan(reader, self.shelf) if self._is_same(row[1]) and self._is_whole(row[1])]
        return sorted(rows, key=lambda row: -len(row[1].outline))

    def _is_same(self, record: Record) -> bool:
        return record.signature == self._signature

    def _is_kin(self, record: Record) -> bool:
        alike = self._is_same(record) or (record.profile is not None and record.resembles(self._profile))
        return alike and marks.has_reply(record.marks())

    def _held(self, record: Record) -> int:
        return marks.follow(list(record.marks()), self._outline)

    def _is_whole(self, record: Record) -> bool:
        return self._held(record) * marks.SIZE == len(record.outline)

    def _rank(self, row: Row) -> tuple[int, ...]:
        _, record = row
        alike = record.resembles(self._profile)
        return alike, alike or record.restless, self._held(record), self._is_whole(record), self._is_same(record)

    def _continuing(self, row: Row) -> Match:
        _, record = row
        repeated = self._is_same(record) and record.outline == self._new.outline
        restless = record.restless if repeated else not record.resembles(self._profile)
        return Match(replace(self._new, generation=record.generation, restless=restless), row)

    def _forking(self, parent: Record, restless: bool) -> Match:
        return Match(replace(self._new, generation=parent.generation + 1, restless=restless), parent=parent.session)
