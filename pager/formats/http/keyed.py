"""What the APIs of the keyed formats share: how a stream is relayed, and a history read through its format."""

import json
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import groupby
from typing import Any

from pager.errors import MessageError
from pager.formats import Parsed, Part
from pager.formats.base import arguments_object
from pager.formats.http.base import Relay, Wire
from pager.formats.http.codec import Event, Json, hashed
from pager.formats.http.content import Piece, Speaker
from pager.formats.keyed.pairing import is_invented


class ChunkRelay(Relay):
    """For a stream whose events are all pieces of one reply, or else an error."""

    def _pass(self, event: Event) -> bytes:
        if (chunk := event.data) is None:
            return event.raw
        if chunk.get("error"):
            self.error = chunk
            return self._hold(event, last=True)
        return self._pass_chunk(event, chunk)

    @abstractmethod
    def _pass_chunk(self, event: Event, chunk: Json) -> bytes: ...

    def _release(self, event: Event) -> bytes:
        return event.raw


class KeyedWire(Wire):
    def _parse(self, message: Json) -> Parsed:
        try:
            return self.format.parse(message)
        except MessageError as error:  # as reading any other request of an unexpected shape raises
            raise ValueError(str(error)) from None

    def statements(self, message: Json) -> Iterator[tuple[Speaker, list[Piece]]]:
        parsed = self._parse(message)
        if parsed.role == "system":
            yield "user", [Piece(aside=hashed(*(part.text for part in parsed.parts)))]
            return
        for call_id in parsed.results:
            yield "tool", list(map(_piece, parsed.parts_of(call_id)))
        for part in (*parsed.own_parts, *parsed.calls):
            yield "model" if parsed.role == "assistant" else "user", [_piece(part)]

    def instructions(self, system: Any, head: Sequence[Json]) -> tuple[list[str], list[Json]]:
        messages = [self.format.system_message(system), *head] if system else head
        parts = [part for message in messages for part in self._parse(message).parts]
        return [part.text for part in parts if part.is_text], [
            {"data": part.text} for part in parts if not part.is_text
        ]

    def block_ids(self, block: Json) -> list[bytes]:
        """What identifies a block of signed thinking, where a client sends that back."""
        return []

    def reply_blocks(self, message: Json) -> list[Json]:
        """A block with `text` is the reply's text, or with `thought` too its thinking."""
        return self.format.content(message)

    def with_reply_blocks(self, message: Json, blocks: list[Json]) -> Json | None:
        return self.format.with_content(message, blocks) if blocks else None

    def echo_of(self, hidden: Sequence[Json], last: Sequence[Json]) -> tuple[dict[bytes, list[int]], list[bytes]]:
        lengths = [len(self._text(hidden, thought).lstrip()) for thought in (False, True)]
        ids = [id for message in hidden for block in self.reply_blocks(message) for id in self.block_ids(block)]
        return {self._reply_key([*hidden, *last]): lengths} if any(lengths) else {}, ids

    def without_echoes(self, history: list[Json], texts: Mapping[bytes, list[int]], ids: Set[bytes]) -> list[Json]:
        kept = []
        for is_reply, run in groupby(history, lambda message: message.get("role") == self.format.assistant_role):
            messages = list(run)
            for thought, length in zip(
                (False, True), (is_reply and texts.get(self._reply_key(messages))) or (), strict=False
            ):
                messages = self._without_start(messages, thought, length)
            kept += self.without_blocks(messages, ids) if is_reply and ids else messages
        return kept

    def without_blocks(self, messages: Sequence[Json], ids: Set[bytes]) -> list[Json]:
        def allowed(message: Json) -> Json | None:
            blocks = self.reply_blocks(message)
            kept = [block for block in blocks if ids.isdisjoint(self.block_ids(block))]
            return message if len(kept) == len(blocks) else self.with_reply_blocks(message, kept)

        return list(filter(None, map(allowed, messages)))

    def _text(self, messages: Sequence[Json], thought: bool) -> str:
        blocks = (block for message in messages for block in self.reply_blocks(message))
        return "".join(block.get("text") or "" for block in blocks if bool(block.get("thought")) == thought)

    def _reply_key(self, messages: Sequence[Json]) -> bytes:
        calls = (_piece(call).data for message in messages for call in self._parse(message).calls)
        return hashed(self._text(messages, thought=False).strip(), *calls)

    def _without_start(self, messages: list[Json], thought: bool, length: int) -> list[Json]:
        """The messages without the first `length` characters of their text or thinking, not counting leading space."""
        whole = self._text(messages, thought)
        if not (length and whole):
            return messages
        length += len(whole) - len(whole.lstrip())
        kept = []
        for message in messages:
            rest = []
            for block in self.reply_blocks(message):
                if length and block.get("text") and bool(block.get("thought")) == thought:
                    rest += [block | {"text": block["text"][length:]}] if block["text"][length:] else []
                    length = max(0, length - len(block["text"]))
                else:
                    rest.append(block)
            kept.append(self.with_reply_blocks(message, rest))
        return list(filter(None, kept))


def _piece(part: Part) -> Piece:
    if part.kind == "call":
        id = "" if is_invented(part.call) else part.call
        return Piece(data=json.dumps([id, part.tool, arguments_object(part.text)], sort_keys=True))
    if part.kind == "thinking":
        return Piece(aside=hashed(part.text))
    return Piece(part.text) if part.is_text else Piece(data=part.text)
