"""What ctxpager shows on generated workloads, view by view. See support/golden.py for recording it again."""

import hashlib
import json
from pathlib import Path

import pytest

from pager_bench import rows
from pager_bench.generated import chat, coding_loop, generated, scan
from pager_bench.run import run
from support.conversations import FORMATS, Conversation
from support.golden import recorded
from support.scenarios import SCENARIOS, past_views, words

GOLDEN = Path(__file__).with_name("golden.json")
WORKLOADS = {"coding": coding_loop(0, steps=45), "scan": scan(0, files=24), "chat": chat(0, exchanges=50)}


def assert_golden(name, views):
    hashes = [hashlib.sha256(json.dumps(view).encode()).hexdigest()[:6] for view in views]
    assert hashes == recorded(GOLDEN, name, " ".join(hashes)).split()


def in_format(messages, format):
    talk = Conversation(format)
    for message in messages:
        if message["role"] == "assistant":
            functions = [call["function"] for call in message.get("tool_calls", ())]
            talk.assistant(message["content"], [(f["name"], json.loads(f["arguments"])) for f in functions])
        elif message["role"] == "tool":
            talk.results(message["content"])
        else:
            talk.add(message)
    return talk


def views_of(session, workload):
    histories = in_format(WORKLOADS[workload].script, session.format).prompts()
    return [[words(view), view.tokens, view.evicted, view.faulted] for view in map(session.fit, histories)]


@pytest.mark.parametrize("budget", [1_500, 3_000, 6_000])
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("workload", WORKLOADS)
def test_every_view(pager, workload, format, budget):
    assert_golden(f"{workload} {format} {budget}", views_of(pager.session("s", budget=budget, format=format), workload))


@pytest.mark.parametrize("policy", ["fifo", "lru"])
@pytest.mark.parametrize("workload", WORKLOADS)
def test_every_view_of_another_policy(pager, workload, policy):
    assert_golden(f"{workload} {policy}", views_of(pager.session("s", budget=3_000, policy=policy), workload))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("play", SCENARIOS)
def test_every_view_and_event_of_a_scenario(pager, play, format):
    play(pager, format)
    session = pager.session(name := f"{play.__name__} {format}")
    events = [[event.kind, event.reason, event.turn, event.pages] for event in session.events()]
    assert_golden(name, [*past_views(session), events, [page.hot for page in session.pages()]])


@pytest.mark.parametrize("row", ["ctxpager", "fifo", "lru"])
def test_misses_and_cost(row):
    results = [run(workload, rows.choose([row]))[0] for workload in generated()]
    figures = ", ".join(f"{result.workload}: {result.faults} faults, bill {result.bill}" for result in results)
    assert figures == recorded(GOLDEN, f"figures of {row}", figures)
