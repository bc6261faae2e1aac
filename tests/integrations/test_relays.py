"""Streams as other servers cut and spell them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pager.formats.http import wire_for
from pager.formats.http.codec import EventReader
from support import replies
from support.clients import FORMATS, PATHS
from support.replies import Call, Reply

OURS = {"context_search", "context_read"}
ASKS_USAGE = {"stream_options": {"include_usage": True}}


def stream_of(format, reply, newline="\n"):
    events = {
        "openai": lambda: replies.chat_events(replies.chat_body(reply, "m", 9), True),
        "anthropic": lambda: replies.anthropic_events(replies.anthropic_body(reply, "m", 9, "signed")),
        "responses": lambda: replies.responses_events(replies.responses_body(reply, "m", 9)),
    }[format]()
    text = ": comment\n\n"
    for name, data in events:
        text += (
            f"event: {name}\n" * bool(name)
            + f"data: {data if data == '[DONE]' else json.dumps(data, ensure_ascii=False)}\n\n"
        )
    return text.replace("\n", newline).encode()


def relayed(format, chunks):
    relay = wire_for("POST", PATHS[format]).relay(OURS, ASKS_USAGE)
    relay.begin()
    return relay, b"".join(map(relay.feed, chunks)) + relay.flush() + relay.close()


@pytest.mark.parametrize("format", FORMATS)
@settings(derandomize=True, max_examples=25, deadline=None)
@given(size=st.integers(1, 300), newline=st.sampled_from(["\n", "\r\n"]))
def test_a_reply_without_our_calls_passes_byte_for_byte(format, size, newline):
    stream = stream_of(format, Reply("naïve \u2028 🙂", [Call("read", {"path": "é"})], "hm"), newline)
    relay, passed = relayed(format, [stream[at : at + size] for at in range(0, len(stream), size)])
    assert passed == stream
    assert "naïve \u2028 🙂" in json.dumps(relay.body(), ensure_ascii=False)


@pytest.mark.parametrize("format", FORMATS)
def test_odd_events_pass_and_a_last_blank_line_may_be_missing(format):
    odd = b'data: not json\n\ndata: [1]\n\ndata: {"type": "new"}\n\ndata: {"type": "content_block_delta"}\n\n'
    stream = odd + stream_of(format, Reply("Hi."))
    relay, passed = relayed(format, [stream.rstrip()])
    assert passed == stream
    assert relay.ended


def chat(*deltas):
    """The last delta comes in the chunk that finishes the reply."""
    finishes = [None] * (len(deltas) - 1) + ["tool_calls"]
    chunks = [
        {"id": "c", "choices": [{"index": 0, "delta": d, "finish_reason": f}]}
        for d, f in zip(deltas, finishes, strict=True)
    ]
    return [f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks]


def call(name=None, arguments="", **fields):
    return {**fields, "function": {"arguments": arguments} | ({"name": name} if name else {})}


SIGNED = {"extra_content": {"google": {"thought_signature": "sig"}}}
SPELLINGS = {
    "all at once, without indexes": [
        {"tool_calls": [call("context_search", "{}", id="a", **SIGNED), call("context", "{}", id="b")]}
    ],
    "one index for all": [
        {"tool_calls": [call("context_search", "{}", id="a", index=0, **SIGNED)]},
        {"tool_calls": [call("context", "{}", id="b", index=0)]},
        {},
    ],
    "names in pieces, interleaved": [
        {"tool_calls": [call("context_", id="a", index=0, **SIGNED), call("con", id="b", index=1)]},
        {"tool_calls": [call("text", "{", index=1), call("search", "{", index=0)]},
        {"tool_calls": [call(None, "}", index=0), call(None, "}", index=1)]},
        {},
    ],
    "names repeated": [
        {"tool_calls": [call("context_search", "{", id="a", index=0, **SIGNED)]},
        {"tool_calls": [call("context_search", "}", id="a", index=0), call("context", "{}", id="b", index=1)]},
        {},
    ],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_chat_calls_are_sorted_however_they_are_spelled(spelling):
    relay, passed = relayed("openai", chat(*SPELLINGS[spelling]))
    choices = [event.data["choices"][0] for event in EventReader().feed(passed)]
    assert [piece for c in choices for piece in c["delta"].get("tool_calls", [])] == [
        call("context", "{}", id="b", index=0)
    ]
    assert [choice["finish_reason"] for choice in choices] == [None] * (len(choices) - 1) + ["tool_calls"]
    reply = wire_for("POST", PATHS["openai"]).read(relay.body(), OURS)
    assert reply.ours == [call("context_search", "{}", id="a", type="function", **SIGNED)]  # C6
    assert reply.waits_for_client
