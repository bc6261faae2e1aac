"""Checking what a caller hands in, and storing it."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from msgspec.structs import asdict

from pager.checks import moment
from pager.engine import dating
from pager.errors import MessageError
from pager.formats import Message
from pager.formats.plain import json_value, plain
from pager.formats.system import is_system
from pager.frozen import redaction as frozen_redaction
from pager.log import admission, head, likeness, transitions, views
from pager.log.log import Log
from pager.log.match import HistoryMatcher
from pager.notices import NOTICES
from pager.paging.preamble import Preamble
from pager.records import dates, search_tool
from pager.records.view import Incoming, ViewSpec
from pager.redaction import Redactor
from pager.threads import lazy
from pager.tokens import Counter


class History(NamedTuple):
    """A history that the caller owns."""

    messages: list[Any]
    diverged: str | None = None  # the caller's own word on whether a change in it starts a branch
    times: Sequence[Any] = ()  # when each message was sent, where the caller knows


class Intake:
    def __init__(self, log: Log, counter: Counter, redactor: Redactor | None) -> None:
        self._log, self._counter, self._redactor = log, counter, redactor
        self.matcher = HistoryMatcher(log)
        self._preamble: tuple[object, Preamble] | None = None
        self._head: tuple[list[Any], tuple[tuple[int, bytes], ...]] | None = None

    def receive(self, raw: Any, what: str = "the message", *, is_new: bool = False) -> Incoming:
        try:
            message = plain(raw, self._log.format.binary_fields)
            if not isinstance(message, dict):
                raise MessageError(f"it is {type(raw).__name__}, not an object with a role")
            self._log.parse(message)
        except MessageError as error:
            raise MessageError(f"{what} is not valid: {error}") from None
        cleaned = self.redacted(message)
        if self._redactor and not is_new:
            earlier = frozen_redaction.redacted(self._redactor.patterns, message)
            if earlier != cleaned and self._is_known_as(earlier, cleaned):
                cleaned = earlier
        return Incoming(cleaned, self._log.format.digest(cleaned))

    def redacted(self, value: Any) -> Any:
        """A message, system text or tools, as they may be stored."""
        return self._log.format.redacted(value, self._redactor) if self._redactor else value

    def _is_known_as(self, earlier: Message, cleaned: Message) -> bool:
        """Whether the session has stored, shown or dropped a message as version 1 redacted it."""
        log, digest = self._log, self._log.format.digest(earlier)
        differs = digest != log.format.digest(cleaned)  # digests ignore empty fields
        return (differs and (digest in log.state.shown or digest in self._digests)) or head.is_refused(log, earlier)

    @lazy
    def _digests(self) -> set[bytes]:
        """Read once, as nothing new is stored in version 1's wording."""
        return {entry.digest for entry in self._log.entries(self._log.stored_ids())}

    def match(self, history: History, has_system: bool = False) -> None:
        """Make the current branch hold this history. `has_system` says that system text is given beside it."""
        messages, diverged, times = history
        if not messages:
            raise MessageError("messages is empty")
        leading = list(takewhile(is_system, messages))
        self._set_head(leading[1:] if leading and has_system and self._came_from_a_view(leading[0]) else leading)

        def receive(raw: Any, index: int) -> Incoming:
            return self.receive(raw, f"messages[{index + len(leading)}]")

        first = self._log.state.next_id
        self.matcher.match(messages[len(leading) :] if leading else messages, receive, diverged)
        places = self.matcher.places_from(first) if times else {}
        indexes = {id: place + len(leading) for id, place in places.items() if times[place + len(leading)] is not None}
        dating.date_new_messages(
            self._log, first, {id: self._time(f"times[{i}]", times[i]) for id, i in indexes.items()}
        )

    def _time(self, name: str, when: Any) -> float:
        return moment(name, when, dates.zone(self._log.state.config.timezone))

    def _came_from_a_view(self, message: Any) -> bool:
        """Whether this is the system text, which views of some formats put in their first message."""
        system = self._log.format.placed_system(self.receive(message, "messages[0]").message)
        return system is not None and self._log.has_text(system)

    def _set_head(self, messages: list[Any]) -> None:
        """System text may change from turn to turn without starting a branch."""
        log = self._log
        if self._head != (messages, log.state.head):
            received = [self.receive(raw, f"messages[{index}]").message for index, raw in enumerate(messages)]
            head.put(log, [message for message in received if not head.is_dropped(log, message)])
            self._head = (plain(messages, log.format.binary_fields), log.state.head)

    def append(self, raw: Any, hidden: bool = False, time: Any = None) -> int:
        log, incoming = self._log, self.receive(raw, is_new=True)
        sent_at = None if time is None else self._time("time", time)
        if is_system(incoming.message) and not log.state.path:
            head.put(log, [*head.stored(log), incoming.message])
            return log.state.head[-1][0]
        earlier = (likeness.stored_message(log, entry) for entry in log.entries(reversed(log.state.branch)))
        id = admission.append(log, incoming._replace(message=log.format.paired(incoming.message, earlier)))
        if hidden:
            transitions.hide(log.state, id)
        dating.date_new_messages(log, id, {} if sent_at is None else {id: sent_at}, are_fresh=not hidden)
        return id

    def preamble(self, system: Any, tools: Any, version: int) -> Preamble:
        """Check, store and count system text and tools, unless they are the last turn's. See search_tool.py."""
        log = self._log
        if self._preamble and self._preamble[0] == (log.state.head, system, tools, version):
            return self._preamble[1]
        format, system, tools = log.format, json_value("system or tools", system), json_value("system or tools", tools)
        format.check_preamble(system, tools)
        cleaned, offered = self.redacted(system), tools and search_tool.in_version(tools, format, version)
        stored_tools = self.redacted(offered and list(map(format.without_credentials, offered)))
        keys = (log.put_text(cleaned), log.put_text(stored_tools), *(name for _, name in log.state.head))
        preamble = Preamble.of(head.stored(log), cleaned, offered, format, self._counter, keys)
        self._preamble = (log.state.head, system, tools, version), preamble
        return preamble

    @lazy
    def notices(self) -> bytes:
        """The key of today's notices, which are stored so that a later release can use the same."""
        return self._log.put_text(asdict(NOTICES))

    def sent_wordings(self) -> Mapping[int, Incoming]:
        """The messages as the caller has just sent them, unless the context file has edited them."""
        edits = views.stored_variants(self._log, self._log.state.edits)
        return ChainMap(edits, self.matcher.sent) if edits else self.matcher.sent

    def stored_wordings(self, spec: ViewSpec | None) -> Mapping[int, Incoming]:
        """The messages that this view, or the context file since, has in other words than the stored ones."""
        state = self._log.state
        variants = spec.variants if spec and spec.format == state.config.format else {}
        return views.stored_variants(self._log, variants | state.edits)
