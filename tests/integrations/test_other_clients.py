"""The real clients for Gemini, Bedrock, Vertex and Ollama, wrapped and through the proxy."""

import gc
import json
import subprocess
import sys
import threading
from contextlib import ExitStack

import anthropic
import httpx
import pytest

from pager import Pager, PagerError
from support import clients, keyed
from support.clients import filler, proxy_for
from support.keyed_clients import AGENTS, CLAUDE_ON_BEDROCK, client_for
from support.keyed_replies import AWS_KEY, AWS_SECRET, frame
from support.upstream import Call, Overflow, Raw, Reply

CODE = "the vault code is zebra-4471"
RECALL = ("context_search", {"query": "vault code"})

each_format = pytest.mark.parametrize("format", keyed.FORMATS)
each_mode = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture
def start(pager, server):
    with ExitStack() as stack:

        def start(format, way="wrapper", budget=2_500, **options):
            asynchronous = options.get("asynchronous", False)
            if way == "proxy":
                url = stack.enter_context(proxy_for(pager, server.url, budget)).url
                client = client_for(format, url, asynchronous=asynchronous, bearer=True)
            else:
                client = pager.wrap(client_for(format, server.url, asynchronous=asynchronous), budget=budget)
            stack.callback((agent := AGENTS[format](client, **options)).close)
            return agent

        yield start


def work(agent, server, rounds=12):
    server.script(
        *(Reply(f"Reading {n}.", [Call("read", {"path": f"{n}.txt"})], f"Next is {n}.") for n in range(rounds))
    )
    agent.say("Read every file.")
    for n in range(rounds):
        reply = agent.answer(f"{filler(n, 150)}\n{CODE * (n == 1)}\n{filler(-n, 150)}")
    return reply


def only_session(pager):
    [id] = pager.sessions()
    return pager.session(id)


@each_format
@pytest.mark.parametrize(
    ("way", "stream", "asynchronous"),
    [
        ("wrapper", False, False),
        ("wrapper", True, False),
        ("wrapper", False, True),
        ("wrapper", True, True),
        ("proxy", True, False),
    ],
)
def test_a_tool_loop_is_paged_and_a_recall_is_served_unseen(
    start, server, pager, format, way, stream, asynchronous, caplog
):
    server.numbers_calls = way == "proxy"
    agent = start(format, way, stream=stream, asynchronous=asynchronous and format != "bedrock")
    work(agent, server)
    assert "[ctxpager: memory" in server.requests[-1].text and len(server.requests[-1].content) < 16_000
    assert server.requests[-1].tool_names == ["read", "context_search", "context_read"]

    server.script(Reply("Let me look. ", [Call(*RECALL)], "Hm."), Reply("It is 4471.", thinking="Found."))
    assert agent.say("Now, what opens it?") == ("Let me look. " * stream + "It is 4471.", [])
    assert CODE in json.dumps(server.requests[-1].messages[-1])
    agent.say("Thanks.")
    before, after = (request.text for request in server.requests[-2:])
    assert (after.count("Let me look."), after.count('4471."'), after.count("context_search")) == (
        1,
        1,
        before.count("context_search"),
    )
    assert "ctxpager_" not in after and "context_search" not in str(agent.history)

    session = only_session(pager)
    assert session.format == format and session.search("zebra-4471")[0].label.startswith("read 1.txt")
    assert pager._services.totals.requests == len(server.requests) and not caplog.text


@each_format
@each_mode
@pytest.mark.parametrize("ours_first", [True, False])
def test_a_reply_may_call_our_tool_and_the_clients(start, server, format, stream, ours_first):
    agent = start(format, stream=stream)
    work(agent, server, 8)
    calls = [Call(*RECALL), Call("read", {"path": "z.txt"})]
    server.script(Reply(calls=calls if ours_first else calls[::-1]))
    assert agent.say("Do both.") == ("", ["read"])
    agent.answer("Here is z.")
    last = json.dumps(server.requests[-1].messages[-3:])
    assert CODE in last and "Here is z." in last and keyed.STAND_IN not in last


@each_format
def test_a_model_that_keeps_searching_is_made_to_answer(start, server, format):
    server.default = lambda request: Reply(calls=[Call(*RECALL)])
    assert start(format, budget=20_000).say("Hello.")[1] == []
    last = server.requests[-1]
    assert len(server.requests) == 6
    assert {
        "gemini": lambda: last.body["toolConfig"] == {"functionCallingConfig": {"mode": "NONE"}},
        "bedrock": lambda: last.body["additionalModelRequestFields"] == {"tool_choice": {"type": "none"}},
        "ollama": lambda: last.tool_names == ["read"],
    }[format]()


@each_format
@each_mode
def test_an_overflow_is_tried_again_with_less(start, server, pager, format, stream):
    agent = start(format, budget=20_000, stream=stream)
    work(agent, server)
    server.script(Overflow(5_000, 3_000), "Fits.")
    assert agent.say("More.")[0] == "Fits."
    assert len(server.requests[-1].content) < 0.8 * len(server.requests[-2].content)


@each_format
def test_an_error_in_a_hidden_round_reaches_a_stream_as_the_clients_own_error(start, server, format):
    failure = {"gemini": {"error": {"code": 503, "message": "Busy now"}}, "ollama": {"error": "Busy now"}}
    server.script(Reply("Looking.", [Call(*RECALL)]), Raw(503, failure.get(format, {"message": "Busy now"})))
    with pytest.raises(Exception, match="Busy now") as raised:
        start(format, stream=True).say("Hello.")
    assert type(raised.value).__module__.startswith(("google.genai", "botocore", "ollama"))


@each_format
def test_text_reaches_the_client_while_the_model_is_still_writing(start, server, format):
    server.script(
        Reply("First half. Second half.", after=2 if format == "bedrock" else 1, gate=(gate := threading.Event()))
    )
    agent = start(format)
    if format == "gemini":
        stream = agent.client.models.generate_content_stream(model=agent.model, contents="Hello.")
    elif format == "ollama":
        stream = agent.client.chat(agent.model, [{"role": "user", "content": "Hello."}], stream=True)
    else:
        messages = [{"role": "user", "content": [{"text": "Hello."}]}]
        next(stream := iter(agent.client.converse_stream(modelId=agent.model, messages=messages)["stream"]))
    assert "First half." in str(next(stream))
    gate.set()
    assert "Second half." in str(list(stream))


@each_format
def test_the_original_client_is_left_alone_and_may_be_freed(pager, server, format):
    original = client_for(format, server.url)
    wrapped = pager.wrap(pager.wrap(original, "first", budget=2_000), "second", budget=2_000)
    AGENTS[format](original).say("Hello.")
    assert server.requests[-1].tool_names == ["read"]
    del original
    gc.collect()
    AGENTS[format](wrapped).say("Hello.")
    assert [len(pager.session(id).history()) > 0 for id in ("first", "second")] == [False, True]


@each_format
def test_secrets_reach_neither_the_provider_nor_the_store(server, format):
    key = "sk-" + "a1" * 20
    with Pager(":memory:", embedder=None, redact=True) as pager:
        agent = AGENTS[format](pager.wrap(client_for(format, server.url), "s", budget=4_000))
        server.script(Reply(calls=[Call("read", {"path": key})], thinking=f"Use {key}."))
        agent.say(f"My key is {key}")
        agent.answer(f"KEY={key}")
        assert key not in str([request.content for request in server.requests]) + str(pager.session("s").history())


def test_geminis_own_chat_with_functions_that_it_calls_itself(pager, server):
    def read(path: str) -> str:
        """Read a file."""
        return f"{path}\n{filler(path, 300)}"

    chat = pager.wrap(client_for("gemini", server.url), budget=2_000).chats.create(
        model="gemini-3-flash", config={"tools": [read]}
    )
    for turn in range(4):
        server.script(
            *(Reply(calls=[Call("read", {"path": f"{turn}-{n}-{each}"}) for each in "ab"]) for n in range(2)), "Done."
        )
        assert chat.send_message(f"Task {turn}.").text == "Done."
    assert "[ctxpager: memory" in server.requests[-1].text
    assert only_session(pager).search("0-1-b", exact=True)[0].label == "read 0-1-b"


def test_a_signature_that_gemini_refuses_gives_way_to_the_stand_in(start, server):
    agent = start("gemini")
    server.script(
        Reply(calls=[Call("read")]), Raw(400, {"error": {"code": 400, "message": "Corrupted thought signature."}})
    )
    agent.say("Hello.")
    agent.answer("Text."), agent.say("More.")
    assert [request.text.count(keyed.STAND_IN) for request in server.requests] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("model", "fields", "offered"),
    [
        ("gemini-2.5-pro", {"response_mime_type": "application/json"}, False),
        ("gemini-2.5-pro", {"tools": [{"google_search": {}}]}, False),
        ("gemini-3-pro-preview", {"response_mime_type": "application/json"}, True),
        ("gemini-3-pro-preview", {"tool_config": {"function_calling_config": {"mode": "ANY"}}}, False),
    ],
)
def test_gemini_is_offered_no_tools_where_it_would_refuse_them(start, server, model, fields, offered):
    agent = start("gemini", model=model)
    agent.fields = fields
    agent.say("Hello.")
    assert ("context_read" in server.requests[-1].tool_names) == offered


def test_what_gemini_holds_itself_is_forwarded_as_it_is(pager, server, caplog):
    body = b'{"cachedContent": "cachedContents/1", "contents": [{"parts": [{"text": "Hello."}]}]}'
    with proxy_for(pager, server.url, 2_000) as proxy:
        for method in ("generateContent", "countTokens"):
            httpx.post(f"{proxy.url}/v1beta/models/gemini-2.5-pro:{method}", content=body, trust_env=False)
    assert [server.requests[0].content, server.others[0].content] == [body, body] and not pager.sessions()
    assert len(caplog.records) == 1


def test_geminis_rest_spellings_and_its_stream_as_an_array(pager, server):
    turns = [{"role": role, "parts": {"text": filler(n, 200)}} for n in range(12) for role in ("USER", "MODEL")]
    body = {"system_instruction": {"parts": {"text": "Be brief."}}, "contents": turns[:-1]}
    server.checks = False
    with proxy_for(pager, server.url, 2_000) as proxy:
        url = f"{proxy.url}/v1beta/models/gemini-2.5-pro:streamGenerateContent?key=made-up"
        chunks = httpx.post(url, json=body, trust_env=False).json()
    sent = server.requests[-1]
    assert chunks[-1]["candidates"][0]["finishReason"] == "STOP" and "[ctxpager: memory" in sent.text
    assert sent.body | {"contents": None} == body | {"contents": None} and sent.messages[-1] == turns[-2]
    assert pager._services.totals.requests == 1


@pytest.mark.parametrize(("model", "points"), [(CLAUDE_ON_BEDROCK, 3), ("meta.llama3-1-70b-instruct-v1:0", 0)])
def test_cache_points_go_only_to_models_that_take_them(start, server, model, points):
    work(start("bedrock", model=model), server)
    assert server.requests[-1].text.count("cachePoint") == points


def test_bedrock_is_asked_again_without_the_cache_points_that_it_refuses(start, server):
    server.script(
        Raw(403, {"message": "You invoked an unsupported model or your request did not allow prompt caching."})
    )
    start("bedrock").say("Hello.")
    assert ["cachePoint" in each.text for each in server.requests] == [True, False]
    assert "context_read" in server.requests[-1].tool_names


def test_an_error_event_from_bedrock_can_be_an_overflow(start, server):
    agent = start("bedrock", budget=20_000, stream=True)
    work(agent, server)
    error = frame("validationException", {"message": "Input is too long for requested model."}, "exception")
    server.script(Raw(200, error, {"content-type": "application/vnd.amazon.eventstream"}), "Fits.")
    assert agent.say("More.")[0] == "Fits."


def test_the_proxy_tells_a_client_that_signs_what_to_do(pager, server):
    with (
        proxy_for(pager, server.url, 2_000) as proxy,
        pytest.raises(Exception, match=r"signed with AWS credentials.*bearer token"),
    ):
        AGENTS["bedrock"](client_for("bedrock", proxy.url)).say("Hello.")
    assert not server.requests


def test_another_aws_client_is_refused(pager):
    import boto3

    with pytest.raises(PagerError, match="bedrock-runtime client, not S3"):
        pager.wrap(boto3.Session(AWS_KEY, AWS_SECRET).client("s3", "us-east-1"))


@each_mode
@pytest.mark.parametrize(
    "kind", ["AnthropicBedrock", "AsyncAnthropicBedrock", "AnthropicVertex", "AsyncAnthropicVertex"]
)
def test_claude_on_a_cloud(pager, server, kind, stream, caplog):
    if kind.endswith("Bedrock"):
        login, model = (
            {"aws_access_key": AWS_KEY, "aws_secret_key": AWS_SECRET, "aws_region": "us-east-1"},
            CLAUDE_ON_BEDROCK,
        )
    else:
        login, model = (
            {"access_token": "made-up", "project_id": "p", "region": "us-east5"},
            "claude-sonnet-4-5@20250929",
        )
    client = pager.wrap(getattr(anthropic, kind)(base_url=server.url, max_retries=0, **login), budget=3_000)
    agent = clients.Agent(client, "anthropic", stream=stream, model=model)
    server.script(*(Reply(calls=[Call("read", {"path": f"{n}.txt"})]) for n in range(8)))
    turn = agent.say("Read every file.")
    for n in range(8):
        turn = agent.answer(turn, f"{filler(n, 300)}\n{CODE * (n == 1)}")
    server.script(Reply("Looking. ", [Call(*RECALL)]), "It is 4471.")
    assert agent.say("Now, what opens it?").text.endswith("It is 4471.")
    agent.close()
    last = server.requests[-1]
    assert "[ctxpager: memory" in last.text and CODE in last.text and "cache_control" in last.text
    assert "model" not in last.body and pager._services.totals.dollars > 0 and not caplog.text


@pytest.mark.parametrize("way", ["wrapper", "proxy"])
@pytest.mark.parametrize(
    ("asked", "loaded", "budget"), [(2_048, 16_384, 1_536), (None, 16_384, 12_288), (None, None, 3_072)]
)
def test_a_local_window_comes_from_the_request_or_the_server(start, server, pager, way, asked, loaded, budget):
    server.loaded = [{"name": "llama3.2:latest", "context_length": loaded}] if loaded else []
    agent = start("ollama", way, budget="auto", model="llama3.2")
    agent.fields = {"options": {"num_ctx": asked}, "keep_alive": "1h"}
    agent.say("Hello.")
    assert only_session(pager).budget == budget and server.requests[-1].body["truncate"] is False
    server.loaded = []  # it has been unloaded since, and will get the same window again
    agent.say("More.")
    assert only_session(pager).budget == budget and server.requests[-1].body["keep_alive"] == "1h"


def test_a_stated_window_holds_a_larger_budget_too(start, server, pager):
    agent = start("ollama", budget=50_000)
    agent.fields = {"options": {"num_ctx": 8_192, "num_predict": 4_000}}
    agent.say("Hello.")
    assert only_session(pager).budget == 4_192


def test_ollama_is_asked_for_its_window_behind_its_openai_route_too(pager, server):
    server.loaded = [{"name": "qwen3:8b", "context_length": 32_768}]
    clients.Agent(pager.wrap(clients.client_for("openai", server.url)), "openai", model="qwen3:8b").say("Hello.")
    assert only_session(pager).budget == 24_576


def test_loading_a_model_is_no_request_to_page(start, server, pager, caplog):
    server.checks = False
    start("ollama").client.chat("llama3.2", keep_alive=0)
    assert "truncate" not in server.requests[-1].body and not pager.sessions() and not caplog.text


def test_an_unknown_model_gets_the_window_that_its_servers_error_states(pager, server):
    agent = clients.Agent(pager.wrap(clients.client_for("openai", server.url)), "openai", model="house-model")
    server.default = lambda request: (
        "Fits." if len(request.content) < 14_000 else Overflow(len(request.content) // 4, 3_500)
    )
    assert {agent.say(filler(n, 400)).text for n in range(16)} == {"Fits."}
    assert len(server.requests) == 17 and only_session(pager).budget == 2_625


def test_no_sdk_is_loaded_with_the_package():
    names = ("google.genai", "boto3", "botocore", "ollama", "litellm", "anthropic", "openai")
    program = f"import sys, pager, pager.integrations.wrap; print([name for name in {names} if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
