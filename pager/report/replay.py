"""A replay: ask for a prompt before each recorded reply, beside the two things that people do without ctxpager."""

from functools import partial
from typing import NamedTuple

from pager import Session, View
from pager.formats import FORMATS
from pager.formats.bill import Bill, Json, Rates
from pager.paging.window import Windows
from pager.tokens import Counter
from pager.transcripts import Transcript
from pager_retrieval import Assets


class Turn(NamedTuple):
    view: View
    window: list[Json]


class Moves(NamedTuple):
    evicted: int
    faulted: int


class _RememberingCounter(Counter):
    """The two baselines show the same text on turn after turn, so it is counted only once."""

    def __init__(self, offline: bool) -> None:
        super().__init__(Assets(None, offline))
        self._counts: dict[tuple[str, bool], int] = {}

    def text(self, text: str) -> int:
        key = (text, self.exact)  # the vocabulary can arrive midway
        if key not in self._counts:
            self._counts[key] = super().text(text)
        return self._counts[key]


def turn_ends(transcript: Transcript) -> list[int]:
    """The length of the history at each request: before every reply, and at the end if a reply is due."""
    roles = [FORMATS[transcript.format].parse(message).role for message in transcript.messages]
    ends, due = [], False
    for position, role in enumerate([*roles, "assistant"]):
        if role == "assistant" and due:
            ends.append(position)
        due = due if role == "system" else role != "assistant"
    return ends


class Replay:
    """Call `step` with each of `turn_ends`, in order."""

    def __init__(self, session: Session, transcript: Transcript, rates: Rates, *, offline: bool) -> None:
        counter = _RememberingCounter(offline)
        self._session, self._transcript, self._counter = session, transcript, counter
        self.budget, self.rates = session.budget, rates
        self._end = 0
        self.moves: list[Moves] = []
        format = FORMATS[transcript.format]
        count = partial(format.count, counter=counter)
        self.bills = {
            name: Bill(count, rates, by_text=format.is_local) for name in ("ctxpager", "full_history", "sliding_window")
        }
        self._fixed = format.count_preamble(transcript.system, transcript.tools, counter)
        self._windows = Windows(transcript.messages, format, counter)

    def step(self, end: int) -> Turn:
        system, tools, history = self._transcript.system, self._transcript.tools, self._transcript.messages[:end]
        # Only the user's messages cause faults. A live agent would have indexed the rest while it waited for the model.
        new = map(FORMATS[self._transcript.format].parse, history[self._end :])
        if self._end and any(message.role != "assistant" and message.text for message in new):
            self._session.flush()
        self._end = end
        times = self._transcript.times and self._transcript.times[:end]
        view = self._session.fit(history, system=system, tools=tools, times=times)
        window = self._windows.at(end, self.budget - self._fixed)
        for bill, messages in zip(self.bills.values(), (view.messages, history, window), strict=True):
            bill.add(messages, fixed=self._fixed)
        self.moves.append(Moves(len(view.evicted), len(view.faulted)))
        return Turn(view, window)

    def figures(self) -> Json:
        full = self.bills["full_history"].cost
        return {
            "name": self._transcript.name,
            "format": self._transcript.format,
            "messages": len(self._transcript.messages),
            "turns": len(self.moves),
            "budget": self.budget,
            "auto": self._session._log.state.config.auto,
            "exact_counts": self._counter.exact,
            "rates": {"read": self.rates.read, "write": self.rates.write},
            "evictions": len([move for move in self.moves if move.evicted]),
            "pages_evicted": sum(move.evicted for move in self.moves),
            "faults": len([move for move in self.moves if move.faulted]),
            "pages_faulted": sum(move.faulted for move in self.moves),
            **{name: self._bill_figures(bill, full) for name, bill in self.bills.items()},
        }

    def _bill_figures(self, bill: Bill, full: float) -> Json:
        sizes = [charge.tokens for charge in bill.charges]
        return {
            "largest_prompt": bill.largest,
            "mean_prompt": round(bill.tokens / len(sizes)),
            "over_budget": len([size for size in sizes if size > self.budget]),
            "cache_hits": round(bill.cache_hits, 4),
            "bill": round(bill.cost),
            "relative_bill": round(bill.cost / full, 4),
            "prompt_tokens": sizes,
        }
