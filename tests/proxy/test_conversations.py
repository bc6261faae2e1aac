"""Telling conversations apart."""

import copy
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from pager import Pager
from pager.integrations.conversations import forget_deleted
from support.clients import FORMATS, Agent, client_for, everything_in_reach, filler, proxy_for
from support.postgres import postgres_server
from support.upstream import Call, Reply


@pytest.fixture
def proxy(pager, server):
    with proxy_for(pager, server.url, 3000) as proxy:
        yield proxy


def agent_at(url, format="openai", headers=None, key="test-key", **options):
    return Agent(client_for(format, url, key=key, default_headers=headers), format, **options)


@pytest.mark.parametrize("format", FORMATS)
def test_unnamed_conversations_with_one_opening_never_mix_and_survive_a_reminder(proxy, server, pager, format):
    agents = {code: agent_at(proxy.url, format) for code in ("zebra", "walrus")}
    for text in ("Hello.", "Still there?", "The code is {}.", *map(filler, range(14))):
        for code, agent in agents.items():
            server.script(Reply("Noted.", number=0))
            agent.say(text.format(code))
    sessions = pager.sessions()
    assert len(sessions) == 2

    agents["zebra"].history.insert(9 if format == "openai" else 8, {"role": "user", "content": "Reminder: be kind."})
    for code, other in (("zebra", "walrus"), ("walrus", "zebra")):
        seen = everything_in_reach(agents[code], server)
        assert code in seen
        assert other not in seen
    assert pager.sessions() == sessions


def test_a_history_that_diverges_shares_only_the_prefix(proxy, server):
    first, second = agent_at(proxy.url), agent_at(proxy.url)
    first.say("The door code is heron.")
    first.say("Thanks.")
    second.history = copy.deepcopy(first.history)
    first.say("The vault code is zebra.")
    first.say("Thanks.")
    seen = everything_in_reach(second, server)
    assert "heron" in seen
    assert "zebra" not in seen
    assert "zebra" in everything_in_reach(first, server)


def test_blanked_results_and_folded_reminders_continue_a_session(proxy, server, pager):
    agent = agent_at(proxy.url)
    server.default = lambda request: Reply(calls=[Call("read")])
    turn = agent.answer(agent.answer(agent.say("Go."), "The code is zebra."), "Second file.")
    agent.history[3]["content"] = "[Old tool result content cleared]"
    agent.history[5]["content"] += "\n<system-reminder>Be kind.</system-reminder>"
    agent.history[0]["content"] += " It is now noon."
    server.default = "Done."
    agent.answer(turn, "Third file.")
    assert "zebra" in everything_in_reach(agent, server)
    assert len(pager.sessions()) == 1


@pytest.mark.parametrize(("tenant", "sessions"), [(None, 2), ("me", 1)])
def test_credentials_keep_even_equal_conversations_apart(server, tmp_path, tenant, sessions):
    with Pager(tmp_path, embedder=None) as pager, proxy_for(pager, server.url, 3000, tenant=tenant) as proxy:
        for key in ("sk-first-key", "sk-second-key", "sk-first-key"):
            agent_at(f"{proxy.url}/s/work", key=key).say("Hello.")
        assert len(pager.sessions()) == sessions
    assert not any(b"sk-first-key" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        ({"x-claude-code-session-id": "s"}, {"x-claude-code-session-id": "s", "x-claude-code-agent-id": "a"}),
        ({"session-id": "s", "thread-id": "s"}, {"session-id": "s", "thread-id": "t"}),
        ({"x-session-id": "s"}, {"x-session-id": "t"}),
    ],
)
def test_a_subagent_has_a_session_of_its_own(proxy, server, pager, parent, child):
    main, sub = agent_at(proxy.url, headers=parent), agent_at(proxy.url, headers=child)
    main.say("Hello.")
    main.say("The code is zebra.")
    sub.say("Hello.")
    assert "zebra" not in everything_in_reach(sub, server)
    assert len(pager.sessions()) == 2


@pytest.mark.parametrize("title", ["Hello.", "Write a title."])
def test_a_side_request_leaves_the_conversation_alone(proxy, server, pager, title):
    main, side = (agent_at(f"{proxy.url}/s/work", "anthropic", tools=tools) for tools in (True, False))
    main.say("Hello.")
    main.say("The code is zebra.")
    [id] = pager.sessions()
    before = pager.session(id).history()
    side.say(title)
    assert pager.session(id).history() == before
    main.say("Go on.")
    assert len(pager.session(id).history()) == len(before) + 2


def test_a_named_conversation_survives_an_edit_and_its_own_compaction(proxy, server, pager):
    agent = agent_at(f"{proxy.url}/s/work", "anthropic")
    for text in ("Hello.", "The code is zebra.", "A slip."):
        agent.say(text)
    del agent.history[-2:]
    agent.say("What I meant.")
    assert len(pager.sessions()) == 1
    agent.history.clear()
    agent.say("Summary: we talked.")
    assert "zebra" in everything_in_reach(agent, server)


def test_concurrent_conversations_never_mix(proxy, server, pager):
    def model(request):
        asked = "Recall." in json.dumps(request.messages[-1]) and request.messages[-1]["role"] == "user"
        return Reply(calls=[Call("context_search", {"query": "code"})]) if asked else "Noted."

    def talk(number):
        agent = agent_at(proxy.url, headers={"x-who": str(number)}, stream=number % 2)
        for text in ("Recall.", f"The code is <{number}>.", "Recall.", "Recall."):
            agent.say(text)

    server.default = model
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(talk, range(8)))
    for request in server.requests:
        assert {n for n in range(8) if f"<{n}>" in request.text} <= {int(request.headers["x-who"])}
    assert proxy.conversations.services.totals.failures == 0


def take_turns_between_two_workers(server, open_pager):
    with ExitStack() as stack:
        pagers = [stack.enter_context(open_pager()) for _ in range(2)]
        clients = [client_for("anthropic", stack.enter_context(proxy_for(p, server.url, 3000)).url) for p in pagers]
        agent = Agent(clients[0], "anthropic", stream=True)
        server.script(Reply("Looking.", [Call("context_search", {"query": "x"})], "Hm."), Reply("Hi.", thinking="So."))
        for n, text in enumerate(["Hello.", "The code is zebra.", *map(filler, range(14))]):
            agent.client = clients[n % 2]
            agent.say(text)
        assert server.requests[2].text.count("Looking.") == 1
        assert "zebra" in everything_in_reach(agent, server)
        assert len(pagers[0].sessions()) == 1


def test_any_worker_serves_any_turn_from_a_folder(server, tmp_path):
    take_turns_between_two_workers(server, lambda: Pager(tmp_path, embedder=None))


def test_any_worker_serves_any_turn_from_postgresql(server):
    with postgres_server() as postgres:
        url = postgres.new_database()
        take_turns_between_two_workers(server, lambda: Pager(url, embedder=None))


def test_a_deleted_session_starts_afresh_and_leaves_no_hashes(proxy, server, pager):
    agent = agent_at(proxy.url, stream=True)
    server.script(Reply("Looking.", [Call("context_search", {"query": "x"})]))
    agent.say("Hello.")
    pager.delete(*pager.sessions())
    agent.say("Still there?")
    assert proxy.conversations.services.totals.failures == 0

    def rows():
        for space in (*pager._store.spaces("conversations/"), "exchanges"):
            with pager._store.read(space) as reader:
                yield from reader.scan(b"\0", b"\xff" * 64)

    forget_deleted(pager)
    assert len(list(rows())) == 2
    pager.delete(*pager.sessions())
    forget_deleted(pager)
    assert list(rows()) == []


def test_a_named_client_that_slides_its_own_window_keeps_one_session(proxy, server, pager):
    agent = agent_at(f"{proxy.url}/s/work", "anthropic")
    for n in range(8):
        server.script(f"Reply {n}.")
        agent.say(f"Message {n}.")
        del agent.history[:-4]
    assert len(pager.sessions()) == 1


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("path", ["", "/s/work"])
def test_side_requests_that_hold_the_whole_history_have_one_session_of_their_own(proxy, server, pager, format, path):
    main, side = agent_at(proxy.url + path, format), agent_at(proxy.url + path, format)
    server.script(Reply(calls=[Call("context_search", {"query": "own round"})]))
    main.say("Hello.")
    [id] = pager.sessions()
    for turn in range(5):
        before = pager.session(id).history()
        side.history = list(main.history)
        side.instruct("You write titles.")
        side.say("Give this chat a title.")
        assert pager.session(id).history() == before
        main.instruct(f"Be brief. It is {turn} o'clock." if path else "Be brief.")
        main.say(f"Turn {turn}.")
        assert "own round" in server.requests[-1].text
    assert len(pager.sessions()) == 2


@pytest.mark.parametrize("format", FORMATS)
def test_a_conversation_outlasts_side_requests_under_its_own_system_text(proxy, server, pager, format):
    main, side = agent_at(proxy.url, format), agent_at(proxy.url, format)
    server.script(Reply(calls=[Call("context_search", {"query": "own round"})]))
    for turn in range(6):
        main.say(f"Turn {turn}.")
        assert "own round" in server.requests[-1].text
        if turn >= 2:
            side.history = list(main.history)
            side.say("Sum up, with the code zebra.")
    assert "zebra" not in everything_in_reach(main, server)
    assert len(pager.sessions()) == 1


@pytest.mark.parametrize("format", FORMATS)
def test_an_older_stores_conversation_goes_on_only_where_its_log_proves_it(server, tmp_path, format):
    fixture = Path(__file__).parents[1] / "fixtures/conversations-8ef84a4"
    (tmp_path / "data.mdb").write_bytes(gzip.decompress((fixture / "data.mdb.gz").read_bytes()))
    clients = json.loads(gzip.decompress((fixture / "clients.json.gz").read_bytes()))[format]
    with Pager(tmp_path, embedder=None) as pager, proxy_for(pager, server.url, 3000) as proxy:
        assert len(pager.sessions()) == len(clients) * len(FORMATS)
        for name, client in clients.items():
            sessions = len(pager.sessions())
            agent = agent_at(proxy.url + ("/s/work" if name == "named" else ""), format)
            agent.history, agent.fields = client["history"], client["fields"]
            seen = everything_in_reach(agent, server)
            agent.say("Thanks.")
            goes_on = name in ("plain", "named")
            assert "zebra" not in seen
            assert ("own round" in seen) == goes_on
            assert len(pager.sessions()) == sessions + (0 if goes_on else 1)
        forget_deleted(pager)
        assert proxy.conversations.services.totals.failures == 0
