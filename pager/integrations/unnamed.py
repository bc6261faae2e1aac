"""Finding the session of a request that has no name.

Such a request must not reach text that its own client never sent. If it lacks anything that the chosen session was
sent, the record becomes *unvetted*, and `vetting.py` puts that text out of reach before the request is served. So a
wrong guess here costs a cache or some hidden rounds, and shows nobody another's text. The one thing taken on trust is
that a blanked result is the client's own, and that only where no other conversation could have sent the request.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from pager.formats.http.codec import hashed
from pager.integrations.comparison import Comparison, compare
from pager.integrations.fingerprints import BLANKED, MODEL, USER, before_last_reply, contains, dialogue, split
from pager.integrations.records import CANDIDATES, Match, Record, Search, scan
from pager.integrations.request import Request
from pager_backends import Reader

_WORTH_KEEPING = 6  # fingerprints. Many conversations share a shorter start, and it costs little to store again.


@dataclass(frozen=True)
class _Candidate:
    key: bytes
    record: Record
    history: Comparison
    same_profile: bool
    alike: bool  # the profiles seem to be one agent's
    lost: int  # the parts of the stored profile that the request lacks

    @property
    def lacks_anything(self) -> bool:
        return bool(self.lost or self.history.lacks)

    @property
    def lacks_dialogue(self) -> bool:
        return bool(dialogue(self.history.lacks))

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


class UnnamedSearch(Search):
    def __init__(self, scope: bytes, request: Request, contends: bool) -> None:
        """Unless it `contends`, the request takes no session that would have to be vetted."""
        super().__init__(hashed(scope, "unnamed"), request, _without_prefill(request.fingerprints[len(request.head) :]))
        self._contends, self._dialogue = contends, dialogue(self._history)

    def key(self, history: bytes) -> bytes:
        return self.bucket + hashed(b"".join(self._profile.sentences), *self._profile.others, history)

    def find(self, reader: Reader) -> Match:
        # A blank is trusted only once every conversation that it could be from has been seen.
        has_blanks = contains(self._history, BLANKED)
        if not has_blanks and (row := self._exact(reader)):
            return Match(self._successor(row[1], self._new.history), row)
        candidates = [self._candidate(*row) for row in scan(reader, self.bucket, None if has_blanks else CANDIDATES)]
        continued = sorted(filter(self._continues, candidates), key=_Candidate.rank, reverse=True)
        for best in continued:
            if (best.alike or best.record.profile_changed) and self._may_take(best, candidates):
                record = self._successor(best.record, b"".join(best.history.merged))
                if best.lacks_anything:
                    record = replace(record, edits_history=True, unvetted=True)
                if disputes := b"".join(best.history.disputes):
                    record = replace(record, edits_history=True, disputed=record.disputed + disputes)
                keeps_rounds = not (best.lost or best.history.lacks_early or best.record.unvetted)
                return Match(record, (best.key, best.record), keeps_rounds=keeps_rounds)
        # A side request gets a session of its own. So does a client that rewrites its system text, but only once.
        return Match(replace(self._new, profile_changed=any(not candidate.alike for candidate in continued)))

    def _candidate(self, key: bytes, record: Record) -> _Candidate:
        assert record.profile
        history = compare(record.fingerprints(), self._history, set(split(record.disputed)))
        alike, lost = record.resembles(self._profile), record.profile.lost_in(self._profile)
        return _Candidate(key, record, history, same_profile=record.profile == self._profile, alike=alike, lost=lost)

    def _continues(self, candidate: _Candidate) -> bool:
        """Whether the request looks like a later one of that conversation, rather than one that runs beside it."""
        history, record = candidate.history, candidate.record
        if not history.complete:
            return False
        if history.ahead:
            return not candidate.lacks_dialogue or history.ahead == 1 or 2 * history.held >= len(self._dialogue)
        if candidate.lacks_dialogue:  # the last message was edited, or was a side request under the agent's own profile
            expected = record.edits_history or not history.differs_early
            return expected and record.continued and history.held >= _WORTH_KEEPING
        return candidate.same_profile and not (history.lacks or history.differs_early)

    def _may_take(self, best: _Candidate, candidates: list[_Candidate]) -> bool:
        if best.lacks_anything and not self._contends:
            return False
        if not best.history.restores:
            return True
        if best.lacks_anything and not best.record.edits_history:
            return False
        return not any(other.rivals(best) for other in candidates)

    def _successor(self, record: Record, history: bytes) -> Record:
        if (record.history, record.profile) == (history, self._profile):
            return record
        changed, signature = not record.resembles(self._profile), self._new.signature
        return replace(
            record, signature=signature, history=history, profile=self._profile, profile_changed=changed, continued=True
        )


def _without_prefill(history: list[bytes]) -> list[bytes]:
    """A history that ends in the model's voice ends in words of the client's, which the next request may lack."""
    if not history or history[-1][0] != MODEL:
        return history
    end = len(before_last_reply(history))
    return history[:end] + [bytes([USER]) + item[1:] for item in history[end:]]
