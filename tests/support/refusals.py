"""Why a provider would refuse a request to the stand-in."""

import hashlib
import json


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _plain(value):
    if isinstance(value, dict):
        return {k: _plain(v) for k, v in value.items() if k != "cache_control" and v is not None}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def signature(body, messages):
    """Covers the system text, the tools and the earlier messages, without their thinking (A10, A12, A16)."""
    said = [[m["role"], b] for m in messages for b in _blocks(m["content"]) if b["type"] != "thinking"]
    system = [b for b in _blocks(body.get("system")) if not b["text"].startswith("x-anthropic-billing-header")]
    covered = _plain([system, sorted(body.get("tools") or [], key=lambda tool: tool["name"]), said])
    return hashlib.sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()


def objection(request):
    """Why a provider would refuse this request, if it would."""
    messages, due = request.messages, set()
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        return "messages: expected a list of objects"
    if request.body.get("previous_response_id") or request.body.get("thread"):
        return None
    if len(request.tool_names) != len(set(request.tool_names)) and None not in request.tool_names:
        return "tool names must be unique"
    if request.content.count(b'"cache_control"') > 4:
        return "A maximum of 4 blocks with cache_control may be provided"
    for index, message in enumerate(messages):
        if request.format == "anthropic":
            blocks = _blocks(message["content"])
            calls = {b["id"] for b in blocks if b["type"] == "tool_use"}
            results = {b["tool_use_id"] for b in blocks if b["type"] == "tool_result"}
            closes = True
            if any(b["signature"] != signature(request.body, messages[:index]) for b in blocks if "signature" in b):
                return f"messages.{index}: the thinking block is bound to a different conversation"
        elif request.format == "openai":
            calls = {call["id"] for call in message.get("tool_calls") or []}
            results = {message["tool_call_id"]} if message.get("role") == "tool" else set()
            closes = not results
        else:
            kind = message.get("type", "")
            calls = {message["call_id"]} if kind in ("function_call", "custom_tool_call") else set()
            results = {message["call_id"]} if kind.endswith("_call_output") else set()
            closes = False
        if results - due:
            return f"messages.{index}: no tool call found for {sorted(results - due)}"
        due -= results
        if due and closes:
            break
        due |= calls
    return f"no tool output found for {sorted(due)}" if due else None
