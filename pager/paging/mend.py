"""Turning a run of messages into one that a provider accepts (invariant 2). A valid run passes unchanged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pager.formats import Format, Message, Parsed
from pager.formats.base import Role
from pager.paging.quoting import notice, quoted

NO_RESULT = notice("no result recorded")
LEFT_OUT = notice("messages are left out here")


@dataclass(frozen=True, eq=False, slots=True)
class Item:
    """One message of a view."""

    message: Message
    parsed: Parsed
    tokens: int
    digest: bytes
    entries: tuple[int, ...]  # the stored messages that it shows
    altered: bool = False
    joins: bool = False  # did not arrive as a message of its own, so it may merge with a neighbour of its role


Make = Callable[[tuple[object, ...], Callable[[], Message], tuple[int, ...], bool], Item]


class Mender:
    """Takes items in order. `make` builds an item from a message, and remembers it under a key."""

    def __init__(self, format: Format, make: Make) -> None:
        self._format, self._make = format, make
        self._items: list[Item] = []
        self._open: dict[str, Item] = {}  # calls that await a result
        self._repeating: set[str] = set()
        self._used: set[str] = set()
        self._new_ids: dict[str, str] = {}
        self._strays: list[tuple[Item, tuple[str, ...]]] = []
        self._late: set[str] = set()
        self._gap = False

    def mend(self, run: Sequence[Item | None]) -> list[Item]:
        """`None` stands where something is left out."""
        self._late = _late_results(run) if self._format.turns_span_messages else set()
        for item in run:
            if item is None:
                self._gap = True
            elif item.parsed.results:
                self._results(item)
            else:
                self._other(item)
        if self._strays or (self._open and self._items[-1].parsed.role != "assistant" and self._items[-1].parsed.text):
            self._close()
        return self._items

    def _results(self, item: Item) -> None:
        if self._new_ids:
            item = self._renamed(item)
        strays = tuple(id for id in item.parsed.results if id not in self._open and id not in self._repeating)
        if strays:
            self._strays.append((item, strays))
            if not (rest := self._format.without_results(item.message, strays)):
                return
            item = self._make(("without", item, strays), lambda: rest, item.entries, True)
        for call_id in item.parsed.results:
            self._open.pop(call_id, None)
            if self._format.may_repeat(item.message, call_id):
                self._repeating.add(call_id)
        self._push(item)

    def _other(self, item: Item) -> None:
        last = self._items[-1] if self._items else None
        assistant = item.parsed.role == "assistant"
        same_turn = assistant and last and last.parsed.role == "assistant"
        if (self._open or self._strays) and not (same_turn and (self._format.turns_span_messages or item.joins)):
            self._close()
        if not assistant and self._format.turns_span_messages:
            self._drop_lone_reasoning()
        if item.parsed.calls:
            ids = [call.call for call in item.parsed.calls]
            self._new_ids = {id: f"{id}_{item.entries[0]}" for id in ids if id in self._used}
            item = self._renamed(item)
            self._used.update(ids)
            self._open.update((call.call, item) for call in item.parsed.calls)
        self._push(item)

    def _renamed(self, item: Item) -> Item:
        if not self._new_ids or (message := self._format.renamed(item.message, self._new_ids)) is item.message:
            self._new_ids = {}
            return item
        return self._make(("renamed", item, *self._new_ids.values()), lambda: message, item.entries, item.joins)

    def _close(self) -> None:
        """Answer the calls that nothing answered, then quote the results that answer no call."""
        for call_id, caller in list(self._open.items()):
            if call_id not in self._late:
                del self._open[call_id]
                self._answer(caller, call_id)
        for item, ids in self._strays:
            self._quote(item, ids)
        self._strays = []

    def _answer(self, caller: Item, call_id: str) -> None:
        if result := self._format.result(caller.message, call_id, NO_RESULT):
            self._push(self._make(("unanswered", caller, call_id), lambda: result, (), True))
        else:
            index = self._items.index(caller)
            while _is_reasoning(self._items[index - 1]):  # R3
                index -= 1
            del self._items[index : self._items.index(caller) + 1]

    def _quote(self, item: Item, ids: tuple[str, ...]) -> None:
        def text() -> str:
            body = "\n".join(part.text for part in item.parsed.parts if part.kind == "result" and part.call in ids)
            return f"{notice('a tool result whose call is not shown, quoted as data')}\n{quoted(body)}"

        last = self._items[-1] if self._items else None
        if last and last.parsed.role in ("user", "tool") and self._format.carrier(last.message):
            entries = (*last.entries, *item.entries)
            key = ("quoted", last, item)
            self._items[-1] = self._make(key, lambda: self._format.attached(last.message, text()), entries, last.joins)
        else:
            self._push(self._make(("quoted", item), lambda: self._format.say("user", text()), item.entries, True))

    def _drop_lone_reasoning(self) -> None:
        while self._items and _is_reasoning(self._items[-1]):  # R3
            self._items.pop()

    def _push(self, item: Item) -> None:
        last = self._items[-1] if self._items else None
        gap, self._gap = self._gap, False
        if last and self._belong_together(last, item):
            entries = (*last.entries, *item.entries)
            key = ("joined", last, item)
            self._items[-1] = self._make(
                key, lambda: self._format.joined(last.message, item.message), entries, item.joins
            )
            return
        if gap and (role := _missing_role(last, item)) and not (last and self._format.turns_span_messages):
            self._items.append(self._make(("gap", role), lambda: self._format.say(role, LEFT_OUT), (), False))
        self._items.append(item)

    def _belong_together(self, last: Item, item: Item) -> bool:
        role, joins = item.message.get("role"), last.joins or item.joins
        if role != last.message.get("role") or self._format.turns_span_messages:
            return False
        if self._format.results_share_a_message and item.parsed.results:
            return True
        return joins and role in ("user", "assistant")


def _is_reasoning(item: Item) -> bool:
    return item.message.get("type") == "reasoning"


def _late_results(run: Sequence[Item | None]) -> set[str]:
    """The ids whose last use is a result, which may follow other messages."""
    answered: set[str] = set()
    for item in filter(None, run):
        answered.difference_update(call.call for call in item.parsed.calls)
        answered.update(item.parsed.results)
    return answered


def _missing_role(last: Item | None, item: Item) -> Role | None:
    """The speaker that must stand in a gap for roles to alternate (A4, A5, C3-C5)."""
    before, after = last.parsed.role if last else None, item.parsed.role
    if after in ("assistant", "system"):
        return "user" if before in (None, "assistant") else None
    return "assistant" if after == "user" and before is not None and before != "assistant" else None
