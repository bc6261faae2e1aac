import json
from functools import partial

import httpx
import openai
import pydantic
import pytest

import pager as ctxpager
from pager import Pager, PagerError
from support.clients import Agent, client_for
from support.upstream import Call, Raw, Reply, upstream

HELLO = [{"role": "user", "content": "Hello."}]


@pytest.fixture
def server():
    with upstream() as server:
        yield server


def wrapped(pager, server, format="openai", **options):
    return pager.wrap(client_for(format, server.url, **options), session="chat", budget=4000)


def recall_then(server, text):
    server.script(Reply(calls=[Call("context_search", {"query": "hello"})]), text)


def test_the_original_client_is_untouched(pager, server):
    client = client_for("openai", server.url)
    assert isinstance(pager.wrap(client, session="chat", budget=4000), openai.OpenAI)
    client.chat.completions.create(model="m", messages=HELLO)
    assert server.requests[0].body == {"model": "m", "messages": HELLO}


def test_parse_raw_and_streaming_responses(pager, server):
    class Answer(pydantic.BaseModel):
        number: int

    completions = wrapped(pager, server).chat.completions
    recall_then(server, '{"number": 4}')
    assert completions.parse(model="m", messages=HELLO, response_format=Answer).choices[0].message.parsed.number == 4
    recall_then(server, "Raw.")
    raw = completions.with_raw_response.create(model="m", messages=HELLO)
    assert (raw.parse().choices[0].message.content, raw.headers["x-request-id"]) == ("Raw.", "req_4")
    recall_then(server, "Lines")
    with completions.with_streaming_response.create(model="m", messages=HELLO, stream=True) as response:
        assert [line for line in response.iter_lines() if line][-1] == "data: [DONE]"


def test_beta_messages_and_counting(pager, server):
    client = wrapped(pager, server, "anthropic")
    recall_then(server, "Beta.")
    assert (
        client.beta.messages.create(model="m", max_tokens=9, messages=HELLO, betas=["x-1"]).content[0].text == "Beta."
    )
    assert server.requests[1].headers["anthropic-beta"] == "x-1"
    client.messages.count_tokens(model="m", messages=[{"role": "user", "content": "Only counted."}])
    assert server.others[0].body["messages"] == [{"role": "user", "content": "Only counted."}]
    assert "Only counted" not in str(pager.session("chat").history())


@pytest.mark.parametrize("http_client", [openai.DefaultHttpxClient, httpx.Client])
def test_a_clients_own_http_settings_apply_to_every_round(pager, server, http_client):
    seen = []
    http = http_client(headers={"x-team": "a"}, event_hooks={"request": [seen.append]})
    recall_then(server, "Done.")
    client = wrapped(pager, server, http_client=http).with_options(timeout=5)
    assert Agent(client, "openai", stream=True).say("Hello.").text == "Done."
    assert [request.extensions["timeout"]["read"] for request in seen] == [5, 5]
    assert [(r.headers["x-team"], r.headers["authorization"]) for r in server.requests] == [
        ("a", "Bearer test-key")
    ] * 2


def test_the_sdks_own_retry_stores_nothing_twice(pager, server):
    server.script(Raw(500, {"error": {"message": "Oops."}}, {"retry-after-ms": "1"}))
    wrapped(pager, server).with_options(max_retries=1).chat.completions.create(model="m", messages=HELLO)
    assert server.requests[0].body == server.requests[1].body
    assert pager.session("chat").history() == HELLO


def test_a_second_wrap_replaces_the_first(pager, server):
    client = pager.wrap(wrapped(pager, server), session="other", budget=4000)
    client.chat.completions.create(model="m", messages=HELLO)
    assert (pager.session("chat").history(), pager.session("other").history()) == ([], HELLO)


def test_without_a_session_conversations_are_told_apart(pager, server):
    client = pager.wrap(client_for("openai", server.url), budget=4000)
    agents = [Agent(client, "openai") for _ in range(2)]
    for turn in range(3):
        for number, agent in enumerate(agents):
            agent.say(f"Agent {number}, turn {turn}.")
    assert len(pager.sessions()) == 2


def test_the_module_level_wrap(server, tmp_path, monkeypatch):
    monkeypatch.setattr("pager.pager.Pager", partial(Pager, embedder=None))
    client = ctxpager.wrap(client_for("responses", server.url), session="chat", budget=4000, store=tmp_path)
    assert client.responses.create(model="m", input="Hello.").output_text == server.default
    assert server.requests[0].tool_names == ["context_search", "context_read"]


def test_tools_can_be_left_out_and_a_clients_own_name_is_respected(pager, server):
    client = pager.wrap(client_for("openai", server.url), session="plain", budget=4000, tools=False)
    client.chat.completions.create(model="m", messages=HELLO)
    assert "tools" not in server.requests[0].body

    server.script(Reply(calls=[Call("context_search", {"term": "x"})]))
    own = [{"type": "function", "function": {"name": "context_search", "parameters": {"type": "object"}}}]
    reply = wrapped(pager, server).chat.completions.create(model="m", messages=HELLO, tools=own)
    assert reply.choices[0].message.tool_calls[0].function.name == "context_search"


def test_several_choices_are_paged_without_tools(pager, server):
    wrapped(pager, server).chat.completions.create(model="m", messages=HELLO, n=2)
    assert "tools" not in server.requests[0].body
    assert pager.session("chat").history() == HELLO


def test_a_request_whose_history_the_provider_holds_goes_unchanged(pager, server, caplog):
    wrapped(pager, server, "responses").responses.create(model="m", input="More.", previous_response_id="resp_1")
    assert json.loads(server.requests[0].content) == {"model": "m", "input": "More.", "previous_response_id": "resp_1"}
    assert "budget does not apply" in caplog.text


def test_wrong_arguments_are_refused_at_once(pager, server):
    client = client_for("openai", server.url)
    with pytest.raises(PagerError, match="bedrock-runtime client, not str"):
        pager.wrap("client", session="chat", budget=4000)
    for session in ("chat", None):
        with pytest.raises(PagerError, match="budget"):
            pager.wrap(client, session=session, budget=-1)
