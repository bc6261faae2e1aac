"""Plans, as functions of plain values."""

import copy

from pager.paging.plan import CACHE_EXPIRED, OVER_BUDGET, evict, extend
from pager.paging.snapshot import ViewOptions
from pager.ranges import Ranges
from pager.records.hot import hot_pages
from support.conversations import Conversation, prose
from support.listlog import ListLog, planned
from support.sessions import every_format


def working(format, rounds):
    chat = Conversation(format).user("Fix the parser.").work(rounds)
    return chat, ListLog(format).add(chat.messages)


def messages_of(plan):
    return [item.message for item in plan.items]


@every_format
def test_a_history_that_fits_is_its_own_plan(format):
    chat, log = working(format, 3)
    plan = extend(log.snapshot(3_000))
    assert (messages_of(plan), plan.blocks, plan.reason) == (chat.messages, (), "")


@every_format
def test_an_eviction_keeps_the_task_and_the_newest_step_and_covers_the_rest(format):
    chat, log = working(format, 40)
    snapshot = log.snapshot(3_000)
    plan = planned(snapshot)
    assert extend(snapshot) is None and plan.reason == OVER_BUDGET and plan.tokens <= 0.8 * snapshot.room
    assert plan.spec.layout.task == 1 and messages_of(plan)[-2:] == chat.messages[-2:]
    assert plan.blocks[0].cold | (plan.spec.layout.shown + plan.spec.tail).as_set() == log.path.as_set()


@every_format
def test_planning_changes_nothing_and_gives_the_same_plan_again(format):
    _, log = working(format, 40)
    snapshot = log.snapshot(3_000)
    before = copy.deepcopy((snapshot.state, log.stored))
    first, second = planned(snapshot), planned(log.snapshot(3_000))
    assert (first.spec, first.blocks, messages_of(first)) == (second.spec, second.blocks, messages_of(second))
    assert (snapshot.state, log.stored) == before and not log.blocks


@every_format
def test_the_next_plan_extends_the_last_unless_the_cache_has_expired(format):
    chat, log = working(format, 40)
    first = planned(log.snapshot(3_000))
    log.add(chat.work(1, words=20).messages)
    assert messages_of(planned(log.snapshot(3_000, first))) == messages_of(first) + chat.messages[-2:]
    assert planned(log.snapshot(3_000, first, ViewOptions(cache="expired"))).reason == CACHE_EXPIRED


@every_format
def test_only_the_cold_ones_among_relevant_pages_are_faulted_in(format):
    chat, log = working(format, 40)
    first = planned(log.snapshot(6_000))
    log.add(chat.assistant("Done.").user("What was in the first file?").messages)
    cold = next(page for page in log.all_pages if page.kind == "result" and page.id not in hot_pages(first, log))
    plan = planned(log.snapshot(6_000, first), [log.all_pages[0], cold])
    assert (plan.faulted, plan.reason) == ((cold.id,), "") and cold.text in plan.items[-1].parsed.text


def test_pins_stay_hot_and_evicted_messages_cold():
    _, log = working("openai", 40)
    plan = planned(log.snapshot(3_000, pinned=Ranges.of([3]), evicted=Ranges.of([78, 79])))
    hot = hot_pages(plan, log)
    assert 3 in hot and log.entry(79).first_page not in hot and log.entry(81).first_page in hot


def test_a_nudge_is_part_of_the_plan():
    _, log = working("openai", 3)
    plan = planned(log.snapshot(3_000, options=ViewOptions(fill=0.9)))
    assert plan.nudged_at == 0.9 and "90% full" in plan.items[-1].message["content"]
    assert planned(log.snapshot(3_000, options=ViewOptions(fill=0.95), nudged=0.9)).nudged_at is None


def test_a_room_too_small_for_the_task_gives_no_plan():
    log = ListLog().add(Conversation("openai").user(prose(500)).work(1).messages)
    assert evict(log.snapshot(30)) is None
