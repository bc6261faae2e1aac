"""Reading what a provider says back: its usage figures, and its complaints of overflow."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pager.checks import named
from pager.errors import MessageError, PagerError
from pager.formats.plain import plain
from pager.formats.prices import AN_HOUR, FIVE_MINUTES, HALF_AN_HOUR, TWELVE_HOURS


@dataclass(frozen=True)
class Reported:
    """One request's prompt as the provider counted it."""

    prompt_tokens: int
    cached_tokens: int
    used_server_tools: bool = False  # so the prompt was read several times, and these are the sums
    # Not public: the size of the prompt as it was sent, where the provider lists each reading.
    _first_reading: int | None = field(default=None, repr=False)
    # Nor this: the tokens written to the cache, by their lifetime in seconds, or under None if that is not given.
    _written: Mapping[int | None, int] | None = field(default=None, repr=False, compare=False)


_SERVED = re.compile(r"(server|mcp)_tool_use|(\w+_search|code_interpreter|image_generation|mcp)_call|program")
_WRITTEN_FOR = {
    "ephemeral_5m_input_tokens": FIVE_MINUTES,
    "ephemeral_1h_input_tokens": AN_HOUR,
    "ttl_30m_tokens": HALF_AN_HOUR,
    "ttl_12h_tokens": TWELVE_HOURS,
}


def read_usage(usage: Any) -> Reported:
    """Anthropic counts cached tokens beside the prompt's (T4); OpenAI counts them within it (T5)."""
    try:
        fields = plain(_in_common_terms(usage) or getattr(usage, "usage", None) or usage)
    except MessageError as error:
        raise MessageError(f"usage is not valid: {error}") from None
    if isinstance(fields, dict) and isinstance(fields.get("usage"), dict):
        fields = fields["usage"]
    if not isinstance(fields, dict) or not {"prompt_tokens", "input_tokens"} & fields.keys():
        raise PagerError("usage must be a provider's usage object, with 'prompt_tokens', 'input_tokens' or the like")
    details = fields.get("prompt_tokens_details") or fields.get("input_tokens_details") or {}
    cached = _number(fields, "cache_read_input_tokens") or _number(details, "cached_tokens")
    server_tools, readings = fields.get("server_tool_use"), _listed(fields, "iterations")
    used = (isinstance(server_tools, dict) and any(server_tools.values())) or bool(readings) or _ran_tools(usage)
    first = _prompt(readings[0]) if readings and _field(readings[0], "type") == "message" else None
    return Reported(_prompt(fields), cached, used, first, _written(fields, details))


def _in_common_terms(reply: Any) -> dict[str, Any] | None:
    """Gemini's, Bedrock's or Ollama's figures, under the names that OpenAI or Anthropic gives them."""
    usage = _field(reply, "usageMetadata") or _field(reply, "usage_metadata") or _field(reply, "usage") or reply

    def first(*names: str) -> Any:
        return next((value for name in names if (value := _field(usage, name)) is not None), None)

    if (tokens := first("promptTokenCount", "prompt_token_count", "prompt_eval_count")) is not None:  # GM18, OL9
        cached = first("cachedContentTokenCount", "cached_content_token_count")
        return {"prompt_tokens": tokens, "prompt_tokens_details": {"cached_tokens": cached}}
    if (tokens := first("inputTokens")) is None:
        return None
    return {  # BR11
        "input_tokens": tokens,
        "output_tokens": first("outputTokens"),
        "cache_read_input_tokens": first("cacheReadInputTokens"),
        "cache_creation_input_tokens": first("cacheWriteInputTokens"),
        "cache_creation": {
            f"ephemeral_{_field(each, 'ttl')}_input_tokens": _field(each, "inputTokens")
            for each in _listed(usage, "cacheDetails")
        },
    }


def _written(fields: Any, details: Any) -> dict[int | None, int]:
    total = _number(fields, "cache_creation_input_tokens") or _number(details, "cache_write_tokens")
    listed = fields.get("cache_creation") or _field(details, "cache_write_tokens_details") or {}
    written: dict[int | None, int] = {lifetime: _number(listed, key) for key, lifetime in _WRITTEN_FOR.items()}
    written[None] = total - sum(written.values())
    return {lifetime: count for lifetime, count in written.items() if count > 0}


def _prompt(fields: Any) -> int:
    parts = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    return _number(fields, "prompt_tokens") or sum(_number(fields, part) for part in parts)


def _ran_tools(reply: Any) -> bool:
    items = (*_listed(reply, "content"), *_listed(reply, "output"))
    return any(_SERVED.fullmatch(str(_field(item, "type"))) for item in items)


def _listed(value: Any, name: str) -> list[Any]:
    return items if isinstance(items := _field(value, name), list) else []


def _number(fields: Any, key: str) -> int:
    value = (fields.get(key) or 0) if isinstance(fields, dict) else None
    if not isinstance(value, int) or not 0 <= value < 2**40:
        raise PagerError(f"usage has {named(value)} for '{key}', which is not a count")
    return value


@dataclass(frozen=True)
class Overflow:
    sent: int | None  # the prompt's size as the provider counted it
    room: int | None  # what a prompt may take
    regardless_of_reply: bool = False  # the prompt alone is larger than the window


_OVERFLOW = re.compile(
    r"prompt (is )?too long|input is too long|exceeds? (the )?(available )?context (limit|window|size)"
    r"|context_length_exceeded|context_window_exceeded|maximum context length is|exceed_context_size_error"
    r"|input token count.{0,20} exceeds the maximum|maximum prompt length is|\d+ maximum context length"
    r"|prompt token count of \d+ exceeds|reduce the length of the messages|greater than the context length"
    r"|maximum context length of \d+|context length is only|request_too_large|prompt exceeds max length"
    r"|(exceeds|longer than) (the )?(model'?s )?(max(imum)? )?(allowed input|context) length|range of input length"
    r"|longer than the context length|exceeds the context length"
    r"|context window exceed|exceeded model token limit|but the configured context size is"
)
_SENT = (
    r"too long: (\d+) tokens",
    r"context limit: (\d+) \+",
    r"n_prompt_tokens\W+(\d+)",
    r"request \((\d+) tokens",
    r"token count (?:of )?\(?(\d+)",
    r"(\d+) (?:tokens )?(?:in the messages|in your prompt|of text input|from the input)",
    r"(?:resulted in|request has|prompt has|contains|you passed) (\d+)\b(?! characters)",
    r"input (?:length )?\(?(\d+)(?: tokens)?\)? (?:exceeds|is longer)",
    r"\(requested: (\d+)",
)
_WINDOW = (
    r"(?:context|prompt) length (?:is|is only|of) (\d+)",
    r"> (\d+)",
    r"(\d+) maximum context length",
    r"n_ctx\W+(\d+)",
    r"context size \((\d+)",
    r"tokens allowed \(?(\d+)",
    r"limit of (\d+)",
    r"(?:context length \(|token limit: |input length of |context size is |should be \[1,? ?)(\d+)",
)
_REPLY = (
    r"\d \+ (\d+) >",
    r"(\d+) (?:tokens )?(?:(?:in|for) the (?:completion|output)|(?:output|completion) tokens)",
    r"max_(?:completion_|output_|new_)?tokens\W{1,4}(?:is too large\W{1,4}|is |of )?(\d+)",
)
_LEAST_ROOM = 1 / 3  # of the window. A limit on the reply that leaves the prompt less is itself the mistake.


def read_overflow(error: Any) -> Overflow | None:
    """Recognise an overflow in an SDK's exception, an error body or its text, or a reply cut short (T10).

    Providers refuse too large a `max_tokens` in the same words. That is no overflow of the prompt.
    """
    reason = _field(error, "stop_reason") or _field(error, "stopReason")
    if reason:  # a whole reply, whose text may well speak of overflows
        return _read_cut_reply(error) if _OVERFLOW.search(str(reason)) else None
    sources = (error, getattr(error, "body", None), getattr(error, "code", None))
    text = " ".join(map(_as_text, filter(None, sources)))[:20_000]
    text = re.sub(r"(?<=\d),(?=\d{3})", "", text.lower()).replace("\\u003e", ">")
    if not _OVERFLOW.search(text):
        return None
    sent, window, reply = (
        next((int(found[1][:12]) for pattern in patterns if (found := re.search(pattern, text))), None)
        for patterns in (_SENT, _WINDOW, _REPLY)
    )
    return _overflow(sent, window, reply or 0)


def _read_cut_reply(reply: Any) -> Overflow | None:
    """The prompt and the reply have filled the window between them."""
    usage = _field(reply, "usage")
    try:
        sent, written = (
            read_usage(usage).prompt_tokens,
            _number(_in_common_terms(usage) or plain(usage), "output_tokens"),
        )
    except PagerError:
        return Overflow(None, None)
    return _overflow(sent, sent + written, written)


def _overflow(sent: int | None, window: int | None, reply: int) -> Overflow | None:
    if not window:
        return Overflow(sent, None)
    too_long = sent is not None and sent > window
    if window - reply >= _LEAST_ROOM * window:
        return Overflow(sent, window - reply, too_long)
    return Overflow(sent, window, too_long) if too_long else None


def _as_text(source: Any) -> str:
    return json.dumps(source, default=str) if isinstance(source, dict) else str(source)


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else getattr(value, name, None)
