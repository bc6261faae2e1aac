import asyncio

import pytest

pytest.importorskip("langchain_openai")
pytest.importorskip("langchain_anthropic")

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from openai import DefaultAsyncHttpxClient

from pager import AsyncPager, PagerError
from pager.integrations.langchain import PagingMiddleware
from support import reader
from support.conversations import png
from support.upstream import Call, Overflow, Raw, Reply

BUDGET = 3_000


def read_file(path: str) -> str:
    """Read a file."""
    return reader.file_text(path)


def model(server, kind="openai"):
    if kind == "anthropic":
        return ChatAnthropic(model="house-model", base_url=server.url, api_key="test", max_retries=0)
    return ChatOpenAI(
        model="house-model",
        base_url=server.base_url,
        max_retries=0,
        use_responses_api=kind == "responses",
        http_async_client=DefaultAsyncHttpxClient(),
    )


def agent(server, pager, kind="openai", checkpointer=None, tools=(read_file,), **options):
    middleware = [PagingMiddleware(pager, **{"budget": BUDGET, **options})]
    return create_agent(
        model(server, kind), tools, system_prompt="Be brief.", middleware=middleware, checkpointer=checkpointer
    )


def run(agent, messages, mode="sync", thread=None):
    arguments = {"messages": messages}, {"configurable": {"thread_id": thread} if thread else {}}
    return (asyncio.run(agent.ainvoke(*arguments)) if mode == "async" else agent.invoke(*arguments))["messages"]


@pytest.mark.parametrize(
    ("kind", "mode"), [("openai", "sync"), ("openai", "async"), ("anthropic", "sync"), ("responses", "sync")]
)
def test_an_agent_reads_past_its_budget_and_recalls(server, pager, kind, mode):
    server.script(*reader.script(thinking=None if kind == "openai" else "Let me see."))
    messages = run(agent(server, pager, kind), ["Audit the ledgers."], mode)
    assert reader.SECRET in messages[-1].text
    reader.check(server.requests, BUDGET)
    assert messages[2].content == reader.file_text("f0"), "the agent's own state stays whole"
    [id] = pager.sessions()
    assert ("fault", "context_search") in [(event.kind, event.reason) for event in pager.session(id).events()]


def test_it_streams_beside_anthropics_caching_middleware(server, pager):
    server.script(*reader.script(thinking="Let me see."))
    middleware = [PagingMiddleware(pager, budget=BUDGET), AnthropicPromptCachingMiddleware()]
    paged = create_agent(model(server, "anthropic"), [read_file], middleware=middleware)
    chunks = paged.stream({"messages": ["Audit the ledgers."]}, stream_mode="messages")
    assert reader.SECRET in "".join(chunk.text for chunk, _ in chunks if isinstance(chunk, AIMessage))
    assert all(request.body["stream"] and b"cache_control" in request.content for request in server.requests)
    assert reader.SECRET not in server.requests[-2].text


def test_a_history_that_fits_is_sent_as_it_would_be_without_paging(server, pager):
    history = [
        SystemMessage("Use metres."),
        HumanMessage(["Look", {"type": "text", "text": "here"}], name="ada"),
        AIMessage("OK", name="first"),
        HumanMessage("Again"),
        AIMessage("OK", name="second"),
        HumanMessage("Again"),
    ]
    run(create_agent(model(server), [read_file], system_prompt="Be brief."), history)
    middleware = [PagingMiddleware(pager, budget=BUDGET, tools=False)]
    run(create_agent(model(server), [read_file], system_prompt="Be brief.", middleware=middleware), history)
    assert server.requests[0].body == server.requests[1].body
    assert pager.sessions()


def test_an_image_in_the_task_outlives_evictions(server, pager):
    data = png(64, 64)
    server.script(*reader.script())
    run(
        agent(server, pager),
        [HumanMessage(["Audit this.", {"type": "image", "base64": data, "mime_type": "image/png"}])],
    )
    task = server.requests[-1].messages[1]["content"]
    assert task[1] == {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
    assert "ctxpager" in task[2]["text"]


def test_threads_and_sub_agents_keep_their_pages_apart(server, pager):
    def delegate(task: str) -> str:
        """Ask a helper."""
        return agent(server, pager).invoke({"messages": [task]})["messages"][-1].text

    main = agent(server, pager, checkpointer=InMemorySaver(), tools=[delegate])
    server.script("Noted.", Reply(calls=[Call("context_search", {"query": "password"})]), "None.")
    run(main, ["My password is swordfish."], thread="ada")
    assert "swordfish" not in str(run(main, ["Hello."], thread="bob"))
    server.script(Reply(calls=[Call("delegate", {"task": "Count sheep."})]), "Nine.", "Done.")
    run(main, ["Now delegate."], thread="ada")
    assert pager.sessions()[:2] == ["ada", "bob"] and pager.sessions()[2].startswith("ada:agent:")
    assert len(pager.session("ada").history()) == 5


def test_a_wrong_recall_call_is_an_error_for_the_model(server, pager):
    server.script(Reply(calls=[Call("context_read", {"page": "p999"}), Call("context_read", {"page": "p1"})]), "Oh.")
    wrong, right = run(agent(server, pager), ["Find the heron."])[2:4]
    assert (wrong.status, right.status) == ("error", "success")
    assert "p999" in wrong.text and "Find the heron." in right.text


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_an_overflow_lowers_the_budget_for_good_and_other_errors_pass(server, pager, mode):
    paged = agent(server, pager, session="talk", budget=20_000)
    steps = reader.script()
    server.script(*steps[:10], Overflow(6_000, 4_000), *steps[10:])
    assert reader.SECRET in run(paged, ["Audit the ledgers."], mode)[-1].text
    assert pager.session("talk").budget < 4_000
    server.script(Raw(401, {"error": {"message": "wrong key"}}))
    with pytest.raises(Exception, match="wrong key"):
        run(agent(server, pager, session="talk"), ["Audit the ledgers."], mode)


def test_usage_calibrates_the_counts(server, pager):
    server.script(Reply("Hello.", prompt_tokens=1_500))
    run(agent(server, pager, session="talk"), ["Hi."])
    view = pager.session("talk").build(system="Be brief.", tools=server.requests[-1].body["tools"])
    assert view.tokens == pytest.approx(1_500, rel=0.05)


def test_when_the_store_fails_the_agent_goes_on_with_a_window(server, pager, caplog):
    server.script(*reader.script()[:-2], "Done.")
    paged = agent(server, pager)
    pager.close()
    assert run(paged, ["Audit the ledgers."])[-1].text == "Done."
    assert reader.SECRET not in server.requests[-1].text and "f13 line" in server.requests[-1].text
    assert "paging failed" in caplog.text


def test_mistakes_are_named(server, pager):
    with pytest.raises(PagerError, match="takes a Pager"):
        PagingMiddleware(AsyncPager(":memory:"))
    with pytest.raises(PagerError, match="no format"):
        PagingMiddleware(pager, format="openai")
    with pytest.raises(PagerError, match="no budget"):
        run(agent(server, pager, budget=None), ["Hi."])
