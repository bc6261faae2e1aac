"""Finding the session of a request that has no name.

Such a request must not reach text that its own client never sent. If it lacks anything that the chosen session was
sent, the record becomes *unvetted*, and `vetting.py` puts that text out of reach before the request is served. So a
wrong guess here costs a cache or some hidden rounds, and shows nobody another's text. The one thing taken on trust is
that a blanked result is the client's own, and that only where no other conversation could have sent the request.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from pager.integrations import marks, records
from pager.integrations.comparison import Comparison, compare
from pager.integrations.profile import Profile, signature
from pager.integrations.records import Match, Record, Row
from pager.integrations.request import Request
from pager_backends import Reader

_WORTH_KEEPING = 6  # spoken marks. Many conversations share a shorter start, and it costs little to store again.


@dataclass(frozen=True)
class _Candidate:
    row: Row
    history: Comparison
    same_profile: bool
    alike: bool  # the profiles seem to be one agent's
    lost: int  # the parts of the stored profile that the request lacks

    @property
    def record(self) -> Record:
        return self.row[1]

    @property
    def lacks_anything(self) -> bool:
        return bool(self.lost or self.history.lacks)

    @property
    def lacks_speech(self) -> bool:
        return bool(marks.spoken(self.history.lacks))

    @property
    def is_next(self) -> bool:
        """The request is its last one again, or that with one more turn."""
        return self.history.complete and self.history.ahead <= 1 and not self.lacks_anything

    def rank(self) -> tuple[int, ...]:
        ahead, sure = self.history.ahead, self.same_profile and self.is_next
        return sure, sure and not ahead, self.alike, -abs(ahead - 1), -self.lost, self.history.held

    def rivals(self, best: "_Candidate") -> bool:
        """Whether this conversation's client, rather than that of `best`, could well have blanked another result."""
        # A record keeps a blank in place of a result that was disputed.
        if not self.history.contradicts(best.history, even_by_a_blank=self.alike and bool(self.record.disputed)):
            return False
        if not best.is_next:
            return True
        if self.lost or self.history.lacks_early:
            return False
        return self.is_next or self.history.held >= best.history.held


class UnnamedSearch:
    def __init__(self, scope: bytes, request: Request, contends: bool) -> None:
        """Unless it `contends`, the request takes no session that would have to be vetted."""
        self._outline, self._contends = _without_prefill(request.outline[len(request.head) :]), contends
        self._spoken, self._profile = marks.spoken(self._outline), Profile.of(request)
        self._new = Record("", signature(request), b"".join(self._outline), None, 0, self._profile)
        self.shelf = records.shelf(marks.fingerprint(scope, "unnamed"), self._spoken)

    def key(self, record: Record) -> bytes:
        return self._key(record.outline)

    def _key(self, outline: bytes) -> bytes:
        return self.shelf + marks.fingerprint(b"".join(self._profile.sentences), *self._profile.others, outline)

    def find(self, reader: Reader) -> Match:
        has_blanks = any(mark[0] == marks.BLANKED for mark in self._spoken)
        for outline in () if has_blanks else (self._outline, marks.before_last_reply(self._outline)):
            if outline and (record := records.get(reader, key := self._key(b"".join(outline)))):
                return Match(self._successor(record, self._new.outline), (key, record))
        # A blank is trusted only once every conversation that it could be from has been seen.
        rows = records.scan(reader, self.shelf, None if has_blanks else records.CANDIDATES)
        candidates = list(map(self._candidate, rows))
        continued = sorted(filter(self._continues, candidates), key=_Candidate.rank, reverse=True)
        for best in continued:
            if (best.alike or best.record.restless) and self._may_take(best, candidates):
                record = self._successor(best.record, b"".join(best.history.merged))
                if best.lacks_anything:
                    record = replace(record, varies=True, unvetted=True)
                if disputes := b"".join(best.history.disputes):
                    record = replace(record, varies=True, disputed=record.disputed + disputes)
                keeps_rounds = not (best.lost or best.history.lacks_early or best.record.unvetted)
                return Match(record, best.row, keeps_rounds=keeps_rounds)
        # A side request gets a session of its own. So does a client that rewrites its system text, but only once.
        return Match(replace(self._new, restless=any(not candidate.alike for candidate in continued)))

    def _candidate(self, row: Row) -> _Candidate:
        _, record = row
        assert record.profile
        history = compare(record.marks(), self._outline, set(marks.split(record.disputed)))
        alike = record.resembles(self._profile)
        return _Candidate(row, history, record.profile == self._profile, alike, record.profile.lost_in(self._profile))

    def _continues(self, candidate: _Candidate) -> bool:
        """Whether the request looks like a later one of that conversation, rather than one that runs beside it."""
        history, record = candidate.history, candidate.record
        if not history.complete:
            return False
        if history.ahead:
            return not candidate.lacks_speech or history.ahead == 1 or 2 * history.held >= len(self._spoken)
        if candidate.lacks_speech:  # the last message was edited, or was a side request under the agent's own profile
            return record.continued and history.held >= _WORTH_KEEPING and (record.varies or not history.differs_early)
        return candidate.same_profile and not (history.lacks or history.differs_early)

    def _may_take(self, best: _Candidate, candidates: list[_Candidate]) -> bool:
        if best.lacks_anything and not self._contends:
            return False
        if not best.history.restores:
            return True
        if best.lacks_anything and not best.record.varies:
            return False
        return not any(other.rivals(best) for other in candidates)

    def _successor(self, record: Record, outline: bytes) -> Record:
        if (record.outline, record.profile) == (outline, self._profile):
            return record
        return replace(
            self._new,
            outline=outline,
            restless=not record.resembles(self._profile),
            continued=True,
            varies=record.varies,
            unvetted=record.unvetted,
            disputed=record.disputed,
        )


def _without_prefill(outline: list[bytes]) -> list[bytes]:
    """A history that ends in the model's voice ends in words of the client's, which the next request may lack."""
    if not outline or outline[-1][0] != marks.MODEL:
        return outline
    end = len(marks.before_last_reply(outline))
    return outline[:end] + [bytes([marks.USER]) + mark[1:] for mark in outline[end:]]
