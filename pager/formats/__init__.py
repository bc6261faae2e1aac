"""The wire formats, behind one format-neutral reading. Only this package knows their keys and their names."""

from collections.abc import Iterable
from typing import Any

from pager.formats.anthropic import Anthropic
from pager.formats.base import Format, Parsed, Part
from pager.formats.bedrock import Bedrock
from pager.formats.chat import Chat
from pager.formats.gemini import Gemini
from pager.formats.ollama import Ollama
from pager.formats.plain import Message, digest
from pager.formats.responses import Responses

__all__ = ["DEFAULT_FORMAT", "FORMATS", "Format", "Message", "Parsed", "Part", "detect", "digest"]

DEFAULT_FORMAT = Chat()  # the one that most tools read
FORMATS: dict[str, Format] = {
    format.name: format for format in (DEFAULT_FORMAT, Anthropic(), Responses(), Gemini(), Bedrock(), Ollama())
}


def detect(messages: Iterable[Any], otherwise: str = DEFAULT_FORMAT.name) -> str:
    """The format of the first message that only one of them can be in. Plain text is valid in several."""
    objects = [message for message in messages if isinstance(message, dict)]
    local = FORMATS[Ollama.name]  # whose calls a loose history in Chat Completions may have too
    if any(map(local.claims, objects)) and all(map(local.reads, objects)):
        return local.name
    others = [format for format in FORMATS.values() if format is not local]
    return next((format.name for message in objects for format in others if format.claims(message)), otherwise)
