"""`budget="auto"`: evicting when it pays."""

import json
import time

import pytest

from pager import Pager, PagerError
from pager.formats.bill import Bill, Rates
from pager.formats.prices import AN_HOUR, FIVE_MINUTES, TWELVE_HOURS, price_of
from support.conversations import Conversation, prose
from support.invariants import Checked

AUTO = {"budget": "auto", "model": "gpt-4.1", "cache_prices": (0.1, 1.25)}
STEP = 1_500  # words in a result


def run_of(rounds, format="openai"):
    return Conversation(format).user("Tidy the modules.").work(rounds, STEP)


def evictions(session):
    return [event for event in session.events() if event.kind == "evict"]


def costs(prompts, rates):
    bill = Bill(lambda message: len(json.dumps(message)), rates)
    return [bill.add(prompt).cost for prompt in prompts]


@pytest.fixture
def clock(monkeypatch):
    """Call it to let some seconds pass."""
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return lambda seconds: now.append(now.pop() + seconds)


@pytest.mark.parametrize("read", [0.1, 0.025])
def test_a_long_run_costs_less_and_no_start_of_it_much_more(pager, read):
    chat, session = run_of(110), pager.session("s", **AUTO | {"cache_prices": (read, 1.25)})
    rates = Rates(read, 1.25)
    paged, whole = costs((session.fit(each).messages for each in chat.prompts()), rates), costs(chat.prompts(), rates)
    assert sum(paged) < (0.6 if read == 0.1 else 0.95) * sum(whole)
    assert max(sum(paged[:end]) / sum(whole[:end]) for end in range(1, len(whole))) < 1.25


def test_the_cheaper_a_read_the_later_the_eviction(pager):
    def first_eviction(read):
        session = pager.session(str(read), **AUTO | {"cache_prices": (read, 1.25)})
        return next(turn for turn, history in enumerate(run_of(90).prompts()) if session.fit(history).evicted)

    assert 15 < first_eviction(1) < first_eviction(0.1) < first_eviction(0.025)


@pytest.mark.parametrize("format", ["openai", "anthropic", "responses"])
def test_the_invariants_hold_and_a_restart_changes_no_view(tmp_path, pager, format):
    chat = run_of(42, format)
    views = Checked(pager.session("s", format=format, **AUTO), sdk=False).replay(chat)
    assert "cheaper" in evictions(pager.session("s"))[0].reason
    for turn, history in enumerate(chat.prompts()):
        with Pager(tmp_path, embedder=None) as reopened:
            session = reopened.session("s", format=format, **AUTO)
            assert session.fit(history).messages == session.fit(history).messages == views[turn].messages


def test_system_text_that_changes_on_every_request_hastens_no_eviction(pager):
    steady, changing = pager.session("steady", **AUTO), pager.session("changing", **AUTO)
    for turn, history in enumerate(run_of(42).prompts()):
        assert (
            changing.fit(history, system=f"Check {turn:03}.").evicted
            == steady.fit(history, system="Check 000.").evicted
        )


def test_what_the_model_has_not_seen_is_not_evicted_to_save_money(pager):
    history = run_of(200).messages
    assert pager.session("s", **AUTO).fit(history).messages == history


def test_an_eviction_cuts_neither_a_long_task_nor_a_long_result(pager):
    task, last = prose(40_000, 1), prose(25_000, 2)
    chat = Conversation("openai").user(task).work(40, STEP)
    session = pager.session("s", **AUTO)
    session.fit(chat.messages)
    view = session.fit(chat.round("read", {"path": "big"}, last).messages, cache="expired")
    assert view.evicted and task in str(view.messages[0]).replace("\\n", "\n") and view.messages[-1]["content"] == last


@pytest.mark.parametrize(("ttl", "pause", "evicts"), [("5m", 290, False), ("5m", 310, True), ("1h", 3_500, False)])
def test_a_lapsed_cache_makes_the_rewrite_free(pager, clock, ttl, pause, evicts):
    chat = run_of(22, "anthropic")
    chat.messages[-1]["content"][-1]["cache_control"] = {"type": "ephemeral", "ttl": ttl}
    session = pager.session("s", budget="auto", model="claude-fable-5-1", format="anthropic")
    first = session.fit(chat.messages)
    clock(pause)
    assert session.fit(chat.messages) == first
    assert bool(session.fit(chat.work(1).messages).evicted) == evicts
    assert [event.reason for event in evictions(session)] == ["the cache had expired"] * evicts


def test_a_pause_changes_neither_a_short_conversation_nor_one_under_a_number(pager, clock):
    for id, budget, chat in (("short", "auto", run_of(8)), ("number", 100_000, run_of(25))):
        session = pager.session(id, **AUTO | {"budget": budget})
        session.fit(chat.messages)
        clock(10 * AN_HOUR)
        assert session.fit(chat.work(1).messages).messages == chat.messages


def test_a_change_does_not_bring_the_whole_history_back(pager):
    chat, session = run_of(45), pager.session("s", **AUTO)
    for history in chat.prompts():
        session.fit(history)
    session.set_summary("Most modules are tidy.")
    assert evictions(session) and session.fit(chat.messages).tokens < 33_000


def test_the_ceiling_follows_the_model_and_an_overflow(pager, caplog):
    assert pager.session("known", budget="auto", model="gpt-4o").budget == 96_000
    assert pager.session("known", model="gpt-4").budget == 6_144
    session = pager.session("s", budget="auto", model="house-model")
    assert session.budget == 96_000
    for history in (run_of(70).messages, run_of(71).messages):
        assert session.fit(history).tokens <= 96_000
    assert [record.message.count("'house-model' are not known") for record in caplog.records] == [1]
    assert session.shrink("This model's maximum context length is 16000 tokens.")
    assert pager.session("s", budget="auto").fit(history).tokens <= session.budget < 16_000
    assert pager.session("s", model="gpt-4.1").budget > 900_000
    assert [pager.session("s", budget=budget).budget for budget in (5_000, "auto")] == [5_000, session.budget]


def test_window_and_numbers_never_evict_early(pager):
    for budget in ("window", 200_000):
        pager.session(str(budget), **AUTO)
        session = pager.session(str(budget), budget=budget)
        assert not any(session.fit(history).evicted for history in run_of(45).prompts())


@pytest.mark.parametrize(
    ("model", "lifetime", "tokens", "rates", "per_million"),
    [
        ("claude-sonnet-4-6", FIVE_MINUTES, 0, (0.1, 1.25), 3),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", FIVE_MINUTES, 250_000, (0.1, 1.25), 6),
        ("claude-opus-5-5[1m]", AN_HOUR, 0, (0.05, 2), 4),
        ("claude-fable-5-1", FIVE_MINUTES, 0, (0.025, 1.25), 10),
        ("openai/gpt-4.1", AN_HOUR, 0, (0.25, 1), 2),
        ("gpt-6.1-sol", TWELVE_HOURS, 0, (0.05, 2.5), 2),
        ("gpt-4", AN_HOUR, 0, (1, 1), 30),
        ("house-model", AN_HOUR, 0, (0.1, 1.25), None),
    ],
)
def test_prices_come_from_the_model_and_the_lifetime(model, lifetime, tokens, rates, per_million):
    price = price_of(model, lifetime, tokens)
    assert price.rates == Rates(*rates)
    assert price.dollars == (per_million and pytest.approx(per_million / 1e6))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"budget": "Auto"}, "'auto' or 'window', not 'Auto'"),
        ({"cache_prices": 0.1}, "must be a pair"),
        ({"cache_prices": (1.25, 0.1)}, "no less than a read"),
        ({"cache_prices": (float("nan"), 1)}, "must be a number"),
        ({"cache_prices": ("0.1", 1)}, "must be a number"),
    ],
    ids=["word", "single", "swapped", "nan", "text"],
)
def test_a_wrong_option_is_named(pager, options, cause):
    with pytest.raises(PagerError, match=cause):
        pager.session("s", **options)
    assert "s" not in pager
