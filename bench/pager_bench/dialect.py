"""Replaying in another format than Chat Completions, in which conversations are held and prompts are scored."""

from collections.abc import Sequence
from typing import NamedTuple

from pager.formats import DEFAULT_FORMAT, Format, Parsed
from pager_bench.workloads import Conversation, Message


class Script(NamedTuple):
    messages: list[Message]
    times: list[float | None] | None
    ends: Sequence[int]  # for each length of the conversation's own script, the length of this one


def script_in(format: Format, conversation: Conversation) -> Script:
    """As a client of that API would have sent it."""
    own, own_times = conversation.script, conversation.script_times
    if format is DEFAULT_FORMAT:
        return Script(own, own_times, range(len(own) + 1))
    messages, times, ends, tools = list[Message](), list[float | None](), [0], dict[str, str]()
    for index, message in enumerate(own):
        parsed = DEFAULT_FORMAT.parse(message)
        tools |= {call.call: call.tool for call in parsed.calls}
        leads = parsed.role == "system" and all(each["role"] == "system" for each in messages)
        for written in [format.say("system", parsed.text)] if leads else format.write(parsed.with_tools(tools)):
            if format.results_share_a_message and messages and messages[-1]["role"] == written["role"] == "user":
                messages[-1] = format.joined(messages[-1], written)
            else:
                messages.append(written)
                times.append(own_times[index] if own_times else None)
        ends.append(len(messages))
    return Script(list(map(format.sendable, messages)), times if own_times else None, ends)


def as_chat(format: Format, prompt: list[Message]) -> list[Message]:
    if format is DEFAULT_FORMAT:
        return prompt
    parsed, messages = list[Parsed](), list[Message]()
    for message in prompt:
        parsed.append(format.parse(format.paired(message, reversed(parsed))))
        add_as_chat(messages, DEFAULT_FORMAT.write(parsed[-1]))
    return messages


def add_as_chat(messages: list[Message], written: list[Message]) -> None:
    """One reply can span several items."""
    if written and messages and written[0]["role"] == messages[-1]["role"] == "assistant":
        messages[-1] = DEFAULT_FORMAT.joined(messages[-1], written[0])
    else:
        messages += written
