"""One request from a client, and the rounds with the provider that answer it.

The exchange touches no socket. It yields steps (see `steps.py`), so the proxy and both kinds of wrapper share it.
"""

import logging
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from pager.engine import billing, conversation
from pager.errors import PagerError
from pager.formats.feedback import read_overflow
from pager.formats.http.base import MALFORMED, Relay, Reply
from pager.formats.http.codec import Json, decode, encode
from pager.integrations import budgets, vetting
from pager.integrations.additions import MARKERS, TOOLS, USAGE, suspects
from pager.integrations.conversations import Caller, Conversations
from pager.integrations.exchange_state import ExchangeState
from pager.integrations.request import Request
from pager.integrations.side_requests import is_side_request
from pager.integrations.steps import BODY_HEADERS, Head, Read, Send, Start, Steps, Work
from pager.paging.snapshot import ViewOptions
from pager.paging.window import legal_window
from pager.records.tally import Tally
from pager.session import Session
from pager.values import View

T = TypeVar("T")

HIDDEN_ROUNDS = 5  # after these, the model is asked for an answer without calls
SESSION_HEADER = "x-ctxpager-session"
_REMEDIABLE = (400, 403, 404, 413, 422, 500)

log = logging.getLogger("ctxpager")


@dataclass(frozen=True)
class Paging:
    """How a wrapped client's requests are paged."""

    conversations: Conversations
    caller: Caller
    tools: bool

    def exchange(self, request: Request) -> "Exchange":
        return Exchange(self.conversations, self.caller, request, tools=self.tools)

    def redacted(self, request: Request) -> bytes:
        """The content of one that is not paged, such as one whose history the provider holds."""
        cleaned = request.wire.redacted(request.body, self.conversations.redactor)
        return request.content if cleaned is request.body else encode(cleaned)


class Exchange:
    def __init__(self, conversations: Conversations, caller: Caller, request: Request, *, tools: bool = True) -> None:
        self._conversations, self._caller, self._request = conversations, caller, request
        self._wire, self._body = request.wire, request.body
        self._offers_tools = tools
        self._session: Session | None = None
        self._is_aside = is_side_request(request)
        self._paged = not self._is_aside  # until paging fails
        self._state = ExchangeState()
        self._ours: set[str] = set()
        self._sent = request.body
        self._hidden_rounds = 0
        self._rounds = vetting.Rounds()
        self._echo: list[Json] = []
        self._remedies: set[str] = set()  # each is tried once
        self._added: set[str] = set()  # to the last request
        # What a retry goes without. The session remembers it only if that helps.
        self._left_out: set[str] = set()
        self._thinking_left_out: list[bytes] = []

    def steps(self) -> Steps:
        self._request.window = yield from self._conversations.windows.of(self._request)
        content = yield Work(self._prompt)
        relay: Relay | None = None
        while content is not None:
            head: Head = yield Send(content)
            kind = head.content_type
            streams = self._wire.stream_type in kind if kind else self._wire.streams(self._body)
            if head.status == 200 and streams:
                if relay is None:
                    relay = self._wire.relay(self._ours, self._body)
                    yield Start(self._for_client(head))
                content = yield from self._stream(relay)
                continue
            whole = yield from _read_all()
            content = yield Work(partial(self._after_whole, head.status, whole))
            if content is None and relay:
                yield relay.fail(head.status, whole)
            elif content is None:
                yield Start(self._for_client(head), self._hide(whole) if head.status == 200 else whole)

    def shadow(self) -> None:
        """Page the request for the record only."""
        if self._paged:
            self._guarded(lambda: self._use(self._suppose))

    def _suppose(self, session: Session) -> None:
        self._fit(session)
        self._conversations.services.add_to_totals(session._engine.run(billing.supposed_tally))

    def _stream(self, relay: Relay) -> Generator[Any, Any, bytes | None]:
        relay.begin()
        while not relay.ended and (chunk := (yield Read())) is not None:
            yield relay.feed(chunk)
        yield relay.flush()
        # The store comes first: a client that has seen the end may be back at once with its next request.
        content: bytes | None = yield Work(partial(self._after_stream, relay))
        if content is None:
            yield relay.close()
            while (chunk := (yield Read())) is not None:
                yield chunk
        return content

    def _for_client(self, head: Head) -> Head:
        headers = [(name, value) for name, value in head.headers if name.lower() not in BODY_HEADERS]
        if self._session and self._caller.session is None:
            headers.append((SESSION_HEADER, self._session.id))
        return Head(head.status, headers)

    def _hide(self, content: bytes) -> bytes:
        try:
            body = decode(content) or {}
            shown = self._wire.hide(body, self._ours)
        except MALFORMED:
            return content
        return content if shown == body else encode(shown)

    # Requests

    def _prompt(self) -> bytes:
        """The next request: paged if that works, else the client's own."""
        self._added = set()
        if self._paged and (request := self._guarded(lambda: self._paged_request(self._use(self._fit)))):
            self._sent = request
        else:
            self._sent, self._added = self._unpaged_request(), set()
        if refused := {*self._state.refused_thinking, *self._thinking_left_out}:
            self._sent = self._wire.without_thinking(self._sent, refused)
        return self._request.content if self._sent is self._body else encode(self._sent)

    def _guarded(self, work: Callable[[], T]) -> T | None:
        try:
            return work()
        except Exception as error:
            expected = isinstance(error, (PagerError, *MALFORMED))
            self._conversations.unpaged.failure(error, self._session, traceback=not expected)
            if self._paged:
                self._conversations.services.add_to_totals(Tally(failures=1))
            self._paged = False
            return None

    def _use(self, work: Callable[[Session], T]) -> T:
        return self._conversations.use(self._caller, self._request, work)

    def _fit(self, session: Session) -> View:
        request, wire, tools = self._request, self._wire, self._request.tools
        self._session, self._state = session, ExchangeState.load(session)
        request.window = request.window or session._log.state.config.window  # the model may have been unloaded since
        budgets.regain(session, request, self._state)
        refused = self._state.refused_fields | self._left_out
        if self._may_recall() and TOOLS not in refused:
            taken = wire.format.tool_names(tools)
            groups = ("recall", "memory") if "memory" in session._engine.extensions else ("recall",)
            named = ((name, tool) for tool in session.tools(*groups) for name in wire.format.tool_names([tool]))
            ours = {name: tool for name, tool in named if name not in taken}
            tools = [*tools, *ours.values()]
            self._ours.update(ours)
            self._added |= {TOOLS} if ours else set()
        if marking := MARKERS not in refused and wire.marking(self._body, request.host):
            self._added.add(MARKERS)
        options = ViewOptions(
            system=request.system,
            tools=tools or None,
            mark_cache=marking or False,
            cache_lifetime=wire.cache_lifetime(self._body),
            ceiling=budgets.ceiling(request),
            window=request.window,
        )
        history = conversation.history_of(self._state.without_echoes(request), diverged=None)
        fit = partial(conversation.view, session._engine, options, history)
        view = fit()
        return fit() if self._rounds.reinstate(session) else view

    def _may_recall(self) -> bool:
        """After the last hidden round, a client that demands a call must get one to its own tools."""
        must_stop = self._hidden_rounds >= HIDDEN_ROUNDS and self._wire.demands_a_call(self._body)
        return self._offers_tools and self._wire.can_recall(self._body, self._request.model) and not must_stop

    def _paged_request(self, view: View) -> Json:
        request = self._wire.with_prompt(self._body, view.messages, view.system, view.tools)
        if USAGE not in self._state.refused_fields | self._left_out:
            request, plain = self._wire.with_usage(request), request
            self._added |= {USAGE} if request.get(USAGE) != plain.get(USAGE) else set()
        must_stop = self._hidden_rounds >= HIDDEN_ROUNDS and TOOLS in self._added
        return self._wire.without_calls(request, self._ours, self._request.model) if must_stop else request

    def _unpaged_request(self) -> Json:
        """A side request goes whole. Any other is cut to the budget."""
        wire, request = self._wire, self._wire.redacted(self._body, self._conversations.redactor)
        if self._is_aside:
            return request
        history = wire.history(request)
        try:
            if not (budget := self._fallback_budget()):
                return request
            system, tools = self._request.system, self._request.tools
            window = legal_window(history, wire.format.name, budget, system=system, tools=tools)
        except Exception as error:
            log.info("the request cannot be cut to the budget either: %s", ascii(error))
            return request
        return request if window == history else {**request, wire.history_field: window}

    def _fallback_budget(self) -> int | None:
        given = self._conversations.budget
        if isinstance(given, int):
            return given
        own = self._session._log.state.config.known_budget if self._session else None
        return min(filter(None, [own, budgets.ceiling(self._request)]), default=None)

    # Responses. Each of these returns the next request, or None if the client gets this response.

    def _after_whole(self, status: int, content: bytes) -> bytes | None:
        if status == 200:
            return self._after_reply(decode(content), streamed=False)
        return self._after_error(status, content.decode(errors="replace")) if status in _REMEDIABLE else None

    def _after_stream(self, relay: Relay) -> bytes | None:
        if relay.error:
            return None if relay.has_output else self._after_error(None, encode(relay.error).decode())
        return self._after_reply(relay.body(), streamed=True)

    def _after_reply(self, body: Json | None, *, streamed: bool) -> bytes | None:
        if self._session is None or not self._paged:
            self._count_unpaged(body)
            return None
        if self._left_out or self._thinking_left_out:
            self._guarded(partial(self._remember_refusals, self._session))
        if body is None:
            return None
        try:
            reply = self._wire.read(body, self._ours)
        except MALFORMED:
            return None
        self._guarded(partial(self._record, self._session, reply))
        serves = bool(reply.ours) and not reply.cut_short and self._hidden_rounds < HIDDEN_ROUNDS
        hidden = serves and not reply.waits_for_client
        if serves:
            self._guarded(lambda: self._use(partial(self._serve, reply)))
        if streamed and self._paged and (hidden or self._echo):
            self._guarded(partial(self._expect_echo, self._session, body, hidden))
        if not hidden:
            return None
        self._hidden_rounds += 1
        return self._prompt()

    def _count_unpaged(self, body: Json | None) -> None:
        """A side request, or one on which paging failed, is on the bill too, and saves nothing."""
        tariff = self._conversations.tariff(self._request)
        try:
            tally = tariff.tally(self._wire.format.read_usage(body))
        except PagerError:
            tally = Tally(unreported=1)
        self._conversations.services.count_without_session(tariff.model, tally)

    def _record(self, session: Session, reply: Reply) -> None:
        if reply.dropped_reasoning:
            log.info("%s: the provider dropped reasoning: %s", session.id, ascii(reply.dropped_reasoning))
        try:
            session.record_usage(reply.body)
        except PagerError as error:
            log.info("%s: usage was not recorded: %s", session.id, ascii(error))
            self._conversations.services.count_without_session(session._log.state.config.model, Tally(unreported=1))
        if reply.filled_window:  # too late to retry, in time for the next turn
            budgets.shrink(session, self._request, reply.body)

    def _serve(self, reply: Reply, session: Session) -> None:
        self._fit(session)  # another request may have used the session while the model was writing
        results = [result for call in reply.ours if (result := session.handle(call))]
        self._rounds.add(session, [*reply.messages, *self._wire.result_messages(results)])

    def _expect_echo(self, session: Session, body: Json, hidden: bool) -> None:
        shown = self._wire.read(self._wire.hide(body, self._ours), self._ours).messages
        self._echo += shown if hidden else []
        texts, ids = self._wire.echo_of(self._echo, [] if hidden else shown)
        state = self._state = ExchangeState.load(session)  # another request may have changed it meanwhile
        state.echoed_text |= texts
        state.echoed_blocks += ids
        state.save(session)

    def _after_error(self, status: int | None, text: str) -> bytes | None:
        remedy = self._guarded(partial(self._remedy, status, text))
        if remedy is None:
            return None
        self._remedies.add(remedy)
        failed, content = self._sent, self._prompt()
        if self._sent == failed:
            return None
        log.warning("the provider refused a request; trying again %s", remedy)
        return content

    def _remedy(self, status: int | None, text: str) -> str | None:
        """Change what an error may be about, if ctxpager can, and say how the next try differs."""
        session = self._session if self._paged else None
        if self._is_aside:
            self._paged = bool(read_overflow(text))
            self._is_aside = not self._paged
            return "paged like any other" if self._paged else None
        if self._session and not self._paged and budgets.learn(self._session, text):
            self._paged = True
            return "paged to the window that it stated"
        if read_overflow(text):
            remedy = "with a smaller budget"
            helps = remedy not in self._remedies and session and budgets.shrink(session, self._request, text)
            return remedy if helps else None
        if not self._thinking_left_out and (ids := self._wire.refused_thinking(text, self._sent)):
            self._thinking_left_out = ids
            return "without its earlier thinking"
        if not (session and (suspected := suspects(status, text, self._added, self._left_out))):
            return None
        self._left_out |= suspected
        if TOOLS in suspected:
            self._rounds = vetting.Rounds()
            self._use(vetting.withdraw_recalls)
        return f"without what ctxpager added to it ({', '.join(sorted(suspected))})"

    def _remember_refusals(self, session: Session) -> None:
        state = self._state = ExchangeState.load(session)  # another request may have changed it meanwhile
        state.refused_fields |= self._left_out
        state.refused_thinking += self._thinking_left_out
        state.save(session)


def _read_all() -> Generator[Read, bytes | None, bytes]:
    chunks = []
    while (chunk := (yield Read())) is not None:
        chunks.append(chunk)
    return b"".join(chunks)
