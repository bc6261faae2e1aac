import asyncio
import json
import sys
import threading
from functools import wraps
from queue import Queue
from types import ModuleType

import pytest

from frameworks.behind_litellm import history, speak_every_api
from pager import AsyncPager, PagerError
from support import reader
from support.conversations import prose
from support.upstream import Call, Overflow, Raw, Reply

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(`ReadOnly` qualifier|on the instance is deprecated)"
)  # as LiteLLM does

BUDGET = 3_000
KEY = "sk-dummy-4417"
MODELS = {
    "openai": "openai/gpt-4.1",
    "anthropic": "anthropic/claude-sonnet-4-5",
    "gemini": "gemini/gemini-2.5-flash",
    "bedrock": "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "ollama_chat": "ollama_chat/llama3.1",  # which LiteLLM knows, so that it asks no server about it
}
MODES = ["blocking", "stream", "async", "async stream"]
SEARCH = Call("context_search", {"query": "what opens the vault"})
READ_FILE = {
    "type": "function",
    "function": {"name": "read_file", "parameters": {"type": "object", "properties": {"path": {"type": "string"}}}},
}
HELLO = [{"role": "user", "content": "Hello."}]


@pytest.fixture(scope="module")
def litellm():
    """Imported here, since it takes seconds and every worker collects this file."""
    module = pytest.importorskip("litellm")
    module.suppress_debug_info = module.disable_hf_tokenizer_download = True
    return module


@pytest.fixture(scope="module")
def run(litellm):
    """On one loop, as LiteLLM keeps its async clients."""
    with asyncio.Runner() as runner:
        yield runner.run
        runner.run(litellm.close_litellm_async_clients())


@pytest.fixture
def page(litellm, pager):
    from pager.integrations.litellm import page_litellm

    installed = []
    yield lambda **options: installed.append(page_litellm(pager, **{"budget": BUDGET, **options})) or installed[-1]
    for undo in installed:
        undo.close()


@pytest.fixture
def target(server, monkeypatch):
    """The arguments that lead to a provider."""
    speak_every_api(server)
    monkeypatch.setenv("OLLAMA_API_BASE", server.url)

    def arguments(provider):
        base = server.base_url if provider == "openai" else server.url
        found = {"model": MODELS[provider], "api_base": base, "max_retries": 0}
        aws = {"aws_access_key_id": "dummy", "aws_secret_access_key": KEY, "aws_region_name": "us-east-1"}
        return found | (aws if provider == "bedrock" else {"api_key": KEY})

    return arguments


@pytest.fixture
def ask(litellm, run):
    """The whole reply, however it is asked for."""

    def ask(mode, through=litellm, **arguments):
        async def call():
            reply = await through.acompletion(**arguments)
            return [chunk async for chunk in reply] if "stream" in mode else reply

        arguments |= {"stream": True} if "stream" in mode else {}
        reply = run(call()) if "async" in mode else through.completion(**arguments)
        return litellm.stream_chunk_builder(list(reply)) if "stream" in mode else reply

    return ask


def ledgers():
    """An agent's history, more than twice the budget, with a secret at its start."""
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Audit the ledgers."}]
    for n in range(reader.FILES):
        function = {"name": "read_file", "arguments": json.dumps({"path": f"f{n}"})}
        call = {"id": f"read_{n}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": reader.file_text(f"f{n}")})
    return {"messages": messages, "tools": [READ_FILE]}


def answer(request):
    return f"It opens with {reader.SECRET}." if reader.SECRET in str(history(request)[-1]) else "Not found."


def is_paged(request):
    text = request.content.decode()
    return "[ctxpager: memory" in text and "f13 line 29" in text and len(text) < 5 * BUDGET


def markers(request):
    return request.content.count(b'"cache_control"') + request.content.count(b'"cachePoint"')


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("provider", MODELS)
def test_every_provider_is_paged_and_recalls(server, pager, page, target, ask, caplog, provider, mode):
    page(session="talk")
    server.script(Reply(calls=[SEARCH], prompt_tokens=2_001), lambda r: Reply(answer(r), prompt_tokens=2_502))
    given = ledgers()
    [choice] = ask(mode, **target(provider), **given).choices
    assert (choice.message.content, choice.finish_reason) == (f"It opens with {reader.SECRET}.", "stop")
    assert not choice.message.tool_calls and given == ledgers()
    first, second = server.requests
    assert is_paged(first) and reader.SECRET.encode() not in first.content and b"Be brief." in second.content
    assert [markers(first), markers(second)] == ([3, 3] if provider in ("anthropic", "bedrock") else [0, 0])
    assert pager.session("talk").usage().reported_tokens == 4_503
    assert [record.message for record in caplog.records if record.name == "ctxpager"] == []


@pytest.mark.parametrize("mode", ["blocking", "async stream"])
@pytest.mark.parametrize("provider", MODELS)
def test_a_loop_keeps_one_session_and_sees_only_its_own_calls(server, pager, page, target, ask, provider, mode):
    page()
    given, read = ledgers(), Call("read_file", {"path": "extra"})
    server.script(
        Reply("Looking.", calls=[SEARCH, read]), Reply("Again.", calls=[Call("context_read", {"page": "p1"})])
    )
    message = ask(mode, **target(provider), **given).choices[0].message
    [call] = message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("read_file", {"path": "extra"})
    given["messages"] += [message, {"role": "tool", "tool_call_id": call.id, "content": "An empty file."}]
    given["messages"] += [ask(mode, **target(provider), **given).choices[0].message, *HELLO]
    ask(mode, **target(provider), **given)
    assert reader.SECRET.encode() in server.requests[1].content and b"An empty file." in server.requests[1].content
    assert server.requests[-1].content.count(b"Again.") == 1
    assert len(pager.sessions()) == 1


@pytest.mark.parametrize("mode", ["blocking", "stream"])
def test_claudes_thinking_survives_a_hidden_round(server, page, target, ask, caplog, mode):
    page(budget=20_000)
    read = Call("read_file", {"path": "extra"})
    server.script(Reply(calls=[SEARCH], thinking="First look."), Reply(calls=[read], thinking="Then read."))
    given = target("anthropic") | {"tools": [READ_FILE], "thinking": {"type": "enabled", "budget_tokens": 1_024}}
    message = ask(mode, messages=HELLO, **given).choices[0].message
    ask(mode, messages=[*HELLO, message, {"role": "tool", "tool_call_id": read.id, "content": "Empty."}], **given)
    blocks = [block for message in server.requests[-1].messages for block in message["content"]]
    assert [block["thinking"] for block in blocks if block["type"] == "thinking"] == ["First look.", "Then read."]
    assert blocks[-1]["type"] == "tool_result" and blocks[-1]["cache_control"] == {"type": "ephemeral"}
    assert len(server.requests) == 3


def test_the_callers_markers_are_kept_within_the_limit(server, page, target, ask):
    page()
    given, hourly = ledgers(), {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    given["messages"][0] |= hourly
    ask("blocking", **target("anthropic"), messages=given["messages"], tools=[READ_FILE | hourly])
    assert markers(server.requests[0]) == 4 and server.requests[0].content.count(b'"1h"') == 2


@pytest.mark.parametrize("provider", ["anthropic", "bedrock", "ollama_chat"])
def test_a_model_that_only_searches_is_made_to_answer(server, page, target, ask, provider):
    def search_if_allowed(request):
        forbidden = b'"none"' in request.content and provider == "anthropic"
        offered = "context_search" in str([request.body.get("tools"), request.body.get("toolConfig")])
        return Reply(calls=[Call("context_search", {"query": "heron"})]) if offered and not forbidden else "Done."

    page()
    server.default = search_if_allowed
    assert ask("blocking", **target(provider), messages=HELLO).choices[0].message.content == "Done."
    assert len(server.requests) == 6


@pytest.mark.parametrize("mode", MODES)
def test_the_router_pages_the_deployment_that_it_picks(litellm, server, page, target, ask, mode):
    deployments = [{"model_name": name, "litellm_params": target(name)} for name in ("anthropic", "gemini")]
    router = litellm.Router(deployments, fallbacks=[{"anthropic": ["gemini"]}], num_retries=0)
    page()
    server.script(Raw(503, {"error": {"message": "busy"}}), Reply(calls=[SEARCH]), answer)
    assert reader.SECRET in ask(mode, router, model="anthropic", **ledgers()).choices[0].message.content
    assert is_paged(server.requests[0]) and is_paged(server.requests[1])
    assert list(map(markers, server.requests)) == [3, 0, 0]
    router.retire()


@pytest.mark.parametrize(("mode", "is_global"), [("blocking", False), ("async stream", False), ("async", True)])
def test_each_fallback_is_paged_for_its_own_provider(
    litellm, server, page, target, ask, caplog, monkeypatch, mode, is_global
):
    page()
    monkeypatch.setattr(litellm, "model_fallbacks", [target("gemini")] if is_global else None)
    server.script(Raw(503, {"error": {"message": "busy"}}), Reply(calls=[SEARCH]), answer)
    reply = ask(mode, **target("anthropic"), **ledgers(), fallbacks=None if is_global else [target("gemini")])
    assert reader.SECRET in reply.choices[0].message.content
    assert list(map(markers, server.requests)) == [3, 0, 0] and not server.others
    assert "unpaged" not in caplog.text


def test_litellms_callbacks_are_told_of_every_round(litellm, server, page, target, ask, monkeypatch):
    counts = Queue()
    page()
    server.script(Reply(calls=[SEARCH], prompt_tokens=1_001), Reply("Done.", prompt_tokens=1_002))
    callbacks = [lambda call, reply, start, end: counts.put(reply.usage.prompt_tokens)]
    monkeypatch.setattr(litellm, "success_callback", callbacks)
    ask("blocking", **target("anthropic"), messages=HELLO, fallbacks=[target("gemini")])
    due = {1_001, 1_002}
    while due:  # an earlier test's call may be reported late
        due.discard(counts.get(timeout=5))


@pytest.mark.parametrize(
    ("options", "arguments", "budget"),
    [
        ({"budget": None}, {"num_ctx": 4_000}, 3_000),
        ({"budget": "auto"}, {"num_ctx": 5_000, "max_tokens": 2_200}, 2_800),
        ({"budget": 50_000, "session": "talk"}, {"num_ctx": 4_000}, 3_000),
        ({"budget": 2_500}, {"num_ctx": 32_000}, 2_500),
        ({"budget": None}, {}, 3_072),
    ],
)
def test_a_local_window_comes_from_the_request(server, pager, page, target, ask, options, arguments, budget):
    page(**options)
    ask("blocking", **target("ollama_chat"), **ledgers(), **arguments)
    [id] = pager.sessions()
    assert pager.session(id).budget == budget and is_paged(server.requests[0])
    assert server.requests[0].body["options"].get("num_ctx") == arguments.get("num_ctx")


@pytest.mark.parametrize("mode", ["blocking", "async"])
def test_or_else_from_the_server(server, pager, page, target, ask, mode):
    page(session="talk", budget=None)
    server.loaded = [{"name": "qwen3:latest", "context_length": 16_384}]
    ask(mode, **target("ollama_chat") | {"model": "ollama_chat/qwen3"}, messages=HELLO)
    assert pager.session("talk").budget == 12_288


def test_ollamas_plain_route_is_not_forced_into_json(server, page, target, ask):
    page()
    ask("blocking", **target("ollama_chat") | {"model": "ollama/llama3.1"}, messages=ledgers()["messages"])
    request = server.others[-1]
    assert is_paged(request) and "format" not in request.body


def test_a_session_that_leaves_a_local_server_gets_the_models_window(pager, page, target, ask):
    page(session="talk", budget=None)
    ask("blocking", **target("ollama_chat"), messages=HELLO, num_ctx=4_000)
    ask("blocking", **target("openai"), messages=HELLO)
    assert pager.session("talk").budget > 900_000


@pytest.mark.parametrize(
    ("provider", "mode"), [("openai", "blocking"), ("anthropic", "async"), ("gemini", "stream"), ("gemini", MODES[3])]
)
def test_an_overflow_is_retried_and_other_errors_pass(litellm, server, pager, page, target, ask, provider, mode):
    page(session="talk", budget=20_000)
    server.script(Overflow(9_000, 4_000), "Done.", Raw(401, {"error": {"message": "wrong key"}}))
    assert ask(mode, **target(provider), **ledgers()).choices[0].message.content == "Done."
    assert pager.session("talk").budget < 4_000 and is_paged(server.requests[1])
    with pytest.raises(litellm.AuthenticationError, match="wrong key"):
        ask(mode, **target(provider), **ledgers())


@pytest.mark.parametrize("mode", ["stream", "async stream"])
def test_an_error_after_a_stream_has_begun_is_litellms_own(litellm, server, page, target, ask, mode):
    page()
    server.script(Reply(calls=[SEARCH]), Raw(429, {"error": {"message": "slow down"}}), Reply("Cut short.", after=3))
    with pytest.raises(litellm.RateLimitError, match="slow down"):
        ask(mode, **target("anthropic"), messages=HELLO)
    with pytest.raises(litellm.exceptions.MidStreamFallbackError):
        ask(mode, **target("anthropic"), messages=HELLO)


def test_a_stream_is_live_and_hangs_up_when_closed(litellm, server, page, target):
    page()
    server.script(Reply("Half of it.", after=2, gate=threading.Event()))
    stream = litellm.completion(**target("openai"), messages=HELLO, stream=True)
    assert isinstance(stream, litellm.CustomStreamWrapper) and stream.model == "gpt-4.1"
    assert next(text for chunk in stream if (text := chunk.choices[0].delta.content)) == "Half "
    stream.close()
    assert server.abandoned.wait(5)


@pytest.mark.parametrize("options", [None, {"include_usage": True}])
def test_a_stream_has_the_chunks_that_it_would_have_unpaged(litellm, server, page, target, options):
    def chunks():
        server.script(Reply("Hello there.", prompt_tokens=40, number=1))
        stream = litellm.completion(**target("anthropic"), messages=HELLO, stream=True, stream_options=options)
        return [chunk.model_dump(exclude={"id", "created"}) for chunk in stream]

    unpaged = chunks()
    page()
    assert chunks() == unpaged and b"context_search" in server.requests[1].content


def test_a_name_imported_earlier_is_paged_until_the_end(litellm, server, page, target, monkeypatch):
    app, original = ModuleType("app"), litellm.completion
    monkeypatch.setitem(sys.modules, "app", app)
    monkeypatch.setattr(
        litellm, "completion", wraps(original)(lambda *args, **named: original(*args, **named))
    )  # not yet replaced
    exec("from litellm import completion as ask", vars(app))
    arguments = target("anthropic") | ledgers()
    with page():
        reply = app.ask(arguments.pop("model"), arguments.pop("messages"), **arguments)
    app.ask(**target("anthropic"), **ledgers())
    assert list(map(is_paged, server.requests)) == [True, False]
    assert isinstance(reply, litellm.ModelResponse) and reply._hidden_params["response_cost"] > 0


def test_metadata_names_a_conversation_and_no_key_is_stored(litellm, target, tmp_path):
    from pager import Pager
    from pager.integrations.litellm import page_litellm

    with Pager(tmp_path / "store", embedder=None) as pager, page_litellm(pager, budget=BUDGET):
        for name in ("ada", "bob", "ada"):
            litellm.completion(**target("anthropic"), messages=HELLO, metadata={"ctxpager_session": name})
        assert [id.partition("-")[0] for id in pager.sessions()] == ["ada", "bob"]
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_a_summariser_that_uses_litellm_is_left_alone(litellm, server, pager, page, target, caplog):
    asked = threading.Event()

    def summarize(prompt):
        reply = litellm.completion(**target("openai"), messages=[{"role": "user", "content": prompt}])
        asked.set()
        return reply.choices[0].message.content

    page(session="talk", summarize=summarize)
    notes = [{"role": ("user", "assistant")[n % 2], "content": prose(400, n)} for n in range(21)]
    litellm.completion(**target("anthropic"), messages=notes)
    assert asked.wait(10)
    pager.close()
    assert not any(request.tool_names for request in server.requests if request.format == "openai")
    assert "unpaged" not in caplog.text


def test_what_is_not_paged_is_said_once(litellm, server, page, target, run, caplog):
    page()
    for _ in range(2):
        litellm.responses(**target("openai"), input="Hello.")
    run(litellm.anthropic_messages(**target("anthropic"), messages=HELLO, max_tokens=50))
    litellm.main.completion(**target("anthropic"), messages=HELLO)
    litellm.completion(**target("openai"), messages=[HELLO[0] | {"name": b"ada"}], mock_response="Hi.")
    said = [
        record.message.partition(", as ")[2].partition(";")[0] for record in caplog.records if record.name == "ctxpager"
    ]
    kinds = ("responses", "anthropic_messages", "completion")
    assert said == [
        *(f"it reached LiteLLM's {kind} by a way that ctxpager does not page" for kind in kinds),
        "its arguments cannot be read (MessageError)",
    ]


def test_when_the_store_fails_a_window_goes(server, pager, page, target, ask, caplog):
    page()
    pager.close()
    ask("blocking", **target("gemini"), **ledgers())
    assert b"f13 line" in server.requests[0].content and reader.SECRET.encode() not in server.requests[0].content
    assert "paging failed" in caplog.text


def test_mistakes_are_named(page):
    from pager.integrations.litellm import page_litellm

    with pytest.raises(PagerError, match="takes a Pager"):
        page_litellm(AsyncPager(":memory:"))
    with pytest.raises(PagerError, match="no format"):
        page(format="openai")
    with pytest.raises(PagerError, match="budget"):
        page(budget=-1)
