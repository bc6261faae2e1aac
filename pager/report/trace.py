"""What a page map shows, gathered in one pass over a session's turns."""

import math
from collections import defaultdict
from collections.abc import Mapping
from enum import IntEnum
from functools import partial

from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.formats import FORMATS
from pager.formats.bill import Bill, Json, Meter, Rates
from pager.log import tables
from pager.log.log import Log
from pager.paging.preamble import Preamble
from pager.ranges import IdSequence, Ranges
from pager.records.hot import hot_pages
from pager.records.plan import Plan
from pager.records.state import EventRecord
from pager.records.view import ViewSpec, pages_of
from pager.report.display import message_text, prompt_sections
from pager.report.texts import Texts, runs


class Place(IntEnum):
    """Where a page is on one turn. map.js has the same numbers."""

    ABSENT = 0
    COLD = 1
    PARTLY_HOT = 2
    HOT = 3
    FAULTED = 4


def trace(engine: Engine, rates: Rates) -> Json:
    log, state, texts = engine.log, engine.log.state, Texts()
    if not state.turn:
        raise PagerError(
            f"session {engine.id!r} has built no prompt, so there is nothing to map; "
            "for a transcript, use `ctxpager replay FILE --html`"
        )
    pages = [
        {"id": page.id, "message": page.message, "label": page.label, "tokens": page.tokens}
        | {"text": texts.add(page.text)}
        for page in log.pages(state.first_page, state.next_page)
    ]
    events = tables.events(log)
    prompts, moves, bills = _Prompts(texts), _Moves(log, events), _Bills(engine, rates)
    turns = []
    for number in range(1, state.turn + 1):
        plan, preamble = engine.past.plan(number)
        history = _history(plan) - state.dropped
        moves.add(number, plan, history)
        turns.append({"prompt": prompts.add(plan, preamble), **bills.add(plan, preamble, history)})
    return {
        "session": engine.id,
        "rates": {"read": rates.read, "write": rates.write},
        "reported": {"tokens": state.reported_tokens, "cached": state.reported_cached},
        "pieces": texts.pieces,
        "messages": prompts.messages,
        "pages": [page | {"moves": moves.of[page["id"]]} for page in pages],
        "turns": turns,
        "events": [
            {"kind": e.kind, "turn": e.turn, "reason": e.reason, "pages": [end for s in e.pages.spans for end in s]}
            for e in events
        ],
    }


def _history(plan: Plan) -> Ranges:
    """The messages that a turn shows or stands for (invariant 5)."""
    layout = plan.spec.layout
    cold = plan.blocks[-1].cold if plan.blocks else Ranges()
    return (layout.shown + plan.spec.tail).as_set() | cold | layout.omitted


class _Prompts:
    """A prompt is runs of numbers in `messages`, which holds each distinct message once."""

    def __init__(self, texts: Texts) -> None:
        self.messages: list[Json] = []
        self._texts = texts
        self._numbers: dict[bytes, int] = {}
        self._heads: dict[object, list[int]] = {}

    def add(self, plan: Plan, preamble: Preamble) -> list[int]:
        if (name := (plan.spec.format, plan.spec.preamble)) not in self._heads:
            head = prompt_sections(FORMATS[plan.spec.format], preamble.tools, preamble.system, preamble.messages)
            self._heads[name] = [self._store(role, text) for role, text in head]
        for item in plan.items:
            if item.digest not in self._numbers:
                self._numbers[item.digest] = self._store(item.parsed.role, message_text(item.parsed), item.tokens)
        return runs([*self._heads[name], *(self._numbers[item.digest] for item in plan.items)])

    def _store(self, role: str, text: str, tokens: int = 0) -> int:
        self.messages.append({"role": role, "tokens": tokens, "text": self._texts.add(text)})
        return len(self.messages) - 1


class _Moves:
    """For each page, every change of place: the turn, the new place and the reason."""

    def __init__(self, log: Log, events: list[EventRecord]) -> None:
        self.of: dict[object, list[tuple[int, Place, str]]] = defaultdict(list)
        self._log = log
        self._evictions = {event.turn: event.reason for event in events if event.kind == "evict"}
        self._known = Ranges()
        self._shown: dict[int, Place] = {}

    def add(self, turn: int, plan: Plan, history: Ranges) -> None:
        log, spec = self._log, plan.spec
        known = pages_of(history, log)
        shown = dict.fromkeys(
            (id for block in plan.blocks for piece in block.pieces for id in piece.excerpted), Place.PARTLY_HOT
        )
        faulted = {id for ids in spec.faults.values() for id in ids}
        shown |= {id: Place.FAULTED if id in faulted else Place.HOT for id in hot_pages(plan, log)}
        moved = {id for id, _ in shown.items() ^ self._shown.items()}.union(known - self._known, self._known - known)
        losses = _losses(spec, log)
        for id in moved:
            place = shown.get(id, Place.COLD if id in known else Place.ABSENT)
            self.of[id].append((turn, place, self._reason(turn, id, place, losses)))
        self._known, self._shown = known, shown

    def _reason(self, turn: int, id: int, place: Place, losses: Mapping[str, Ranges]) -> str:
        if place is Place.ABSENT:
            return "left behind on another branch"
        if place is Place.FAULTED:
            return "faulted in: relevant to the new request"
        if place is Place.COLD:
            evicted = f"evicted: {self._evictions.get(turn, 'the prompt was rebuilt')}"
            return next((reason for reason, pages in losses.items() if id in pages), evicted)
        if place is Place.PARTLY_HOT:
            return "some of its lines were chosen for the working set"
        if id not in self._known:
            return "its branch was taken up again" if self.of[id] else "arrived"
        return f"shown whole again: {self._evictions.get(turn, 'the prompt was rebuilt')}"


def _losses(spec: ViewSpec, log: Log) -> dict[str, Ranges]:
    """Why a page may be cold while its message is shown, and the pages of the messages that this concerns."""
    shown = (spec.layout.shown + spec.tail).as_set()
    messages = {
        "its message is cut down to a head and a tail": Ranges.of(spec.clips),
        "the caller has sent its message in other words": Ranges.of(spec.variants),
        "thinking is not valid once the prompt before it has changed": spec.thinking_stripped,
    }
    return {reason: pages_of(ids & shown, log) for reason, ids in messages.items()}


class _Bills:
    """What each prompt cost, and what the whole history would have cost in its place."""

    def __init__(self, engine: Engine, rates: Rates) -> None:
        self._log = engine.log
        self._sizes: dict[int, int] = {}  # the counts that the log has, by the identity of a message
        count = partial(engine.log.format.count, counter=engine.counter)
        self._paged, self._whole = Bill(lambda item: self._sizes.get(id(item)) or count(item), rates), Meter(rates)
        self._history = Ranges()
        self._head: Json = {}

    def add(self, plan: Plan, preamble: Preamble, history: Ranges) -> Json:
        head = {"preamble": plan.spec.preamble}  # stands for system text and tools
        self._sizes = {id(head): preamble.tokens} | {id(item.message): item.tokens for item in plan.items}
        paged = self._paged.add([head, *(item.message for item in plan.items)])
        # Bill would compare every message of the history on every turn; their ids say the same at once.
        changed = (history - self._history) | (self._history - history)
        same = history & Ranges(((0, changed.spans[0][0]),)) if changed else history
        tokens, unchanged = (preamble.tokens + self._log.tokens(IdSequence(ids.spans)) for ids in (history, same))
        whole = self._whole.charge(tokens, unchanged if head == self._head else 0)
        self._history, self._head = history, head
        figures = {"tokens": paged.tokens, "cached": paged.cached, "cost": paged.cost}
        figures |= {"fullTokens": whole.tokens, "fullCached": whole.cached, "fullCost": whole.cost}
        scaled = {name: math.ceil(value * plan.spec.factor) for name, value in figures.items()}
        return scaled | {"budget": plan.spec.budget or 0}
