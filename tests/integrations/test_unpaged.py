"""A model's request never goes on unpaged in silence, and a window that was asked for is used."""

import httpx2
import pytest

from support.clients import client_for, filler, proxy_for
from support.upstream import Overflow, Reply

HELLO = [{"role": "user", "content": "Hello."}]


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize(
    ("path", "sent", "cause", "remedy"),
    [
        ("/secret/models/m:rawPredict", {"json": {"messages": HELLO}}, ":rawPredict", "session.fit()"),
        ("/api/generate", {"json": {}}, "/api/generate", "session.fit()"),
        ("/model/meta.llama3/invoke", {"json": {"messages": HELLO}}, "/invoke", "session.fit()"),
        ("/v1/completions", {"json": {}}, "/completions", "docs/proxy.md"),
        ("/v1/responses", {"json": {"input": HELLO, "previous_response_id": "r"}}, "provider holds", "whole history"),
        ("/v1/messages", {"content": b"{"}, "not JSON", "check the client"),
        ("/v1/messages", {"content": b"x", "headers": {"content-encoding": "br"}}, "decompressed", "gzip or zstd"),
        ("/v1/messages", {"json": {"model": "unheard-of", "messages": HELLO}}, "'unheard-of' is not known", "--budget"),
    ],
)
def test_one_warning_names_the_cause_and_the_remedy(server, pager, caplog, path, sent, cause, remedy):
    with proxy_for(pager, server.url, None) as proxy:
        for _ in range(2):
            assert httpx2.post(proxy.url + path, trust_env=False, **sent).status_code == 200
    [warning] = warnings(caplog)
    assert cause in warning and remedy in warning and "secret" not in warning


@pytest.mark.parametrize("path", ["/v1/messages/count_tokens", "/v1/embeddings", "/v1/threads/t/messages"])
def test_other_requests_pass_without_a_warning(server, pager, caplog, path):
    with proxy_for(pager, server.url, 3_000) as proxy:
        httpx2.post(proxy.url + path, json={"messages": HELLO}, trust_env=False)
    assert len(server.others) == 1 and warnings(caplog) == []


def test_a_wrapped_client_warns_too(server, pager, caplog):
    pager.wrap(client_for("openai", server.url), budget=3_000).completions.create(model="m", prompt="Hello.")
    assert ["/completions" in warning for warning in warnings(caplog)] == [True]


CLAUDE_CODE = {"x-claude-code-session-id": "1"}
LONG = {"anthropic-beta": "other,context-1m-2025-08-07"}


@pytest.mark.parametrize(
    ("model", "headers", "max_tokens", "budget"),
    [
        ("claude-sonnet-4-5", {}, 1_000, 168_000),
        ("claude-sonnet-4-5", {}, 64_000, 136_000),
        ("claude-sonnet-4-5", LONG, 64_000, 936_000),
        ("claude-sonnet-4-6", CLAUDE_CODE, 32_000, 150_300),
        ("claude-sonnet-4-6", CLAUDE_CODE | LONG, 32_000, 870_300),
        ("claude-opus-5-6", CLAUDE_CODE, 128_000, 330_300),
        ("gpt-6.3-astra", {"x-codex-turn-metadata": "{}"}, 1_000, 220_320),
    ],
)
def test_the_default_budget_suits_the_window_the_reply_and_the_agent(
    connect, server, pager, model, headers, max_tokens, budget
):
    agent = connect("anthropic" if "claude" in model else "responses", budget=None, model=model, max_tokens=max_tokens)
    agent.fields |= {"extra_headers": headers, "timeout": 20}
    agent.say("Hello.")
    assert [pager.session(id).budget for id in pager.sessions()] == [budget]
    assert server.requests[0].body["model"] == model


def title_request(text):
    system = "You are a title generator. You output ONLY a thread title."
    return {"model": "m", "system": system, "messages": [{"role": "user", "content": text}]}


def test_a_side_request_goes_as_it_came_and_counts(server, pager, caplog):
    body = title_request(filler(1, 4_000))
    server.script(Reply("A title", prompt_tokens=4_321))
    with proxy_for(pager, server.url, 3_000) as proxy:
        httpx2.post(f"{proxy.url}/v1/messages", json=body, trust_env=False)
    assert [request.body for request in server.requests] == [body]
    assert pager.sessions() == [] and warnings(caplog) == []
    totals = pager._services.totals
    assert (totals.requests, totals.tokens, totals.unpaged_tokens) == (1, 4_321, 4_321)


def test_a_side_request_that_is_too_long_is_cut(server, pager):
    server.script(Overflow(9_000, 8_000))
    with proxy_for(pager, server.url, 3_000) as proxy:
        response = httpx2.post(f"{proxy.url}/v1/messages", json=title_request(filler(1, 8_000)), trust_env=False)
    assert response.status_code == 200 and len(server.requests[1].content) < len(server.requests[0].content) / 2
