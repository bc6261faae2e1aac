"""Turning a run of messages into one that a provider accepts (invariant 2). A valid run passes unchanged."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from pager.formats.base import Format, Parsed, Picture, Role
from pager.formats.plain import Message
from pager.quoting import quoted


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
    image_tokens: int = 0  # among `tokens`
    pictures: tuple[Picture, ...] = ()

    def tokens_with(self, deferred: Mapping[str, int]) -> int:
        """With the definitions of the tools that it loads, given their sizes."""
        return self.tokens + sum(deferred.get(name, 0) for name in self.parsed.loads) if deferred else self.tokens


# Builds an item from (a key to remember it under, its message, its entries, whether it joins).
Make = Callable[[tuple[object, ...], Callable[[], Message], tuple[int, ...], bool], Item]


class Repair:
    """Repairs one run. It decides from what has come so far, so that a longer run starts as a shorter one did."""

    def __init__(self, format: Format, make: Make) -> None:
        self._format, self._make = format, make
        self._items: list[Item] = []
        self._settings: list[Item] = []  # they only configure, so their neighbours are repaired as if they touched
        self._gap = False
        self._severed = True  # what a continuing assistant message depends on is not shown (A6)
        self._open: list[tuple[str, Item]] = []  # calls that await a result; some servers give several one id
        self._strays: list[tuple[Item, tuple[str, ...]]] = []  # results that answer no call
        self._late: set[Item] = set()  # calls whose results may follow other messages
        self._answerable: set[str] = set()  # calls that are not open, and yet may get a result
        self._used: set[str] = set()
        self._new_ids: dict[str, str] = {}

    def run(self, run: Sequence[Item | None]) -> list[Item]:
        """`None` stands where something is left out."""
        if self._format.lists_items:
            self._late = _answered_calls(run)
            if any(item and item.parsed.stateful and self._format.refers_to_server(item.message) for item in run):
                self._answerable = {id for item in run if item for id in item.parsed.results}  # on the server (R8)
        for item in run:
            if item is None:
                self._gap = True
            elif item.parsed.only_configures:
                self._settings.append(item)
            elif item.parsed.results:
                self._add_results(item)
            else:
                self._add_other(item)
        last = self._last
        if self._strays or (last and last.parsed.role != "assistant" and last.parsed.text):
            self._end_turn()
        return self._items + self._settings

    @property
    def settled(self) -> bool:
        """Whether the run has ended so that an assistant's turn may follow, and nothing before it would change."""
        pending = self._open or self._gap or self._answerable
        return bool(not pending and self._last and self._last.parsed.role in ("user", "tool"))

    @property
    def _last(self) -> Item | None:
        return self._items[-1] if self._items else None

    def _add_results(self, item: Item) -> None:
        item, strays = self._renamed(item), list[str]()
        for call_id in item.parsed.results:
            if call := next((call for call in reversed(self._open) if call[0] == call_id), None):
                self._open.remove(call)
            elif call_id not in self._answerable:
                strays.append(call_id)
                continue
            if call_id in item.parsed.running:
                self._answerable.add(call_id)
        if strays:
            self._strays.append((item, tuple(strays)))
            if not (rest := self._format.without_results(item.message, strays)):
                return
            item = self._make(("without", item, *strays), lambda: rest, item.entries, True)
        self._push(item)

    def _add_other(self, item: Item) -> None:
        if item.parsed.role == "assistant":
            self._severed = item.parsed.continues and (self._severed or self._gap)
        if self._severed and item.parsed.continues:
            if not (rest := self._format.detached(item.message)):
                return
            item = self._make(("detached", item), lambda: rest, item.entries, False)
        if self._open or self._strays:
            last = self._last
            same_speaker = last and last.parsed.role == item.parsed.role == "assistant"
            if not (same_speaker and (self._format.turns_span_messages or item.joins)):
                self._end_turn()
        if item.parsed.calls:
            item = self._opened(item)
        self._push(item)

    def _opened(self, item: Item) -> Item:
        ids = [call.call for call in item.parsed.calls]
        if self._format.results_share_a_message:  # and there each id may be used only once
            self._new_ids |= {id: f"{id}_{item.entries[0]}" for id in ids if id in self._used}
            self._used.update(ids)
            item = self._renamed(item)
            ids = list(dict.fromkeys(call.call for call in item.parsed.calls))
        running = item.parsed.running
        self._answerable.update(running)
        self._open += [(id, item) for id in ids if id not in running]
        return item

    def _renamed(self, item: Item) -> Item:
        ids = {part.call: self._new_ids[part.call] for part in item.parsed.parts if part.call in self._new_ids}
        if not ids:
            return item
        key = ("renamed", item, *ids.values())
        return self._make(key, lambda: self._format.renamed(item.message, ids), item.entries, item.joins)

    def _end_turn(self) -> None:
        """Answer the calls that nothing answered, then quote the results that answer no call."""
        unanswered = [call for call in self._open if call[1] not in self._late]
        self._open = [call for call in self._open if call[1] in self._late]
        for call_id, caller in unanswered:
            self._answer(caller, call_id)
        for item, ids in self._strays:
            self._quote(item, ids)
        self._strays = []

    def _answer(self, caller: Item, call_id: str) -> None:
        if result := self._format.result(caller.message, call_id, self._format.notices.no_result):
            self._push(self._make(("unanswered", caller, call_id), lambda: result, (), True))
            self._gap = not self._format.results_share_a_message  # the user may not follow it at once (C3)
        else:  # no text can answer it, so the call goes
            index = self._items.index(caller)
            self._items[: index + 1] = _without_last_reasoning(self._items[:index])

    def _quote(self, item: Item, ids: tuple[str, ...]) -> None:
        def text() -> str:
            body = "\n".join(part.text for part in item.parsed.parts if part.kind == "result" and part.call in ids)
            return f"{self._format.notices.stray_result}\n{quoted(body)}"

        last, format = self._last, self._format
        if last and not self._gap and last.parsed.role in ("user", "tool") and format.append_point(last.message):
            key, entries = ("quoted", last, item), (*last.entries, *item.entries)
            self._items[-1] = self._make(key, lambda: format.attached(last.message, text()), entries, last.joins)
        else:
            self._push(self._make(("quoted", item), lambda: format.say("user", text()), item.entries, not self._gap))

    def _push(self, item: Item) -> None:
        gap, self._gap = self._gap, False
        if self._format.lists_items:
            if (gap or item.parsed.role != "assistant") and self._items and _is_reasoning(self._items[-1]):
                self._items = _without_last_reasoning(self._items)
            gap = gap and not self._items  # roles need not alternate
        last, format = self._last, self._format
        if last and self._belong_together(last, item):
            key, entries = ("joined", last, item), (*last.entries, *item.entries)
            self._items[-1] = self._make(key, lambda: self._joined(last, item), entries, item.joins)
            return
        self._items += self._settings
        self._settings = []
        if (gap or self._misplaces_system(last, item)) and (role := _missing_role(last, item)):
            self._items.append(self._make(("gap", role), lambda: format.say(role, format.notices.left_out), (), False))
        self._items.append(item)

    def _joined(self, last: Item, item: Item) -> Message:
        turn = takewhile(lambda earlier: earlier.parsed.role == "assistant", reversed(self._items[:-1]))
        calls = [call.call for earlier in reversed(list(turn)) for call in earlier.parsed.calls]
        return self._format.in_call_order(self._format.joined(last.message, item.message), calls)

    def _belong_together(self, last: Item, item: Item) -> bool:
        role = item.message.get("role")
        if role != last.message.get("role") or self._format.lists_items:
            return False
        if role == "system":
            return self._format.joins_system_messages
        if self._format.results_share_a_message and item.parsed.results:
            return True
        return (last.joins or item.joins) and role in ("user", self._format.assistant_role)

    def _misplaces_system(self, last: Item | None, item: Item) -> bool:
        """Anthropic's system messages stand after the user or a server tool's result, and before the assistant (A5)."""
        if self._format.system_in_messages or "system" not in (last and last.parsed.role, item.parsed.role):
            return False
        return not (last and any(part.tool.endswith("_tool_result") for part in last.parsed.parts[-1:]))


def _is_reasoning(item: Item) -> bool:
    return [part.kind for part in item.parsed.parts] == ["thinking"]


def _without_last_reasoning(items: list[Item]) -> list[Item]:
    """Reasoning cannot be sent without the item that followed it (R3)."""
    end = len(items)
    while end and _is_reasoning(items[end - 1]):
        end -= 1
    return items[:end]


def _answered_calls(run: Sequence[Item | None]) -> set[Item]:
    """The items whose call gets a result. Where an id is used again, a result answers the latest."""
    waiting: dict[str, list[Item]] = {}
    answered = set()
    for item in filter(None, run):
        for call in item.parsed.calls:
            waiting.setdefault(call.call, []).append(item)
        for call_id in item.parsed.results:
            if waiting.get(call_id):
                answered.add(waiting[call_id].pop())
    return answered


def _missing_role(last: Item | None, item: Item) -> Role | None:
    """The speaker that must stand in a gap for roles to alternate (A4, A5, C3-C5)."""
    before, after = last.parsed.role if last else None, item.parsed.role
    if after in ("assistant", "system"):
        return "user" if before in (None, "assistant") else None
    return "assistant" if after == "user" and before not in (None, "assistant") else None
