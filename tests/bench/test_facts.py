"""The measure of kept facts, and the facts that the generated workloads plant."""

from collections import Counter

import pytest

from pager_bench import rows, text
from pager_bench.generated import chat, coding_loop, generated
from pager_bench.managers.base import Manager
from pager_bench.planting import planted
from pager_bench.run import run
from pager_bench.validity import flaw
from pager_bench.workloads import Conversation, Fact, Workload

SAID = ["The port is 80.", "Noted, it listens on 80.", "Use tabs.", "Fine.", "Now the port is 81.", "Changed."]
TALK = Conversation(
    "talk",
    [{"role": ("user", "assistant")[index % 2], "content": words} for index, words in enumerate(SAID)],
    facts=(Fact("finding", ("port is 80", "listens on 80"), 0, replaced=4), Fact("rule", ("Use tabs",), 2)),
)


def showing(words):
    class Fixed(Manager):
        def fit(self, history):
            return [{"role": "user", "content": words}]

    return Fixed


def test_a_fact_counts_from_when_it_is_stated_until_it_is_replaced():
    assert [[fact.kind for fact in TALK.facts_at(turn)] for turn in TALK.turns] == [
        ["finding"],
        ["finding", "rule"],
        ["rule"],
    ]


@pytest.mark.parametrize(
    ("shown", "kept", "by_kind"),
    [
        ("nothing", 0, {"finding": 0, "rule": 0}),
        ("it listens on 80", 50, {"finding": 100, "rule": 0}),
        ("The port\n   is 80. Use tabs.", 100, {"finding": 100, "rule": 100}),
        ("The port [...] 80. Use tabs.", 50, {"finding": 0, "rule": 100}),
    ],
)
def test_one_whole_quote_keeps_a_fact(shown, kept, by_kind):
    (result,) = run(Workload("w", [TALK], 1), {"fixed": showing(shown)})
    assert (result.facts_kept, result.facts_by_kind) == (kept, by_kind)


def test_turns_within_the_budget_are_not_scored():
    (result,) = run(Workload("w", [TALK], 1_000), {"fixed": showing("nothing")})
    assert (result.facts_kept, result.facts_by_kind) == (None, {})


@pytest.mark.parametrize("seed", range(5))
def test_each_planted_quote_stands_once_and_where_its_teller_put_it(seed):
    roles = {"agent": ["assistant"], "user": ["user"], "tool": ["tool"], "echoed": ["tool", "assistant"]}
    for workload in generated(seed)[:2]:
        (conversation,) = workload.conversations
        messages = conversation.messages
        assert flaw(messages) is None
        assert list(Counter(fact.kind for fact in conversation.facts).values()) == [2] * 12
        texts = list(map(text.whole, messages))
        for fact in conversation.facts:
            places = [index for quote in fact.quotes for index, words in enumerate(texts) if quote in words]
            assert places[0] == fact.stated
            assert [messages[index]["role"] for index in places] == roles[fact.kind.split(", ")[1]]


def test_planting_leaves_the_work_as_it_was():
    def results(conversation):
        return [message for message in conversation.messages if message.get("tool_call_id", "").startswith("call_")]

    work = coding_loop(0, steps=30)
    assert results(planted(work, 0)) == results(work) != []
    assert work == coding_loop(0, steps=30)


def test_a_correction_in_the_chat_replaces_its_fact():
    conversation = chat(0)
    last = conversation.facts_at(conversation.turns[-1])
    assert len(conversation.facts) == 16
    assert {fact.stated for fact in last} == {question.evidence[0] for question in conversation.questions}


def test_ctxpager_keeps_more_than_a_window_and_can_lose_facts_too():
    workload = Workload("coding", [planted(coding_loop(0, steps=40), 0)], 3_000)
    window, ctxpager = run(workload, rows.choose(["window", "ctxpager"]))
    assert 0 < window.facts_kept < ctxpager.facts_kept < 100
