"""What a page map shows, gathered in one pass over a session's turns."""

import math
from functools import partial

from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.formats import FORMATS
from pager.formats.bill import Bill, Json, Meter, Rates
from pager.formats.prices import Price
from pager.log import tables
from pager.paging.preamble import Preamble
from pager.ranges import IdSequence, Ranges
from pager.records.message import Page
from pager.records.plan import Plan
from pager.report.display import message_text, prompt_sections
from pager.report.moves import Moves
from pager.report.reasons import account_of
from pager.report.texts import Texts, runs


def trace(engine: Engine, price: Price) -> Json:
    rates = price.rates
    log, state, texts = engine.log, engine.log.state, Texts()
    if not state.turn:
        raise PagerError(
            f"session {engine.id!r} has built no prompt, so there is nothing to map; "
            "for a transcript, use `ctxpager replay FILE --html`"
        )
    pages = [(page, texts.add(page.text)) for page in log.pages(state.first_page, state.next_page)]
    events = tables.events(log)
    prompts, stand_ins, moves, bills = _Prompts(texts), _StandIns(texts), Moves(log, events), _Bills(engine, rates)
    turns = []
    for number in range(1, state.turn + 1):
        plan, preamble = engine.past.plan(number)
        history = _history(plan) - state.dropped
        moves.add(number, plan, history)
        shown = {"prompt": prompts.add(plan, preamble), "block": stand_ins.add(plan)}
        turns.append(shown | bills.add(plan, preamble, history))
    return {
        "session": engine.id,
        "auto": state.config.auto,
        "rates": {"read": rates.read, "write": rates.write, "dollars": price.dollars},
        "reported": {"tokens": state.reported_tokens, "cached": state.reported_cached},
        "pieces": texts.pieces,
        "messages": prompts.messages,
        "blocks": stand_ins.blocks,
        "reasons": [(reason.text, reason.page) for reason in moves.reasons],
        "pages": [_described(page) | {"text": text, "moves": moves.of[page.id]} for page, text in pages],
        "turns": turns,
        "events": [
            {"kind": event.kind, "turn": event.turn, "reason": event.reason, "pages": _flat(event.pages)}
            for event in events
        ],
    }


def _described(page: Page) -> Json:
    return {name: getattr(page, name) for name in ("id", "message", "source", "kind", "label", "tokens")}


def _flat(ids: Ranges) -> list[int]:
    return [end for span in ids.spans for end in span]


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
        self._numbers: dict[object, int] = {}
        self._heads: dict[object, list[int]] = {}

    def add(self, plan: Plan, preamble: Preamble) -> list[int]:
        if (name := (plan.spec.format, plan.spec.preamble)) not in self._heads:
            head = prompt_sections(FORMATS[plan.spec.format], preamble.tools, preamble.system, preamble.messages)
            self._heads[name] = [self._head(role, text) for role, text in head]
        found = list(self._heads[name])
        for item in plan.items:
            # The ids tell a repeated message from its twin, and find a message again once it is cut or added to.
            if (key := (item.entries, item.digest)) not in self._numbers:
                text, ids = message_text(item.parsed), sorted(item.entries)
                self._numbers[key] = self._store(item.parsed.role, text, ids=ids, tokens=item.tokens)
            found.append(self._numbers[key])
        return runs(found)

    def _head(self, role: str, text: str) -> int:
        """System text and tools have no pages, so search looks for them here."""
        if (role, text) not in self._numbers:
            self._numbers[role, text] = self._store(role, text, ids=[], head=True)
        return self._numbers[role, text]

    def _store(self, role: str, text: str, **more: object) -> int:
        self.messages.append({"role": role, "text": self._texts.add(text), **more})
        return len(self.messages) - 1


class _StandIns:
    """For each distinct memory block, the pieces that stand for pages which it does not show whole."""

    def __init__(self, texts: Texts) -> None:
        self.blocks: list[list[Json]] = []
        self._texts = texts
        self._numbers: dict[tuple[int, ...], int] = {}

    def add(self, plan: Plan) -> int:
        if (name := plan.spec.layout.blocks) not in self._numbers:
            self._numbers[name] = len(self.blocks)
            found = [(piece.cites, piece) for piece in account_of(plan)]
            found += [(piece.excerpted - piece.hot, piece) for block in plan.blocks for piece in block.pieces]
            self.blocks.append(
                [{"pages": _flat(pages), "text": self._texts.add(piece.text)} for pages, piece in found if pages]
            )
        return self._numbers[name]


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
        same = history & Ranges.between(0, changed.spans[0][0]) if changed else history
        tokens, unchanged = (preamble.tokens + self._log.tokens(IdSequence(ids.spans)) for ids in (history, same))
        whole = self._whole.charge(tokens, unchanged if head == self._head else 0)
        self._history, self._head = history, head
        size = preamble.tokens + plan.tokens  # as it was held against the budget
        figures = {"tokens": size, "cached": min(paged.cached, size), "cost": paged.cost}
        figures |= {"fullTokens": whole.tokens, "fullCached": whole.cached, "fullCost": whole.cost}
        scaled = {name: math.ceil(value * plan.spec.factor) for name, value in figures.items()}
        return scaled | {"budget": plan.spec.budget or 0}
