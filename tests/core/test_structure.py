"""Calls and results, the order of roles, and what must pass through untouched."""

import copy
import json

import pytest

from pager.paging.window import legal_window
from support import providers
from support.conversations import FORMATS, is_assistant, only, prose, tool
from support.invariants import text_of

TEXT = {"type": "text", "text": "Go on."}


def test_a_history_under_budget_comes_back_as_it_is(chat, checked):
    chat.system("Be brief.").user("Start.").work(3, thinking=True)
    before, session = copy.deepcopy(chat.messages), checked()
    view = session.fit(chat.messages)
    assert view.messages == before[chat.format in ("anthropic", "gemini", "bedrock") :]
    assert (view.evicted, view.faulted) == ([], [])
    view.messages[-1].clear()  # a view is the caller's to spoil
    assert session.fit(chat.messages).messages[-1] == before[-1] == chat.messages[-1]


def test_parallel_calls_keep_their_results_wherever_the_cut_falls(chat, checked):
    chat.user("Start.").work(2)
    for size in (20, 1_500, 20):
        calls = [("read", {"path": name}) for name in "abc"]
        chat.assistant("Reading.", calls, thinking="Hm.").results(prose(30), prose(size), prose(60))
    for budget in range(300, 2_700, 130):
        checked(budget).replay(chat)


def test_open_calls_pass_through_and_pair_when_their_results_come(chat, checked):
    session = checked()
    chat.user("Start.").work(30).assistant(calls=[("read", {"path": "a"}), ("read", {"path": "b"})])
    assert session.fit(chat.messages).messages[-1] == chat.messages[-1]
    assert session.fit(chat.results("one", "two").messages).messages[-2:] == chat.messages[-2:]


def test_an_open_call_too_large_to_show_still_gets_its_result_shown(chat, checked):
    session = checked()
    session.fit(chat.user("Start.").work(2).assistant(calls=[("write", {"content": prose(4_000)})]).messages)
    assert "written to disk" in text_of(session.fit(chat.results("written to disk").messages, shows=[]))


def test_a_call_that_was_never_answered_is_answered_in_the_view_only(chat, checked):
    session = checked()
    view = session.fit(chat.user("Start.").assistant(calls=[("read", {})]).user("Never mind.").messages)
    assert "no result recorded" in text_of(view)
    assert session.history() == chat.messages


@only("openai", "responses")
def test_a_later_result_does_not_answer_an_earlier_call_of_the_same_id(chat, checked):
    chat.user("Start.").work(1)
    task, call, result = chat.messages
    assert "no result recorded" in text_of(checked().fit([task, call, task, call, result, task]))


def test_a_result_without_a_call_becomes_quoted_text(chat, checked):
    chat.user("Start.").round("read", {}, "the orphan")
    del chat.messages[1]
    view = checked().fit(chat.messages)
    assert "the orphan" in text_of(view) and not any(map(providers.results, view.messages))


@only("openai")
@pytest.mark.parametrize("id", ["", "call_0"])
def test_servers_that_give_every_call_one_id_are_served(chat, checked, id):
    call = {"id": id, "type": "function", "function": {"name": "read", "arguments": "{}"}}
    chat.user("Start.")
    for n in range(12):
        answers = [{"role": "tool", "tool_call_id": id, "content": prose(100, (n, k))} for k in range(2)]
        chat.add({"role": "assistant", "tool_calls": [call, call]}, *answers)
    assert "no result" not in text_of(checked(1_500).replay(chat)[-1])


@only("anthropic")
def test_a_call_id_is_used_once(chat, checked):
    chat.user("Start.").work(1)
    view = checked().fit(chat.add(*chat.messages[1:], *chat.messages[1:]).messages)
    assert len({id for message in view.messages for id in providers.calls(message)}) == 3


@only("openai")
def test_the_older_function_calling_pairs_and_is_no_request(chat, checked):
    chat.user("Start.").assistant("Yes.").user("Now the logs.")
    for n in range(20):
        chat.add({"role": "assistant", "content": None, "function_call": {"name": "read", "arguments": "{}"}})
        chat.add({"role": "function", "name": "read", "content": prose(200, n)})
    session = checked()
    views = [session.session.fit(history) for history in chat.prompts()]
    assert views[5].messages == chat.messages[: len(views[5].messages)]
    assert "Now the logs." in text_of(views[-1]) and views[-1].messages[-2:] == chat.messages[-2:]


@only("anthropic")
def test_recalled_pages_follow_the_results_in_their_message(chat, checked):
    session = checked(4_000, recall="thorough", policy="fifo")
    chat.talk(20).user("Hello.").assistant("The vault code is 7391.").talk(100).user("Go on.").work(1)
    chat.messages[-1]["content"].append({"type": "text", "text": "What is the vault code?"})
    view = session.fit(chat.messages)
    assert view.faulted and view.messages[-1]["content"][:2] == chat.messages[-1]["content"]


def test_arguments_are_shown_whole_or_not_at_all(chat, checked):
    arguments = {"path": "a.py", "content": 'say("hi")\n' * 2_000, "mode": {"nested": ["yes"]}}
    chat.user("Start.").work(2).round("write", arguments, "written to disk").work(2)
    for budget in (2_000, 9_000, 20_000):
        views = checked(budget).replay(chat)
        assert "written to disk" in text_of(views[3])
        for message in (message for view in views for message in view.messages if providers.calls(message)):
            assert message in chat.messages


@pytest.mark.parametrize("words", [8, 300])
def test_roles_alternate_at_every_budget(chat, checked, words):
    chat.system("Be brief.").talk(14, words).user("What did question2 say?")
    for budget in (200, 400, 1_300):
        for view in checked(budget).replay(chat):
            assert not is_assistant(view.messages[-1])
            assert all(text.strip() for text in providers.texts(view.messages))


def test_a_conversation_may_open_with_a_greeting(chat, checked):
    views = checked(1_000).replay(chat.assistant("Hello! How can I help?").talk(12))
    assert views[0].messages == chat.messages[:2] and "question2" in json.dumps(views[-1].messages[0])


@only("anthropic")
@pytest.mark.parametrize("content", ["", " ", [], [{"type": "text", "text": "\n"}]])
def test_blank_messages_leave_a_valid_prompt_that_ends_with_the_user(chat, checked, content):
    chat.user("Start.").add({"role": "assistant", "content": content}).user("Hello?").assistant("Yes.")
    assert checked().fit(chat.add({"role": "user", "content": content}).messages).messages[-1]["role"] == "user"


@only("anthropic")
def test_system_messages_stay_between_the_user_and_the_assistant(chat, checked):
    chat.user("Start.")
    for n in range(25):
        chat.system(f"Reminder {n}.").work(1)
    session = checked(1_500)
    assert session.replay(chat.system("Last."))[-1].messages[-1] == chat.messages[-1]
    session.fit(chat.user("I interrupted.").assistant("Yes.").system("Misplaced.").system("Twice.").messages)


@only("anthropic")
def test_a_server_tool_stays_with_its_result_and_the_calls_that_it_makes(chat, checked):
    chat.user("Start.")
    for n in range(5):
        run = {"type": "server_tool_use", "id": f"srv{n}", "name": "code_execution", "input": {"code": prose(60, n)}}
        for k in range(2):
            caller = {"type": "code_execution_20250825", "tool_id": f"srv{n}"}
            call = {"type": "tool_use", "id": f"c{n}{k}", "name": "read", "input": {}, "caller": caller}
            chat.add({"role": "assistant", "content": [run, call][k:]})
            chat.add({"role": "user", "content": [{"type": "tool_result", "tool_use_id": f"c{n}{k}", "content": "ok"}]})
        error = {"type": "code_execution_tool_result_error", "error_code": "unavailable"}
        outcome = {"type": "code_execution_tool_result", "tool_use_id": f"srv{n}", "content": error}
        chat.add({"role": "assistant", "content": [outcome, TEXT]}).user(prose(150, n))
    for budget in (700, 900, 1_100):
        for view in checked(budget).replay(chat):
            text = json.dumps(view.messages)
            assert all(f'"id": "srv{n}"' in text for n in range(5) if f'"tool_id": "srv{n}"' in text)
    session = checked(9_000)
    session.fit(chat.messages)
    session.drop([2])
    session.changed()
    assert "srv0" not in json.dumps(session.fit(chat.messages).messages)


@only("anthropic")
def test_a_running_call_may_get_more_results(chat, checked):
    running = {"type": "tool_result", "tool_use_id": "call_1_0", "content": "started", "status": "running"}
    chat.user("Start.").assistant(calls=[("build", {})]).add({"role": "user", "content": [running]})
    chat.assistant("Waiting.").add({"role": "user", "content": [running | {"status": "completed"}]})
    assert checked().session.fit(chat.messages).messages == chat.messages


@only(*FORMATS)
def test_unknown_fields_and_blocks_survive_storage_and_eviction(chat, checked):
    chat.user("Start.").work(30).assistant("Done.", [("read", {})]).results("ok")
    chat.messages[-2:] = [message | {"extra_content": {"google": [None, 1.5]}} for message in chat.messages[-2:]]
    chat.assistant("Yes.").add({"role": "user", "content": [{"type": "hologram", "beam": {"hue": 3}}], "mood": None})
    session = checked(4_000, sdk=False)
    views = session.replay(chat)
    assert any(view.evicted for view in views) and views[-2].messages[-2:] == chat.messages[-4:-2]
    assert views[-1].messages[-1] == chat.messages[-1] and session.history() == chat.messages


@only("responses")
def test_items_that_carry_state_stay_in_place_with_their_partners(chat, checked):
    thought = {"type": "reasoning", "id": "rs_0", "summary": []}
    search = {"type": "tool_search_call", "call_id": "s", "arguments": {"query": "read"}}
    found = {"type": "tool_search_output", "call_id": "s", "tools": [tool("responses")]}
    fixtures = [{"type": "compaction", "encrypted_content": "x" * 4_000}, thought, search, found, {"type": "novelty"}]
    session = checked().session
    views = [session.fit(history) for history in chat.user("Start.").add(*fixtures).work(40).prompts()]
    assert any(view.evicted for view in views) and views[-1].messages[2:6] == fixtures[1:]
    assert views[-1].messages[0] == fixtures[0]


@only("responses")
@pytest.mark.parametrize("reference", [{"type": "item_reference", "id": "fc_1"}, {"id": "fc_1"}])
def test_an_output_may_answer_a_call_that_the_server_holds(chat, checked, reference):
    chat.user("Start.").add(reference, {"type": "function_call_output", "call_id": "c1", "output": "ok"})
    assert checked().session.fit(chat.messages).messages == chat.messages


@only("responses")
@pytest.mark.parametrize(
    "call",
    [
        {"type": "custom_tool_call", "name": "patch", "input": "*** Begin Patch"},
        {"type": "shell_call", "action": {"commands": ["ls"]}},
        {"type": "apply_patch_call", "status": "completed", "operation": {"type": "delete_file", "path": "a"}},
        {"type": "computer_call", "id": "i", "status": "completed", "pending_safety_checks": []},
    ],
)
def test_every_kind_of_unanswered_call_is_mended(chat, checked, call):
    chat.user("Start.").add({"type": "reasoning", "id": "rs_0", "summary": []}, call | {"call_id": "c"}).user("Stop.")
    checked().fit(chat.messages, shows=[])


@only("responses")
def test_tools_offered_in_an_item_are_kept_counted_and_named(chat, checked):
    session = checked(2_500)
    offer = {"type": "additional_tools", "role": "developer", "tools": session.tools()}
    view = session.replay(chat.add(offer).user("Start.").work(30))[-1]
    assert view.messages[0] == offer and "context_read" in text_of(view).partition("Start.")[2]


def test_the_storeless_window_is_valid_too(chat):
    chat.system("Be brief.").user("Start.").work(10, thinking=True).assistant("Done.").user("Next.").work(10)
    for budget in (50, 900, 2_500):
        window = legal_window(chat.messages, chat.format, budget)
        assert not providers.objections(window[1:], chat.format) and window[-1] == chat.messages[-1]
        assert {"Be brief.", "Start.", "Next."} <= set("\n".join(providers.texts(window)).splitlines())
        assert providers.token_floor(window) <= max(budget, 250)
