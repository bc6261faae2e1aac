"""Decoding only the new messages of a request must give what decoding all of it gives."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from pager.formats.http import wire_for
from pager.integrations.fingerprints import fingerprints_of
from pager.integrations.request import Request

WIRE = wire_for("POST", "/v1/messages")
texts = st.sampled_from(["a", "b", '"messages":[{}', "]}", "é"])
messages = st.lists(
    st.fixed_dictionaries({"role": st.sampled_from(["user", "assistant"]), "content": texts}), max_size=9
)


def checked(content):
    request, body = Request(WIRE, content), json.loads(content)
    assert request.body == body
    assert request.fingerprints == fingerprints_of(body["messages"], WIRE)
    return request


@settings(derandomize=True, max_examples=100, deadline=None)
@given(steps=st.lists(st.tuples(st.integers(0, 8), messages, texts), max_size=8), indent=st.sampled_from([None, 1]))
def test_histories_that_grow_and_rewind(steps, indent):
    history = [{"role": "user", "content": "Hello."}]
    for rewind, added, after in steps:
        history = history[: max(1, len(history) - rewind)] + added
        checked(json.dumps({"model": "m", "messages": history, "system": after}, indent=indent).encode())


def test_a_known_message_is_reused_and_a_repeated_history_does_not_mislead():
    history = json.dumps([{"role": "user", "content": f"Message {n}."} for n in range(20)])
    plain = f'{{"messages": {history}}}'.encode()
    assert checked(plain).history[0] is checked(plain).history[0]
    checked(f'{{"messages": {history}, "messages": [{{"role": "user", "content": "Other."}}]}}'.encode())
    checked(f'{{"copy": {history}, "messages": {history}}}'.encode())
    checked(f'{{"copy": {history}, "messages": [{{"role": "user", "content": "Other."}}]}}'.encode())


def test_remembered_messages_are_forgotten_at_the_limit(monkeypatch):
    first, other = (json.dumps({"messages": [{"role": "user", "content": text * 600}]}).encode() for text in "xy")
    monkeypatch.setattr("pager.integrations.request._REMEMBERED_BYTES", 500)
    message = checked(first).history[0]
    checked(other)
    assert checked(first).history[0] is not message
