"""Random values of the SDKs' request types, and conversations made of them that a provider would accept."""

import functools
import types
import typing
from collections.abc import Iterable

from anthropic.types import beta
from openai.types import chat, responses
from typing_extensions import is_typeddict

_DEEPEST = 6
# These have rules of their own about where they may stand, which a conversation below follows or leaves alone.
_PLACED = ("cache_control", "caller", "function_call", "tool_calls", "clear_at", "status", "async")


@functools.cache
def _fields(kind):
    marked = typing.get_type_hints(kind, include_extras=True)
    required = {key for key, hint in marked.items() if typing.get_origin(hint) is typing.Required}
    return typing.get_type_hints(kind), required


def value_of(kind, rng, depth=0):
    """Any object may have a field that no SDK knows yet."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return value_of(rng.choice(_members(kind)), rng, depth)
    if origin is typing.Literal:
        return rng.choice(arguments)
    if origin is dict or kind is object:
        return {"key": rng.choice(["value", 0, None, [], ""])}
    if origin is not None and (issubclass(origin, Iterable) or "Sequence" in origin.__name__):
        return [value_of(arguments[0], rng, depth + 1) for _ in range(rng.randint(1, 2))]
    if is_typeddict(kind):
        fields, required = _fields(kind)
        optional = [key for key in fields if key not in _PLACED and depth < _DEEPEST and rng.random() < 0.4]
        value = {key: value_of(fields[key], rng, depth + 1) for key in fields if key in required or key in optional}
        return value | ({"from_the_future": [rng.random(), {"a": None}]} if rng.random() < 0.2 else {})
    return {int: rng.randint(0, 9), float: 0.5, bool: rng.random() < 0.5}.get(kind, f"tëxt {rng.getrandbits(40)}")


def _members(union):
    """Without None, files, and the classes of responses, which are sent as the same JSON."""
    plain = (str, int, float, bool, object)
    return [each for each in typing.get_args(union) if each in plain or is_typeddict(each) or typing.get_origin(each)]


def _type_of(kind):
    hint = _fields(kind)[0].get("type")
    return typing.get_args(hint)[0] if typing.get_origin(hint) is typing.Literal else None


def _unknown(rng):
    return [{"type": "hologram", "frames": [1, None], "text": ""}] * (rng.random() < 0.3)


def _anthropic(rng):
    kinds = {_type_of(kind): kind for kind in typing.get_args(beta.BetaContentBlockParam) if is_typeddict(kind)}

    def blocks(*names):
        return [value_of(kinds[rng.choice(names)], rng) for _ in range(rng.randint(1, 2))] + _unknown(rng)

    def said():
        return blocks("text", "image", "document", "search_result", "container_upload")

    yield {"role": "user", "content": rng.choice(["Hello.", said()])}
    for _ in range(rng.randint(0, 4)):
        if rng.random() < 0.3:
            yield {"role": "system", "content": blocks("text")} | rng.choice([{}, {"clear_at": "next_user_message"}])
        if rng.random() < 0.2:
            yield {"role": "system", "content": [], "output_config": {"effort": "low"}}
        served = value_of(kinds["server_tool_use"], rng)
        answer = value_of(kinds[rng.choice([name for name in kinds if name.endswith("_tool_result")])], rng)
        used = [served, answer | {"tool_use_id": served["id"]}] * (rng.random() < 0.4)
        calls = [value_of(kinds["tool_use"], rng) for _ in range(rng.randint(0, 2))]
        others = blocks("text", "redacted_thinking", "fallback", "mcp_tool_listing")
        yield {"role": "assistant", "content": [*others, *used, *calls]}
        results = [value_of(kinds["tool_result"], rng) | {"tool_use_id": call["id"]} for call in calls]
        yield {"role": "user", "content": results + (said() if not results or rng.random() < 0.3 else [])}


def _chat(rng):
    others = (chat.ChatCompletionSystemMessageParam, chat.ChatCompletionDeveloperMessageParam)
    for _ in range(rng.randint(1, 4)):
        if rng.random() < 0.4:
            yield value_of(rng.choice(others), rng)
        user = value_of(chat.ChatCompletionUserMessageParam, rng)
        yield user | {"content": user["content"] + _unknown(rng)} if isinstance(user["content"], list) else user
        calls = [value_of(chat.ChatCompletionMessageToolCallUnionParam, rng) for _ in range(rng.randint(0, 2))]
        own = {"tool_calls": calls} if calls else {"content": "Fine."}
        yield own | value_of(chat.ChatCompletionAssistantMessageParam, rng)
        for call in calls:
            yield value_of(chat.ChatCompletionToolMessageParam, rng) | {"tool_call_id": call["id"]}
    yield value_of(chat.ChatCompletionUserMessageParam, rng)


def _responses(rng):
    kinds = typing.get_args(responses.ResponseInputItemParam)
    by_type = {_type_of(kind): kind for kind in kinds if _type_of(kind)}
    outputs = [name for name in by_type if name.endswith("_output") and name.removesuffix("_output") in by_type]
    paired = {*outputs, *(name.removesuffix("_output") for name in outputs), "reasoning", None}
    alone = [kind for kind in kinds if _type_of(kind) not in paired]
    for _ in range(rng.randint(1, 4)):
        yield {"role": "user", "content": [value_of(responses.ResponseInputContentParam, rng), *_unknown(rng)]}
        yield from (value_of(rng.choice(alone), rng) for _ in range(rng.randint(0, 3)))
        yield from _unknown(rng)
        output = rng.choice(outputs)
        yield from [value_of(by_type["reasoning"], rng)] * (rng.random() < 0.5)
        yield (call := value_of(by_type[output.removesuffix("_output")], rng))
        yield value_of(by_type[output], rng) | {"call_id": call["call_id"]}


def request_of(format, rng):
    """A whole request body, with tools and settings."""
    messages, tool = {
        "anthropic": (_anthropic, beta.BetaToolUnionParam),
        "openai": (_chat, chat.ChatCompletionToolUnionParam),
        "responses": (_responses, responses.FunctionToolParam),
    }[format]
    body = {"model": "test-model", "from_the_future": {"on": True}, "stream": rng.random() < 0.5}
    body["input" if format == "responses" else "messages"] = list(messages(rng))
    if rng.random() < 0.6:
        body["tools"] = [value_of(tool, rng)]
    if format == "anthropic":
        blocks = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}] * rng.randint(1, 2)
        body["system"] = rng.choice(["Be brief.", blocks])
        users = [m for m in body["messages"] if m["role"] == "user" and isinstance(m["content"], list)]
        for message in rng.sample(users, min(len(users), rng.randint(0, 2))):
            message["content"][0]["cache_control"] = {"type": "ephemeral"}
    elif format == "responses" and rng.random() < 0.1:
        body["input"] = "Hello."
    return body
