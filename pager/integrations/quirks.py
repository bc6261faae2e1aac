"""What a session's exchanges must remember between requests. It is kept in the store, as hashes.

A streamed hidden round shows the client its text and reasoning before it turns out to be hidden. The client then
sends back all the rounds as one reply, while the log already holds the hidden ones. That repetition is the *echo*.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

import msgspec

from pager.formats.http.codec import Json
from pager.integrations.marks import blocks, fingerprint
from pager_backends import Store

_SPACE = "exchanges"
_TEXT_FIELDS = ("content", "reasoning_content", "reasoning")
_KEPT = 4096  # entries of each kind; older ones are far behind in the history


class Concession(msgspec.Struct, frozen=True):
    """A budget that was lowered while requests reserved `reply_limit` tokens for the reply."""

    reply_limit: int
    before: int
    after: int


class Quirks(msgspec.Struct):
    echoed_text: dict[bytes, list[int]] = {}  # reply -> the echoed characters at the start of each text field
    echoed_blocks: list[bytes] = []
    refused_thinking: list[bytes] = []
    refused_fields: set[str] = set()  # that ctxpager added to a request
    concession: Concession | None = None

    @classmethod
    def load(cls, store: Store, session: str) -> "Quirks":
        with store.read(_SPACE) as reader:
            stored = reader.get(fingerprint(session))
        return msgspec.msgpack.decode(stored, type=cls) if stored else cls()

    @staticmethod
    def forget_others(store: Store, sessions: Callable[[], list[str]]) -> None:
        with store.read(_SPACE) as reader:
            keys = {key for key, _ in reader.scan(b"\0", b"\xff" * 64)}
        if dead := keys - set(map(fingerprint, sessions())):
            with store.write(_SPACE) as writer:
                for key in dead:
                    writer.delete(key)

    def save(self, store: Store, session: str) -> None:
        self.echoed_text = dict(list(self.echoed_text.items())[-_KEPT:])
        self.echoed_blocks = list(dict.fromkeys(self.echoed_blocks))[-_KEPT:]
        self.refused_thinking = list(dict.fromkeys(self.refused_thinking))[-_KEPT:]
        with store.write(_SPACE) as writer:
            writer.put(fingerprint(session), msgspec.msgpack.encode(self))

    def expect_echo(self, hidden: Sequence[Json], last: Sequence[Json]) -> None:
        """The client has seen these messages, given without ctxpager's calls, as one reply."""
        for message in hidden:
            parts = blocks(message.get("content")) if "role" in message else [message]
            self.echoed_blocks += [seal for part in parts for seal in _seals(part)]
        lengths = [len(_text(hidden, field).lstrip()) for field in _TEXT_FIELDS]
        if any(lengths):
            self.echoed_text[_reply_key([*hidden, *last])] = lengths

    def without_echoes(self, history: list[Json]) -> list[Json]:
        if not self.echoed_text and not self.echoed_blocks:
            return history
        seals, kept = set(self.echoed_blocks), []
        for by_model, run in groupby(history, _by_model):
            messages = list(run)
            if by_model:
                lengths = self.echoed_text.get(_reply_key(messages), ())
                for field, length in zip(_TEXT_FIELDS, lengths, strict=False):
                    messages = _cut(messages, field, length)
                messages = _without(messages, seals)
            kept += messages
        return kept

    def refuse_thinking(self, messages: Sequence[Json]) -> bool:
        """Keep these messages' thinking out of every later prompt (A15). False if they have none."""
        parts = [block for message in messages for block in blocks(message.get("content"))]
        seals = [seal for part in parts if part["type"] in ("thinking", "redacted_thinking") for seal in _seals(part)]
        self.refused_thinking += seals
        return bool(seals)

    def without_refused(self, messages: list[Json]) -> list[Json]:
        return _without(messages, set(self.refused_thinking)) if self.refused_thinking else messages


def _by_model(message: Json) -> bool:
    return message["role"] == "assistant" if "role" in message else not message.get("type", "").endswith("_output")


def _seals(part: Json) -> Iterator[bytes]:
    """What identifies a block or item that is neither text nor a call for the client."""
    if part.get("type") not in ("tool_use", "function_call"):
        keys = ("signature", "data", "encrypted_content", "id", "tool_use_id")
        yield from (fingerprint(part[key]) for key in keys if part.get(key) and isinstance(part[key], str))


def _text(messages: Sequence[Json], field: str) -> str:
    values = (message.get(field) for message in messages if "role" in message)
    return "".join(block.get("text") or "" for v in values if isinstance(v, str | list) for block in blocks(v))


def _reply_key(messages: Sequence[Json]) -> bytes:
    ids = []
    for message in messages:
        ids += [message["call_id"]] if message.get("call_id") else []
        ids += [call["id"] for call in message.get("tool_calls") or ()]
        ids += [block["id"] for block in blocks(message.get("content")) if block.get("type") == "tool_use"]
    return fingerprint(_text(messages, "content").strip(), *ids)


def _cut(messages: list[Json], field: str, length: int) -> list[Json]:
    """The messages without the first `length` characters of a field, not counting leading space."""
    text = _text(messages, field)
    if not length or not text:
        return messages
    length += len(text) - len(text.lstrip())
    kept = []
    for message in messages:
        value = message.get(field) if "role" in message else None
        if isinstance(value, str):
            message, length = {**message, field: value[length:] or None}, max(0, length - len(value))
        elif isinstance(value, list):
            parts = []
            for part in value:
                text = part.get("text")
                if not length or text is None:
                    parts.append(part)
                    continue
                parts += [{**part, "text": text[length:]}] if text[length:] else []
                length = max(0, length - len(text))
            message = {**message, field: parts or None}
        if "role" not in message or message.get("content") or message.get("tool_calls"):
            kept.append(message)
    return kept


def _without(messages: list[Json], seals: set[bytes]) -> list[Json]:
    kept = []
    for message in messages:
        if "role" not in message:
            kept += [message] if seals.isdisjoint(_seals(message)) else []
        elif message["role"] == "assistant" and message.get("content") and isinstance(message["content"], list):
            parts = [part for part in message["content"] if seals.isdisjoint(_seals(part))]
            kept += [{**message, "content": parts}] if parts else []  # A7
        else:
            kept.append(message)
    return kept
