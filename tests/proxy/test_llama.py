"""The real SDKs against a real server, in conversations several times the size of its context."""

from contextlib import ExitStack

import pytest

from support.clients import API_ERRORS, FORMATS, Agent, client_for, filler, proxy_for
from support.llama import llama_server

CONTEXT = 1024


@pytest.fixture(scope="module")
def llama():
    with llama_server(context=CONTEXT, flags=["--temp", "0", "--ignore-eos"]) as llama:
        yield llama


def go_on(format):
    return {"role": "assistant", "content": "Go on."} | ({"type": "message"} if format == "responses" else {})


def prompt_tokens(reply):
    usage = reply.usage.model_dump()
    return usage.get("prompt_tokens") or usage["input_tokens"] + (usage.get("cache_read_input_tokens") or 0)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("way", ["wrapper", "proxy"])
def test_a_conversation_outgrows_the_context(llama, pager, way, format, caplog):
    with ExitStack() as stack:
        if way == "proxy":
            client = client_for(format, stack.enter_context(proxy_for(pager, llama.url, 800)).url)
        else:
            client = pager.wrap(client_for(format, llama.url), session="chat", budget=800)
        agent = Agent(client, format, tools=False, model=llama.model, max_tokens=4)
        for turn in range(4):
            agent.history.append({"role": "user", "content": "Here are some notes."})
            for note in range(10):
                agent.history += [
                    go_on(format),
                    {"role": "user", "content": filler(turn * 10 + note, 80)},
                ]
            agent.history.append(go_on(format))
            agent.stream = turn % 2 and ("events" if format == "responses" else True)
            assert agent.say("Say hello.").text
    assert "paging failed" not in caplog.text
    agent.client, agent.stream = client_for(format, llama.url), False
    with pytest.raises(API_ERRORS, match=r"request \([3-9]\d{3} tokens\) exceeds"):
        agent.say("Unpaged.")


@pytest.mark.parametrize("format", FORMATS)
def test_a_budget_past_the_context_is_corrected_by_the_servers_error(llama, pager, format):
    agent = Agent(pager.wrap(client_for(format, llama.url), budget=8000), format, tools=False, max_tokens=4)
    for note in range(20):
        agent.history += [{"role": "user", "content": filler(note, 80)}, go_on(format)]
    assert agent.say("Say hello.").text
    assert prompt_tokens(agent.reply) < CONTEXT
