"""What the sidecar's routes and the MCP tools do. A method's docstring describes it to clients, and to models."""

import importlib.metadata
import json
import os
import re
from urllib.parse import urlsplit

import msgspec

from pager import Pager, PagerError, Session
from pager.engine.options import Budget
from pager.formats import Part
from pager.formats.http.chat import loose_message
from pager.serve.sidecar import bodies
from pager.tools import toolbox

VERSION = importlib.metadata.version("ctxpager")

_PREVIEW = 200


class NoSuchSession(PagerError):
    pass


class Service:
    def __init__(self, pager: Pager, location: str, budget: Budget | None = None) -> None:
        self._pager, self._location, self._budget = pager, _without_secrets(location), budget

    def _session(self, id: str) -> Session:
        if id in self._pager:
            return self._pager.session(id)
        return self._pager.session(id, budget=self._budget, nudge=True)

    def _existing(self, id: str) -> Session:
        if id not in self._pager:
            raise NoSuchSession(f"there is no session {id!r}")
        return self._pager.session(id)

    def health(self) -> bodies.Health:
        """Check that the store can be read."""
        self._pager.__contains__("healthz")  # one read, however many sessions there are
        return bodies.Health(ok=True, version=VERSION, db_path=self._location)

    def sessions(self) -> bodies.Sessions:
        """List the ids of the stored sessions, newest first."""
        return bodies.Sessions(sessions=self._pager.sessions()[::-1])

    def append(self, session_id: str, body: bodies.Append) -> bodies.Appended:
        """Add a Chat Completions message to a session, and return its id."""
        message = loose_message(body.role, body.content, body.tool_calls or [], body.tool_call_id, body.tool_name)
        metadata = body.metadata
        if body.tool_name and body.role != "tool":  # only a result has a place for it
            metadata = {"tool_name": body.tool_name, **(metadata or {})}
        return bodies.Appended(message_id=self._session(session_id).append(message, metadata=metadata))

    def build_outbound(self, session_id: str, body: bodies.Build = bodies.Build()) -> bodies.Outbound:  # noqa: B008
        """Build the next prompt from the appended messages, with placeholders in place and within the budget."""
        self._session(session_id)
        session = self._pager.session(session_id, budget=self._budget)
        view = session.build(recent_n=body.recent_n, fill_ratio=body.fill_ratio)
        return bodies.Outbound(messages=view.messages, placeholder_count=view.placeholders, nudge_emitted=view.nudged)

    def compress(self, session_id: str, body: bodies.Compress) -> bodies.Compressed:
        """Show your summary in later prompts instead of a range or a list of messages. The originals are kept."""
        session = self._session(session_id)
        if body.mode == "message":
            if not body.message_ids:
                raise PagerError("mode 'message' needs message_ids")
            made = session.compress(body.summary, map(_number, body.message_ids))
        elif body.start_message_id is None or body.end_message_id is None:
            raise PagerError("mode 'range' needs start_message_id and end_message_id")
        else:
            made = session.compress(
                body.summary, first=_number(body.start_message_id), last=_number(body.end_message_id)
            )
        return bodies.Compressed(
            placeholder_id=made.id,
            tool_result_text=made.receipt,
            tokens_removed=made.tokens_removed,
            tokens_summary=made.tokens_summary,
            items_messages=len(made.messages),
            items_tools=made.tool_calls,
        )

    def usage(self, session_id: str) -> bodies.Usage:
        """Report how many tokens the next prompt will take, and how much of the model's window that is."""
        usage = self._session(session_id).usage()
        return bodies.Usage(
            active_tokens=usage.active_tokens,
            total_seen=usage.total_seen,
            window_size=usage.window,
            window_pct=usage.window_share,
            calibrated=usage.calibrated,
            missing_estimates=0,
            budget=usage.budget,
        )

    def set_model(self, session_id: str, body: bodies.SetModel) -> bodies.Done:
        """Name the session's model. Its window gives the budget, unless one was set."""
        self._session(session_id).set_model(body.model)
        return bodies.Done(ok=True)

    def placeholders(self, session_id: str) -> list[bodies.Placeholder]:
        """List the summaries that compress has made, active or not."""
        return [
            bodies.Placeholder(
                id=found.id,
                kind=found.kind,
                span_start=min(found.messages, default=None),
                span_end=max(found.messages, default=None),
                msg_ids=found.messages,
                summary_preview=found.summary[:_PREVIEW],
                active=found.active,
                created_at=found.created,
                deactivated_at=found.deactivated,
                nested_in_id=found.nested_in,
            )
            for found in self._session(session_id).placeholders()
        ]

    def deactivate(self, session_id: str, placeholder_id: int) -> bodies.Done:
        """Undo a compress, so that prompts show the originals again. `ok` is false if there is no such placeholder."""
        session = self._session(session_id)
        if exists := any(found.id == placeholder_id for found in session.placeholders()):
            session.deactivate(placeholder_id)
        return bodies.Done(ok=exists)

    def parent_summary(self, session_id: str) -> bodies.ParentSummary:
        """Return the summary of the session whose id comes before the last ":task:" in this one's."""
        parent = session_id.rpartition(":task:")[0]
        known = bool(parent) and parent in self._pager
        return bodies.ParentSummary(summary=self._pager.session(parent).summary() if known else None)

    def fit(self, session_id: str, body: bodies.Fit) -> bodies.View:
        """Store what is new in a history that you own, and return a prompt that fits."""
        budget = body.budget or self._budget
        session = self._pager.session(session_id, budget=budget, format=body.format, model=body.model)
        tools = [*(body.tools or ()), *session.tools()] if body.recall_tools else body.tools
        view = session.fit(
            body.messages,
            system=body.system,
            tools=tools,
            mark_cache=body.mark_cache,
            cache=body.cache,
            diverged=body.diverged,
            times=body.times,
        )
        fields = {name: getattr(view, name) for name in bodies.View.model_fields}
        # An image that is carried over into Bedrock's format is bytes.
        return bodies.View(**fields | {"messages": msgspec.to_builtins(view.messages)})

    def search(self, session_id: str, body: bodies.Search) -> bodies.Hits:
        """Find the pages that best match, hot or cold."""
        search = self._existing(session_id).search
        hits = search(body.query, body.limit, exact=body.exact, since=body.since, until=body.until)
        return bodies.Hits(hits=hits, partial=hits.partial)

    def read(self, session_id: str, body: bodies.Read) -> bodies.Text:
        """Return the original text of a page or a range."""
        return bodies.Text(text=self._existing(session_id).read(body.page))

    def recall(self, session_id: str, body: bodies.Recall) -> bodies.Answer:
        """Answer a model's call to a recall tool, in text that is labelled and bounded for its prompt."""
        tool = next(tool for tool in toolbox.GROUPS["recall"] if tool.name == body.name)
        call = Part("call", json.dumps(body.arguments))
        text, failed = toolbox.run(self._existing(session_id)._engine, tool, call)
        return bodies.Answer(text=text, failed=failed)

    def drop(self, session_id: str, body: bodies.Drop) -> bodies.Dropped:
        """Delete messages for good, with everything derived from them."""
        first, last = (None if id is None else _number(id) for id in (body.start_message_id, body.end_message_id))
        ids = [_number(id) for id in body.message_ids]
        if not ids and (first, last, body.tool_name) == (None, None, None):
            raise PagerError("say what to drop: message_ids, start_message_id with end_message_id, or tool_name")
        dropped = self._existing(session_id).drop(ids, tool=body.tool_name, first=first, last=last)
        return bodies.Dropped(message_ids=dropped)


def _number(id: bodies.MessageId) -> int:
    if isinstance(id, str) and not re.fullmatch(r"[0-9]{1,18}", id):
        raise PagerError(f"a message id is a string of digits, not {id[:40]!r}")
    return int(id)


def _without_secrets(location: str) -> str:
    if "://" not in location:
        return location if location == ":memory:" else os.path.abspath(os.path.expanduser(location))
    url = urlsplit(location)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
