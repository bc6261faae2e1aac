"""A user's memory: one index of what they have said in all their sessions, however many those are."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from pager.engine.indexing import document
from pager.engine.periods import Period
from pager.engine.services import Services
from pager.log.log import Log
from pager.log.sayings import Saying, Sayings
from pager.log.transaction import stored_state
from pager.paging.corrections import Corrections
from pager.quoting import ELSEWHERE
from pager.ranges import Ranges
from pager.records.state import Config
from pager_backends import BackendError
from pager_retrieval import Index, Match

_MATCHES = 24
_MATCHES_IN_A_PERIOD = 2_000  # which are then sifted by their dates
_CORRECTIONS = 60  # the newest
_STEP = 500  # sayings that are indexed by their words at once
_STEPS_BEFORE_A_SEARCH = 8
_VECTORS_STEP = 16
# A score only compares the matches of one search, and most requests have nothing to do with another conversation.
_LEAST_LEXICAL = 0.3
_LEAST_SEMANTIC = 0.3
_WEAK = 0.5  # of the best score
_RELATED = 0.6


class UserMemory:
    def __init__(self, services: Services, config: Config) -> None:
        self._services, self.sayings = services, Sayings(services.store, config)
        self._index = Index(services.store, self.sayings.space, services.embeddings, self._documents)

    def _documents(self, after: int, limit: int) -> list[tuple[int, str]]:
        return [(saying.number, document(saying.as_page())) for saying in self.sayings.after(after, limit)]

    def words_step(self) -> bool:
        return self._index.index_words(_STEP)

    def vectors_step(self) -> bool:
        return self._index.index_vectors(_VECTORS_STEP)

    def learn(self, log: Log, session: str) -> None:
        """Copy what is new in a committed log. If the store fails, the session's next message makes up for it."""
        with suppress(BackendError):
            if not self.sayings.copy_from(log, session):
                return
            state = stored_state(self._services.store, log.transaction.space)
            if not state or state.erase_token != log.state.erase_token:  # a deletion has come between read and write
                self.forget(log.state.uid, state.erased if state and state.uid == log.state.uid else None)
            self._services.words.submit(self.words_step)
            self._services.vectors.submit(self.vectors_step)

    def forget(self, uid: bytes, pages: Ranges | None) -> None:
        """Delete the sayings from these pages of a session, or from all."""
        with self._services.store.write(self.sayings.space) as writer:
            if gone := self.sayings.delete(writer, uid, pages):
                self._index.forget(writer, [(saying.number, "") for saying in gone])

    def search(self, query: str, uid: bytes, limit: int, period: Period | None = None) -> list[Saying]:
        """The best sayings of the sessions other than `uid`. Corrections stand before what they correct."""
        others = self.sayings.numbers_except(uid)
        matches = self._matches(query, others, _MATCHES_IN_A_PERIOD if period else _MATCHES) if others else {}
        found = self.sayings.standing(_within(period, self.sayings.get(matches))[:_MATCHES])
        if not found:
            return []
        best = matches[found[0].number].score
        strong = [saying for saying in found[:limit] if matches[saying.number].score >= _WEAK * best]
        related = {ELSEWHERE + number for number, match in matches.items() if match.score >= _RELATED * best}
        later = self.sayings.get(number for number in self.sayings.corrections(_CORRECTIONS) if number in others)
        by_id = {ELSEWHERE + saying.number: saying for saying in (*found, *later)}
        corrections = Corrections([by_id[id].as_page() for id in sorted(by_id)], query, related)
        ids = (
            page.id
            for saying in strong
            for page in (*corrections.of(saying.as_page(), is_best=saying is strong[0]), saying.as_page())
        )
        return self.sayings.standing(list({by_id[id].text: by_id[id] for id in ids}.values()))

    def _matches(self, query: str, within: Ranges, limit: int) -> dict[int, Match]:
        with suppress(BackendError):
            for _ in range(_STEPS_BEFORE_A_SEARCH):
                if not self.words_step():
                    break
        matches = self._index.search(query, within.spans, limit)
        return {m.id: m for m in matches if m.lexical >= _LEAST_LEXICAL or (m.semantic or 0) >= _LEAST_SEMANTIC}

    def containing(self, text: str, uid: bytes, limit: int, period: Period | None) -> list[Saying]:
        """The newest that hold this very text."""
        wanted, others = text.encode("utf-8", "surrogatepass"), self.sayings.numbers_except(uid)
        holding = [saying for saying in self.sayings.get(others) if wanted in saying.text]
        return self.sayings.standing(_within(period, holding)[::-1])[:limit]

    def rest_of_message(self, number: int, uid: bytes, limit: int) -> Sequence[Saying]:
        found = self.sayings.after(number - 1, limit)
        if not found or found[0].number != number or found[0].uid == uid:
            return []
        return self.sayings.standing(list(takewhile(lambda saying: saying.first == found[0].first, found)))


def _within(period: Period | None, sayings: list[Saying]) -> list[Saying]:
    if not period:
        return sayings
    return [each for each in sayings if each.sent_at is not None and period.since <= each.sent_at <= period.until]
