"""Reasoning on servers that copy Chat Completions."""

import json

import pytest

from support.clients import filler
from support.upstream import Call, Raw, Reply

CLAUDE = "anthropic/claude-opus-5.5"


def detail(text, **fields):
    return {"type": "reasoning.text", "text": text, "format": "anthropic-claude-v1", "index": 0, **fields}


def stream_of(*deltas):
    call = {"index": 0, "id": "c1", "function": {"name": "context_search", "arguments": '{"query": "x"}'}}
    choices = [{"delta": delta} for delta in deltas] + [
        {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
    ]
    chunks = [{"id": "1", "object": "chat.completion.chunk", "choices": [{"index": 0, **each}]} for each in choices]
    events = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])
    return Raw(200, events.encode(), {"content-type": "text/event-stream"})


def test_streamed_fragments_of_reasoning_are_replayed_as_whole_blocks(connect, server):
    sealed = {"type": "reasoning.encrypted", "data": "abc", "index": 0}
    fragments = [detail("Let", signature=""), detail(" me."), detail(None, signature="signed Let me.")]
    fragments += [detail("Again"), detail(".", signature="signed Again."), sealed, sealed]
    server.script(stream_of({"role": "assistant"}, *({"reasoning_details": [each]} for each in fragments)))
    connect("openai", stream=True, model=CLAUDE).say("Go.")
    whole = [detail(text, signature=f"signed {text}") for text in ("Let me.", "Again.")]
    assert server.requests[-1].messages[-2]["reasoning_details"] == [*whole, sealed, sealed]


def test_empty_reasoning_goes_back_with_a_hidden_call(connect, server):
    server.script(Reply(calls=[Call("context_search", {"query": "x"})], thinking=""))
    connect("openai", model="deepseek-v4-pro").say("Go.")
    assert server.requests[-1].messages[-2]["reasoning_content"] == ""


@pytest.mark.parametrize(("model", "kept"), [(CLAUDE, False), ("anthropic/claude-sonnet-4.5", True)])
def test_signed_reasoning_does_not_outlive_an_eviction(connect, server, model, kept):
    agent = connect("openai", model=model)
    while not server.requests or "[ctxpager: memory" not in server.requests[-1].text:
        agent.say(filler(len(agent.history), 100))
        agent.history[-1] |= {"reasoning": "Hm.", "reasoning_details": [detail("Hm.", signature="signed Hm.")]}
    assert "signed Hm." in server.requests[-2].text
    assert ("Hm." in server.requests[-1].text) == kept
    agent.say("On.")
    assert "signed Hm." in json.dumps(server.requests[-1].messages[-2])


def test_refused_reasoning_is_left_out_for_good(connect, server):
    agent = connect("openai", model=CLAUDE)
    agent.say("One.")
    agent.history[-1]["reasoning_details"] = [detail("Hm.", signature="another conversation's")]
    agent.say("Two.")
    agent.say("Three.")
    assert len(server.refusals) == 1
    assert "Hm." not in server.requests[-1].text and "context_search" in server.requests[-1].tool_names
    server.refusals.clear()
