"""The library as programs use it: with the SDKs, with asyncio, offline, and several at once."""

import asyncio
import json
import logging
import os
import subprocess
import sys
import threading

import anthropic
import openai
import pytest

from pager import AsyncPager, Pager, Session, tokens
from pager.aio import AsyncSession
from pager.log.transaction import Transaction
from pager_backends.folder import environment
from pager_retrieval import Assets
from support import providers
from support.conversations import FORMATS, Conversation, only, prose, result, tool
from support.corpus import Topics
from support.invariants import check_view, text_of
from support.upstream import Call, Reply, upstream


def python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)


@only(*FORMATS)
def test_an_agent_loop_may_append_the_sdks_own_objects(format, pager):
    session, messages = pager.session("s", budget=2_500, format=format), [{"role": "user", "content": "Start."}]
    with upstream() as server:
        server.script(*[Reply(calls=[Call("read", {"path": "a"})]) for _ in range(12)])
        server.script(Reply(calls=[Call("context_search", {"query": "marker0"})]), "Done.")
        client = openai.OpenAI(base_url=server.base_url, api_key="none")
        claude = anthropic.Anthropic(base_url=server.url, api_key="none")
        for turn in range(14):
            view = session.fit(messages, tools=[tool(format), *session.tools()])
            check_view(view, format, 2_500, sdk=False)
            assert json.loads(json.dumps(view.messages)) == view.messages
            if format == "openai":
                reply = client.chat.completions.create(model="m", messages=view.messages, tools=view.tools)
                said, calls = [reply.choices[0].message], reply.choices[0].message.tool_calls or []
            elif format == "anthropic":
                reply = claude.messages.create(model="m", max_tokens=9, messages=view.messages, tools=view.tools)
                said = [reply if turn % 2 else {"role": "assistant", "content": reply.content}]
                calls = [block for block in reply.content if block.type == "tool_use"]
            else:
                reply = client.responses.create(model="m", input=view.messages, tools=view.tools)
                said, calls = reply.output, [item for item in reply.output if item.type == "function_call"]
            output = f"marker{turn} {prose(200, turn)}"
            answers = [session.handle(c) or result(format, getattr(c, "call_id", c.id), output) for c in calls]
            messages += [*said, *([{"role": "user", "content": answers}] if format == "anthropic" else answers)]
    assert not server.refusals and "marker0" in json.dumps(view.messages[-1])
    assert any(event.kind == "evict" for event in session.events())


def test_a_session_may_own_the_history(chat, checked):
    session = checked(1_500)
    for message in chat.system("Be brief.").user("Start.").work(12).messages:
        assert session.append(message) == len(session.history())
        session.build()
    assert session.history() == chat.messages and not all(row.hot for row in session.pages())


@only("openai")
def test_the_async_pager_gives_the_same_views_off_the_event_loop(chat, checked):
    threads = set()

    async def converse():
        async with AsyncPager(
            ":memory:", embedder=None, on_event=lambda _: threads.add(threading.get_ident())
        ) as pager:
            sessions = [pager.session(name, budget=3_000) for name in "ab"]
            views = await asyncio.gather(*(session.fit(chat.messages) for session in sessions))
            return views, await sessions[0].search("marker1"), sorted(await pager.sessions())

    expected = checked().fit(chat.user("Start.").work(30).messages)
    views, hits, names = asyncio.run(converse())
    assert views == [expected, expected] and hits[0].page == 3 and names == ["a", "b"]
    assert threads and threading.get_ident() not in threads
    methods = [name for name, value in vars(Session).items() if callable(value) and not name.startswith("_")]
    assert all(hasattr(AsyncSession, name) for name in methods)


def test_evictions_and_faults_are_reported_and_a_failing_listener_harms_nothing(caplog):
    events, chat = [], Conversation("openai").user("Start.").work(30)
    caplog.set_level(logging.INFO, "ctxpager")
    with Pager(":memory:", embedder=None, on_event=lambda event: events.append(event) or 1 / 0) as pager:
        session = pager.session("s", budget=3_000)
        view = session.fit(chat.messages)
        chat.ask(session, "context_read", page=3)
    assert [(event.kind, event.pages) for event in events] == [("evict", view.evicted), ("fault", [3])]
    assert "evict" in caplog.text and "ZeroDivisionError" in caplog.text


def test_changing_the_embedder_loses_nothing(tmp_path):
    with Pager(tmp_path, embedder=None) as pager:
        session = pager.session("s", budget=1_000)
        session.fit(Conversation("openai").user("My beagle is ill").talk(20).messages)
        assert not session.search("puppy")
    with Pager(tmp_path, embedder=Topics()) as pager:
        session = pager.session("s")
        session.flush()
        assert session.search("puppy")[0].text == "My beagle is ill"


@pytest.mark.parametrize("hangs", [False, True])
def test_without_the_vocabulary_counts_are_cautious_and_one_warning_says_so(monkeypatch, hangs):
    released, events = threading.Event(), []

    def vocabulary(assets):
        released.wait(200 * hangs)
        raise OSError("no route")

    monkeypatch.setattr(Assets, "vocabulary", vocabulary)
    monkeypatch.setattr(tokens, "DOWNLOAD_WAIT", 0.05)
    with Pager(":memory:", embedder=None, on_event=events.append) as pager:
        session = pager.session("s", budget=3_000)
        for history in Conversation("openai").user("Start.").work(12).prompts():
            check_view(session.fit(history), "openai", 3_000, sdk=False)
    released.set()
    assert ["estimates" in event.reason for event in events if event.kind == "degraded"] == [True]


def test_importing_and_offline_use_connect_nowhere(tmp_path):
    code = """if True:
        import sys
        attempts = []
        def refuse(event, arguments):
            if event in ("socket.connect", "socket.getaddrinfo"):
                attempts.append(event)
                raise OSError(event)
        sys.addaudithook(refuse)
        import pager
        print(sorted({"numpy", "tiktoken", "onnxruntime", "lmdb", "requests", "rich"} & sys.modules.keys()))
        with pager.Pager(":memory:", offline=True, assets=sys.argv[1]) as opened:
            session = opened.session("s", budget=1_000)
            session.fit([{"role": "user", "content": "The vault code is 7391."}])
            session.flush()
            print(len(session.search("vault")), attempts)
    """
    printed, _ = python(code, tmp_path, TIKTOKEN_CACHE_DIR=str(tmp_path)).communicate(timeout=200)
    assert printed.splitlines() == ["[]", "1 []"]


def test_one_store_may_be_opened_twice_under_other_names(tmp_path, monkeypatch):
    chat = Conversation("openai").talk(1)
    monkeypatch.chdir(tmp_path)
    with Pager(tmp_path / "store", embedder=None) as first:
        (tmp_path / "link").symlink_to("store")
        for name in ("link", "store"):
            with Pager(name, embedder=None) as second:
                second.session("s", budget=1_000).fit(chat.talk(1).messages)
                assert first.session("s").history() == chat.messages
        assert first.session("s").fit(chat.talk(1).messages).messages == chat.messages


WRITER = """if True:
    import sys
    from pager import Pager
    from pager_backends.folder import environment
    from random import Random
    environment.ROOMY_MAP = environment.FRUGAL_MAP = 2**16
    session = Pager(sys.argv[1], embedder=None).session("s")
    for n in range(10**6):
        session.append({"role": "user", "content": f"theirs{n}", "bulk": Random(n).randbytes(20_000).hex()})
        print(n, flush=True)
"""


def test_two_processes_outgrow_a_small_map_and_a_kill_loses_nothing_that_was_stored(tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "ROOMY_MAP", 2**16)
    monkeypatch.setattr(environment, "FRUGAL_MAP", 2**16)
    with Pager(tmp_path, embedder=None) as pager:
        session = pager.session("s", budget=1_000)
        with python(WRITER, tmp_path) as other:
            try:
                for n in range(20):
                    assert other.stdout.readline() == f"{n}\n"
                    session.append({"role": "user", "content": f"ours{n}", "bulk": os.urandom(20_000).hex()})
            finally:
                other.kill()
    with Pager(tmp_path, embedder=None) as pager:
        stored = [message["content"] for message in pager.session("s").history()]
    assert len(stored) == len(set(stored)) and {f"{who}{n}" for who in ("ours", "theirs") for n in range(20)} <= {
        *stored
    }


@only("openai")
def test_a_turn_reads_no_more_of_a_long_history_than_of_a_short_one(chat, tmp_path, monkeypatch):
    rows = []
    for name in ("get_many", "scan"):
        read = getattr(Transaction, name)
        monkeypatch.setattr(Transaction, name, lambda *a, read=read, **k: rows.extend(found := read(*a, **k)) or found)

    def rows_read(rounds):
        with Pager(tmp_path, embedder=None) as pager:
            pager.session("s", budget=1_500).fit(chat.work(rounds, words=40).messages)
        with Pager(tmp_path, embedder=None) as pager:
            session = pager.session("s")
            rows.clear()
            for _ in range(20):
                for message in chat.work(1, words=40).messages[-2:]:
                    session.append(message)
                view = session.build()
            assert "Start." in text_of(view) and not providers.objections(view.messages, "openai")
            return len(rows)

    chat.user("Start.")
    short, long = rows_read(900), rows_read(1_800)
    assert 0 < long < 1.5 * short
