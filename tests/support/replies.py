"""One scripted reply, written out as each provider would: as a whole body or as stream events."""

import itertools
import json
import threading
from dataclasses import dataclass, field

_serial = itertools.count(1)


@dataclass
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)  # a string is sent as it is, valid JSON or not
    id: str = field(default_factory=lambda: f"call_{next(_serial)}")
    namespace: str | None = None  # this and the next are for Responses
    custom: bool = False  # the tool takes free text

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    thinking: str | None = None
    prompt_tokens: int | None = None  # default: a quarter of the request's bytes
    cached_tokens: int = 0
    written_tokens: dict[str, int] = field(default_factory=dict)  # to Claude's cache, by lifetime: "5m" or "1h"
    items: list[dict] = field(default_factory=list)  # for Responses: further output, such as a compaction
    # For streams: stop after `after` events, then wait for `gate`, or without one drop the connection.
    after: int | None = None
    gate: threading.Event | None = None
    number: int = field(default_factory=lambda: next(_serial))


def halves(text):
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]


def chat_body(reply, model, prompt):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.thinking is not None:
        message["reasoning_content"] = reply.thinking
    if reply.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.text}}
            for call in reply.calls
        ]
    return {
        "id": f"chatcmpl-{reply.number}",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if reply.calls else "stop"}],
        "usage": {
            "prompt_tokens": prompt,
            "completion_tokens": 7,
            "total_tokens": prompt + 7,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        },
    }


def chat_events(body, with_usage):
    head = {"id": body["id"], "object": "chat.completion.chunk", "created": 1, "model": body["model"]}
    message = body["choices"][0]["message"]

    def chunk(delta, finish=None):
        return None, {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk({"role": "assistant", "content": ""})
    for key in ("reasoning_content", "content"):
        yield from (chunk({key: piece}) for piece in halves(message.get(key) or ""))
    for index, call in enumerate(message.get("tool_calls", [])):
        yield chunk({"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]})
        for piece in halves(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, body["choices"][0]["finish_reason"])
    if with_usage:
        yield None, {**head, "choices": [], "usage": body["usage"]}
    yield None, "[DONE]"


def anthropic_body(reply, model, prompt, signature):
    content = []
    if reply.thinking is not None:
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    content += [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in reply.calls]
    written = {f"ephemeral_{ttl}_input_tokens": reply.written_tokens.get(ttl, 0) for ttl in ("5m", "1h")}
    return {
        "id": f"msg_{reply.number}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "tool_use" if reply.calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": prompt - reply.cached_tokens - sum(written.values()),
            "cache_creation_input_tokens": sum(written.values()),
            **({"cache_creation": written} if reply.written_tokens else {}),
            "cache_read_input_tokens": reply.cached_tokens,
            "output_tokens": 7,
        },
    }


def anthropic_events(body):
    def event(kind, **fields):
        return kind, {"type": kind, **fields}

    usage = {**body["usage"], "output_tokens": 1}
    yield event("message_start", message={**body, "content": [], "stop_reason": None, "usage": usage})
    yield event("ping")
    for index, block in enumerate(body["content"]):
        if block["type"] == "tool_use":
            start = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in halves(json.dumps(block["input"]))]
        else:
            kind = block["type"]
            start = {key: kind if key == "type" else "" for key in block}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in halves(block[kind])]
            if kind == "thinking":
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield event("content_block_start", index=index, content_block=start)
        yield from (event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield event("content_block_stop", index=index)
    ending = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    yield event("message_delta", delta=ending, usage={"output_tokens": body["usage"]["output_tokens"]})
    yield event("message_stop")


def responses_body(reply, model, prompt):
    output = []
    if reply.thinking is not None:
        sealed = reply.thinking.encode().hex()
        output.append({"type": "reasoning", "id": f"rs_{reply.number}", "summary": [], "encrypted_content": sealed})
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        output.append(
            {
                "type": "message",
                "id": f"msg_{reply.number}",
                "role": "assistant",
                "status": "completed",
                "content": [part],
            }
        )
    for call in reply.calls:
        named = {"id": f"fc_{call.id}", "call_id": call.id, "name": call.name}
        named |= {"namespace": call.namespace} if call.namespace else {}
        kind, key = ("custom_tool_call", "input") if call.custom else ("function_call", "arguments")
        output.append({"type": kind, **named, key: call.text, "status": "completed"})
    output += reply.items
    return {
        "id": f"resp_{reply.number}",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "model": model,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens},
            "output_tokens": 7,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": prompt + 7,
        },
    }


def responses_events(body, error=None):
    sequence = itertools.count()

    def event(name, /, **fields):
        kind = f"response.{name}"
        return kind, {"type": kind, "sequence_number": next(sequence), **fields}

    begun = {**body, "status": "in_progress", "output": [], "usage": None}
    yield event("created", response=begun)
    yield event("in_progress", response=begun)
    if error:
        yield "error", {"type": "error", "sequence_number": next(sequence), "error": error}
        yield event("failed", response={**begun, "status": "failed", "error": error})
        return
    for index, item in enumerate(body["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield event("output_item.added", output_index=index, item={**item, **empty})
        if item["type"] == "message":
            part, at = item["content"][0], {**at, "content_index": 0}
            yield event("content_part.added", **at, part={**part, "text": ""})
            yield from (event("output_text.delta", **at, delta=piece, logprobs=[]) for piece in halves(part["text"]))
            yield event("output_text.done", **at, text=part["text"], logprobs=[])
            yield event("content_part.done", **at, part=part)
        elif item["type"] == "function_call":
            yield from (event("function_call_arguments.delta", **at, delta=p) for p in halves(item["arguments"]))
            yield event("function_call_arguments.done", **at, name=item["name"], arguments=item["arguments"])
        yield event("output_item.done", output_index=index, item=item)
    yield event("completed", response=body)
