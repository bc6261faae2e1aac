import asyncio
import json
import os
import re

import pytest

pytest.importorskip("mcp")

from mcp import Client, MCPError, StdioServerParameters

from pager import Pager
from pager.cli import main
from support.conversations import Conversation
from support.sidecar import CTXPAGER

TOOLS = {"ctx_health", "ctx_append", "ctx_build_outbound", "compress", "ctx_usage", "ctx_set_model"}
TOOLS |= {"ctx_list_placeholders", "ctx_deactivate_placeholder", "ctx_parent_summary", "context_search", "context_read"}


def drive(scenario, *flags):
    async def run():
        arguments = [*CTXPAGER[1:], "mcp", *map(str, flags)]
        async with Client(StdioServerParameters(command=CTXPAGER[0], args=arguments, env=dict(os.environ))) as client:
            await scenario(client)

    asyncio.run(run())


async def text(client, tool, failed=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == failed, result
    return result.content[0].text


@pytest.mark.parametrize("way", ["store", "socket"])
def test_every_tool_and_resource(way, folder, request):
    id = "../mcp/é 1?"
    store = request.getfixturevalue("sidecar").store if way == "socket" else folder / "store"
    with Pager(store, embedder=None) as pager:
        pager.session("halved").append({"role": "user", "content": "cut \ud83d"})

    async def scenario(client):
        async def call(tool, session_id=id, **arguments):
            return json.loads(await text(client, tool, session_id=session_id, **arguments))

        async def resource(uri):
            return json.loads((await client.read_resource(f"ctxmgr://{uri}")).contents[0].text)

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools.keys() == TOOLS
        assert set(tools["ctx_deactivate_placeholder"].input_schema["required"]) == {"session_id", "placeholder_id"}
        assert len((await client.list_resource_templates()).resource_templates) == 3
        assert [str(found.uri) for found in (await client.list_resources()).resources] == ["ctxmgr://health"]
        health = await client.call_tool("ctx_health")
        assert health.structured_content == await resource("health")
        assert health.structured_content["db_path"] == str(store)

        contents = ["Start.", '{"code": "zebra-7731"}', "Go on.", "Done.", "Thanks."]
        for n, content in enumerate(contents):
            assert await call("ctx_append", role=("user", "assistant")[n % 2], content=content) == {"message_id": n + 1}
        assert await call("ctx_set_model", model="gpt-4o") == {"ok": True}
        made = await call("compress", summary="Got the code.", start_message_id="2", end_message_id="3")
        assert (await call("ctx_build_outbound", recent_n=50))["placeholder_count"] == 1
        assert "zebra-7731" in await text(client, "context_search", session_id=id, query="zebra")
        assert contents[1] in await text(client, "context_read", session_id=id, page="p2")

        base = "sessions/..%2Fmcp%2F%C3%A9%201%3F"
        usage = await call("ctx_usage")
        assert usage == await resource(f"{base}/usage") and usage["window_size"] == 128_000
        [placeholder] = await call("ctx_list_placeholders")
        assert [placeholder] == await resource(f"{base}/placeholders")
        summary = {"summary": "Got the code."}
        assert await call("ctx_parent_summary", f"{id}:task:1") == summary
        assert await resource(f"{base}:task:1/parent_summary") == summary
        assert await call("ctx_deactivate_placeholder", placeholder_id=made["placeholder_id"]) == {"ok": True}
        assert [m["content"] for m in (await call("ctx_build_outbound"))["messages"]] == contents
        assert (await call("ctx_build_outbound", "halved"))["messages"][0]["content"] == "cut \ud83d"

        blank = await text(client, "compress", True, session_id=id, summary="", mode="message", message_ids=["2"])
        assert "blank" in json.loads(blank)["detail"]["tool_result_text"]
        assert "role: Field required" in await text(client, "ctx_append", True, session_id=id)
        assert "no session 'absent'" in await text(client, "context_search", True, session_id="absent", query="a")
        assert "halved" in await text(client, "context_search", True, query="which session?")
        with pytest.raises(MCPError, match="no resource"):
            await resource("sessions/x/secrets")

    flags = ["--socket", request.getfixturevalue("sidecar").socket] if way == "socket" else ["--no-embeddings"]
    drive(scenario, *flags, *(["--store", store] * (way == "store")))


def test_an_agent_searches_a_transcript_imported_while_it_runs(folder):
    long = "\n".join(f"línea {n} del registro" for n in range(5_000))
    talk = Conversation("anthropic").user("Audit.").round("read", {"path": "v"}, "The code is zebra-7731.")
    (folder / "talk.json").write_text(json.dumps(talk.round("read", {"path": "log"}, long).messages))

    async def scenario(client):
        assert {tool.name for tool in (await client.list_tools()).tools} == {"context_search", "context_read"}
        assert "store is empty" in await text(client, "context_search", True, query="code")
        assert main(["import", str(folder / "talk.json"), "--store", str(folder / "store")]) == 0
        assert "zebra-7731" in await text(client, "context_search", query="what was the code?")
        answers, pages = [], ["p5-p9999"]
        while pages:
            answers.append(await text(client, "context_read", page=pages[0]))
            pages = re.findall(r"there is more: read (p[\dp-]+)", answers[-1])
        assert max(len(answer.encode()) for answer in answers) <= 16_000
        assert "".join(answers).count("del registro") == 5_000
        with pytest.raises(MCPError, match="no tool"):
            await client.call_tool("ctx_append", {"session_id": "talk", "role": "user"})

    drive(scenario, "--store", folder / "store", "--no-embeddings", "--recall-only")


def test_a_sidecar_that_is_down_is_a_tool_error(folder):
    async def scenario(client):
        assert "no sidecar answers" in await text(client, "ctx_usage", True)

    drive(scenario, "--socket", folder / "none.sock", "--session", "mine")
    assert main(["mcp", "--socket", str(folder / "none.sock"), "--store", str(folder / "store")]) == 2
