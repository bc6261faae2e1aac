"""ShareGPT conversations, read as Chat Completions messages (F11)."""

import json
from collections import deque
from typing import Any

from pager.transcripts.assembly import as_text, function_call, function_tools
from pager.transcripts.transcript import Json, ParsedTranscript, Record, keyword

ROLES = {"human": "user", "user": "user", "system": "system", "observation": "tool", "tool": "tool"}
ROLES |= dict.fromkeys(("gpt", "assistant", "ai", "bot", "chatgpt", "bing", "bard"), "assistant")
ROLES |= dict.fromkeys(("function_response", "function-response"), "tool")
_CALLS = ("function_call", "function", "function-call", "tool_call")


def is_turn(value: Any) -> bool:
    return isinstance(value, dict) and "from" in value and "role" not in value


def read(record: Record, turns: list[Record], fields: Json) -> ParsedTranscript:
    """`fields` are the conversation's own, among them "system" and "tools"."""
    messages = []
    if fields.get("system"):
        messages.append(Record(record.place, {"role": "system", "content": fields["system"]}))
    due: deque[str] = deque()
    for number, turn in enumerate(turns, 1):
        if not is_turn(turn.value) or not isinstance(text := turn.value.get("value"), str):
            raise turn.error('a ShareGPT turn needs "from", and text in "value"')
        speaker = keyword(turn.value, "from")
        if speaker in _CALLS:
            calls = _calls(turn, text, f"call_{number}")
            if due and "tool_calls" in messages[-1].value:  # calls in a row are parallel
                messages[-1].value["tool_calls"] += calls
            else:
                due.clear()
                messages.append(Record(turn.place, {"role": "assistant", "content": None, "tool_calls": calls}))
            due += [call["id"] for call in calls]
        elif speaker not in ROLES:
            raise turn.error(f'"from" is {speaker[:40]!r}, not human, gpt, system, function_call or observation')
        elif ROLES[speaker] == "tool" and due:
            for result in _results(text, len(due)):
                messages.append(Record(turn.place, {"role": "tool", "tool_call_id": due.popleft(), "content": result}))
        else:  # an observation lands here when its call was written as text
            due.clear()
            role = "user" if ROLES[speaker] == "tool" else ROLES[speaker]
            messages.append(Record(turn.place, {"role": role, "content": text}))
    return ParsedTranscript(messages, "openai", tools=_tools(record, fields.get("tools")))


def _calls(turn: Record, text: str, prefix: str) -> list[Json]:
    parsed = _parse(text)
    calls = []
    for number, call in enumerate(parsed if parsed and isinstance(parsed, list) else [parsed], 1):
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            raise turn.error('a function call must be JSON with a "name" and "arguments"')
        calls.append(function_call(f"{prefix}_{number}", call["name"], call.get("arguments", {})))
    return calls


def _results(text: str, due: int) -> list[str]:
    """One observation can list the results of parallel calls."""
    parsed = _parse(text) if due > 1 else None
    return [as_text(result) for result in parsed] if isinstance(parsed, list) and len(parsed) == due else [text]


def _tools(record: Record, tools: Any) -> list[Json] | None:
    if not tools:
        return None
    parsed = _parse(tools) if isinstance(tools, str) else tools
    if not isinstance(parsed, list) or not all(isinstance(tool, dict) for tool in parsed):
        raise record.error('"tools" is not a JSON list of objects')
    return function_tools(parsed)


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
