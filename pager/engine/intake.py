"""Checking what a caller hands in, and storing it."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import replace as changed
from itertools import takewhile
from typing import Any

from msgspec.structs import asdict

from pager.engine.redaction import Redactor
from pager.engine.redaction.earlier import Earlier
from pager.errors import MessageError
from pager.formats import FORMATS, Message, digest
from pager.formats.plain import json_value, plain
from pager.log import admission, head, transitions, views
from pager.log.log import Log
from pager.log.match import HistoryMatcher
from pager.notices import NOTICES
from pager.paging.preamble import Preamble
from pager.records.view import Incoming, ViewSpec
from pager.threads import lazy
from pager.tokens import Counter


class Intake:
    def __init__(self, log: Log, counter: Counter, redactor: Redactor | None) -> None:
        self._log, self._counter = log, counter
        self._clean: Callable[[Any], Any] = redactor or (lambda value: value)
        self._earlier = Earlier(log, redactor.patterns) if redactor else None
        self.matcher = HistoryMatcher(log)
        self._preamble: tuple[object, Preamble] | None = None
        self._head: tuple[list[Any], tuple[tuple[int, bytes], ...]] | None = None

    def receive(self, raw: Any, what: str = "the message", *, is_new: bool = False) -> Incoming:
        try:
            message = plain(raw)
            if not isinstance(message, dict):
                raise MessageError(f"it is {type(raw).__name__}, not an object with a role")
            self._log.parse(message)
        except MessageError as error:
            raise MessageError(f"{what} is not valid: {error}") from None
        cleaned = self._clean(message)
        message = self._earlier.known_wording(message, cleaned) if self._earlier and not is_new else cleaned
        return Incoming(message, digest(message))

    def match(self, messages: list[Any], diverged: str | None, has_system: bool = False) -> None:
        """Make the current branch hold this history. `has_system` says that system text is given beside it."""
        if not messages:
            raise MessageError("messages is empty")
        leading = list(takewhile(_is_system, messages))
        self._set_head(leading[1:] if leading and has_system and self._came_from_a_view(leading[0]) else leading)

        def receive(raw: Any, index: int) -> Incoming:
            return self.receive(raw, f"messages[{index + len(leading)}]")

        self.matcher.match(messages[len(leading) :] if leading else messages, receive, diverged)

    def _came_from_a_view(self, message: Any) -> bool:
        """Chat Completions has no place for system text but the first message, so that is where views put it."""
        if self._log.state.config.format != "openai":
            return False
        content = self.receive(message, "messages[0]").message["content"]
        return self._log.has_text(content)

    def _set_head(self, messages: list[Any]) -> None:
        """System text may change from turn to turn without starting a branch."""
        log = self._log
        if self._head != (messages, log.state.head):
            received = [self.receive(raw, f"messages[{index}]").message for index, raw in enumerate(messages)]
            head.put(log, [message for message in received if not head.is_dropped(log, message)])
            self._head = (plain(messages), log.state.head)

    def append(self, raw: Any, hidden: bool = False) -> int:
        log, incoming = self._log, self.receive(raw, is_new=True)
        if _is_system(incoming.message) and not log.state.path:
            head.put(log, [*head.stored(log), incoming.message])
            return log.state.head[-1][0]
        id = admission.append(log, incoming)
        if hidden:
            transitions.hide(log.state, id)
        return id

    def preamble(self, system: Any, tools: Any) -> Preamble:
        """Check, store and count the system text and tools, unless they are the last turn's."""
        log = self._log
        if self._preamble and self._preamble[0] == (log.state.head, system, tools):
            return self._preamble[1]
        system, tools = _checked(system, tools)
        cleaned, stored_tools = self._clean(system), self._clean(tools and list(map(_without_credentials, tools)))
        keys = (log.put_text(cleaned), log.put_text(stored_tools), *(name for _, name in log.state.head))
        preamble = Preamble.of(head.stored(log), cleaned, tools, FORMATS[log.state.config.format], self._counter)
        self._preamble = (log.state.head, system, tools), changed(preamble, keys=keys)
        return self._preamble[1]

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


def _checked(system: Any, tools: Any) -> tuple[Any, list[Message] | None]:
    system, tools = json_value("system or tools", system), json_value("system or tools", tools)
    if not (system is None or isinstance(system, str) or _text_blocks(system)):
        raise MessageError("system must be a string or a list of text blocks")
    if not (tools is None or (_objects(tools) and all(isinstance(t.get("function", t), dict) for t in tools))):
        raise MessageError("tools must be a list of tool definitions")
    return system, tools


def _without_credentials(tool: Message) -> Message:
    """A hosted MCP tool carries the key to its server, which is sent on but never stored."""
    return {
        field: value
        for field, value in tool.items()
        if field not in ("authorization", "authorization_token", "headers")
    }


def _objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _text_blocks(value: Any) -> bool:
    return _objects(value) and all(isinstance(block.get("text"), str) for block in value)


def _is_system(message: Any) -> bool:
    role = message.get("role") if isinstance(message, Mapping) else getattr(message, "role", None)
    return role in ("system", "developer")
