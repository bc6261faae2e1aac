"""The measures, on conversations small enough to score by eye."""

import json
from dataclasses import replace

import pytest

from pager.formats.bill import Rates
from pager_bench import generated, rows, text
from pager_bench.managers.base import Manager
from pager_bench.needs import Needs, needs_of
from pager_bench.run import run
from pager_bench.scoring import Quality
from pager_bench.validity import flaw
from pager_bench.workloads import Conversation, Question, Workload

FIRST = "def total_price(basket, coupon, region):"
SECOND = "    return sum(item.price for item in basket)"
USER = {"role": "user", "content": "Fix it."}


def call(id, **arguments):
    function = {"name": "tool", "arguments": json.dumps(arguments)}
    return {"role": "assistant", "content": None, "tool_calls": [{"id": id, "type": "function", "function": function}]}


def result(id, content="ok"):
    return {"role": "tool", "tool_call_id": id, "content": content}


READ_THEN_EDIT = Conversation(
    "edit",
    [
        USER,
        call("a", path="shop/price.py"),
        result("a", f"  1\t{FIRST}\n  2\t{SECOND}\n"),
        call(
            "b", path="shop/price.py", old_string=f"{FIRST}\n{SECOND}", new_string="a line that nobody has seen before"
        ),
        result("b"),
        {"role": "assistant", "content": "Done."},
    ],
)


class Everything(Manager):
    def fit(self, history):
        return history


class Newest(Manager):
    def fit(self, history):
        return history[-1:]


class Task(Manager):
    def fit(self, history):
        return history[:1]


def test_a_turn_needs_only_what_came_before_it():
    first, second, last = needs_of(READ_THEN_EDIT)
    assert first == last == Needs((), (), (), ())
    assert second.lines == (FIRST, SECOND.strip())
    assert second.names == ("item.price", "shop/price.py", "total_price")
    assert second.edits == (f"{FIRST}\n{SECOND}",)


@pytest.mark.parametrize("margin", ["", "    ", "  12\t", "12→", "12:", "src/a.py:12:  ", "src/a.py-13-", "+", "-  "])
def test_a_line_is_the_same_behind_any_margin(margin):
    assert text.lines(f"{margin}{FIRST}\r\nshort") == {FIRST}


def test_names_are_what_cannot_be_guessed():
    words = "something parseHeader snake_case src/app.py 9fceb02d0a 20240101 a_b afterwards."
    assert text.names(words) == {"parseHeader", "snake_case", "src/app.py", "9fceb02d0a"}


def test_a_patch_targets_its_context_and_removed_lines():
    patch = "*** Begin Patch\n*** Update File: a.py\n@@ def f\n keep\n-old\n+new\n end\n@@\n-alone\n*** End Patch"
    assert text.edit_targets(call("a", input=patch)) == ["keep\nold\nend"]


def test_an_edit_target_must_be_whole_and_keep_its_spacing():
    passage = f"{FIRST}\n{SECOND}"
    assert text.holds_passage(f" 7→{FIRST}\n 8→{SECOND}", passage)
    assert not text.holds_passage(f"{FIRST}\n{SECOND.strip()}", passage)
    assert not text.holds_passage(f"{FIRST}\n[...]\n{SECOND}", passage)


def test_sending_everything_misses_nothing_costs_one_and_is_over_budget():
    whole, task, newest = run(Workload("w", [READ_THEN_EDIT], 20), {"all": Everything, "task": Task, "new": Newest})
    assert (whole.faults, whole.lines_missed, whole.cost, whole.rewrites, whole.over) == (0, 0, 1, 0, 2)
    assert (task.faults, task.lines_missed, task.edits_missed, task.names_missed, task.over) == (6, 100, 100, 100, 0)
    assert (newest.lines_missed, newest.names_missed, newest.invalid, newest.cache_hits) == (0, 33.33, 2, 0)
    assert newest.rewrites == 66.67


def test_turns_within_the_budget_are_not_scored():
    (task,) = run(Workload("w", [READ_THEN_EDIT], 10_000), {"task": Task})
    assert task.lines_missed is None


def test_the_bill_follows_the_rates():
    (task,) = run(Workload("w", [READ_THEN_EDIT], 20), {"task": Task}, Rates(read=1, write=10))
    (flat,) = run(Workload("w", [READ_THEN_EDIT], 20), {"task": Task}, Rates(read=1, write=1))
    assert task.bill == flat.bill / 3 * (10 + 1 + 1)


def test_questions_follow_the_chat_and_never_reveal_their_answers():
    messages = [{"role": "user", "content": "I am Ann."}, {"role": "assistant", "content": "Hi."}, USER]
    chat = Conversation("c", messages, (Question("Who?", "SECRET", (0,)), Question("And?", "SECRET", (0, 2))))
    assert [chat.script[turn.end - 1]["content"] for turn in chat.turns if turn.question] == ["Who?", "And?"]
    assert "SECRET" not in json.dumps(chat.script)
    assert run(Workload("w", [chat], 20), {"task": Task})[0].evidence == 75


@pytest.mark.parametrize(("rank", "first", "in_five"), [(0, 100, 100), (4, 0, 100), (5, 0, 0)])
def test_search_is_scored_by_the_rank_of_the_missed_line(rank, first, in_five):
    queries = []

    def search(query):
        queries.append(query)
        return ["other"] * rank + [f"# {FIRST}"]

    quality = Quality()
    quality.add("nothing", Needs((FIRST,), (), (), ()), None, search)
    quality.add(FIRST, Needs((FIRST,), (), (), ()), None, search)
    assert queries == ["basket coupon region"]
    assert (quality.found_first.percent, quality.found_in_five.percent) == (first, in_five)


@pytest.mark.parametrize(
    ("prompt", "reason"),
    [
        ([USER, call("a"), result("a")], None),
        ([USER, result("a")], "a result without its call"),
        ([USER, call("a"), result("a"), result("a")], "a result without its call"),
        ([USER, call("a"), USER, result("a")], "a call without its result"),
        ([USER, call("a")], "a call without its result"),
        ([USER, {"role": "assistant", "content": "x", "tool_calls": []}], "an empty list of calls"),
        ([USER, call("a"), result("a", None)], "a message without content"),
        ([call("a"), result("a")], "no user message"),
    ],
)
def test_flaws(prompt, reason):
    assert flaw(prompt) == reason


def test_evidence_counts_as_dated_only_where_the_prompt_dates_it():
    chat = generated.chat(0, exchanges=60)
    times = tuple(1_930_392_000.0 + 86_400 * (index // 9) for index in range(len(chat.messages)))
    dated, window = run(Workload("w", [replace(chat, times=times)], 2_000), rows.choose(["ctxpager", "window"]))
    assert (dated.evidence_dated, window.evidence_dated) == (100, 0)
    assert run(Workload("w", [chat], 2_000), rows.choose(["window"]))[0].evidence_dated is None
