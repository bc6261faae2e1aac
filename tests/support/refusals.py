"""Why a provider would refuse a request to the stand-in. A model's name chooses the habits of its own server."""

import hashlib
import json

from support import keyed, keyed_replies, providers

_UNMARKABLE = ("thinking", "redacted_thinking", "fallback", "mcp_tool_listing")


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _plain(value):
    if isinstance(value, dict):
        return {k: _plain(v) for k, v in value.items() if k != "cache_control" and v is not None}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def signature(body, messages):
    """Covers the system text, the tools and the earlier messages, without their thinking (A10, A12, A16)."""
    said = [[m["role"], b] for m in messages for b in _blocks(m.get("content")) if b["type"] != "thinking"]
    system = [b for b in _blocks(body.get("system")) if not b["text"].startswith("x-anthropic-billing-header")]
    tools = [tool for tool in body.get("tools") or [] if not tool.get("defer_loading")]
    covered = _plain([system, sorted(tools, key=lambda tool: tool.get("name", "")), said])
    return hashlib.sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()


def objection(request):
    messages = request.messages
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        return "messages: expected a list of objects"
    if request.body.get("previous_response_id") or request.body.get("thread"):
        return None
    if len(request.tool_names) != len(set(request.tool_names)) and None not in request.tool_names:
        return "tool names must be unique"
    if keyed_replies.has_a_wrong_signature(request):
        return "The request signature we calculated does not match the signature you provided."
    if request.format in keyed.FORMATS:
        return next(_keyed(request), None)
    own = {"anthropic": _anthropic, "openai": _chat, "responses": _responses}[request.format]
    return next(own(request), None) or next(_unpaired(request), None)


def _keyed(request):
    body, messages = request.body, request.messages
    if request.format == "gemini":
        yield from keyed.gemini(messages, checks_signatures="gemini-3" in request.path)
    elif request.format == "ollama":
        yield from keyed.ollama(messages)
    else:
        yield from keyed.bedrock(messages, body.get("system"), body.get("toolConfig", {}).get("tools"))
        if "toolUse" in request.text and not request.tool_names:
            yield "The toolConfig field must be defined when using toolUse and toolResult content blocks."
        if any(message["role"] != ("user", "assistant")[index % 2] for index, message in enumerate(messages)):
            yield "A conversation must start with a user message, and alternate between user and assistant roles."


def _anthropic(request):
    body = request.body
    markers = providers.cache_markers([body.get("tools"), body.get("system"), request.messages])
    markers += [body["cache_control"]] if body.get("cache_control") else []
    if len(markers) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    hourly = [marker.get("ttl") == "1h" for marker in markers]
    if hourly != sorted(hourly, reverse=True):
        yield "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block"
    for index, message in enumerate(request.messages):
        if message.get("clear_at") == "next_user_message" and providers.cache_markers(message):
            yield "cache_control is not permitted on a turn-scoped system message"
        if message.get("clear_at") == "next_user_message" and message.get("output_config"):
            yield "output_config is not permitted on a turn-scoped system message"
        for place, block in enumerate(_blocks(message.get("content"))):
            if block["type"] in _UNMARKABLE and "cache_control" in block:
                yield f"messages.{index}.content.{place}.cache_control: Extra inputs are not permitted"
            if block["type"] == "compaction" and block.get("signature") and (index or place):
                yield "compaction_block_misplaced"
            if block["type"] == "thinking" and block["signature"] != signature(body, request.messages[:index]):
                yield f"messages.{index}: the thinking block is bound to a different conversation"


def _chat(request):
    model, has_tools = str(request.body.get("model")), bool(request.body.get("tools"))
    if has_tools and request.body.get("response_format") and model.startswith("gemini-2"):
        yield "Function calling with a response mime type: 'application/json' is unsupported"
    if has_tools and request.body.get("response_format") and model.startswith("groq/"):
        yield "json mode cannot be combined with tool/function calling"
    for index, message in enumerate(request.messages):
        lacks_reasoning = message.get("role") == "assistant" and message.get("reasoning_content") is None
        if has_tools and lacks_reasoning and model.startswith("deepseek"):
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."
        for detail in message.get("reasoning_details") or ():
            if detail["type"] == "reasoning.text" and detail.get("signature") != f"signed {detail.get('text')}":
                yield f"messages.{index}.content.0: Invalid `signature` in `thinking` block"


def _responses(request):
    is_chatgpt = "/backend-api/" in request.path or "chatgpt-account-id" in request.headers
    if is_chatgpt and '"prompt_cache_breakpoint": {' in request.text:
        yield "prompt_cache_breakpoint is not supported on this model"
    programs = {item["call_id"] for item in request.messages if item.get("type") == "program"}
    for item in request.messages:
        program = (
            item["call_id"] if item.get("type") == "program_output" else (item.get("caller") or {}).get("caller_id")
        )
        if program and program not in programs:
            yield f"no program found for {program}"


def _unpaired(request):
    due, running = set(), set()
    for index, message in enumerate(request.messages):
        kind = message.get("type")
        if request.format == "anthropic":
            blocks = _blocks(message.get("content"))
            calls = {b["id"] for b in blocks if b["type"] == "tool_use"}
            results = {b["tool_use_id"] for b in blocks if b["type"] == "tool_result"}
            left_open = {b["tool_use_id"] for b in blocks if b.get("status") == "running"}
            closes = bool(blocks)
        elif request.format == "openai":
            calls = {call["id"] for call in message.get("tool_calls") or []}
            results = {message["tool_call_id"]} if message.get("role") == "tool" else set()
            left_open, closes = set(), not results
        else:
            calls = {message["call_id"]} if kind in ("function_call", "custom_tool_call") else set()
            results = {message["call_id"]} if kind in ("function_call_output", "custom_tool_call_output") else set()
            left_open, closes = calls if message.get("async") else set(), False
        if results - due - running:
            yield f"messages.{index}: no tool call found for {sorted(results - due)}"
        due, running = due - results, (running - results) | left_open
        if due and closes:
            break
        due |= calls - left_open
    if due:
        yield f"no tool output found for {sorted(due)}"
