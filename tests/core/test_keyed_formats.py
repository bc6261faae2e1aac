"""What is particular to Gemini's, Bedrock's and Ollama's messages. The other tests here run in their formats too."""

import base64
import json

import pytest

from pager import MessageError, Pager
from pager.formats import detect
from support import keyed
from support.conversations import ALL_FORMATS, Conversation, call, only, png, prose, result, result_text, tool
from support.faults import assert_sound
from support.invariants import check_view, text_of
from support.sessions import stored_text

KEY = "sk-" + "a1" * 20
each_format = only(*keyed.FORMATS)


@only("gemini", "ollama")
@pytest.mark.parametrize("appends", [False, True])
def test_calls_without_ids_are_told_apart_by_their_order(chat, checked, appends):
    calls = [("read", {"path": "a.py"}), ("read", {"path": "b.py"}), ("read", {"path": "a.py"})]
    chat.user("Start.").assistant("", calls).results("apple", "banana", "avocado")
    session = checked()
    assert "id" not in str(chat.messages)
    for message in chat.messages if appends else ():
        session.append(message)
    view = session.build() if appends else session.fit(chat.messages)
    assert view.messages == session.history() == session.export()["messages"] == chat.messages
    assert [session.search(word)[0].label for word in ("apple", "banana")] == ["read a.py", "read b.py"]
    session.drop(tool="read")
    assert keyed.sdk_objections(session.session.build().messages, chat.format, None, None) == []


@only("gemini", "ollama")
def test_a_result_needs_no_id_where_its_call_has_one_or_the_reverse(chat, checked):
    for call_id, result_id in (("k1", ""), ("", "made-up-by-the-client")):
        made, answer = call(chat.format, "read", {"path": call_id}, call_id), result(chat.format, result_id, "Text.")
        if chat.format == "gemini":
            chat.user("Go.").add(chat.message("assistant", [made]), chat.message("user", [answer]))
        else:
            chat.user("Go.").add({"role": "assistant", "content": "", "tool_calls": [made]}, answer)
        chat.assistant("Done.")
    assert checked().fit(chat.user("More.").messages).messages == chat.messages


@only("gemini")
def test_the_same_result_under_a_regenerated_call_answers_that_one(chat, checked):
    session = checked()
    for id in ("first", "second"):
        made, answer = call("gemini", "read", {}, id), result("gemini", "", "Text.")
        history = [chat.message("user", "Go."), chat.message("assistant", [made]), chat.message("user", [answer])]
        assert session.fit(history).messages == history


@only("gemini")
def test_a_missing_response_is_filled_in_at_its_place(chat, checked):
    chat.user("Start.").assistant("", [("list", {}), ("read", {})]).add(
        chat.message("user", [result("gemini", "", "Text.")])
    )
    responses = checked().fit(chat.assistant("So.").user("More.").messages).messages[2]["parts"]
    assert list(map(result_text, responses)) == ["[ctxpager: no result recorded]", "Text."]


@only("gemini")
def test_the_sdks_objects_and_their_dumps_are_taken_and_bytes_come_back(checked):
    from google.genai import types

    picture = types.Part.from_bytes(data=base64.b64decode(png(300, 300)), mime_type="image/png")
    signed = types.Part(
        function_call=types.FunctionCall(name="read", args={"path": "a"}), thought_signature=b"\xff\xfe"
    )
    answer = types.Part.from_function_response(name="read", response={"lines": 3})
    contents = [
        types.Content(role=role, parts=[part])
        for role, part in (("user", picture), ("model", signed), ("user", answer))
    ]
    dumps, session = [content.model_dump() for content in contents], checked().session
    assert list(map(types.Content.model_validate, session.fit(contents).messages)) == contents
    assert session.fit(dumps).messages == dumps and len(session.messages()) == 3
    assert (
        session.handle(types.FunctionCall(name="context_read", args={"page": "p3"}))["functionResponse"]["name"]
        == "context_read"
    )


@only("gemini")
def test_a_structured_response_is_cut_to_text_and_takes_recalled_pages_inside(chat, checked):
    chat.user("Start.").assistant(calls=[("query", {})])
    chat.add(chat.message("user", [{"function_response": {"name": "query", "response": {"rows": [prose(9)] * 900}}}]))
    [part] = checked().fit(chat.messages).messages[-1]["parts"]
    assert list(part["function_response"]["response"]) == ["output"] and "paged out" in str(part)


@only("gemini")
def test_an_old_call_that_an_eviction_moves_into_the_current_turn_is_signed(chat, checked):
    chat.user("Start.").add(chat.message("assistant", [call("gemini", "plan", {}, "")]))
    chat.add(chat.message("user", [result("gemini", "", "The plan.", "plan")])).work(9).assistant("Done.").user(
        "Go on."
    )
    session = checked(keep_results=["plan"], model="gemini-3-pro-preview")
    for view in session.replay(chat.work(30))[2 + 9 :]:
        assert list(keyed.gemini(view.messages, checks_signatures=True)) == []
    assert "The plan." in text_of(view)


@only("bedrock")
def test_bytes_come_back_as_bytes_and_base64_as_base64(chat, checked, pager):
    as_text = {"image": {"format": "png", "source": {"bytes": png(20, 20)}}}
    chat.user("What is this?", png(1280, 800, size=300_000)).assistant("A chart.").add(chat.message("user", [as_text]))
    session = checked(8_000)
    view = session.fit(chat.messages)
    assert view.messages == session.history() == chat.messages and 1_400 < view.tokens < 1_500
    assert session.message(1) == chat.messages[0] and png(1280, 800, size=300_000) in json.dumps(session.export())
    with pytest.raises(MessageError, match="bytes is not a JSON value"):
        session.append(chat.message("user", [{"text": b"Hello."}]))
    assert_sound(pager)


@only("bedrock")
def test_a_callers_cache_points_move_freely_and_never_exceed_four(chat, checked):
    point, session = {"cachePoint": {"type": "default", "ttl": "1h"}}, checked(model="anthropic.claude-opus-4-6-v1")
    options = {"system": [{"text": "Be brief."}, point], "tools": [tool("bedrock"), point], "mark_cache": True}
    for history in chat.user("Start.").work(25).prompts():
        view = session.fit([*history[:-1], history[-1] | {"content": [*history[-1]["content"], point]}], **options)
        assert view.messages[-1]["content"][-1] == point and not list(
            keyed.bedrock(view.messages, view.system, view.tools)
        )
    assert point in view.messages[0]["content"] and len(session.messages()) == len(chat.messages)


@each_format
def test_a_cold_image_comes_back(chat, checked):
    session, image = checked(6_000), png(300, 300)
    session.replay(chat.user("Start.").assistant("Yes.").user("Look.", image).work(60))
    page = next(page.id for page in session.pages() if page.label == "media")
    chat.ask(session, "context_read", page=f"p{page}")
    session.changed()
    shown = str(session.fit(chat.messages).messages)
    assert image in shown or str(base64.b64decode(image)) in shown


@each_format
def test_secrets_are_redacted_and_ids_signatures_and_images_are_spared(chat):
    def conversation(key, password):
        told = chat.branch().user(f"Use {key}", png())
        return told.round("sh", {"password": password}, key).work(30)

    given, clean = conversation(KEY, "correcthorse"), conversation("[redacted: API key]", "[redacted: secret]")
    with Pager(":memory:", embedder=None, redact=[r"call_\d", "iVBOR", "c2Vh", "ctxpager_", "parts|text"]) as pager:
        session = pager.session("s", budget=4_000, format=chat.format)
        views = [session.fit(history, system=KEY) for history in given.prompts()]
        assert session.history() == clean.messages
        for view in views:
            check_view(view, chat.format, 4_000)
        assert KEY not in stored_text(pager) + str(views) and "correcthorse" not in stored_text(pager) + str(views)


@pytest.mark.parametrize("other", ALL_FORMATS)
@each_format
def test_a_session_goes_on_and_is_exported_in_any_other_format(pager, format, other):
    for number, (first, second) in enumerate([(format, other), (other, format)]):
        session = pager.session(f"s{number}", budget=4_000, format=first)
        session.store(
            Conversation(first).user("Start.", png(300, 300)).work(20, thinking=True).messages, system="Be brief."
        )
        session.set_model("house-model", format=second)
        check_view(view := session.build(), second, 4_000)
        assert all(words in text_of(view) for words in ("Be brief.", "Start.", "marker20", "[ctxpager: memory"))
        assert second != "gemini" or not list(keyed.gemini(view.messages, checks_signatures=True))
        copy = pager.session(f"copy{number}", budget=4_000, format=second)
        copy.store(json.loads(json.dumps(session.export()))["messages"])
        assert copy.search("marker3")[0].label == "read src/module_3.py"


@each_format
def test_a_format_is_known_by_its_messages(chat):
    assert detect(chat.user("Start.").work(1).messages) == chat.format


@pytest.mark.parametrize(
    ("format", "usage"),
    [
        (
            "gemini",
            {"usageMetadata": {"promptTokenCount": 900, "cachedContentTokenCount": 700, "thoughtsTokenCount": 5}},
        ),
        ("gemini", {"prompt_token_count": 900, "cached_content_token_count": 700}),
        ("bedrock", {"usage": {"inputTokens": 50, "cacheReadInputTokens": 700, "cacheWriteInputTokens": 150}}),
    ],
)
def test_usage_is_read(checked, usage):
    reported = checked().record_usage(usage)
    assert (reported.prompt_tokens, reported.cached_tokens) == (900, 700)


@only("ollama")
def test_ollamas_count_raises_ours_and_never_lowers_it(chat, checked):
    session = checked().session
    before = session.fit(chat.user(prose(500)).messages).tokens
    for reported in (2 * before, before):
        session.record_usage({"done": True, "prompt_eval_count": reported})
        assert session.fit(chat.messages).tokens == 2 * before


@pytest.mark.parametrize(
    ("model", "format", "budget"),
    [("llama3.2:3b", "openai", 3_072), ("llama3.2", "ollama", 3_072), ("gpt-oss:120b-cloud", "ollama", 96_000)],
)
def test_a_local_models_name_says_nothing_of_its_window(pager, model, format, budget):
    assert pager.session("s", model=model, format=format).budget == budget


@pytest.mark.parametrize(
    ("format", "message", "cause"),
    [
        ("gemini", {"role": "user", "content": "Hello."}, "no 'parts'"),
        ("gemini", {"role": "user", "parts": ["Hello."]}, "'parts' must be a list of objects"),
        ("gemini", {"role": "user", "parts": [call("gemini", "read", {})]}, "functionCall cannot be the user's"),
        (
            "gemini",
            {"parts": [{"functionResponse": {"name": "read", "response": "Text."}}]},
            "'response' .* not an object",
        ),
        ("gemini", {"parts": [{"functionResponse": {"response": {}}}]}, "'name' is missing"),
        ("bedrock", {"role": "user", "content": "Hello."}, "must be a list of blocks"),
        ("bedrock", {"role": "user", "content": [{"type": "text", "text": "Hello."}]}, "is the format 'anthropic'"),
        ("bedrock", {"role": "user", "content": [{"toolResult": {"content": []}}]}, "'toolUseId' is missing"),
        ("ollama", {"role": "user", "content": [{"type": "text", "text": "Hello."}]}, "must be a string"),
        ("ollama", {"role": "assistant", "tool_calls": [call("openai", "read", {})]}, "is the format 'openai'"),
        ("ollama", {"role": "user", "content": "", "images": [{"url": "a"}]}, "'images' must be"),
    ],
)
def test_a_malformed_message_is_named_and_nothing_is_stored(checked, message, cause):
    session = checked().session
    with pytest.raises(MessageError, match=rf"messages\[0\] is not valid: .*{cause}"):
        session.fit([message])
    assert session.history() == []
