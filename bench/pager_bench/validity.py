"""Would a provider refuse this Chat Completions prompt for its shape?"""

from collections.abc import Sequence

from pager_bench.workloads import Message


def flaw(prompt: Sequence[Message]) -> str | None:
    """The first reason for refusal, by rules C1, C2 and C4 of docs/reference/provider-rules.md."""
    awaited: set[str] = set()
    for message in prompt:
        if message["role"] == "tool":
            if message["tool_call_id"] not in awaited:
                return "a result without its call"
            awaited.remove(message["tool_call_id"])
        elif awaited:
            return "a call without its result"
        elif "tool_calls" in message and message["tool_calls"] == []:
            return "an empty list of calls"
        else:
            awaited = {call["id"] for call in message.get("tool_calls") or ()}
        if message.get("content") is None and not message.get("tool_calls"):
            return "a message without content"
    if awaited:
        return "a call without its result"
    return None if any(message["role"] == "user" for message in prompt) else "no user message"
