import itertools

import pytest

from pager import PagerError
from support.conversations import FORMATS, Conversation, prose
from support.invariants import Checked, check_view, text_of
from support.sessions import every_format, filled, hit, shown


@every_format
def test_a_pinned_page_outlasts_evictions_until_it_is_unpinned(pager, format):
    session, chat = filled(pager, format, rounds=40, budget=3_000, policy="fifo")
    page = hit(session, "marker2\n")
    assert not page.hot
    session.pin(f"p{page.id}")
    assert "marker2\n" in shown(session, chat)
    for _ in range(40):
        assert "marker2\n" in text_of(session.fit(chat.work(1).messages))
    assert hit(session, "marker2\n").pinned
    session.unpin(page.id)
    assert "marker2\n" not in [text_of(session.fit(chat.work(2).messages)) for _ in range(30)][-1]


def test_pinning_a_hot_page_costs_no_cache_and_pins_are_bounded(pager):
    session, chat = filled(pager, rounds=12, budget=4_000)
    session.pin(3)
    assert session.fit(chat.messages).messages == chat.messages
    with pytest.raises(PagerError, match="1,000 tokens"):
        session.pin("p1-p99")


@every_format
def test_restore_undoes_evict(pager, format):
    session, chat = filled(pager, format)
    page = hit(session, "marker3\n").id
    session.evict(page)
    text = shown(session, chat)
    assert "marker3\n" not in text and "marker2\n" in text and "marker4\n" in text
    assert [event.reason for event in session.events(page)] == ["pages were evicted by hand"]
    session.restore(page)
    session.changed()
    assert session.fit(chat.messages).messages == chat.messages


def test_restore_brings_back_what_the_budget_paged_out(pager):
    session, chat = filled(pager, rounds=60, budget=3_000, policy="fifo")
    session.restore(hit(session, "marker2\n").id)
    assert "marker2\n" in shown(session, chat)


@every_format
@pytest.mark.parametrize("rounds", [3, 60])
def test_rewind_sets_messages_aside_and_can_be_undone(pager, format, rounds):
    session, chat = filled(pager, format, rounds, budget=3_000)
    assert session.rewind(0) == [] and len(session.rewind(2)) == 2
    assert session.history() == chat.messages[:-2]
    session.changed()
    assert f"marker{rounds}" not in text_of(session.build()) and not session.search(f"marker{rounds}", exact=True)
    seen = session.usage().total_seen
    assert f"marker{rounds}" in shown(session, chat) and session.usage().total_seen == seen


def test_reset_starts_again_with_the_same_options(pager):
    session, _ = filled(pager, rounds=60, budget=3_000)
    session.set_summary("Old news.")
    session.pin(3)
    session.reset()
    assert (session.history(), session.pages(), session.summary(), session.budget) == ([], [], None, 3_000)
    assert session.session.build().messages == []
    session.append(message := {"role": "user", "content": "Hello"})
    assert session.session.build().messages == [message]


def test_the_summary_is_shown_and_can_be_taken_back(pager):
    session, chat = filled(pager)
    assert session.summary() is None
    session.set_summary("The lexer is at fault.")
    assert session.summary() in shown(session, chat)
    assert "lexer" not in shown(session, chat.branch(5).work(1)) and "lexer" in shown(session, chat)
    session.set_summary(None)
    assert session.fit(chat.messages).messages == chat.messages


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(FORMATS, 2)))
@pytest.mark.parametrize("rounds", [3, 40])
def test_a_session_goes_on_in_another_format(pager, first, second, rounds):
    session = pager.session("s", budget=4_000, format=first)
    before = Conversation(first).system("Be brief.").user("Fix it.").work(rounds, thinking=True)
    after = Conversation(second, serial=500).work(2, thinking=True)
    session.store(before.messages)
    session.build()
    session.set_model("another", format=second)
    for message in after.messages:
        session.append(message)
    view = session.build()
    check_view(view, second, 4_000, sdk=False)
    assert all(text in text_of(view) for text in ("Be brief.", "Fix it.", "marker502"))
    assert f"sealed{rounds}" not in str(view.messages)
    assert session.history() == before.messages + after.messages
    session.set_model("the first", format=first)
    check_view(session.build(), first, 4_000, sdk=False)


@every_format
def test_a_large_result_is_offloaded_from_the_first(pager, format):
    session, chat = filled(pager, format, rounds=1, budget=50_000, offload=500)
    output = f"HEAD\n{prose(2_000, 1)}\nNEEDLE\n{prose(2_000, 2)}\nTAIL"
    session = session.session
    text = text_of(session.fit(chat.round("build", {}, output).messages))
    assert "HEAD" in text and "TAIL" in text and "NEEDLE" not in text and "marker1" in text
    assert session.fit(chat.work(1).messages).tokens < 1_200
    row = session.messages()[-3]
    assert session.read(f"p{row.first_page}-p{row.last_page}") == output
    assert "NEEDLE" in chat.ask(session, "context_read", page=f"p{hit(session, 'NEEDLE').id}").answer
    pager.session("s", offload=False)
    assert output in text_of(session.fit(chat.round("build", {"again": True}, output).messages))


def test_recent_n_caps_the_messages_shown_without_a_budget(pager):
    session, chat = pager.session("s"), Conversation("openai").talk(10).user("And now?")
    session.store(chat.messages)
    view = session.build(recent_n=4)
    assert view.messages[1:] == chat.messages[-4:]
    assert not any(message["content"] in text_of(view) for message in chat.messages[1:-4])
    assert session.build(recent_n=4).turn == view.turn
    assert session.build(recent_n=200).messages == chat.messages
    with pytest.raises(PagerError, match="no budget"):
        session.build()


@every_format
def test_a_request_that_outlasts_the_cap_does_not_rewrite_every_view(pager, format):
    session = pager.session("s", budget=100_000, format=format)
    session.store(Conversation(format).talk(2).user("Now fix it.").work(45, words=10).messages)
    events = [len(session.events()) for _ in range(3) if session.build(recent_n=4).turn == 1]
    assert events == [1, 1, 1] and "Now fix it." in text_of(session.build(recent_n=4))


@every_format
@pytest.mark.parametrize("cap", [1, 5, 40])
def test_a_cap_never_parts_a_step_and_a_large_one_keeps_the_cache(pager, format, cap):
    session = Checked(pager.session("s", budget=100_000, format=format), sdk=False)
    views = session.replay(Conversation(format).user("Fix it.").work(45, words=10), recent_n=cap)
    assert all(len(view.messages) <= max(cap, 2) + 1 for view in views)
    assert cap < 40 or len(session.events()) <= 5
