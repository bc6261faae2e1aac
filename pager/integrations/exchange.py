"""One request from a client, and the rounds with the provider that answer it.

The exchange touches no socket. It yields steps (see `steps.py`), so the proxy and both kinds of wrapper share it.
"""

import logging
import re
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, TypeVar

from pager import models
from pager.engine.options import configure
from pager.errors import PagerError
from pager.formats.feedback import read_overflow
from pager.formats.http.base import MALFORMED, Relay, Reply, tool_name
from pager.formats.http.codec import Json, decode, encode
from pager.integrations import vetting
from pager.integrations.conversations import Caller, Conversations
from pager.integrations.quirks import Concession, Quirks
from pager.integrations.request import Request
from pager.integrations.savings import Savings
from pager.integrations.steps import BODY_HEADERS, Head, Read, Send, Start, Steps, Work
from pager.integrations.unpaged import redacted
from pager.paging.window import legal_window
from pager.session import Session
from pager.values import View

T = TypeVar("T")

HIDDEN_ROUNDS = 5  # after these, the model is asked for an answer without calls
SESSION_HEADER = "x-ctxpager-session"
_MUCH_LESS = 0.75  # of a limit on the reply; some clients lower theirs a little with every turn

# How a server says that it does not take a field.
_REFUSALS = {
    "stream_options": re.compile(r"stream_options"),
    "tools": re.compile(r"not support (tool|function)|tool.{0,30} (requires|not supported)", re.I),
}

log = logging.getLogger("ctxpager")


class Exchange:
    def __init__(
        self,
        conversations: Conversations,
        caller: Caller,
        request: Request,
        *,
        tools: bool = True,
        savings: Savings | None = None,
    ) -> None:
        self._conversations, self._caller, self._request = conversations, caller, request
        self._wire, self._body = request.wire, request.body
        self._offers_tools = tools
        self._savings = savings
        self._session: Session | None = None
        self._paged = True  # until paging fails
        self._quirks = Quirks()
        self._ours: set[str] = set()
        self._sent = request.body
        self._hidden_rounds = 0
        self._rounds = vetting.Rounds()
        self._echo: list[Json] = []
        self._remedies: set[str] = set()  # each is tried once

    def steps(self) -> Steps:
        content = yield Work(self._prompt)
        relay: Relay | None = None
        while content is not None:
            head: Head = yield Send(content)
            streams = "event-stream" in head.content_type if head.content_type else self._body.get("stream")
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
        self._guarded(self._view)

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
        if self._paged and (request := self._guarded(lambda: self._paged_request(self._view()))):
            self._sent = request
        else:
            self._sent = self._windowed_request()
        if self._quirks.refused_thinking:
            self._sent = {**self._sent, "messages": self._quirks.without_refused(self._sent["messages"])}
        return self._request.content if self._sent is self._body else encode(self._sent)

    def _guarded(self, work: Callable[[], T]) -> T | None:
        try:
            return work()
        except Exception as error:
            expected = isinstance(error, (PagerError, *MALFORMED))
            log.warning("paging failed, so this request goes on unpaged: %s", ascii(error), exc_info=not expected)
            if self._savings and self._paged:
                self._savings.failures += 1
            self._paged = False
            return None

    def _use(self, work: Callable[[Session], T]) -> T:
        return self._conversations.use(self._caller, self._request, work)

    def _fit(self, session: Session) -> View:
        request = self._request
        self._session = session
        self._quirks = Quirks.load(self._conversations.store, session.id)
        self._regain_budget(session)
        tools = request.tools
        refused = not tools and "tools" in self._quirks.refused_fields
        if self._offers_tools and self._wire.can_recall(request.body) and not refused:
            taken = {tool_name(tool) for tool in tools}
            ours = {name: tool for tool in session.tools() if (name := tool_name(tool)) and name not in taken}
            tools = [*tools, *ours.values()]
            self._ours.update(ours)
        history = self._quirks.without_echoes(request.history)
        fit = partial(
            session.fit, history, system=request.system, tools=tools or None, mark_cache=request.takes_markers
        )
        view = fit()
        if self._rounds.reinstate(session):
            view = fit()
        return view

    def _regain_budget(self, session: Session) -> None:
        """What was given up for a long reply comes back once the client asks for a shorter one."""
        concession = self._quirks.concession
        if concession and self._request.reply_limit <= _MUCH_LESS * concession.reply_limit:
            if session.budget == concession.after:
                session._engine.run(configure, budget=concession.before)
            self._quirks.concession = None
            self._quirks.save(self._conversations.store, session.id)

    def _view(self) -> View:
        view = self._use(self._fit)
        if self._savings and self._session:
            again = self._hidden_rounds or self._remedies
            self._savings.add(self._session, view, None if again else self._request)
        return view

    def _paged_request(self, view: View) -> Json:
        wire = self._wire
        request = {**self._body, wire.history_field: view.messages}
        if view.tools:
            request = wire.with_tools(request, view.tools)
        if wire.system_field and view.system:
            request[wire.system_field] = view.system
        if "stream_options" not in self._quirks.refused_fields:
            request |= wire.usage_fields(request)
        if self._hidden_rounds >= HIDDEN_ROUNDS:
            request["tool_choice"] = wire.no_calls
        return request

    def _windowed_request(self) -> Json:
        wire, request = self._wire, redacted(self._body, self._wire, self._conversations.redactor)
        history = wire.history(request)
        try:
            budget = self._conversations.budget or (self._session and self._session.budget)
            if not (budget := budget or models.default_budget(request.get("model"))):
                return request
            window = legal_window(history, wire.format, budget, system=self._request.system, tools=self._request.tools)
        except Exception as error:
            log.warning("the request cannot be cut to the budget either: %s", ascii(error))
            return request
        return request if window == history else {**request, wire.history_field: window}

    # Responses. Each of these returns the next request, or None if the client gets this response.

    def _after_whole(self, status: int, content: bytes) -> bytes | None:
        if status == 200:
            return self._after_reply(decode(content), streamed=False)
        return self._after_error(content.decode(errors="replace")) if status in (400, 413, 422, 500) else None

    def _after_stream(self, relay: Relay) -> bytes | None:
        if relay.error:
            return None if relay.has_output else self._after_error(encode(relay.error).decode())
        return self._after_reply(relay.body(), streamed=True)

    def _after_reply(self, body: Json | None, *, streamed: bool) -> bytes | None:
        if body is None or self._session is None or not self._paged:
            return None
        try:
            reply = self._wire.read(body, self._ours)
        except MALFORMED:
            return None
        if lost := body.get("input_transformations"):  # A18, R6
            log.info("%s: the provider dropped reasoning: %s", self._session.id, ascii(lost))
        self._guarded(partial(self._record, self._session, body))
        serves = bool(reply.ours) and not reply.cut_short and self._hidden_rounds < HIDDEN_ROUNDS
        hidden = serves and not reply.waits_for_client
        if serves:
            self._guarded(lambda: self._use(partial(self._serve, reply)))
        if streamed and self._paged and (hidden or self._echo):
            self._guarded(partial(self._expect_echo, self._session, body, hidden))
        self._hidden_rounds += hidden
        return self._prompt() if hidden else None

    def _record(self, session: Session, body: Json) -> None:
        if body.get("usage"):
            try:
                session.record_usage(body["usage"])
            except PagerError as error:
                log.info("%s: usage was not recorded: %s", session.id, ascii(error))
        if body.get("stop_reason") == "model_context_window_exceeded":  # too late to retry, in time for the next turn
            self._shrink(session, body)

    def _shrink(self, session: Session, error: str | Json) -> bool:
        before, overflow = session.budget, read_overflow(error)
        if not (overflow and session.shrink(error)):
            return False
        if (limit := self._request.reply_limit) and not overflow.regardless_of_reply:
            quirks = self._fresh_quirks(session)
            earlier = quirks.concession
            before = earlier.before if earlier and earlier.after == before else before
            quirks.concession = Concession(limit, before, session.budget)
            quirks.save(self._conversations.store, session.id)
        return True

    def _fresh_quirks(self, session: Session) -> Quirks:
        """Another request may have added to them while the model was writing."""
        self._quirks = Quirks.load(self._conversations.store, session.id)
        return self._quirks

    def _serve(self, reply: Reply, session: Session) -> None:
        self._fit(session)  # another request may have used the session while the model was writing
        results = [result for call in reply.ours if (result := session.handle(call))]
        self._rounds.add(session, [*reply.messages, *self._wire.result_messages(results)])
        if self._savings:
            self._savings.recalls += len(results)

    def _expect_echo(self, session: Session, body: Json, hidden: bool) -> None:
        shown = self._wire.read(self._wire.hide(body, self._ours), self._ours).messages
        self._echo += shown if hidden else []
        self._fresh_quirks(session).expect_echo(self._echo, [] if hidden else shown)
        self._quirks.save(self._conversations.store, session.id)

    def _after_error(self, text: str) -> bytes | None:
        remedy = self._guarded(partial(self._remedy, text))
        if remedy is None:
            return None
        self._remedies.add(remedy)
        log.warning("the provider refused a request; trying again %s", remedy)
        failed, content = self._sent, self._prompt()
        return None if self._sent == failed else content

    def _remedy(self, text: str) -> str | None:
        """Change what an error complains of, if ctxpager can, and say how the next try differs."""
        session, quirks = self._session if self._paged else None, self._quirks
        if read_overflow(text):
            remedy = "with a smaller budget"
            return remedy if remedy not in self._remedies and session and self._shrink(session, text) else None
        if "bound to a different conversation" in text and self._wire.format == "anthropic":  # A11
            remedy = "without its earlier thinking"
            binding = (self._body.get("thinking") or {}).get("block_binding") or {}
            if remedy in self._remedies or binding.get("prefix_mismatch_behavior") == "error":  # P14
                return None
            if not quirks.refuse_thinking(self._sent["messages"]):
                return None
        else:
            added = (field for field in _REFUSALS if self._sent.get(field) and not self._body.get(field))
            if (field := next((field for field in added if _REFUSALS[field].search(text[:20_000])), None)) is None:
                return None
            remedy = f"without '{field}'"
            quirks.refused_fields.add(field)
        if session:
            quirks.save(self._conversations.store, session.id)
        return remedy


def _read_all() -> Generator[Read, bytes | None, bytes]:
    chunks = []
    while (chunk := (yield Read())) is not None:
        chunks.append(chunk)
    return b"".join(chunks)
