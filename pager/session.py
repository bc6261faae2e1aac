"""A session: one conversation, paged into a token budget.

The *log* holds every message, unchanged, cut into *pages* with permanent ids. A *view* is the prompt for one turn. A
page is *hot* if the view shows it word for word, and *cold* if a *stub* stands for it. An *eviction* is a rare rewrite
of the view that turns many pages cold. A *fault* brings a cold page back.

Invariants, which `tests/support/invariants.py` checks:

1. A view fits its budget, counting system text, tools, stubs and faulted pages. Otherwise the call raises BudgetError
   and changes nothing, and that happens only when system text and tools leave no room.
2. A provider accepts every view. Calls at the very end may still await their results. An earlier call without a result
   gets one that says so, and a result without a call becomes quoted text, in the view only.
3. A valid history comes back unchanged until it outgrows the budget or the caller asks for a change. The caller's
   objects are never modified.
4. The system prompt, the task, the latest request and the newest group of messages are shown. That group is whole if
   it takes at most half the room; else its text is cut to head, marker and tail, or a stub gives its outcome.
5. Every message is shown, or covered by a stub that gives its page ids. `read` returns the original text. Only `drop`
   deletes.
6. Between evictions each view starts with the whole view before it, cache markers aside, also across a restart. A
   removal, edit, drop or change of budget counts as an eviction.
7. What a call stored survives a crash once it has returned. A call that fails stores nothing.
8. A turn's cost depends on the budget and on what is new, not on the length of the history.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from pager import lookup
from pager.agent import toolbox
from pager.engine import Engine
from pager.errors import MessageError, PagerError
from pager.feedback import Reported, read_overflow, read_usage
from pager.formats import FORMATS, Format, Message
from pager.formats.plain import copy, plain
from pager.log import draft as rows
from pager.log.draft import end_of, unpack
from pager.log.erase import erase
from pager.log.state import Happening, Parent
from pager.options import choice, configure, positive
from pager.paging.plan import hot_pages, pages_of
from pager.paging.quoting import page_range
from pager.ranges import Ranges
from pager.values import Event, Hit, PageInfo, View

Cache = Literal["warm", "expired", "none"]
Diverged = Literal["branch", "continue"]

_FACTORS = (0.5, 4.0)  # a usage figure outside these multiples of our count is not of the last view


class Session:
    """Made by `Pager.session`. Safe to share between threads."""

    def __init__(self, engine: Engine, sibling: "Callable[[str], Session]") -> None:
        self._engine, self._log, self._sibling = engine, engine.log, sibling

    @property
    def id(self) -> str:
        return self._engine.id

    @property
    def format(self) -> str:
        return self._format.name

    @property
    def budget(self) -> int:
        return self._engine.transact(self._engine.budget)

    @property
    def _format(self) -> Format:
        return FORMATS[self._log.state.config.format]

    def fit(
        self,
        messages: Iterable[Any],
        *,
        system: Any = None,
        tools: Sequence[Any] | None = None,
        mark_cache: bool = False,
        cache: Cache = "warm",
        diverged: Diverged | None = None,
    ) -> View:
        """Store what is new in a history that the caller owns, and return a prompt that fits.

        `mark_cache` adds cache markers. `cache` says that the provider's cache has expired, or that there is none, so
        that a rewrite is free. `diverged` overrides the guess at whether a changed history starts a new branch.
        """
        choice("cache", cache, ("warm", "expired", "none"))
        follow = self._following(messages, diverged)

        def fit() -> View:
            follow()
            return self._engine.turns.next(system, tools, mark_cache, cache, follows=True)

        return self._engine.transact(fit)

    def store(self, messages: Iterable[Any], *, system: Any = None, diverged: Diverged | None = None) -> None:
        """Store a history as `fit` does, but build no view. `system` becomes its first message."""
        head = [{"role": "system", "content": system}] if system else []
        self._engine.transact(self._following([*head, *messages] if head else messages, diverged))

    def _following(self, messages: Iterable[Any], diverged: Diverged | None) -> Callable[[], None]:
        choice("diverged", diverged, (None, "branch", "continue"))
        if hasattr(messages, "__next__"):  # the work may have to run twice
            messages = list(messages)
        return lambda: self._engine.intake.follow(messages, diverged)

    def append(self, message: Any) -> int:
        """Add a message to a history that the session owns, and return its id."""
        return self._engine.transact(lambda: self._engine.intake.append(message))

    def interject(self, messages: Iterable[Any]) -> None:
        """Add messages that the owner of the history never sees. Later views show them in place."""
        hidden = list(messages)
        self._engine.transact(lambda: [self._engine.intake.append(message, hidden=True) for message in hidden])

    def build(
        self, *, system: Any = None, tools: Sequence[Any] | None = None, mark_cache: bool = False, cache: Cache = "warm"
    ) -> View:
        """A prompt for the stored history."""
        choice("cache", cache, ("warm", "expired", "none"))
        return self._engine.transact(lambda: self._engine.turns.next(system, tools, mark_cache, cache, follows=False))

    def view(self, turn: int) -> View:
        """Build the view of an earlier turn again. Turns count from 1."""
        positive("turn", turn)
        return self._engine.transact(lambda: self._engine.turns.past(turn))

    def history(self) -> list[Message]:
        """The original messages of the current branch."""

        def history() -> list[Message]:
            state = self._log.state
            head = [self._log.text(name) for _, name in state.head]
            return head + self._log.messages(list(state.path.without(state.dropped)))

        return self._engine.transact(history)

    def search(self, query: str, limit: int = 5, *, exact: bool = False) -> list[Hit]:
        """The pages that best match, hot or cold. With `exact`, the newest that hold this very text."""
        if not isinstance(query, str):
            raise PagerError(f"query must be a string, not {type(query).__name__}")
        found = lookup.search(self._engine, query, positive("limit", limit), exact)
        return [Hit(page.id, page.text, score, page.label) for page, score in found]

    def read(self, page: int | str) -> str:
        """The original text of a page, or of a range such as "p12-p40"."""
        start, stop = span = lookup.address(page)
        pages = [found for owner, ids in lookup.locate(self._engine, span) for found in lookup.read(owner, ids)]
        if not pages:
            raise PagerError(f"session {self.id!r} has no page {page_range(start, stop - 1)}")
        return "".join("\n" * (index > 0 and p.id == p.source) + p.text for index, p in enumerate(pages))

    def pages(self) -> list[PageInfo]:
        """The page table of the current branch."""

        def table() -> list[PageInfo]:
            log, state = self._log, self._log.state
            hot = pages_of(state.path.as_set() & Ranges.covering([(state.shown_below, state.next_id)]), log)
            if recipe := state.recipe:
                hot |= hot_pages(recipe, [log.memory(number) for number in recipe.layout.memories], log)
            pages = (page for span in log.visible_pages().spans for page in log.pages(*span))
            return [PageInfo(page.id, page.id in hot, page.tokens, page.message, page.label) for page in pages]

        return self._engine.transact(table)

    def events(self) -> list[Event]:
        """Every eviction, fault, compression and drop, oldest first."""
        stored = self._engine.transact(lambda: self._log.draft.scan(rows.EVENT, end_of(rows.EVENT)))
        return [self._engine.event(unpack(data, Happening)) for _, data in stored]

    def tools(self, *groups: str) -> list[Message]:
        """Definitions of the tools in these groups, by default "recall", in the session's format."""
        tools = [
            tool for name in groups or ["recall"] for tool in toolbox.GROUPS[choice("group", name, toolbox.GROUPS)]
        ]
        return [self._format.tool(tool.name, tool.description, copy(tool.schema)) for tool in tools]

    def owns(self, tool_name: str) -> bool:
        return toolbox.find(tool_name) is not None

    def handle(self, call: Any) -> Message | None:
        """The result of a call to one of ctxpager's tools, in the session's format. None for any other call."""
        call = plain(call)
        if not isinstance(call, dict):
            raise MessageError(f"a tool call must be an object, not {type(call).__name__}")
        body = call.get("function") or call
        served = call.get("type") in ("mcp_tool_use", "server_tool_use", "mcp_call")  # by the provider
        if served or not (isinstance(body, dict) and (tool := toolbox.find(str(body.get("name"))))):
            return None
        call = {"type": "function_call"} | call
        return self._format.answer(call, *toolbox.run(self._engine, tool, self._format.read_call(call)))

    def flush(self) -> None:
        """Wait for background work."""
        self._engine.flush()

    def record_usage(self, usage: Any) -> Reported:
        """Take the provider's usage for the last view, to calibrate counts and to report real cache hits."""
        reported = read_usage(usage)

        def record() -> None:
            state = self._log.state
            state.reported_tokens += reported.prompt_tokens
            state.reported_cached += reported.cached_tokens
            ratio = reported.prompt_tokens / (state.counted or 1)
            if state.countable and not reported.used_server_tools and _FACTORS[0] <= ratio <= _FACTORS[1]:
                # Up at once and down by halves, and never below our own count: an overflow costs more than slack.
                state.factor = max(1.0, ratio, (ratio + (state.factor or ratio)) / 2)

        self._engine.transact(record)
        return reported

    def shrink(self, error: Any) -> bool:
        """If `error` says that the prompt overflowed the model's window, lower the budget to suit and return True."""
        if not (overflow := read_overflow(error)):
            return False

        def shrink() -> None:
            state, budget = self._log.state, self._engine.budget()
            sent = min(budget, state.counted * self._engine.factor() or budget)
            if overflow.room and overflow.sent and overflow.sent > overflow.room:
                target = 0.9 * overflow.room * min(1.0, sent / overflow.sent if state.counted else 1.0)
            else:
                target = 0.75 * min(sent, overflow.room or sent)
            configure(self._engine, budget=max(1, int(min(target, 0.9 * sent))))

        self._engine.transact(shrink)
        return True

    def drop(self, ids: Iterable[int]) -> None:
        """Delete these messages for good, with everything derived from them."""
        if isinstance(ids, str) or not isinstance(ids, Iterable):
            raise PagerError(f"ids must be a list of message ids, not {type(ids).__name__}")
        wanted = {positive("a message id", id) for id in ids}

        def drop() -> None:
            log, head = self._log, {id for id, _ in self._log.state.head}
            for id in sorted(wanted - head):
                if id >= log.state.next_id or log.draft.get(rows.key(rows.ENTRY, id)) is None:
                    raise PagerError(f"session {self.id!r} has no message {id}")
            gone = erase(log, wanted)
            log.draft.on_commit(lambda writer: self._engine.indexing.forget(writer, gone))
            log.record("drop", Ranges.of(page.id for page in gone), "asked for by id")

        if wanted:
            self._engine.transact(drop)

    def fork(self, id: str | None = None, *, budget: int | None = None) -> "Session":
        """A new, empty session for a sub-agent, which can search and read this one's pages."""
        return self._descendant(id or f"{self.id}:task:{os.urandom(4).hex()}", budget, lambda notes, pages: "")

    def handover(self, id: str | None = None) -> "Session":
        """A fresh session that starts with this one's notes, and can search and read its pages."""

        def notes(notes: str, pages: str) -> str:
            return f"{notes}\nThis session takes over from an earlier one, which has {pages}.".lstrip()

        return self._descendant(id or f"{self.id}:next:{os.urandom(4).hex()}", None, notes)

    def _descendant(self, id: str, budget: int | None, notes: Callable[[str, str], str]) -> "Session":
        state, pages = self._engine.transact(lambda: (replace(self._log.state), self._log.visible_pages()))
        child = self._sibling(id)

        def create() -> None:
            if child._log.draft.exists:
                raise PagerError(f"session {id!r} already exists")
            new = child._log.state
            new.config, new.factor, new.first_page, new.next_page = (
                state.config,
                state.factor,
                state.next_page,
                state.next_page,
            )
            new.parent = Parent(self.id.encode("utf-8", "surrogatepass"), state.birth, pages)
            new.notes = notes(state.notes, page_range(1, state.next_page - 1) if state.next_page > 1 else "no pages")
            configure(child._engine, budget=budget)
            new.stale = "the session starts with notes" * bool(new.notes)

        child._engine.transact(create, must_exist=False)
        return child
