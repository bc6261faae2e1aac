"""A request through ctxpager is never worse off than one that goes straight to the provider."""

import json
import random
import re

import httpx2
import openai
import pytest

from pager.integrations.exchange import HIDDEN_ROUNDS
from support.clients import API_ERRORS, FORMATS, PATHS, client_for, filler, proxy_for
from support.providers import cache_markers
from support.sdk_values import request_of
from support.upstream import Call, Raw, Reply

OURS = ("context_search", "context_read")
SEARCH = ("context_search", {"query": "code"})


def refusal(status, message):
    return Raw(status, {"error": {"type": "invalid_request_error", "message": message}})


def without_additions(sent, given):
    """`sent` without recall tools, the request for usage, and cache markers that `given` lacks in the same place."""
    if isinstance(given, str) and isinstance(sent, list):  # only a block can have a marker
        [block] = sent
        return block["text"] if block.keys() == {"type", "text", "cache_control"} else sent
    if isinstance(sent, list):
        sent = [item for item in sent if not (isinstance(item, dict) and _is_ours(item))]
        return list(map(without_additions, sent, given)) if len(sent) == len(given) else sent
    if not (isinstance(sent, dict) and isinstance(given, dict)):
        return sent
    added = {"cache_control", "stream_options"} | ({"tools"} if all(map(_is_ours, sent.get("tools", ()))) else set())
    kept = (key for key in sent if key in given or key not in added)
    return {key: without_additions(sent[key], given[key]) if key in given else sent[key] for key in kept}


def _is_ours(tool):
    return isinstance(tool, dict) and (tool.get("function") or tool).get("name") in OURS


@pytest.mark.parametrize("format", FORMATS)
def test_before_an_eviction_a_request_differs_only_by_the_additions(server, pager, format, caplog):
    with proxy_for(pager, server.url, 500_000) as proxy, httpx2.Client(base_url=proxy.url, trust_env=False) as client:
        for seed in range(60):
            body = request_of(format, random.Random(seed))
            response = client.post(PATHS[format], json=body, headers={"x-ctxpager-session": str(seed)})
            assert response.status_code == 200, seed
            assert "context_search" in json.dumps(server.requests[-1].body), (seed, caplog.text)
            assert without_additions(server.requests[-1].body, body) == body, seed


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("status", [400, 404, 422])
def test_a_refusal_in_any_words_is_tried_once_without_the_additions(connect, server, format, status):
    agent = connect(format, tools=status == 400, stream=status == 422)

    def is_plain(request):
        return not re.search(rb"context_search|cache_control|stream_options", request.content)

    server.default = lambda request: "Fine." if is_plain(request) else refusal(status, "No endpoints found.")
    assert [agent.say("One.").text, agent.say("Two.").text] == ["Fine.", "Fine."]
    assert list(map(is_plain, server.requests)) == [False, True, True]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("complaint", ["temperature is out of range", "this model does not support tools"])
def test_the_clients_own_mistake_reaches_it_and_costs_no_later_recall(connect, server, format, complaint):
    agent = connect(format, stream=True)
    server.script(refusal(400, complaint), refusal(400, complaint))
    with pytest.raises(API_ERRORS, match=complaint):
        agent.say("One.")
    assert len(server.requests) == 2
    assert agent.send().text == server.default
    assert server.requests[-1].tool_names == ["read", *OURS]


def test_a_request_without_additions_is_not_sent_twice(server, pager):
    client = pager.wrap(client_for("openai", server.url), budget=3_000, tools=False)
    server.script(refusal(400, "No."))
    with pytest.raises(API_ERRORS):
        client.chat.completions.create(model="m", messages=[{"role": "user", "content": "One."}])
    assert len(server.requests) == 1


@pytest.mark.parametrize("model", ["gemini-2.5-flash", "groq/llama", "deepseek-v4-pro"])
def test_servers_that_take_a_request_only_without_tools(connect, server, model):
    agent = connect("openai", tools=False, model=model)
    agent.fields["response_format"] = {"type": "json_object"}
    assert [agent.say(text).text for text in "abc"] == [server.default] * 3
    assert len(server.refusals) == 1
    server.refusals.clear()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("beside", [[], ["read"]])
def test_a_refused_hidden_round_is_left_out(connect, server, format, beside):
    agent, search = connect(format), Call(*SEARCH)
    server.script(Reply(calls=[search, *map(Call, beside)]))
    server.default = lambda request: refusal(400, "Odd history.") if search.id in request.text else "Fine."
    turn = agent.say("One.")
    assert (agent.answer(turn, "contents") if beside else turn).text == "Fine."
    assert agent.say("Two.").text == "Fine."
    assert len(server.requests) == 4


@pytest.mark.parametrize(("format", "choice"), [("anthropic", {"type": "any"}), ("openai", "required")])
def test_a_client_that_demands_a_call_gets_one(connect, server, format, choice):
    agent = connect(format)
    agent.fields["tool_choice"] = choice
    server.default = lambda request: Reply(calls=[Call(*SEARCH) if SEARCH[0] in request.tool_names else Call("read")])
    assert [name for _, name in agent.say("Go.").calls] == ["read"]
    assert [request.body["tool_choice"] for request in server.requests] == [choice] * (HIDDEN_ROUNDS + 1)


@pytest.mark.parametrize(
    ("url", "marked"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("https://team.openai.azure.com/openai/v1", True),
        ("https://chatgpt.com/backend-api/codex", False),
        ("https://gateway.example/v1", False),
    ],
)
def test_breakpoints_go_only_to_openai_and_azure_and_stop_when_refused(pager, url, marked):
    sent = []

    def answer(request):
        sent.append((b"prompt_cache_breakpoint" in request.content, b"context_search" in request.content))
        if sent[-1][0]:
            return httpx2.Response(400, json={"error": {"message": "prompt_cache_breakpoint is not supported"}})
        return httpx2.Response(200, json={"output": []})

    http = httpx2.Client(transport=httpx2.MockTransport(answer), trust_env=False)
    client = pager.wrap(openai.OpenAI(base_url=url, api_key="test", http_client=http), session="s", budget=3_000)
    for _ in range(2):
        client.responses.create(model="gpt-6-astra", input="Hello.")
    assert sent == [(True, True)] * marked + [(False, True)] * 2


@pytest.mark.parametrize(
    ("automatic", "own", "ttl"), [(None, 2, "5m"), (None, 2, "1h"), ("5m", 2, "5m"), ("1h", 0, "1h"), ("1h", 2, "1h")]
)
def test_the_memory_block_gets_a_marker_wherever_a_slot_is_free(connect, server, automatic, own, ttl):
    agent, marker = connect("anthropic"), {"type": "ephemeral", "ttl": ttl}
    if own:
        agent.fields["system"] = [{"type": "text", "text": "Be brief.", "cache_control": marker}] * own
    if automatic:
        agent.fields["cache_control"] = marker
    for n in range(14):
        agent.say(filler(n))
    first, *_, last = server.requests[-1].messages
    assert any("[ctxpager: memory" in block["text"] for block in first["content"] if "cache_control" in block)
    assert bool(cache_markers(last)) == (not automatic)


@pytest.mark.parametrize("kind", ["fallback", "mcp_tool_listing"])
def test_a_block_that_takes_no_marker_gets_none(connect, server, kind):
    agent = connect("anthropic")
    agent.history += [{"role": "user", "content": "Go."}]
    agent.history += [{"role": "assistant", "content": [{"type": "text", "text": "So"}, {"type": kind}]}]
    agent.send()
    assert ["cache_control" in block for block in server.requests[0].messages[-1]["content"]] == [True, False]
