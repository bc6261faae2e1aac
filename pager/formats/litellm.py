"""LiteLLM's arguments, replies and errors as the bytes of an exchange, and back.

What an exchange leaves unchanged goes on as the object it was.
"""

import inspect
import json
import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import litellm
from litellm.exceptions import ContextWindowExceededError
from litellm.litellm_core_utils import fallback_utils
from litellm.types.utils import Choices, StreamingChoices

from pager.formats.http.codec import EventReader, Json, decode, encode, sse
from pager.formats.http.litellm import OLLAMA, LiteLLMChat, provider
from pager.formats.http.ollama import PORT
from pager.formats.plain import plain

Arguments = Mapping[str, Any]

WIRE = LiteLLMChat()
END = b"data: [DONE]\n\n"
# How the names end of LiteLLM's kinds of call that put a prompt before a model.
PROMPTING_CALLS = ("completion", "responses", "anthropic_messages", "generate_content", "generate_content_stream")

# All that an exchange may see. The other arguments include credentials.
_FIELDS = (
    *("model", "messages", "tools", "tool_choice", "functions", "n", "stream", "stream_options", "user", "prediction"),
    *("max_tokens", "max_completion_tokens", "cache_control", "cache_control_injection_points"),
    *("prompt_cache_options", "prompt_cache_retention", "num_ctx"),
)
_SERIAL = "ctxpager_chunk"


@cache
def parameters(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def tries_several_models(arguments: Arguments) -> bool:
    """If so, LiteLLM calls `completion` or `acompletion` again for each."""
    uses_fallbacks = getattr(fallback_utils, "uses_fallbacks", lambda given: given.get("fallbacks"))  # newer releases
    return bool(arguments.get("model_list") or uses_fallbacks(arguments))


def request_content(arguments: Arguments) -> bytes:
    body = {field: arguments[field] for field in _FIELDS if arguments.get(field) is not None}
    if (prefix := arguments.get("custom_llm_provider")) and provider(body) != prefix:
        body["model"] = f"{prefix}/{body['model']}"
    return json.dumps(body, default=plain).encode()


def host(arguments: Arguments, request: Json) -> str:
    """The provider's, as far as it decides on OpenAI's cache markers."""
    base = arguments.get("api_base") or arguments.get("base_url") or getattr(arguments.get("client"), "base_url", None)
    if not base and provider(request) in ("", "openai"):
        configured = litellm.api_base or os.environ.get("OPENAI_BASE_URL") or os.environ.get("OPENAI_API_BASE")
        base = configured or "https://api.openai.com"
    return urlsplit(str(base or "")).hostname or ""


def ollama_url(arguments: Arguments, request: Json) -> str | None:
    """Where LiteLLM will send this request, if it is for Ollama."""
    if provider(request) not in OLLAMA:
        return None
    given = arguments.get("api_base") or arguments.get("base_url")
    base = given or litellm.api_base or os.environ.get("OLLAMA_API_BASE") or f"http://localhost:{PORT}"
    return f"{str(base).rstrip('/').removesuffix('/api/chat')}/api/chat"


def arguments_for(content: bytes, request: Json, arguments: Arguments) -> Json:
    """The caller's arguments, with what the exchange has changed in `request` to make `content`."""
    sent = decode(content) or {}
    changes = {field: value for field, value in sent.items() if value != request.get(field)}
    return {**arguments, **changes}


def error_content(error: Exception) -> bytes:
    code = "context_length_exceeded" if isinstance(error, ContextWindowExceededError) else None
    return encode({"error": {"message": str(error), "code": code}})


def reply_content(reply: Any) -> bytes:
    return encode(_fields(reply))


def reply_for(content: bytes, reply: Any) -> Any:
    choices = (decode(content) or {})["choices"]
    if choices == _fields(reply)["choices"]:
        return reply
    return reply.model_copy(update={"choices": [Choices(**choice) for choice in choices]})


def _fields(value: Any) -> Json:
    fields: Json = value.model_dump(mode="json", exclude_none=True, warnings=False)
    if lifetimes := fields.get("usage", {}).get("prompt_tokens_details", {}).get("cache_creation_token_details"):
        fields["usage"]["cache_creation"] = lifetimes  # where Anthropic has them
    return fields


class Chunks:
    """A stream's chunks as events, and back. Each event carries a number that leads to its chunk."""

    def __init__(self) -> None:
        self._originals: list[tuple[Any, Json]] = []
        self._reader = EventReader()

    def event(self, chunk: Any) -> bytes:
        fields: Json = _fields(chunk) | {_SERIAL: len(self._originals)}
        if fields.get("usage") and not any(map(_says_something, fields["choices"])):
            fields["choices"] = []  # as in OpenAI's own chunk of usage
        self._originals.append((chunk, fields))
        return sse(fields)

    def back(self, events: bytes) -> list[Any | None]:
        """None stands for an error."""
        found = (event.data for event in self._reader.feed(events))
        return [self._chunk(fields) if _SERIAL in fields else None for fields in found if fields]

    def _chunk(self, fields: Json) -> Any:
        chunk, before = self._originals[fields[_SERIAL]]
        changes = {"id": fields["id"]} if fields["id"] != before["id"] else {}
        if fields["choices"] != before["choices"]:
            changes["choices"] = [StreamingChoices(**choice) for choice in fields["choices"]]
        return chunk.model_copy(update=changes) if changes else chunk


def _says_something(choice: Json) -> bool:
    return bool(choice.get("finish_reason")) or any(choice.get("delta", {}).values())
