import json

import pytest

from pager.formats.http import wire_for
from pager.integrations.request import Request
from pager.integrations.side_requests import is_side_request

CLAUDE = {"x-claude-code-session-id": "1"}
AUXILIARY = {**CLAUDE, "x-claude-code-request-class": "auxiliary"}
TITLE = "You are naming a coding session so the user can pick it out of a list."
MEMORIES = "You are selecting memories that will be useful to Claude Code."
OPENCODE_TITLE = "You are a title generator. You output ONLY a thread title."
TOOLS = [{"name": "Bash", "input_schema": {"type": "object"}}]


def dialogue(*texts):
    return [{"role": "assistant" if n % 2 else "user", "content": text} for n, text in enumerate(texts)]


QUESTION, HISTORY = dialogue("Mend the parser."), dialogue("Mend the parser.", "Done.", "Is it?")


def request(path, **body):
    return Request(wire_for("POST", path), json.dumps({"model": "m", **body}).encode())


def claude(system="You are an agent.", messages=QUESTION, **body):
    blocks = [{"type": "text", "text": text} for text in ("You are Claude Code.", system)]
    return request("/v1/messages", system=blocks, messages=messages, **{"max_tokens": 1000, **body})


def codex(messages=QUESTION, **metadata):
    stated = {"x-codex-turn-metadata": json.dumps({"request_kind": "turn", **metadata})}
    return request("/v1/responses", input=messages, client_metadata=stated)


def chat(system, messages=QUESTION):
    return request("/v1/chat/completions", messages=[{"role": "system", "content": system}, *messages])


SIDE = {
    "title": (claude(TITLE), {}),
    "web search": (claude("You run a web search for another Claude model, which waits.", tools=TOOLS), {}),
    "web page": (claude(messages=dialogue("\nWeb page content:\n---\nHello")), CLAUDE),
    "quota": (request("/v1/messages", messages=dialogue("quota"), max_tokens=1), CLAUDE),
    "declared": (claude("Something new."), AUXILIARY),
    "memories": (claude(MEMORIES, HISTORY), {}),
    "opencode's title": (chat(OPENCODE_TITLE), {}),
    "Codex's title": (codex(thread_source="thread_title"), {}),
    "Codex's title, by its header": (
        request("/v1/responses", input=QUESTION),
        {"x-codex-turn-metadata": '{"thread_source": "thread_title"}'},
    ),
    "Codex's recap": (codex(thread_source="system"), {}),
    "Codex's memory": (codex(request_kind="memory"), {}),
    "Codex's second approval": (codex(HISTORY, thread_source="guardian_review"), {}),
    "pi's summary": (chat("You are a context summarization assistant."), {}),
}
OTHERS = {
    "a first turn without tools": (claude(), CLAUDE),
    "a suggestion": (claude(messages=HISTORY, tools=TOOLS), AUXILIARY),
    "a question beside the first turn": (claude(tools=TOOLS), AUXILIARY),
    "a hook that reads the history": (claude("You are evaluating a stop-condition hook.", HISTORY), AUXILIARY),
    "a summary": (claude(), {**CLAUDE, "x-claude-code-request-class": "compaction"}),
    "a conversation under a title's system text": (claude(TITLE, HISTORY), CLAUDE),
    "an agent under the memories' system text": (claude(MEMORIES, HISTORY, tools=TOOLS), CLAUDE),
    "system text that quotes a title's": (claude(f"Improve this prompt: {TITLE}"), CLAUDE),
    "a user who quotes a title's system text": (claude(messages=dialogue(TITLE)), CLAUDE),
    "another client's page": (claude(messages=dialogue("Web page content:\nHello")), {}),
    "another client's one token": (claude(max_tokens=1), {}),
    "Codex's turn": (codex(thread_source="user"), {}),
    "Codex's compaction": (codex(HISTORY, thread_source="user", request_kind="compaction"), {}),
    "Codex's review": (codex(thread_source="subagent", subagent_kind="review"), {}),
    "a thread of Codex's own that goes on": (codex(HISTORY, thread_source="system"), {}),
    "metadata that is not JSON": (request("/v1/responses", input=QUESTION), {"x-codex-turn-metadata": "{"}),
    "metadata of another shape": (request("/v1/responses", input=QUESTION, client_metadata=[1]), {}),
    "system text of another shape": (request("/v1/messages", system=[1], messages=QUESTION), CLAUDE),
}


def sent_with(request, headers):
    return Request(request.wire, request.content, headers=headers)


@pytest.mark.parametrize("name", SIDE)
def test_a_known_side_request_is_recognised(name):
    assert is_side_request(sent_with(*SIDE[name]))


@pytest.mark.parametrize("name", OTHERS)
def test_whatever_may_be_a_conversation_is_not(name):
    assert not is_side_request(sent_with(*OTHERS[name]))
