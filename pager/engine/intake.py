"""Checking what a caller hands in, and storing it."""

from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from typing import Any

from pager.engine.redaction import Redactor
from pager.engine.redaction.earlier import Earlier
from pager.errors import MessageError
from pager.formats import Message, digest
from pager.formats.plain import encode, fingerprint, plain
from pager.log import admission
from pager.log import transaction as rows
from pager.log.head import is_dropped
from pager.log.log import Log
from pager.log.match import HistoryMatcher
from pager.ranges import Ranges
from pager.records.view import Incoming


class Intake:
    def __init__(self, log: Log, redactor: Redactor | None) -> None:
        self._log = log
        self._clean: Callable[[Any], Any] = redactor or (lambda value: value)
        self._earlier = Earlier(log, redactor.patterns) if redactor else None
        self.matcher = HistoryMatcher(log)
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

    def follow(self, messages: Iterable[Any], diverged: str | None, has_system: bool = False) -> None:
        """`has_system` says that the caller gives system text beside the messages."""
        if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
            raise MessageError(f"messages must be a list of messages, not {type(messages).__name__}")
        messages = messages if isinstance(messages, list) else list(messages)
        if not messages:
            raise MessageError("messages is empty")
        head = list(takewhile(_is_system, messages))
        self._set_head(head[1:] if head and has_system and self._came_from_a_view(head[0]) else head)

        def receive(raw: Any, index: int) -> Incoming:
            return self.receive(raw, f"messages[{index + len(head)}]")

        self.matcher.match(messages[len(head) :] if head else messages, receive, diverged)

    def _came_from_a_view(self, message: Any) -> bool:
        """Chat Completions has no place for system text but the first message, so that is where views put it."""
        if self._log.state.config.format != "openai":
            return False
        content = self.receive(message, "messages[0]").message["content"]
        return self._log.transaction.get(rows.TEXT + fingerprint(encode(content))) is not None

    def _set_head(self, head: list[Any]) -> None:
        """System text may change from turn to turn without starting a branch."""
        log, state = self._log, self._log.state
        if self._head == (head, state.head):
            return
        messages = [self.receive(raw, f"messages[{index}]").message for index, raw in enumerate(head)]
        kept = [m for m in messages if not is_dropped(log, m)]
        ids = [id for id, _ in state.head]
        state.head = tuple((ids[i] if i < len(ids) else self._new_id(), log.put_text(m)) for i, m in enumerate(kept))
        self._head = (plain(head), state.head)

    def _new_id(self) -> int:
        self._log.state.next_id += 1
        return self._log.state.next_id - 1

    def append(self, raw: Any, hidden: bool = False) -> int:
        log, state, sent = self._log, self._log.state, self.receive(raw, is_new=True)
        if _is_system(sent.message) and not state.path:
            state.head += ((self._new_id(), log.put_text(sent.message)),)
            return state.head[-1][0]
        id = admission.append(log, sent)
        if hidden:
            state.hidden |= Ranges.of([id])
        return id

    def system_and_tools(self, system: Any, tools: Any) -> tuple[Any, list[Message] | None]:
        try:
            system, tools = plain(system), plain(tools)
        except MessageError as error:
            raise MessageError(f"system or tools is not valid: {error}") from None
        if not (system is None or isinstance(system, str) or _text_blocks(system)):
            raise MessageError("system must be a string or a list of text blocks")
        if not (tools is None or (_objects(tools) and all(isinstance(t.get("function", t), dict) for t in tools))):
            raise MessageError("tools must be a list of tool definitions")
        return system, tools

    def stored(self, value: Any) -> bytes:
        return self._log.put_text(self._clean(value))


def _objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _text_blocks(value: Any) -> bool:
    return _objects(value) and all(isinstance(block.get("text"), str) for block in value)


def _is_system(message: Any) -> bool:
    role = message.get("role") if isinstance(message, Mapping) else getattr(message, "role", None)
    return role in ("system", "developer")
