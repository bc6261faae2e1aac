"""A session: one conversation, paged into a token budget.

The *log* holds every message, unchanged, cut into *pages* with permanent ids. A *view* is the prompt for one turn. A
page is *hot* if the view shows it word for word, and *cold* if a *stub* stands for it. An *eviction* is a rare rewrite
of the view that turns many pages cold. A *fault* brings a cold page back.

Invariants, which `tests/support/invariants.py` checks:

1. A view fits its budget, counting system text, tools, stubs and faulted pages. Otherwise the call raises BudgetError
   and changes nothing, and that happens only when system text and tools leave no room.
2. A provider accepts every view. Calls at the very end may still await their results. An earlier call without a result
   gets one that says so, and a result without a call becomes quoted text, in the view only.
3. A valid history comes back unchanged until it outgrows the budget, an eviction pays under `budget="auto"`, or the
   caller asks for a change. Once the caller has put a summary in it, the originals may be named and fault in. The
   caller's objects are never modified.
4. The system prompt, an agent's task, the latest request and the newest group of messages are shown. That group is
   whole if it takes at most half the room; else its text is cut to head, marker and tail, or a stub gives its outcome.
5. Every message is shown, or covered by a stub that gives its page ids. `read` returns the original text. Only `drop`
   deletes.
6. Between evictions each view starts with the whole view before it, cache markers aside, also across a restart. A
   removal, edit, drop or change of budget counts as an eviction.
7. What a call stored survives a crash once it has returned. A call that fails stores nothing.
8. A turn's cost depends on the budget and on what is new, not on the length of the history. The exceptions are one
   comparison of the history in `fit`, and one search when the user speaks (docs/reference/measurements.md).
9. The prompt does not mislead. Text has its true author, nothing that was replaced stands as current, and every cut is
   marked. The tests in `tests/paging` check this one.
10. No text passes from one conversation to another unless the caller linked them, by a fork, a handover, a user's
    memory or a shared long-term one. `tests/integrations/test_isolation.py` checks this one.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, Literal

from pager.assist import extensions, longterm
from pager.assist.longterm import Recollection
from pager.checks import flag, positive, string
from pager.engine import conversation, inspection, lifecycle, placeholders, search, steering, users
from pager.engine.engine import Engine
from pager.engine.options import Budget, configure, record_usage, shrink
from pager.engine.selection import Pages, addressed, message_ids
from pager.engine.view import past_view
from pager.formats import Message
from pager.formats.feedback import Reported
from pager.tools import ask, toolbox
from pager.tools.ask import Answer
from pager.tools.file.context_file import ContextFile
from pager.tools.journal import Journal
from pager.tools.notes import Notes
from pager.values import Event, Hit, Hits, MessageInfo, PageInfo, Placeholder, Usage, View

Cache = Literal["warm", "expired", "none"]
Diverged = Literal["branch", "continue"]
When = datetime | str | float  # ISO text, or seconds since 1970


class Session:
    """Made by `Pager.session`. Safe to share between threads."""

    def __init__(self, engine: Engine, sibling: "Callable[[str], Session]") -> None:
        self._engine, self._log, self._sibling = engine, engine.log, sibling
        self.notes, self.journal, self.file = Notes(engine), Journal(engine), ContextFile(engine)

    @property
    def id(self) -> str:
        return self._engine.id

    @property
    def format(self) -> str:
        return self._log.format.name

    @property
    def budget(self) -> int:
        """The most that a view may take. Under "auto" this is the ceiling."""
        return self._engine.transact(self._engine.budget)

    def fit(
        self,
        messages: Iterable[Any],
        *,
        system: Any = None,
        tools: Sequence[Any] | None = None,
        mark_cache: bool = False,
        cache: Cache = "warm",
        diverged: Diverged | None = None,
        recent_n: int | None = None,
        fill_ratio: float | None = None,
        times: Iterable[When | None] | None = None,
    ) -> View:
        """Store what is new in a history that the caller owns, and return a prompt that fits.

        `mark_cache` adds cache markers. `cache` says that the provider's cache has expired, or that there is none, so
        that a rewrite is free. `diverged` overrides the guess at whether a changed history starts a new branch.
        `recent_n` caps the messages shown. `fill_ratio` is your own measure of how full the context is, for nudges.
        `times` says when each message was sent.
        """
        options = conversation.view_options(system, tools, mark_cache, cache, recent_n, fill_ratio)
        return conversation.view(self._engine, options, conversation.history_of(messages, diverged, times))

    def store(
        self,
        messages: Iterable[Any],
        *,
        system: Any = None,
        diverged: Diverged | None = None,
        times: Iterable[When | None] | None = None,
    ) -> None:
        """Store a history as `fit` does, but build no view. `system` becomes its first message."""
        conversation.store(self._engine, conversation.history_of(messages, diverged, times), system)

    def append(self, message: Any, *, metadata: Any = None, time: When | None = None) -> int:
        """Add a message to a history that the session owns, and return its id. No model is shown `metadata`."""
        return self._engine.run(conversation.append, message, metadata, time)

    def interject(self, messages: Iterable[Any]) -> None:
        """Add messages that the owner of the history never sees. Later views show them in place."""
        conversation.interject(self._engine, messages)

    def build(
        self,
        *,
        system: Any = None,
        tools: Sequence[Any] | None = None,
        mark_cache: bool = False,
        cache: Cache = "warm",
        recent_n: int | None = None,
        fill_ratio: float | None = None,
    ) -> View:
        """A prompt for the stored history. The options are those of `fit`."""
        options = conversation.view_options(system, tools, mark_cache, cache, recent_n, fill_ratio)
        return conversation.view(self._engine, options)

    def view(self, turn: int) -> View:
        """Build the view of an earlier turn again. Turns count from 1."""
        return self._engine.run(past_view, positive("turn", turn))

    def history(self, last: int | None = None) -> list[Message]:
        """The original messages of the current branch, or the `last` of them."""
        return self._engine.run(inspection.history, last)

    def export(self, format: str | None = None) -> dict[str, Any]:
        """The current branch, all in one format, as the JSON value that `ctxpager import` reads."""
        return self._engine.run(inspection.export, format)

    def message(self, id: int) -> Message:
        """One original message, whole."""
        return self._engine.run(inspection.message, id)

    def messages(
        self, kind: str = "all", *, offset: int = 0, limit: int | None = None, last: int | None = None
    ) -> list[MessageInfo]:
        """A row for each message of the current branch. `kind` is "all", "tool" or "text"."""
        return self._engine.run(inspection.messages, kind, offset, limit, last)

    def search(
        self, query: str, limit: int = 5, *, exact: bool = False, since: When | None = None, until: When | None = None
    ) -> Hits:
        """The pages that best match, hot or cold. With `exact`, the newest that hold this very text."""
        query, limit, exact = string("query", query), positive("limit", limit), flag("exact", exact)
        found, is_partial = search.best_pages(
            self._engine, query, limit, exact, search.period(self._engine, since, until)
        )
        hits = Hits(Hit(page.id, page.text, score, page.label) for page, score in found)
        hits.partial = is_partial
        return hits

    def read(self, page: int | str) -> str:
        """The original text of a page, or of a range such as "p12-p40"."""
        return search.original_text(self._engine, page)

    def search_memory(self, query: str, limit: int = 5) -> list[Recollection]:
        """Search the long-term memory that `memory=` gave. If it fails, that is an event, and the list is empty."""
        query, limit = string("query", query), positive("limit", limit)
        said = [
            Recollection(each.session_id, each.as_page().text)
            for each in users.said_elsewhere(self._engine, query, limit)
        ]
        return [*said, *(longterm.search(self._engine, query, limit) or ())][:limit]

    def ask(self, question: str, pages: Pages | None = None, *, chunk: int | None = None) -> Answer:
        """Have the model that `ask=` gave read these pages, by default all, `chunk` tokens at a time."""
        return ask.ask(self._engine, question, pages, chunk)

    def pages(self) -> list[PageInfo]:
        """The page table of the current branch."""
        return self._engine.run(inspection.page_table)

    def events(self, pages: Pages | None = None) -> list[Event]:
        """Every eviction, fault, compression and drop, or those that touched `pages`, oldest first."""
        return self._engine.run(inspection.events, None if pages is None else addressed(pages))

    def usage(self) -> Usage:
        return self._engine.run(inspection.usage)

    def tools(self, *groups: str) -> list[Message]:
        """Definitions of the tools in these groups, by default "recall", in the session's format."""
        return toolbox.definitions(self._log.format, groups or ["recall"], self._log.state.search_tool)

    def owns(self, tool_name: str) -> bool:
        return toolbox.find(string("tool_name", tool_name)) is not None

    def handle(self, call: Any) -> Message | None:
        """The result of a call to one of ctxpager's tools, in the session's format. None for any other call."""
        return toolbox.handle(self._engine, call)

    def flush(self) -> None:
        """Wait for background work."""
        self._engine.flush()

    def record_usage(self, usage: Any) -> Reported:
        """Take the provider's usage for the last view, to calibrate counts and for `ctxpager stats`."""
        return self._engine.run(record_usage, usage)

    def shrink(self, error: Any) -> bool:
        """If `error` says that the prompt overflowed the model's window, lower the budget to suit and return True."""
        return shrink(self._engine, error)

    def set_model(self, model: str, *, format: str | None = None, budget: Budget | None = None) -> None:
        """Go on with another model. Views leave out whatever a new `format` cannot carry, and the log keeps it."""
        self._engine.run(configure, model=model, format=format, budget=budget)

    def summary(self) -> str | None:
        """The summary that was set, or else what placeholders and the compactor say of this branch."""
        return self._engine.run(steering.summary)

    def set_summary(self, text: str | None) -> None:
        """The memory block shows it from the next view on, and so do those of forks and successors."""
        self._engine.run(steering.set_summary, text)

    def rewind(self, count: int = 1) -> list[int]:
        """Set the last messages aside as a branch, and return their ids."""
        return self._engine.run(steering.rewind, count)

    def reset(self) -> None:
        """Start again with the same options. The messages are set aside as by `rewind`; notes and pins go."""
        self._engine.run(steering.reset)

    def pin(self, pages: Pages) -> None:
        """Keep these pages hot. Pins may take a quarter of the budget."""
        self._engine.run(steering.pin, addressed(pages))

    def unpin(self, pages: Pages) -> None:
        self._engine.run(steering.unpin, addressed(pages))

    def evict(self, pages: Pages) -> None:
        """Keep the messages that hold these pages, with their calls or results, out of views until `restore`."""
        self._engine.run(steering.evict, addressed(pages))

    def restore(self, pages: Pages) -> None:
        """Bring these pages into the next view."""
        self._engine.run(steering.restore, addressed(pages))

    def compress(
        self, summary: str, ids: Iterable[int] | None = None, *, first: int | None = None, last: int | None = None
    ) -> Placeholder:
        """Show `summary` instead of these messages, or of those from `first` through `last`."""
        listed = None if ids is None else message_ids(ids)
        return self._engine.run(placeholders.compress_by_hand, summary, listed, first, last)

    def placeholders(self) -> list[Placeholder]:
        """Those of the current branch, active or not, oldest first."""
        return self._engine.run(placeholders.listed)

    def deactivate(self, placeholder: int) -> Placeholder:
        """Undo one `compress`."""
        return self._engine.run(placeholders.deactivate, placeholder)

    def drop(
        self, ids: Iterable[int] = (), *, tool: str | None = None, first: int | None = None, last: int | None = None
    ) -> list[int]:
        """Delete messages for good, with everything derived from them. Returns the ids of those that lost text.

        `tool` names every call to a tool with its result, and `first` and `last` an inclusive range of ids.
        """
        return lifecycle.drop(self._engine, message_ids(ids), tool, first, last)

    def fork(self, id: str | None = None, *, budget: Budget | None = None) -> "Session":
        """A new session for a sub-agent. It is shown this one's summary, and can search and read its pages."""
        return self._descendant(f"{self.id}:task:{os.urandom(4).hex()}" if id is None else id, budget, takes_over=False)

    def handover(self, id: str | None = None) -> "Session":
        """A fresh session that starts with this one's notes and summary, and can search and read its pages."""
        name = f"{self.id.partition(':next:')[0]}:next:{os.urandom(4).hex()}" if id is None else id
        return self._descendant(name, None, takes_over=True)

    def _descendant(self, id: str, budget: Budget | None, takes_over: bool) -> "Session":
        child = self._sibling(id)
        lifecycle.descend(self._engine, child._engine, budget, takes_over)
        if self._engine.extensions:
            extensions.attach(child._engine, dict(self._engine.extensions))
        return child
