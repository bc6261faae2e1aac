"""Histories that change: edits, rewinds, an agent's own tidying, views passed back and hidden rounds."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from pager import Pager
from support import providers
from support.conversations import Conversation, blanked, only, prose
from support.invariants import text_of

SUMMARY = "This session is being continued from a previous conversation. We read many files."
REMINDER = "<system-reminder>Keep a list.</system-reminder>"


def finds(session, word):
    return any(word in hit.text.split() for hit in session.search(word))


def newest_id(session):
    return max(row.message for row in session.pages())


def test_the_same_history_is_stored_once_and_gives_one_view(chat, tmp_path):
    chat.user("Start.").work(40, thinking=True).assistant("Done.").user("What was in marker3?")
    with Pager(tmp_path, embedder=None) as pager, ThreadPoolExecutor(6) as pool:
        session = pager.session("s", budget=3_000, format=chat.format)
        views = list(pool.map(session.fit, [chat.messages] * 6))
    with Pager(tmp_path, embedder=None) as pager:
        session = pager.session("s")
        views.append(session.fit(chat.messages))
        assert session.history() == chat.messages and newest_id(session) == len(chat.messages)
        assert [event.kind for event in session.events()].count("evict") == 1
    assert all(view.messages == views[0].messages for view in views)


def test_reopening_before_every_turn_changes_no_view(chat, tmp_path, checked):
    chat.user("Start.").work(14, thinking=True).assistant("Done.").user("What was in marker3?").work(3)
    for history, expected in zip(chat.prompts(), checked(1_500).replay(chat), strict=True):
        with Pager(tmp_path, embedder=None) as pager:
            assert pager.session("s", budget=1_500, format=chat.format).fit(history).messages == expected.messages


@pytest.mark.parametrize("length", [0, 1, 2, 20, 78, 79])
def test_an_abandoned_branch_is_not_shown_or_found_until_it_is_taken_up_again(chat, checked, length):
    session = checked(2_000)
    session.fit(chat.talk(40).messages)
    other, words = chat.branch(length), ["answer40", f"answer{length // 2 + 1}"]
    (other.assistant("Another answer.") if length % 2 else other).user("Tell me of answer40 or so.")
    text = text_of(session.fit(other.messages))
    assert text.count("answer40") == 1 and not any(prose(60, word[6:]) in text for word in words)
    assert all("Tell me" in hit.text for word in words for hit in session.search(word, exact=True))
    assert session.history() == other.messages
    session.fit(chat.messages)
    assert all(finds(session, word) for word in words) and newest_id(session) == 80


def test_regenerating_an_answer_keeps_the_cached_prefix(chat, checked):
    session = checked(6_000)
    before = session.fit(chat.user("Start.").work(60).messages)
    session.fit(chat.branch().assistant("First try.").user("No.").messages)
    assert session.fit(chat.messages).messages == before.messages


def test_a_history_may_be_cut_back_to_its_task(chat, checked):
    session = checked()
    session.fit(chat.user("Start.").work(40).messages)
    assert session.fit(chat.messages[:1]).messages == chat.messages[:1] and not finds(session, "marker1")


def test_a_clipped_task_can_be_edited(chat, checked):
    session = checked(1_000)
    session.fit(chat.user(prose(3_000)).messages)
    assert session.fit(chat.branch(0).user("Shorter.").messages).messages == [chat.message("user", "Shorter.")]


def test_a_message_edited_in_place_is_noticed(chat, checked):
    session = checked()
    session.fit(chat.talk(3).messages)
    chat.messages[2].update(chat.message("user", "Edited."))
    assert session.fit(chat.messages).messages == chat.messages
    assert not finds(session, "question2") and newest_id(session) == 7


def test_system_text_may_change_without_starting_a_branch(chat, checked):
    session = checked()
    for day in range(3):
        assert f"Day {day}." in text_of(session.fit([chat.message("system", f"Day {day}."), *chat.talk(1).messages]))
    assert [row.id for row in session.pages()] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("blank", ["[Old tool result content cleared]", "", "<omitted>"])
@pytest.mark.parametrize("reminders", [0, 1])
def test_blanked_results_stay_searchable_and_are_shown_blank(chat, checked, blank, reminders):
    reminders = [chat.message("system", REMINDER)] * reminders
    session = checked(8_000)
    session.fit(chat.user("Start.").work(8).messages)
    history = [chat.messages[0], *reminders, *blanked(chat.messages[1:9], blank), *chat.messages[9:]]
    is_valid = not providers.objections(history, chat.format)  # not every provider takes these, so they are repaired
    assert (session.fit(history).messages == history) == is_valid
    assert finds(session, "marker1") and newest_id(session) == 17 + len(reminders)


@pytest.mark.parametrize(
    "text",
    [
        "[1, 2, 3]",
        "[]",
        "<result>42 rows</result>",
        "[ERROR] disk failed on [sda]",
        "{head}\nFATAL: no disk",
    ],
)
def test_a_result_that_is_changed_is_an_edit(chat, checked, text):
    session, whole = checked(), f"{prose(200)} marker2"
    session.fit(chat.user("Start.").round("job", {}, whole).messages)
    history = blanked(chat.messages, text.format(head=whole[:400]))
    session.fit(history)
    assert session.history() == history and not finds(session, "marker2")


@pytest.mark.parametrize(
    "text", ["cleared", "[Output of the build removed, as it passed]", "{head}\n(truncated; see build.log)"]
)
def test_a_result_that_may_be_blanked_or_changed_is_kept_in_both_wordings(chat, checked, text):
    session, whole = checked(), f"marker1 {prose(200)} marker2"
    session.fit(chat.user("Start.").round("job", {}, whole).work(1).messages)
    history = [*blanked(chat.messages[:3], text.format(head=whole[:400])), *chat.messages[3:]]
    assert session.fit(history).messages == history
    assert session.search(whole[-20:], exact=True) and session.search(text[-12:], exact=True)


@pytest.mark.parametrize("text", ["{head}", "{head}... [truncated]", "{head}\n[120 lines omitted]\n{tail}"])
def test_a_result_that_is_cut_short_is_not_stored_again(chat, checked, text):
    session, whole = checked(), prose(200)
    session.fit(chat.user("Start.").round("job", {}, whole).messages)
    session.fit(blanked(chat.messages, text.format(head=whole[:300], tail=whole[-100:])))
    assert session.history() == chat.messages


def test_a_reminder_folded_into_a_message_is_no_edit(chat, checked):
    session = checked()
    session.fit(chat.user("Start.").work(2).messages)
    history = [chat.message("user", f"{REMINDER}\nStart."), *chat.messages[1:]]
    assert session.fit(history).messages == history and newest_id(session) == 5


@pytest.mark.parametrize(("summary", "kept"), [(SUMMARY, 0), (SUMMARY, 4), ("We read many files.", 4)])
def test_originals_stay_searchable_through_an_agents_compactions(chat, checked, summary, kept):
    session = checked()
    chat.user("Start.")
    for n in range(3):
        session.fit(chat.work(20).messages)
        chat.messages = [chat.message("user", f"{summary} {n}"), *chat.messages[len(chat.messages) - kept :]]
        assert session.fit(chat.messages).messages == chat.messages
    assert all(finds(session, f"marker{n}") for n in (1, 21, 41, 60))


@only("responses")
@pytest.mark.parametrize(
    "summary", [{"role": "user", "content": SUMMARY}, {"type": "compaction", "encrypted_content": "x"}]
)
def test_a_compaction_may_keep_every_request(chat, checked, summary):
    session, requests = checked(), []
    for n in range(7):
        requests.append(chat.message("user", f"Request {n}."))
        session.fit(chat.add(requests[-1]).work(3).messages)
        chat.messages = [*requests, summary | {"id": f"c{n}"} if "type" in summary else summary]
        session.fit(chat.messages)
    assert all(finds(session, f"marker{n}") for n in range(1, 22, 3))


def test_a_compaction_can_be_undone_and_done_again(chat, checked):
    session = checked(8_000)
    session.fit(chat.user("Start.").work(10).messages)
    compacted = [chat.message("user", SUMMARY), *chat.messages[-4:]]
    for history in (compacted, chat.messages[:5], compacted, chat.messages, compacted):
        assert session.fit(history).messages == history
        assert finds(session, "marker5") == (history != chat.messages[:5])
    assert newest_id(session) == 22


def test_a_history_is_not_taken_for_a_view_that_started_as_it_does(chat, checked):
    session, summary = checked(), chat.message("user", SUMMARY)
    session.fit(chat.user("Start.").work(40).messages)
    for history in ([summary], [chat.message("user", REMINDER), summary], [summary]):
        assert session.fit(history).messages == history


def test_a_caller_that_trims_its_own_history_loses_nothing(chat, checked):
    session = checked()
    for _ in range(12):
        session.fit(chat.talk(1).messages[-6:])
    assert finds(session, "question1") and newest_id(session) == 24


@pytest.mark.parametrize(("diverged", "opening"), [("branch", SUMMARY), ("continue", "Something else.")])
def test_the_caller_can_override_the_guess(chat, checked, diverged, opening):
    session = checked()
    session.fit(chat.user("Start.").work(3).messages)
    session.fit([chat.message("user", opening)], diverged=diverged)
    assert finds(session, "marker1") == (diverged == "continue")


def test_views_passed_back_are_never_stored_as_new_text(chat, checked):
    session, twin, sent = checked(2_000), checked(2_000), Conversation(chat.format)
    chat.user("Start.").work(14, thinking=True).assistant("Done.").user("What was in marker3?").work(1, 4_000).work(9)
    count = 0
    for history in chat.prompts():
        system = f"Turn {count}." if chat.format == "openai" else None
        sent.messages = session.session.fit(sent.add(*history[count:]).messages, system=system).messages
        assert sent.messages == twin.fit(history, system=system).messages
        count = len(history)
    assert session.history() == chat.messages


def test_a_view_passed_back_with_its_blocks_flattened_is_still_recognised(chat, checked):
    session = checked()
    first, *rest = session.fit(chat.user("Start.").work(40).messages).messages
    flat = chat.message("user", "\n".join(providers.texts(first)))
    assert session.fit([flat, *rest], shows=chat.messages).messages == [first, *rest]


def test_a_view_whose_newest_messages_were_evicted_by_hand_can_be_passed_back(chat, checked):
    session = checked(8_000).session
    session.fit(chat.user("Start.").work(3).messages)
    session.evict(session.pages()[-1].id)
    view = session.fit(chat.messages)
    assert session.fit(view.messages).messages == view.messages and session.history() == chat.messages


def hidden_round(session, chat, theirs=()):
    """As a wrapper serves it. `theirs` are calls to the caller's tools in the same reply."""
    round = Conversation(chat.format, serial=900).assistant("Looking.", [*theirs, ("context_read", {"page": "p1"})])
    round.open = round.open[-1:]
    session.interject(round.results("unseen by the caller").messages)
    session.changed()
    return round.messages


def test_a_hidden_round_is_shown_in_place_and_goes_with_its_reply(chat, checked):
    session = checked()
    session.fit(chat.talk(1).user("Look it up.").messages)
    hidden = hidden_round(session, chat)
    answered = chat.branch().assistant("Found it.").user("Good.").messages
    assert session.fit(answered).messages == [*chat.messages, *hidden, *answered[3:]]
    assert session.fit(chat.messages).messages == chat.messages
    assert "unseen" in text_of(session.fit(answered))


@pytest.mark.parametrize("theirs", [[], [("read", {})]])
def test_a_hidden_round_keeps_its_place_when_a_reminder_arrives_with_the_reply(chat, checked, theirs):
    session = checked()
    session.fit(chat.talk(1).user("Look it up.").messages)
    hidden_round(session, chat, theirs)
    reply = Conversation(chat.format, serial=900).assistant("Looking." if theirs else "Found it.", theirs)
    rest = [*chat.messages[1:], *(reply.results("seen") if theirs else reply).messages]
    for reminders in ([chat.message("system", REMINDER)], []):
        text = json.dumps(session.fit([chat.messages[0], *reminders, *rest]).messages)
        assert text.count("Looking.") == 1 and "no result" not in text
        follows_the_calls = theirs and chat.format == "gemini"  # whose order its responses must have
        assert (text.index("unseen") < text.index('"seen"' if theirs else "Found it.")) != bool(follows_the_calls)
