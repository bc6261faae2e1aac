"""What wrappers and proxy have in common, through the real SDKs."""

import json
import threading
from contextlib import ExitStack, closing
from itertools import pairwise

import pytest

from pager import StoreError
from pager.engine import conversation
from pager.formats.feedback import read_usage
from pager.integrations.exchange import HIDDEN_ROUNDS
from pager.session import Session
from support.clients import API_ERRORS, FORMATS, Agent, client_for, filler, proxy_for
from support.reader import tokens
from support.upstream import Call, Overflow, Raw, Reply

BUDGET = 3000
SECRET = "The vault code is zebra-4471."


@pytest.fixture(params=["wrapper", "async wrapper", "proxy"])
def way(request):
    return request.param


@pytest.fixture(params=FORMATS)
def format(request):
    return request.param


@pytest.fixture(params=["whole", "streamed"])
def stream(request):
    return request.param == "streamed"


@pytest.fixture
def agent(server, pager, way, format, stream):
    with ExitStack() as stack:
        if way == "proxy":
            client = client_for(format, stack.enter_context(proxy_for(pager, server.url, BUDGET)).url)
        else:
            client = client_for(format, server.url, asynchronous=way == "async wrapper")
            client = pager.wrap(client, session="chat", budget=BUDGET)
        yield stack.enter_context(closing(Agent(client, format, stream=stream)))


one_way = pytest.mark.parametrize("way", ["wrapper"])
streamed = pytest.mark.parametrize("stream", [True])


def search(query="vault code"):
    return Call("context_search", {"query": query})


def unmarked(value):
    if isinstance(value, dict):
        kept = {key: unmarked(item) for key, item in value.items() if key != "cache_control"}
        return kept | {"content": [{"type": "text", "text": c}]} if isinstance(c := kept.get("content"), str) else kept
    return [unmarked(item) for item in value] if isinstance(value, list) else value


def extends(later, earlier):
    return unmarked(later.messages)[: len(earlier.messages)] == unmarked(earlier.messages)


def work(agent, server, rounds, first=""):
    """A tool loop that ends with a call still to be answered."""
    server.script(*(Reply(calls=[Call("read", {"path": f"f{n}"})], thinking=f"Step {n}.") for n in range(rounds + 1)))
    turn = agent.say("Read the files.")
    for n in range(rounds):
        turn = agent.answer(turn, f"{filler(n)}\n{first if n == 0 else ''}")
    return turn


def test_a_long_tool_loop_stays_in_budget_and_recalls_what_left(agent, server, pager):
    turn = work(agent, server, 22, SECRET)
    server.script(Reply("Let me look.", [search()], "Where was it?"), Reply("Found it.", thinking="There."))
    turn = agent.answer(turn, "the end")

    assert turn.calls == []
    assert turn.text == ("Let me look.Found it." if agent.stream else "Found it.")
    assert turn.stop in ("stop", "end_turn", "completed")
    assert "zebra-4471" in json.dumps(server.requests[-1].messages[-1])
    assert "context_search" not in str(agent.history) + str(agent.reply)
    assert server.requests[0].tool_names == ["read", "context_search", "context_read"]
    assert max(tokens(request.messages) for request in server.requests) <= BUDGET
    assert 1 <= sum(not extends(b, a) for a, b in pairwise(server.requests)) <= 8
    assert len(pager.sessions()) == 1


def test_hidden_rounds_stay_in_later_prompts_and_appear_once(agent, server):
    server.script(
        Reply("One moment.", [search(), search("door")], "First thought."),
        Reply(calls=[search("again")], thinking="Second thought."),
        Reply("Reading.", [Call("read")], "Third thought."),
    )
    turn = agent.say(SECRET)
    assert [name for _, name in turn.calls] == ["read"]
    agent.answer(turn, "contents")
    agent.say("Thanks.")

    assert len(server.requests) == 5
    assert all(extends(b, a) for a, b in pairwise(server.requests))
    last = server.requests[-1].text
    assert [last.count(text) for text in ("One moment.", "Reading.", '"context_search"')] == [1, 1, 3]
    for thought in ("First thought.", "Second thought.", "Third thought."):
        assert last.count(thought.encode().hex() if agent.format == "responses" else thought) == 1


@pytest.mark.parametrize("after_hidden_round", [False, True])
def test_mixed_calls_reach_the_client_without_ours(agent, server, after_hidden_round):
    ours, theirs = search(), Call("read", {"path": "a.py"})
    server.script(*[Reply("Hm.", [search("x")], "Early.")] * after_hidden_round, Reply("Both.", [ours, theirs], "Two."))
    turn = agent.say(SECRET)
    assert turn.calls == [(theirs.id, "read")]
    assert len(server.requests) == 1 + after_hidden_round

    agent.answer(turn, "print(1)")
    agent.say("Thanks.")
    last = server.requests[-1].text
    assert [last.count(text) for text in (f'"{ours.id}"', f'"{theirs.id}"', "Both.", "print(1)")] == [2, 2, 1, 1]
    assert all(extends(b, a) for a, b in pairwise(server.requests))


@one_way
def test_hidden_rounds_are_bounded(agent, server):
    server.default = lambda request: Reply("Hm.", [search(str(len(server.requests)))])
    turn = agent.say("Loop forever.")
    assert len(server.requests) == HIDDEN_ROUNDS + 1
    assert server.requests[-1].body["tool_choice"] in ("none", {"type": "none"})
    assert turn.calls == []
    assert turn.stop in ("stop", "end_turn", "completed")
    server.default = "Done."
    assert agent.say("Stop.").text == "Done."
    assert server.requests[-1].text.count("Hm.") == HIDDEN_ROUNDS + 1


@one_way
def test_a_call_with_wrong_arguments_gets_an_answer(agent, server):
    arguments = {"page": "no such"} if agent.format == "anthropic" else '{"page": '
    server.script(Reply(calls=[Call("context_read", arguments)]), "Sorry.")
    assert agent.say("Go.").text == "Sorry."


def test_an_overflow_is_retried_once_with_a_smaller_prompt(agent, server):
    turn = work(agent, server, 6)
    server.script(Overflow(2400, 1900), "Fits now.")
    assert agent.answer(turn, "more").text == "Fits now."
    refused, retried = server.requests[-2:]
    assert len(retried.content) < len(refused.content)
    agent.say("And on.")
    assert extends(server.requests[-1], retried)


@one_way
def test_a_second_overflow_reaches_the_client(agent, server):
    turn = work(agent, server, 6)
    sent = len(server.requests)
    server.default = Overflow(2400, 1900)
    with pytest.raises(API_ERRORS, match=r"too long|context (length|window)"):
        agent.answer(turn, "more")
    assert len(server.requests) == sent + 2


def test_errors_pass_unchanged(agent, server):
    body = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}}
    server.script(Raw(429, body, {"retry-after": "7"}))
    with pytest.raises(API_ERRORS) as raised:
        agent.say("Hello.")
    response = raised.value.response
    assert (response.status_code, response.content, response.headers["retry-after"]) == (
        429,
        json.dumps(body).encode(),
        "7",
    )


@one_way
def test_an_error_in_a_hidden_round_reaches_the_client_and_a_retry_works(agent, server):
    server.script(
        Reply(calls=[search()], thinking="Hm."), Raw(529, {"error": {"type": "overloaded_error", "message": "Busy."}})
    )
    with pytest.raises(API_ERRORS, match="Busy"):
        agent.say("Hello.")
    server.script("Here.")
    assert agent.send().text == "Here."


@streamed
def test_a_broken_stream_fails_and_a_retry_works(agent, server):
    server.script(Reply("Half a reply", [search()], after=4), "Whole.")
    with pytest.raises(Exception, match=r"(?i)connection|incomplete"):
        agent.say("Hello.")
    assert agent.send().text == "Whole."
    assert "Half" not in server.requests[-1].text


@streamed
@pytest.mark.parametrize("way", ["wrapper", "proxy"])
def test_text_arrives_before_the_stream_ends_and_leaving_hangs_up(agent, server):
    agent.history.append({"role": "user", "content": "Hello."})
    server.script(
        Reply("EarlyLater", after={"openai": 2, "anthropic": 4, "responses": 5}[agent.format], gate=threading.Event())
    )
    endpoint, fields, _ = agent._request()
    with endpoint.create(**fields, stream=True, timeout=20) as events:
        assert any("Early" in event.to_json() for event in events)
    assert server.abandoned.wait(20)


@one_way
def test_usage_is_recorded(agent, server, monkeypatch):
    recorded, record = [], Session.record_usage
    monkeypatch.setattr(Session, "record_usage", lambda self, usage: (recorded.append(usage), record(self, usage)))
    server.script(Reply("Hi.", prompt_tokens=321))
    agent.say("Hello.")
    assert [read_usage(usage).prompt_tokens for usage in recorded] == [321]
    if agent.stream and agent.format == "openai":
        assert agent.reply.usage is None  # the client did not ask for it


@pytest.mark.parametrize("way", ["wrapper", "proxy"])
@pytest.mark.parametrize("stream", [False])
def test_when_paging_fails_the_original_goes_through_cut_to_the_budget(agent, server, monkeypatch, caplog):
    def fail(*arguments, **options):
        raise StoreError("the disk is full")

    monkeypatch.setattr(conversation, "take_turn", fail)
    agent.say("Hello.")
    assert server.requests[0].tool_names == ["read"]
    assert server.requests[0].messages[-1] == {"role": "user", "content": "Hello."}
    for n in range(20):
        assert agent.say(filler(n)).text == server.default
    assert tokens(server.requests[-1].messages) <= BUDGET
    assert json.dumps(filler(19)) in json.dumps(server.requests[-1].messages[-1])
    assert "the disk is full" in caplog.text


@one_way
def test_when_recall_fails_the_client_still_gets_an_answer(agent, server, monkeypatch):
    monkeypatch.setattr(Session, "handle", lambda *_: 1 / 0)
    server.script(Reply(calls=[search()]), "Without recall.")
    assert agent.say("Hello.").text == "Without recall."
    assert server.requests[-1].tool_names == ["read"]


@one_way
@pytest.mark.parametrize("format", ["anthropic"])
def test_thinking_from_before_paging_is_left_out_for_good(agent, server):
    before = Agent(client_for("anthropic", server.url), "anthropic")
    server.script(Reply("Hi.", thinking="Signed without our tools."))
    before.say("Hello.")
    agent.history = before.history
    agent.say("Go on.")
    agent.say("And on.")
    assert len(server.refusals) == 1
    assert "Signed" not in server.requests[-1].text
    server.refusals.clear()


@one_way
@pytest.mark.parametrize("format", ["anthropic"])
@pytest.mark.parametrize(
    ("automatic", "own", "placed"), [(None, 0, True), ("5m", 1, True), ("5m", 3, False), ("1h", 0, True)]
)
def test_cache_markers_are_placed_where_there_is_room(agent, server, automatic, own, placed):
    if own:
        agent.fields["system"] = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}] * own
    if automatic:
        agent.fields["cache_control"] = {"type": "ephemeral", "ttl": automatic}
    work(agent, server, 3)
    assert ("cache_control" in server.requests[-1].text) == placed


@one_way
@streamed
@pytest.mark.parametrize("format", ["openai"])
@pytest.mark.parametrize(
    ("field", "complaint"),
    [("tools", "tiny does not support tools"), ("stream_options", "extra field: stream_options")],
)
def test_a_field_that_the_server_refuses_is_not_added_again(agent, server, field, complaint):
    del agent.fields["tools"]
    server.default = lambda request: Raw(400, {"error": {"message": complaint}}) if field in request.body else "Fine."
    assert [agent.say("One.").text, agent.say("Two.").text] == ["Fine.", "Fine."]
    assert [field in request.body for request in server.requests] == [True, False, False]


@one_way
@streamed
@pytest.mark.parametrize("format", ["responses"])
def test_joined_streams_are_numbered_as_one(agent, server):
    server.script(Reply("A.", [search()], "t"), Reply("B.", [search("b"), Call("read")]))
    agent.say("Hello.")
    assert [event.sequence_number for event in agent.events] == list(range(len(agent.events)))
    assert [event.output_index for event in agent.events if event.type == "response.output_item.done"] == [0, 1, 2, 3]
    assert [item.type for item in agent.reply.output] == ["reasoning", "message", "message", "function_call"]
