"""Usage as a provider would report it, prompt cache included: `server.meter = Meter()`.

It shares no code with ctxpager's own counts, so that it can judge them. Nothing expires, since a script takes seconds.
"""

import hashlib
import json
from functools import lru_cache
from typing import NamedTuple

import tiktoken

_UNSEEN = ("cache_control", "signature", "id", "call_id", "tool_use_id", "type", "status")
_IMAGE = 1_000  # tokens
_LEAST_CACHED = 1_024
_LOOK_BACK = 20  # blocks before a marker, among which Claude looks for a cached prefix


class Usage(NamedTuple):
    prompt: int  # with the two below
    read: int
    written: int
    ttl: str = "5m"


class Meter:
    def __init__(self):
        self._cached = set()

    def __call__(self, request):
        prefix, total, prefixes, marked, ttl = request.body.get("model", "").encode(), 0, [], [], "5m"
        for index, block in enumerate(_blocks(request)):
            text, images = "\n".join(_seen(block)), _images(block)
            prefix, total = hashlib.sha256(prefix + text.encode()).digest(), total + _tokens(text) + images * _IMAGE
            prefixes.append((prefix, total))
            if marker := block.get("cache_control"):
                marked, ttl = [*marked, index], marker.get("ttl", "5m")
        if marker := request.body.get("cache_control"):  # automatic caching marks the last block
            marked, ttl = [*marked, len(prefixes) - 1], marker.get("ttl", "5m")
        if request.format == "anthropic":
            stored = [prefixes[index] for index in marked]
            sought = [found for index in marked for found in prefixes[max(0, index - _LOOK_BACK) : index + 1]]
        else:
            stored = sought = prefixes
        stored = {prefix: size for prefix, size in stored if size >= _LEAST_CACHED}
        read = max((size for prefix, size in sought if prefix in self._cached), default=0)
        self._cached.update(stored)
        return Usage(total, read, max(stored.values(), default=0) - read, ttl)


def _blocks(request):
    """In the order of the prompt. A deferred tool takes room only where it is loaded."""
    body = request.body
    tools = body.get("tools") or []
    deferred = {tool.get("name"): tool for tool in tools if tool.get("defer_loading")}
    yield from (tool for tool in tools if not tool.get("defer_loading"))
    system = _listed(body.get("system") or body.get("instructions"))
    yield from (block for block in system if not block["text"].startswith("x-anthropic-billing-header"))
    for message in request.messages:
        for block in _listed(message.get("content")) if request.format == "anthropic" else [message]:
            loaded = (deferred.get(part.get("tool_name")) for part in _listed(block.get("content")))
            yield from filter(None, loaded)
            yield block


def _listed(content):
    return [{"text": content}] if isinstance(content, str) else content or []


def _is_image(value):
    return isinstance(value, dict) and value.get("type") in ("image", "input_image", "image_url")


def _images(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 if _is_image(value) else sum(map(_images, inner))


def _seen(value):
    if isinstance(value, list):
        yield from (text for item in value for text in _seen(item))
    elif not isinstance(value, dict):
        yield str(value)
    elif not _is_image(value):
        for key, item in sorted(value.items()):
            if key in ("input_schema", "parameters", "input"):
                yield json.dumps(item)
            elif key not in _UNSEEN:
                yield from _seen(item)


@lru_cache(4096)
def _tokens(text):
    return 3 + len(tiktoken.get_encoding("o200k_base").encode(text, disallowed_special=()))
