"""Calls that stay open for turns, programs that make calls, and a task that comes from another agent."""

import json

import pytest

from support.conversations import Conversation
from support.invariants import text_of
from support.refusals import objection
from support.upstream import Request


def views(pager, chat, budget=3_000):
    session = pager.session("s", budget=budget, format=chat.format)
    for history in (*chat.prompts(), chat.messages):
        view = session.fit(history)
        path, field = ("/v1/responses", "input") if chat.format == "responses" else ("/v1/messages", "messages")
        assert objection(Request("POST", path, {}, b"", {field: view.messages})) is None
        assert view.tokens <= budget
        yield view


def start_job(chat):
    if chat.format == "responses":
        return chat.add({"type": "function_call", "call_id": "slow", "name": "job", "arguments": "{}", "async": True})
    running = {"type": "tool_result", "tool_use_id": "slow", "content": "Started.", "status": "running"}
    call = {"type": "tool_use", "id": "slow", "name": "job", "input": {}}
    return chat.add({"role": "assistant", "content": [call]}, {"role": "user", "content": [running]})


def end_job(chat):
    if chat.format == "responses":
        return chat.add({"type": "function_call_output", "call_id": "slow", "output": "It gave 42."})
    done = {"type": "tool_result", "tool_use_id": "slow", "content": "It gave 42.", "status": "completed"}
    return chat.assistant("Waiting.").add({"role": "user", "content": [done]})


def test_an_async_call_is_not_answered_for_the_client(pager):
    chat = end_job(start_job(Conversation("responses").user("Go.")).user("And meanwhile?").work(2))
    for view in views(pager, chat):
        assert view.messages == chat.messages[: len(view.messages)]


@pytest.mark.parametrize("format", ["responses", "anthropic"])
def test_an_open_call_outlasts_evictions_until_it_has_ended(pager, format):
    chat = end_job(start_job(Conversation(format).user("Go.").work(2)).work(40)).work(30)
    seen = list(views(pager, chat))
    ended = next(index for index, view in enumerate(seen) if "It gave 42." in text_of(view))
    assert sum(bool(view.evicted) for view in seen[:ended]) >= 2
    assert all('"slow"' in json.dumps(view.messages) for view in seen[4 : ended + 1])
    assert json.dumps(seen[ended].messages[-1]).count('"slow"') == 1  # as a result, not as a quotation
    assert '"slow"' not in json.dumps(seen[-1].messages)


def test_a_program_stays_or_goes_with_its_calls(pager):
    chat = Conversation("responses").user("Go.")
    for n in range(25):
        chat.add({"type": "program", "id": f"pg{n}", "call_id": f"p{n}", "code": "run()", "fingerprint": "f"})
        for _ in range(2):
            chat.work(1, words=80).messages[-2]["caller"] = {"type": "program", "caller_id": f"p{n}"}
        chat.add({"type": "program_output", "id": f"po{n}", "call_id": f"p{n}", "result": "ok", "status": "completed"})
        chat.assistant("Done.").user("Next.")
    last = list(views(pager, chat))[-1]
    programs = [item["call_id"] for item in last.messages if item.get("type") == "program"]
    callers = [item["caller"]["caller_id"] for item in last.messages if "caller" in item]
    assert 0 < len(programs) < 12 and callers == sorted(programs * 2)


def test_a_sub_agents_sealed_task_stays_whole(pager):
    sealed = {"type": "encrypted_content", "encrypted_content": "A" * 4_000}
    task = {"type": "agent_message", "content": [{"type": "input_text", "text": "Message Type: NEW_TASK"}, sealed]}
    chat = Conversation("responses").user("The parent's request.").work(2).add(task).work(40)
    seen = list(views(pager, chat, 4_000))
    assert sum(bool(view.evicted) for view in seen) >= 2
    assert all(task in view.messages for view in seen[3:])
