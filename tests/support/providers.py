"""What providers accept, written apart from the product so that the two cannot share a mistake."""

import functools
import json
import types
import typing
from collections.abc import Iterable
from itertools import pairwise

import tiktoken
from typing_extensions import is_typeddict

from support import keyed
from support.conversations import is_assistant

TEXT_KEYS = ("content", "text", "output", "arguments", "thinking", "reasoning_content", "description")
TEXT_KEYS += ("say", "muse", "about")  # the toy format's
_ARGUMENTS = ("input", "with", "args", "response")


def blocks(message):
    if "parts" in message:
        return list(map(_as_block, message["parts"]))
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(map(_typed, content))


def _typed(block):
    return block if "type" in block else keyed.as_block(block)


def _as_block(part):
    """A part of the toy format as the block that Anthropic would have, so that the same rules apply to it."""
    match list(part.items()):
        case [("say", str(text))]:
            return {"type": "text", "text": text}
        case [("muse", str(text))]:
            return {"type": "thinking", "thinking": text}
        case [("picture", str())]:
            return {"type": "image"}
        case [("ask", {"ref": str(ref), "tool": str(), "with": dict(), **others})] if not others:
            return {"type": "tool_use", "id": ref}
        case [("reply", {"ref": str(ref), "say": str(), **others})] if not others:
            return {"type": "tool_result", "tool_use_id": ref}
    return {"type": "unknown"} if keyed.as_block(part)["type"] == "other" else keyed.as_block(part)


def calls(message):
    if "call_id" in message and message["type"].endswith("_call"):
        return [message["call_id"]]
    made = [block for block in blocks(message) if block["type"] == "tool_use"]
    return [call.get("id", "") for call in made + (message.get("tool_calls") or [])]


def results(message):
    if message.get("role") == "tool":
        return [message["tool_call_id"]]
    if message.get("type", "").endswith("_call_output"):
        return [message.get("call_id") or message["id"]]
    return [block["tool_use_id"] for block in blocks(message) if block["type"] == "tool_result"]


def texts(value, key="content"):
    """Every string in a request that a model reads as text."""
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from texts(item, key if key in _ARGUMENTS else inner)
    elif isinstance(value, list):
        for item in value:
            yield from texts(item, key)
    elif isinstance(value, str) and key in (*TEXT_KEYS, *_ARGUMENTS):
        yield value


def token_floor(*parts):
    """No provider counts fewer tokens than the text alone has."""
    return sum(_tokens(text) for part in parts for text in texts(part))


@functools.lru_cache(20_000)
def _tokens(text):
    pieces = [text[start : start + 10_000] for start in range(0, len(text), 10_000)]
    encoding = tiktoken.get_encoding("o200k_base")
    return sum(len(encoding.encode_ordinary(piece)) for piece in pieces) - 2 * len(pieces[1:])


def objections(messages, format):
    """Why a provider would refuse these messages. Calls at the very end may await their results."""
    if format in keyed.FORMATS:
        return list(getattr(keyed, format)(messages))
    messages = [message for message in messages if not _only_configures(message)]  # they may stand anywhere (A23)
    found = [*_unpaired(messages, format), *_blank(messages, format)]
    if format == "anthropic":
        found += _anthropic(messages)
    if format == "toy":
        found += _toy(messages)
    for item, following in pairwise(messages):
        if item.get("type") == "reasoning" and (
            results(following) or following.get("role", "assistant") != "assistant"
        ):
            found.append(f"{item.get('id')} lacks the item that followed it (R3)")
    return found


def _only_configures(message):
    return message.get("role") == "system" and message.get("output_config") and not message.get("content")


def _is_compaction(block):
    return block["type"] == "compaction" and block.get("content")


def as_read(messages, tools):
    """Less what precedes Anthropic's last compaction, and less the deferred tools that its messages do not load."""
    start = max((i for i, m in enumerate(messages) if any(map(_is_compaction, blocks(m)))), default=0)
    deferred = [tool for tool in tools or () if tool.get("defer_loading")]
    text = json.dumps(messages[start:]) if deferred else ""
    unread = [tool for tool in deferred if f'"tool_name": "{tool["name"]}"' not in text]
    return messages[start:], [tool for tool in tools or () if tool not in unread]


def awkward_neighbours(messages, format):
    """The pairs of roles that strict servers refuse (A4, C3-C5). A view may have only those that its history has."""
    roles = ["assistant" if is_assistant(m) else m.get("role") for m in messages] if format != "responses" else []
    roles = ["user" if (format, role) == ("gemini", "system") else role for role in roles]  # as it must be sent
    awkward = {("user", "user"), ("assistant", "assistant"), ("tool", "user")}.intersection(pairwise(roles))
    first = [m for m in messages[:1] if m.get("type") != "compaction" and not any(map(_is_compaction, blocks(m)))]
    return awkward | {("start", "assistant") for message in first if is_assistant(message)}


def _unpaired(messages, format):
    waiting, overdue, seen = [], [], set()
    for index, message in enumerate(messages):
        for id in results(message):
            if id in waiting + overdue:
                (waiting if id in waiting else overdue).remove(id)
            else:
                yield f"message {index} answers {id}, which is not an open call (A1, C1, R2)"
        if format == "responses":  # a turn is a run of items, and an output may come at any later place
            if not results(message) and not (is_assistant(message) and is_assistant(messages[index - 1])):
                waiting, overdue = [], overdue + waiting
        elif waiting and not (results(message) and (format == "openai" or index == len(messages) - 1)):
            yield f"message {index} leaves {waiting} without results (A1, C1)"
            waiting = []
        for id in calls(message):
            if id in seen and format in ("anthropic", "toy"):
                yield f"message {index} uses the id {id} again"
            seen.add(id)
            waiting.append(id)
    if overdue:
        yield f"{overdue} have no results (R2)"


def _blank(messages, format):
    for index, message in enumerate(messages):
        if message.get("tool_calls") == []:
            yield f"message {index} has an empty list of calls (C2)"
        says = blocks(message) or calls(message) or results(message) or message.get("tools")
        if "role" in message and not says and (format == "anthropic" or message.get("content") != ""):
            yield f"message {index} is empty (A7)"
        inner = [b for block in blocks(message) if isinstance(block.get("content"), list) for b in block["content"]]
        if format == "anthropic" and any(
            b["type"] == "text" and not b["text"].strip() for b in blocks(message) + inner
        ):
            yield f"message {index} has a blank text block (A7)"


def _anthropic(messages):
    roles, served = [message["role"] for message in messages], set()
    for index, message in enumerate(messages):
        kinds = [block["type"] == "tool_result" for block in blocks(message)]
        if kinds != sorted(kinds, reverse=True):
            yield f"message {index} has text before a result (A2)"
        before, after = roles[:index][-1:], roles[index + 1 : index + 2]  # a run of them is judged as one
        placed = before in (["user"], ["system"]) and after in ([], ["assistant"], ["system"])
        if message.get("clear_at") == "next_user_message" and (message.get("output_config") or cache_markers(message)):
            yield f"the turn-scoped message {index} holds more than text (A22)"
        for place, block in enumerate(blocks(message)):
            if _is_compaction(block) and block.get("signature") and (index or place):
                yield f"the signed compaction in message {index} is not the very first block (A20)"
        if roles[index] == "system" and not placed:
            yield f"the system message {index} does not stand between the user and the assistant (A5)"
        for block in blocks(message) if roles[index] == "assistant" else ():
            served.add(block.get("id"))
            if block.get("tool_use_id", None) not in {None, *served}:
                yield f"message {index} has a server tool's result without its call (A6)"


def _toy(messages):
    for index, message in enumerate(messages):
        is_sound = message.keys() == {"role", "parts"} and message["role"] in ("user", "model", "system")
        if not is_sound or {"type": "unknown"} in blocks(message):
            yield f"message {index} is not in the toy format"


def cache_markers(value):
    """Anthropic's or Bedrock's markers, in the order of the request."""
    if isinstance(value, dict):
        inner = cache_markers([item for key, item in value.items() if key != "input"])
        marker = value.get("cache_control") or value.get("cachePoint")
        return [*inner, marker] if marker else inner
    return [marker for item in value for marker in cache_markers(item)] if isinstance(value, list) else []


def sdk_objections(messages, format, system=None, tools=None):
    """What does not match the request types of the provider's own SDK, unknown keys included."""
    if format in keyed.FORMATS:
        return keyed.sdk_objections(messages, format, system, tools)
    values = [*(("message", m) for m in messages), *(("tool", tool) for tool in tools or ())]
    values += [] if system is None else [("system", system)]
    encoded = ((kind, json.dumps(value)) for kind, value in values)
    return [f"not a {kind} to the SDK: {text[:300]}" for kind, text in encoded if not _accepted(format, kind, text)]


@functools.lru_cache(20_000)
def _accepted(format, kind, text):
    return _conforms(json.loads(text), _request_types(format)[kind])


@functools.cache
def _request_types(format):
    if format == "anthropic":
        from anthropic.types.beta.message_create_params import MessageCreateParamsBase as Request
    elif format == "openai":
        from openai.types.chat.completion_create_params import CompletionCreateParamsBase as Request
    else:
        from openai.types.responses import ResponseInputItemParam, ToolParam

        return {"message": ResponseInputItemParam, "tool": ToolParam, "system": str}
    fields, _ = _fields(Request)
    message, tool = (typing.get_args(fields[name])[0] for name in ("messages", "tools"))
    return {"message": message, "tool": tool, "system": fields.get("system", types.NoneType)}


@functools.cache
def _fields(kind):
    marked = typing.get_type_hints(kind, include_extras=True)
    return typing.get_type_hints(kind), {key for key in marked if typing.get_origin(marked[key]) is typing.Required}


def _conforms(value, kind):
    # pydantic checks the SDKs' Iterable fields only when they are iterated, and so picks wrong members of unions.
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return any(_conforms(value, member) for member in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is dict:
        return isinstance(value, dict) and all(_conforms(item, arguments[1]) for item in value.values())
    if origin is not None and (issubclass(origin, Iterable) or "Sequence" in origin.__name__):
        return isinstance(value, list) and all(_conforms(item, arguments[0]) for item in value)
    if is_typeddict(kind):
        fields, required = _fields(kind)
        known = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return known and all(_conforms(item, fields[key]) for key, item in value.items())
    return isinstance(value, int | float if kind is float else origin or kind)
