"""Owners of sessions, and what a user said in their other ones."""

import json

import httpx2
import pytest

from pager import Pager, PagerError
from pager.assist.longterm import Recollection
from pager.cli import main
from pager.integrations.conversations import Conversations
from pager.report import write_report
from pager.serve.proxy.admission import Upstream
from pager.serve.proxy.app import Proxy
from pager.serve.proxy.server import serving
from support.clients import Agent, client_for
from support.conversations import Conversation
from support.invariants import text_of
from support.sessions import stored_text
from support.upstream import Call, Reply

DOG, ASKED = "My dog is called Biscotti.", "What is my dog called?"


def said(pager, id, text, user="ann", time="2031-03-04", **options):
    session = pager.session(id, budget=4_000, user=user, **options)
    session.append({"role": "user", "content": text}, time=time)
    return session


def asking(pager, id="new", text=ASKED, user="ann", **options):
    session, chat = (
        pager.session(id, budget=4_000, user=user, memory="user", **options),
        Conversation("openai").user(text),
    )
    return session, chat, text_of(session.fit(chat.messages, times=["2031-04-01"]))


def test_a_user_owns_their_sessions_and_forks(pager):
    said(pager, "b", "One.").fork("fork")
    said(pager, "other", "Two.", user="bob")
    said(pager, "a", "Three.")
    pager.session("nobody's")
    assert pager.sessions(user="ann") == ["b", "fork", "a"] and pager.sessions(user="cy") == []
    with pytest.raises(PagerError, match="belongs to another user"):
        pager.session("other", user="ann", budget=5)
    assert pager.sessions(user="bob") == ["other"] and pager.session("other").budget == 4_000


@pytest.mark.parametrize(("options", "cause"), [({"memory": "user"}, "needs an owner"), ({"user": ""}, "user must be")])
def test_a_wrong_option_is_named(pager, options, cause):
    with pytest.raises(PagerError, match=cause):
        pager.session("s", **options)
    assert pager.sessions() == []


def test_what_a_user_said_elsewhere_faults_in_once_with_its_date(pager, tmp_path):
    said(pager, "old", DOG)
    said(pager, "older", "The boiler needs a service.")
    session, chat, prompt = asking(pager)
    assert f"[2031-03-04]\n[ctxpager: m1 user]\n{DOG}" in prompt and "2031-04-01" in prompt and "boiler" not in prompt
    again = text_of(session.fit(chat.assistant("Biscotti.").user("Is my dog called that still?").messages))
    assert again.startswith(prompt) and again.count(DOG) == 1
    assert session.history() == chat.messages and text_of(session.view(1)) == prompt
    write_report(session, tmp_path / "map.html")


def test_it_is_off_by_default_and_never_crosses_users(pager):
    said(pager, "old", DOG, memory="user")
    plain = pager.session("plain", budget=4_000, user="ann")
    chat = Conversation("openai").user(ASKED)
    assert plain.fit(chat.messages).messages == chat.messages
    for session in (plain, asking(pager, user="bob")[0]):
        assert "Biscotti" not in chat.branch().ask(session, "context_search", query="dog").answer
        assert "Biscotti" not in chat.branch().ask(session, "context_read", page="m1").answer
    assert "Biscotti" not in asking(pager, "bob's", user="bob")[2]


def test_the_recall_tools_reach_it(pager):
    session, chat, prompt = asking(pager, text="Hello.")
    said(pager, "later", DOG)
    assert DOG in chat.ask(session, "context_search", query="dog").answer
    assert DOG in chat.ask(session, "context_search", query="Biscot", exact=True).answer
    assert DOG not in chat.ask(session, "context_search", query="dog", since="2031-03-05").answer
    assert DOG in chat.ask(session, "context_read", page="m2").answer
    assert session.search_memory("dog") == [Recollection("later", DOG)] and DOG not in prompt


def test_a_correction_in_a_third_session_comes_too_and_a_rewound_message_does_not(pager):
    said(pager, "first", "I live in Munich.")
    said(pager, "second", "I moved to Hamburg.", time="2031-03-20")
    said(pager, "third", "I live in a lighthouse.").rewind()
    prompt = asking(pager, text="Where do I live?")[2]
    assert prompt.index("Munich") < prompt.index("Hamburg") and "lighthouse" not in prompt


@pytest.mark.parametrize("way", ["drop", "delete", "expire"])
def test_a_deletion_reaches_every_copy(pager, monkeypatch, way):
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: 1e9)
        old = said(pager, "old", DOG)
    session, chat, _ = asking(pager)
    session.fit(chat.ask(session, "context_search", query="dog").messages)
    fork, on_its_way = session.fork("fork"), chat.branch().ask(session, "context_read", page="m1")
    fork.store(Conversation("openai").user("Look.").ask(fork, "context_search", query="dog").messages)
    assert "Biscotti" in str(fork.history())
    {"drop": lambda: old.drop([1]), "delete": lambda: pager.delete("old"), "expire": lambda: pager.expire(86_400)}[
        way
    ]()
    assert (
        "Biscotti"
        not in text_of(session.fit(on_its_way.messages)) + text_of(session.view(1)) + asking(pager, "next")[2]
    )
    assert "Biscotti" not in str(stored_text(pager))


def test_deleting_a_user_leaves_nothing_of_theirs(pager, server):
    early = pager.session("early", budget=4_000)
    early.append({"role": "user", "content": DOG})
    early.fork("unowned fork")
    pager.session("early", user="ann")
    Agent(pager.wrap(client_for("openai", server.url), budget=4_000, user="ann", memory="user"), "openai").say(ASKED)
    assert DOG in server.requests[-1].text
    said(pager, "other", "Hello.", user="bob")
    assert len(pager.delete_user("ann")) == 3 and pager.sessions() == ["other"]
    assert "Biscotti" not in str(stored_text(pager)) and len(pager._store.spaces("user/")) == 1
    assert pager.delete_user("ann") == []


def test_behind_the_proxy_memory_crosses_neither_users_nor_credentials(pager, server):
    proxy = Proxy(Conversations(pager, {"budget": 4_000, "memory": "user"}), Upstream(server.url))

    def prompt(text, key="one", **headers):
        Agent(client_for("openai", url, key=key, default_headers=headers), "openai").say(text)
        assert "x-ctxpager-user" not in server.requests[-1].headers
        return server.requests[-1].text

    ann, bob = ({"x-ctxpager-user": name} for name in ("ann", "bob"))
    with serving(proxy) as url:
        prompt(DOG, **ann)
        assert DOG in prompt(ASKED, **ann)
        assert DOG not in prompt(ASKED, **bob) + prompt(ASKED, "two", **ann) + prompt(ASKED)
        body = {"model": "m", "messages": [{"role": "user", "content": "Hi."}]}
        refused = httpx2.post(f"{url}/v1/chat/completions", json=body, headers={"x-ctxpager-user": ""}, trust_env=False)
    assert refused.status_code == 400 and len(pager.sessions(user="ann")) == 3 and len(pager.sessions()) == 5


def test_a_wrapper_offers_and_serves_the_memory_tool(pager, server):
    class Backend:
        def remember(self, session, messages):
            pass

        def search(self, query, limit):
            return [Recollection("spring", DOG)]

    agent = Agent(pager.wrap(client_for("openai", server.url), budget=4_000, memory=Backend()), "openai")
    server.script(Reply(calls=[Call("context_memory", {"query": "dog"})]), "Biscotti.")
    assert agent.say(ASKED).text == "Biscotti."
    assert "context_memory" in server.requests[0].tool_names and DOG in server.requests[1].text


def test_the_commands_take_a_user(tmp_path, capsys):
    def run(*arguments, store="store", status=0):
        assert main([*arguments, *(["--store", str(tmp_path / store)] if store else []), "--json"]) == status
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    with Pager(tmp_path / "store", embedder=None) as pager:
        said(pager, "a", DOG, timezone="Europe/Berlin").record_usage({"prompt_tokens": 10})
        said(pager, "b", "Hello.", user="bob").record_usage({"prompt_tokens": 20})
    assert [(row["id"], row["user"]) for row in run("sessions", "--user", "ann")[0]["sessions"]] == [("a", "ann")]
    assert run("stats", "--user", "bob")[0]["input_tokens"] == 20
    run("export", "b", "--user", "ann", status=1)
    run("export", "--user", "ann", "-o", str(tmp_path / "ann.jsonl"))
    run("import", str(tmp_path / "ann.jsonl"), store="second")
    run("copy", str(tmp_path / "store"), str(tmp_path / "third"), "a", store=None)
    [exported] = run("export", "--user", "ann")
    assert run("export", "--user", "ann", store="second") == run("export", "--user", "ann", store="third") == [exported]
    assert exported["times"] == ["2031-03-04T00:00:00+01:00"]
    run("drop", "b", "--all", "--user", "ann", "-y", status=1)
    assert run("drop", "--user", "ann", "-y") == [{"sessions": ["a"]}]
    assert [row["id"] for row in run("sessions")[0]["sessions"]] == ["b"]
