"""Leading system messages. They are stored as they came, with no note of their format, and outlast a change of it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pager.formats import FORMATS, Format, Message


def is_system(message: Any) -> bool:
    """Whether it is system text. It may be an SDK's object, or no message at all."""
    if isinstance(message, Mapping) and message.get("output_config") and not message.get("content"):
        return False  # it has no text, and holds only among the messages (A23)
    role = message.get("role") if isinstance(message, Mapping) else getattr(message, "role", None)
    return role in ("system", "developer")


def format_of(message: Message) -> Format:
    """One that reads it, with its text if any does. Responses is tried first, as stored fingerprints come from it."""
    readers = [format for format in (FORMATS["responses"], *FORMATS.values()) if format.reads(message)]
    return next((format for format in readers if format.parse(message).text), readers[0])


def in_format(head: Iterable[Message], format: Format) -> Iterator[Message]:
    """Of a message that `format` cannot read, only the text is carried over."""
    for message in head:
        if format.reads(message):
            yield message
        elif text := format_of(message).parse(message).text:
            yield format.say("system", text)
