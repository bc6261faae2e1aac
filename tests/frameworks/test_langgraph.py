import asyncio
import operator
from typing import Annotated, TypedDict

import pytest

pytest.importorskip("langchain_openai")
pytest.importorskip("langchain_anthropic")

from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent, tools_condition
from openai import DefaultAsyncHttpxClient
from pydantic import BaseModel

from pager import PagerError
from pager.integrations.langchain import PagingMiddleware
from support import reader
from support.upstream import Call, Overflow, Reply

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")

BUDGET = 3_000
MODES = ["invoke", "ainvoke", "stream", "astream"]
THREAD = {"configurable": {"thread_id": "talk"}}
ANSWER = f"It opens with {reader.SECRET}."


@tool
def read_file(path: str) -> str:
    """Read a file."""
    return reader.file_text(path)


@pytest.fixture
def model(server):
    client = DefaultAsyncHttpxClient()
    return ChatOpenAI(
        model="house-model", base_url=server.base_url, max_retries=0, stream_usage=True, http_async_client=client
    )


@pytest.fixture
def paging(pager):
    return PagingMiddleware(pager, budget=BUDGET)


def by_hand(model, paging, is_async=False, state=MessagesState, run_tools=None, **arguments):
    tools = [read_file, *paging.tools]
    paged = paging.wrap(model.bind_tools(tools))

    def think(state):
        return {"messages": [paged.invoke([SystemMessage("Be brief."), *state["messages"]], **arguments)]}

    async def think_async(state):
        return {"messages": [await paged.ainvoke([SystemMessage("Be brief."), *state["messages"]])]}

    graph = StateGraph(state).add_node("think", think_async if is_async else think)
    graph.add_node("tools", run_tools or ToolNode(tools)).add_conditional_edges("think", tools_condition)
    return graph.add_edge(START, "think").add_edge("tools", "think").compile()


GRAPHS = {
    "create_agent": lambda model, paging, _: create_agent(
        model, [read_file], system_prompt="Be brief.", middleware=[paging]
    ),
    "create_react_agent": lambda model, paging, _: create_react_agent(
        paging.wrap(model), [read_file, *paging.tools], prompt="Be brief."
    ),
    "StateGraph": by_hand,
}


def ledgers():
    """A history of more than twice the budget, with a secret at its start."""
    messages = [HumanMessage("Audit the ledgers.")]
    for n in range(reader.FILES):
        call = {"type": "tool_call", "id": f"read_{n}", "name": "read_file", "args": {"path": f"f{n}"}}
        messages += [AIMessage("", tool_calls=[call]), read_file.invoke(call)]
    return messages


def said(runnable, mode, *arguments, **options):
    """The text of the last message, or all that the model streams."""

    async def collect():
        return [item async for item in runnable.astream(*arguments, **options)]

    if mode.endswith("invoke"):
        result = runnable.invoke(*arguments) if mode == "invoke" else asyncio.run(runnable.ainvoke(*arguments))
        return (result["messages"][-1] if isinstance(result, dict) else result).text
    items = list(runnable.stream(*arguments, **options)) if mode == "stream" else asyncio.run(collect())
    chunks = [item[0] if isinstance(item, tuple) else item for item in items]
    return "".join(chunk.text for chunk in chunks if isinstance(chunk, AIMessage))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", GRAPHS)
def test_every_kind_of_graph_is_paged_and_recalls(server, pager, model, paging, kind, mode):
    server.script(*reader.script()[-2:])
    graph = GRAPHS[kind](model, paging, mode.startswith("a"))
    assert said(graph, mode, {"messages": ledgers()}, THREAD, stream_mode="messages") == ANSWER
    first, second = server.requests
    assert "[ctxpager: memory" in first.text and reader.SECRET not in first.text
    assert max(reader.tokens(first.messages), reader.tokens(second.messages)) < BUDGET
    assert second.text.count("Be brief.") == 1 and bool(second.body.get("stream")) == mode.endswith("stream")
    assert pager.sessions() == ["talk"]
    assert pager.session("talk").usage().reported_tokens == len(first.content) // 4 + len(second.content) // 4


@pytest.mark.parametrize("kind", ["create_react_agent", "StateGraph"])
def test_a_graph_without_a_thread_keeps_one_session_and_its_state_whole(server, pager, model, paging, kind):
    server.script(*reader.script())
    messages = GRAPHS[kind](model, paging, False).invoke({"messages": ["Audit the ledgers."]})["messages"]
    reader.check(server.requests, BUDGET)
    assert (messages[2].content, messages[-1].text) == (reader.file_text("f0"), ANSWER)
    assert pager.sessions() == [f"langchain:{messages[0].id}"]


def test_a_graph_with_its_own_state_and_tool_node_needs_a_thread(server, model, paging):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    def run_tools(state):
        by_name = {each.name: each for each in paging.tools}
        return {"messages": [by_name[call["name"]].invoke(call) for call in state["messages"][-1].tool_calls]}

    graph = by_hand(model, paging, state=State, run_tools=run_tools)
    with pytest.raises(PagerError, match="give the run a thread_id"):
        graph.invoke({"messages": [{"role": "user", "content": "Hello."}]})
    server.script(Reply(calls=[Call("context_read", {"page": "p999"})]), *reader.script()[-2:])
    messages = graph.invoke({"messages": ledgers()}, THREAD)["messages"]
    assert [messages[-4].status, messages[-2].status, messages[-1].text] == ["error", "success", ANSWER]


def test_recall_tools_beside_a_model_that_is_not_wrapped_warn(server, pager, model, paging, caplog):
    server.script(*reader.script()[-2:])
    messages = create_react_agent(model, paging.tools).invoke({"messages": ["Hello."]}, THREAD)["messages"]
    assert messages[2].status == "error" and "wrap the graph's model" in caplog.text and pager.sessions() == []


def test_claude_gets_the_nodes_cache_marker_and_its_thinking_back(server, paging):
    server.script(*reader.script(thinking="Let me see.")[-2:])
    claude = ChatAnthropic(model="house-model", base_url=server.url, api_key="test", max_retries=0)
    graph = by_hand(claude, paging, cache_control={"type": "ephemeral"})
    assert said(graph, "invoke", {"messages": ledgers()}, THREAD) == ANSWER
    assert all(b"cache_control" in request.content for request in server.requests)
    assert "Let me see." in server.requests[-1].text


@pytest.mark.parametrize("mode", MODES)
def test_a_wrapped_model_retries_an_overflow_and_records_usage(server, pager, model, mode):
    server.script(Overflow(9_000, 4_000), Reply("Done.", prompt_tokens=2_345))
    assert said(PagingMiddleware(pager, "talk", budget=20_000).wrap(model), mode, ledgers()) == "Done."
    assert pager.session("talk").budget < 4_000 and reader.SECRET not in server.requests[1].text
    assert pager.session("talk").usage().reported_tokens == 2_345


def test_structured_output_is_paged(server, model, paging):
    class Verdict(BaseModel):
        balanced: bool

    server.script('{"balanced": true}')
    assert paging.wrap(model).with_structured_output(Verdict).invoke(ledgers(), THREAD) == Verdict(balanced=True)
    assert "[ctxpager: memory" in server.requests[0].text


def test_only_a_chat_model_can_be_wrapped(model, paging):
    with pytest.raises(PagerError, match="takes a chat model"):
        paging.wrap(model | str)
