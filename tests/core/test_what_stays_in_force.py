"""System messages, effort, the provider's compaction and loaded tools, across evictions."""

import json

import pytest

from pager.paging.window import legal_window
from support import providers
from support.conversations import FORMATS, only, prose, tool
from support.invariants import text_of, unmarked

ENVIRONMENT = f"Working directory: /srv/shop\n{prose(2_000, 'skills')}\nToday's date is 2031-03-04."
COMPACTION = {"type": "compaction", "content": "So far the lexer is done."}


def system_texts(view):
    return ["".join(providers.texts(message)) for message in view.messages if message.get("role") == "system"]


def effort(level, **content):
    return {"role": "system", "output_config": {"effort": level}, **content}


def efforts(messages):
    return [message["output_config"]["effort"] for message in messages if "output_config" in message]


def evicting(session, chat, **options):
    views = session.replay(chat, **options)
    assert sum(bool(view.evicted) for view in views) > 1
    return views


@only(*FORMATS, "bedrock", "ollama")
def test_the_system_message_after_the_task_stays_whole_however_much_room_it_takes(chat, checked):
    chat.user("Start.").system(ENVIRONMENT).work(12).assistant("Done.").user("Next.").work(12)
    for view in evicting(checked(4_500), chat):
        assert system_texts(view) == [ENVIRONMENT] and view.messages[1] == chat.messages[1]


@only("anthropic")
def test_an_opening_too_large_for_the_budget_is_cut_and_not_lost(chat, checked):
    [text] = system_texts(checked(1_500).fit(chat.user("Start.").system(ENVIRONMENT).work(8).messages))
    assert text.startswith("Working directory") and "paged out" in text and text.endswith("2031-03-04.")


@only("anthropic")
def test_the_opening_outlasts_any_number_of_later_system_messages(chat, checked):
    chat.user("Start.").system("Work in /srv/shop.")
    for n in range(420):
        chat.assistant("Yes.").user("More.").system(f"<system-reminder>Step {n}.</system-reminder>")
    assert system_texts(checked().fit(chat.messages))[0] == "Work in /srv/shop."


@pytest.mark.parametrize("words", [0, 3_000])
@only(*FORMATS, "bedrock", "ollama")
def test_a_mode_does_not_outlive_the_message_that_ends_it(chat, checked, words):
    chat.user("Start.").work(1).system("Change nothing.").work(1)
    chat.system(f"You may change files now.\n{prose(words)}").work(30)
    texts = [text.partition("\n")[0] for text in system_texts(checked().fit(chat.messages))]
    assert texts in (["Change nothing.", "You may change files now."], ["You may change files now."])


@only("anthropic")
def test_a_turn_scoped_message_is_sent_as_it_came_and_goes_with_its_turn(chat, checked):
    passing = {"role": "system", "content": "Answer in one line.", "clear_at": "next_user_message"}
    chat.user("Start.").system("Never push.").add(passing)
    session = checked()
    assert unmarked(session.fit(chat.messages, mark_cache=True).messages) == chat.messages
    view = evicting(session, chat.work(1).add(passing).work(40))[-1]
    assert system_texts(view) == ["Never push."] and "in one line" not in text_of(view)


@only("anthropic")
@pytest.mark.parametrize("content", [{}, {"content": []}, {"content": ""}])
def test_a_change_of_effort_may_stand_anywhere_and_the_latest_outlasts_evictions(chat, checked, content):
    chat.add(effort("max", **content)).user("Start.").system("Never push.").add(effort("low", **content))
    chat.assistant("Done.").add(effort("high", **content)).user("Next.").add(effort("medium", **content))
    session = checked()
    view = session.fit(chat.messages, mark_cache=True)
    assert unmarked(view.messages) == unmarked(chat.messages) and providers.cache_markers(view.messages[-2])
    assert efforts(evicting(session, chat.work(40))[-1].messages)[-1] == "medium"
    assert efforts(legal_window(chat.messages, chat.format, 900))[-1] == "medium"


def searched(chat, name, *others):
    chat.assistant(calls=[("ToolSearch", {"query": name}), *(("read", {}) for _ in others)])
    return chat.results([{"type": "tool_reference", "tool_name": name}], *others)


@only("anthropic")
def test_a_kept_change_of_effort_follows_words_of_the_user_so_that_it_takes_effect(chat, checked):
    searched(chat.user("Start."), "deploy").assistant("Found.").user("Next.").add(effort("low")).work(40)
    assert checked().fit(chat.messages).messages[1] == effort("low")


@only("anthropic", "responses")
def test_the_last_compaction_opens_the_view_after_an_eviction(chat, checked):
    def compact(text):
        if chat.format == "responses":
            chat.add(item := {"type": "compaction", "encrypted_content": text}).work(1)
            return item
        chat.work(1).messages[-2]["content"].insert(0, block := COMPACTION | {"content": text})
        return {"role": "assistant", "content": [block]}

    chat.user("Start.").work(2)
    compact("The older summary.")
    opener = compact("The newer summary.")
    chat.assistant("Done.").user("Now the parser.").work(40)
    for messages in (evicting(checked(), chat)[-1].messages, legal_window(chat.messages, chat.format, 900)):
        assert messages[0] == opener and "summary." not in json.dumps(messages[1:])
        assert {"Start.", "Now the parser."} <= set(providers.texts(messages[1]))


@only("anthropic")
@pytest.mark.parametrize("role", ["assistant", "user"])
@pytest.mark.parametrize("asks", [False, True])
def test_a_signed_compaction_stays_the_very_first_block(chat, checked, role, asks):
    signed = COMPACTION | {"signature": "sealed"}
    chat.add({"role": role, "content": [signed]})
    chat = chat.user("Go on.") if asks else chat
    session = checked()
    views = evicting(session, chat.work(40), mark_cache=True)
    assert all(unmarked(view.messages[0]["content"]) == [signed] for view in views[1:])
    assert session.fit(views[-1].messages).evicted == [] and session.history() == chat.messages


@only("anthropic")
def test_what_precedes_a_compaction_takes_no_room_unless_it_failed(chat, checked):
    chat.user("Start.").work(30)
    for content, evicts in ((COMPACTION["content"], False), (None, True)):
        compacted = chat.branch().add({"role": "assistant", "content": [COMPACTION | {"content": content}]})
        view = checked().fit(compacted.user("More.").messages)
        assert bool(view.evicted) == evicts and (evicts or view.tokens < 100)


@only("anthropic")
def test_a_dropped_compaction_is_gone_from_past_views(chat, checked):
    session = checked().session
    chat.user("Start.").add({"role": "assistant", "content": [COMPACTION]}).user("More.").work(30)
    turn = session.fit(chat.messages).turn
    session.drop([2])
    assert "lexer" not in text_of(session.view(turn)) + text_of(session.fit(chat.messages))


def deferred(format, count):
    return [tool(format, f"tool{n}", prose(300, n)) | {"defer_loading": True} for n in range(count)]


@only("anthropic")
def test_a_deferred_tool_counts_once_it_is_loaded_and_then_stays_loaded(chat, checked):
    session, tools = checked(4_000), [tool("anthropic"), *deferred("anthropic", 50)]
    before = session.fit(chat.user("Start.").messages, tools=tools).tokens
    after = session.fit(searched(chat, "tool7").messages, tools=tools).tokens
    assert before < 500 and 300 < after - before < 500
    searched(searched(chat.work(3), "tool7"), "tool8", prose(2_500)).work(30)
    text = json.dumps(evicting(session, chat, tools=tools)[-1].messages)
    assert text.count('"tool_name": "tool7"') == text.count('"tool_name": "tool8"') == 1


@only("responses")
def test_only_the_name_and_description_of_a_deferred_function_count(chat, checked):
    schema = {"type": "object", "properties": {f"field{n}": {"type": "string"} for n in range(200)}}
    function = tool("responses") | {"parameters": schema, "defer_loading": True}
    namespace = {"type": "namespace", "name": "crm", "description": "Customers.", "tools": [function]}
    assert checked().fit(chat.user("Start.").messages, tools=[function, namespace]).tokens < 100


@only("anthropic")
@pytest.mark.parametrize("rounds", [0, 2])
def test_a_removed_tool_stays_removed(chat, checked, rounds):
    removal = {
        "role": "system",
        "content": [{"type": "tool_removal", "tool": {"type": "tool_reference", "name": "rm"}}],
    }
    assert removal in evicting(checked(), chat.user("Start.").work(rounds).add(removal).work(40))[-1].messages


def test_a_system_message_goes_once_a_later_one_sets_all_that_it_set(chat, checked):
    plan, default = (f"<collaboration_mode>{mode}</collaboration_mode>" for mode in ("Change nothing.", "Edit freely."))
    place, date = "Work in /srv/shop. Today's date is 2031-03-04.", "Today's date is 2031-03-05."
    chat.user("Start.").work(1).system(plan).work(1).system(place).work(1).system(default).work(1).system(date)
    text = text_of(checked().fit(chat.work(30).messages))
    assert all(said in text for said in (place, default, date)) and "Change nothing." not in text
