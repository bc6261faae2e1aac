"""Without a name, a request reaches no text that its own client never sent (invariant 10), and keeps its session."""

import contextvars
import json
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random
from unittest.mock import Mock

import pytest

from pager import Pager, StoreError
from pager.formats.plain import plain
from pager.integrations import vetting
from pager.session import Session
from support.clients import FORMATS, Agent, client_for, everything_in_reach, filler
from support.faults import assert_sound
from support.upstream import Call, Reply

BUDGET = 3000
LONG = bool(os.environ.get("CTXPAGER_LONG"))
BLANK = "[Old tool result content cleared]"
RESULT_FIELDS = {"openai": "content", "responses": "output", "anthropic": "content"}


@pytest.fixture(params=FORMATS)
def format(request):
    return request.param


@pytest.fixture
def new_agent(server, pager, format, caplog):
    """Every reply is the same, down to its id, so that nothing but the clients' own text tells them apart."""
    server.default = Reply("Noted.", number=0)
    client = pager.wrap(client_for(format, server.url), budget=BUDGET)
    yield lambda **options: Agent(client, format, **options)
    assert "paging failed" not in "".join(record.getMessage() for record in caplog.get_records("call"))


def user(text):
    return {"role": "user", "content": text}


def reminder(text):
    return f"<system-reminder>{text}</system-reminder>"


def search(query):
    return Reply(calls=[Call("context_search", {"query": query})])


def step(format, text, id="call_0"):
    """A call and its result."""
    function = {"name": "read", "arguments": "{}"}
    return {
        "openai": [
            {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": id, "content": text},
        ],
        "responses": [
            {"type": "function_call", "call_id": id, **function},
            {"type": "function_call_output", "call_id": id, "output": text},
        ],
        "anthropic": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "read", "input": {}}]},
            user([{"type": "tool_result", "tool_use_id": id, "content": text}]),
        ],
    }[format]


def reasoned(format, text):
    reply = {"role": "assistant", "content": "So."}
    return {
        "openai": [reply | {"reasoning_content": text}],
        "responses": [{"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": text}]}, reply],
        "anthropic": [
            reply | {"content": [{"type": "redacted_thinking", "data": text}, {"type": "text", "text": "So."}]}
        ],
    }[format]


def attachment(format, text):
    return {
        "openai": {"type": "image_url", "image_url": {"url": f"https://example.com/{text}"}},
        "responses": {"type": "input_image", "image_url": f"https://example.com/{text}"},
        "anthropic": {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}},
    }[format]


def describe_tool(agent, text):
    [tool] = agent.fields["tools"]
    tool.get("function", tool)["description"] = text


# The places where a client can put a text. Each leaves a history that a user's message may follow.
PLACES = {
    "system text": lambda agent, text: agent.instruct(f"Be brief. {text}"),
    "other system text": lambda agent, text: agent.instruct(text),
    "tool definition": describe_tool,
    "system message": lambda agent, text: agent.history.extend([user("Hm."), {"role": "system", "content": text}]),
    "reminder": lambda agent, text: agent.history.append(user(f"{reminder(text)}Hm.")),
    "lone reminder": lambda agent, text: agent.history.append(user(reminder(text))),
    "user message": lambda agent, text: agent.history.append(user(text)),
    "summary": lambda agent, text: agent.history.append(user(f"Summary of the earlier conversation: {text}")),
    "speaker": lambda agent, text: agent.history.append(user("Hm.") | {"name": text}),
    "attachment": lambda agent, text: agent.history.append(user([attachment(agent.format, text)])),
    "reasoning": lambda agent, text: agent.history.extend([user("Hm."), *reasoned(agent.format, text)]),
    "result": lambda agent, text: agent.history.extend([user("Hm."), *step(agent.format, text, call_id(agent))]),
    "end of a result": lambda agent, text: PLACES["result"](agent, f"{filler(0, 30)} {text * 9}"),
    "reminder in a result": lambda agent, text: PLACES["result"](agent, f"Fine.{reminder(text)}"),
}


def call_id(agent):
    return f"call_at_{len(agent.history)}"


def results(agent):
    blocks = (block for m in agent.history if isinstance(m.get("content"), list) for block in m["content"])
    holders = (holder for holder in (*agent.history, *blocks) if isinstance(holder, dict))
    return [h for h in holders if h.get("role") == "tool" or h.get("type") in ("tool_result", "function_call_output")]


def blank(agent, note=BLANK):
    for result in results(agent):
        result[RESULT_FIELDS[agent.format]] = note


@pytest.mark.parametrize("place", PLACES)
def test_a_longer_history_takes_over_nothing_that_it_lacks(new_agent, server, place):
    first, second = new_agent(), new_agent()
    first.say("Hello.")
    second.history = list(first.history)
    PLACES[place](first, "The code is zebra.")
    PLACES[place](second, "The code is walrus.")
    server.script(search("zebra"))
    first.say("Go on.")
    second.history += [user("Go on."), first.history[-1]]
    assert "zebra" not in everything_in_reach(second, server)
    assert "walrus" not in everything_in_reach(first, server)


@pytest.mark.parametrize("place", ["system text", "tool definition", "system message", "reminder", "result"])
def test_conversations_that_differ_in_one_place_have_a_session_each(new_agent, server, pager, place):
    agents = {code: new_agent() for code in ("zebra", "walrus")}
    for code, agent in agents.items():
        PLACES[place](agent, f"The code is {code}.")
    for turn in range(3):
        for code, agent in agents.items():
            server.script(*[search(f"round of {code}")] * (turn == 0))
            agent.say("Go on.")
            assert re.findall(r"round of (\w+)", server.requests[-1].text)[:1] == [code]
    assert len(pager.sessions()) == 2


@pytest.mark.parametrize("differ_later", [False, True])
def test_a_blank_stands_for_a_result_only_if_no_other_conversation_fits(new_agent, server, differ_later):
    agents = {code: new_agent() for code in ("zebra", "walrus")}
    for number, (code, agent) in enumerate(agents.items()):
        PLACES["result"](agent, f"The code is {code}.")
        agent.send()
        agent.say(f"I am client {number}." if differ_later else "Go on.")
    for code, agent in agents.items():
        blank(agent)
        assert set(re.findall("zebra|walrus", everything_in_reach(agent, server))) == (
            {code} if differ_later else set()
        )


@pytest.mark.parametrize("wording", ["{}", f"Fine.{reminder('{}')}"])
def test_a_blank_does_not_stand_for_a_result_that_another_client_put_in_its_place(new_agent, server, wording):
    first, second = new_agent(), new_agent()
    PLACES["result"](first, "Fine.")
    PLACES["result"](second, wording.format("The code is zebra."))
    first.send()
    second.history.append(first.history[-1])
    second.say("Go on.")
    first.history += second.history[-2:]
    blank(first)
    assert "zebra" not in everything_in_reach(first, server)


@pytest.mark.parametrize(
    ("note", "is_blank"), [(BLANK, True), ("[...]", True), ("Output omitted.", True), ("[ERROR] file removed", False)]
)
def test_only_a_note_of_removal_stands_for_a_result(new_agent, server, note, is_blank):
    agent = new_agent()
    PLACES["result"](agent, "The code is zebra.")
    agent.send()
    blank(agent, note)
    assert ("zebra" in everything_in_reach(agent, server)) == is_blank


def test_a_blank_is_not_trusted_from_a_client_with_other_system_text(new_agent, server):
    first, second = new_agent(), new_agent()
    for agent, text in ((first, "The code is zebra."), (second, BLANK)):
        agent.instruct(f"Be brief. You serve customer {len(text)}.")
        PLACES["result"](agent, text)
    first.send()
    second.history.append(first.history[-1])
    assert "zebra" not in everything_in_reach(second, server)
    blank(first)
    assert "zebra" in everything_in_reach(first, server)


def test_an_agent_whose_clock_and_reminders_change_keeps_its_session_and_its_blanked_results(new_agent, server, pager):
    agent = new_agent()
    for turn in range(5):
        agent.instruct(f"Be brief. It is {turn} o'clock.")
        if turn == 1:
            PLACES["result"](agent, "The code is zebra.")
        if turn == 3:
            blank(agent)
        place = len(agent.history)
        agent.say(f"Turn {turn}.{reminder(f'Note {turn}.')}")
        agent.history[place] = user(f"Turn {turn}.")
    assert "zebra" in everything_in_reach(agent, server)
    assert len(pager.sessions()) == 1


@pytest.mark.parametrize("place", ["last message", "own message", "system text", "before a tool loop", "prefill"])
def test_throw_away_context_does_not_have_the_history_stored_again(new_agent, server, pager, place):
    agent, turns = new_agent(), 15
    for turn in range(turns):
        kept, question, context = list(agent.history), user(f"Question {turn}."), f"Context {'x' * turn}. "
        loop = step(agent.format, "Read.", call_id(agent)) if place == "before a tool loop" else []
        agent.history += {
            "own message": [user(context), question],
            "system text": [question],
            "prefill": [question, {"role": "assistant", "content": context}],
        }.get(place, [user(context + question["content"]), *loop])
        if place == "system text":
            agent.instruct(context)
        agent.send()
        agent.history = [*kept, question, *loop, agent.history[-1]]
    assert len(pager.sessions()) <= 3
    stored = sum(pager.session(id)._engine.log.state.next_id for id in pager.sessions())
    assert stored < len(agent.history) + 2 * turns
    assert_sound(pager)


@pytest.mark.parametrize("note", ["", reminder("Old.")])
def test_what_was_dropped_stays_dropped_when_a_session_is_vetted(new_agent, server, pager, note):
    agent = new_agent()
    PLACES["result"](agent, f"The code is zebra.{note}")
    agent.say(f"The other code is walrus.{note}")
    session = pager.session(*pager.sessions())
    session.drop([session.messages()[-1].id, session.messages()[-2].id])
    agent.history = json.loads(json.dumps(plain(agent.history)).replace("Old.", "New."))
    agent.instruct("Be brief. Really.")
    agent.say("Go on.")
    agent.instruct("Be brief.")
    assert not re.search("zebra|walrus", everything_in_reach(agent, server))


def test_a_drop_reaches_the_wording_that_vetting_has_withdrawn(new_agent, pager):
    agent = new_agent()
    agent.say("Hello.")
    PLACES["result"](agent, f"zebra{reminder('Old.')}")
    agent.send()
    results(agent)[0][RESULT_FIELDS[agent.format]] = "zebra"
    agent.say("Go on.")
    session = pager.session(*pager.sessions())
    session.drop([session.messages()[-3].id])
    log = session._engine.log
    assert "zebra" not in "".join(page.text for page in log.pages(1, log.state.next_page))
    assert_sound(pager)


@pytest.mark.parametrize("format", ["anthropic"])
def test_thinking_that_followed_a_withdrawn_round_is_not_sent(new_agent, server):
    agent = new_agent(model="claude-opus-5-6")
    server.script(search("own round"), Reply("Found.", thinking="Signed after the round."))
    agent.say(f"Hello.{reminder('Old.')}")
    agent.history[0] = user("Hello.")
    agent.say("Go on.")
    assert not re.search("own round|Signed", server.requests[-1].text)


@pytest.mark.parametrize("session", [None, "chat"])
@pytest.mark.parametrize("stream", [False, True])
def test_identical_requests_at_once_each_see_their_own_rounds(server, pager, format, session, stream):
    twins, rounds = 3, 2
    together = threading.Barrier(twins, timeout=20)

    def talk(number):
        client = client_for(format, server.url, default_headers={"x-who": str(number)})
        agent = Agent(pager.wrap(client, session, budget=BUDGET), format, stream=stream)
        agent.say("Hello.")
        return agent

    def model(request):
        together.wait()
        done = request.text.count('"context_search"')
        return search(f"round of {request.headers['x-who']}") if done < rounds else "Done."

    server.default = model
    with ThreadPoolExecutor(twins) as pool:
        agents = list(pool.map(talk, range(twins)))
    assert len(server.requests) == twins * (rounds + 1)
    for request in server.requests:
        assert set(re.findall(r"round of (\d)", request.text)) <= {request.headers["x-who"]}
    server.default = "Fine."
    agents[0].say("Thanks.")
    assert server.requests[-1].text.count('"context_search"') == rounds
    assert len(pager.sessions()) == 1


def test_a_request_that_another_process_overtakes_leaves_nothing_in_the_session(server, tmp_path, monkeypatch):
    """The second request arrives between the first one's search and the storing of its round."""
    server.default = Reply("Noted.", number=0)
    with Pager(tmp_path, embedder=None) as here, Pager(tmp_path, embedder=None) as there:
        first, second = (
            Agent(p.wrap(client_for("openai", server.url), budget=BUDGET), "openai") for p in (here, there)
        )
        first.instruct("Be brief. The code is zebra.")
        second.history += [user("Hello."), {"role": "assistant", "content": "Noted."}]

        def overtaken(session, messages):
            monkeypatch.undo()
            contextvars.Context().run(second.say, "Go on.")
            session.interject(messages)

        monkeypatch.setattr(Session, "interject", overtaken)
        server.script(search("zebra"))
        first.say("Hello.")
        assert "zebra" in server.requests[-1].text
        assert "zebra" not in everything_in_reach(second, server)


def test_a_session_whose_vetting_failed_is_vetted_by_the_next_request(server, pager, monkeypatch):
    first, second = (Agent(pager.wrap(client_for("openai", server.url), budget=BUDGET), "openai") for _ in range(2))
    first.say(f"Hello.{reminder('The code is zebra.')}")
    second.history += [user("Hello."), first.history[-1]]
    with monkeypatch.context() as patch:
        patch.setattr(vetting, "withdraw_foreign", Mock(side_effect=StoreError("the disk is full")))
        second.say("Go on.")
    assert "zebra" not in everything_in_reach(second, server)
    assert len(pager.sessions()) == 1


def repeat_secrets(request):
    secrets = " ".join(sorted(set(re.findall(r"secret\dx\d+", json.dumps(request.body)))))
    return Reply(
        calls=[Call("context_search", {"query": f"secret {secrets}"}), Call("context_read", {"page": "p1-p40"})]
    )


@pytest.mark.parametrize("seed", range(40 if LONG else 2))
def test_clients_that_act_alike_never_see_each_others_secrets(new_agent, server, pager, seed):
    """All follow one script at their own pace. The model repeats in a hidden round every secret that it is shown."""
    random, clients, turns = Random(seed), range(3), 12
    script = [(random.choice(list(PLACES)), random.random(), random.choice([10, 400])) for _ in range(turns)]
    agents, done = [new_agent(stream=number == 0) for number in clients], [0 for _ in clients]
    for agent in agents:
        agent.say("Hello.")
    noted = agents[1].history[-1]
    while waiting := [number for number in clients if done[number] < turns]:
        number = random.choice(waiting)
        agent, turn, start = agents[number], done[number], len(server.requests)
        place, tidying, words = script[turn]
        done[number] += 1
        if tidying < 0.2:
            blank(agent)
        elif tidying < 0.5:
            agent.history = json.loads(re.sub(reminder(".*?"), reminder("New."), json.dumps(plain(agent.history))))
        PLACES[place](agent, f"secret{number}x{turn} " if random.random() < 0.5 else "Nothing. ")
        agent.history.append(user(f"Any secret? {filler(turn, words)}"))
        if "result" not in place and random.random() < 0.3:  # a turn that went past ctxpager
            agent.history.append(noted)
            continue
        if random.random() < 0.5:
            server.script(repeat_secrets)
        agent.send()
        for request in server.requests[start:]:
            assert set(re.findall(r"secret(\d)x", request.text)) <= {str(number)}
    assert_sound(pager)
