"""Counting tokens, learning from a provider, and budgets that are too small."""

import base64
import json
import random

import anthropic
import openai
import pytest

from pager import BudgetError, Pager, PagerError
from pager.tokens import estimate
from support import providers
from support.conversations import FORMATS, only, png, prose, tool
from support.invariants import text_of
from support.upstream import Raw, upstream


@only(*FORMATS)
def test_a_screenshot_is_priced_as_an_image(chat, checked):
    view = checked(8_000).fit(chat.user("What is this?", png(1280, 800, size=2_000_000)).messages)
    assert 1_300 < view.tokens < 1_400 and view.messages == chat.messages and not view.evicted


@only("anthropic")
def test_a_document_is_priced_by_its_pages(chat):
    data = base64.b64encode(b"%PDF-1.4 /Type /Pages " + b"/Type /Page 0" * 3).decode()
    block = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": data}}
    with Pager(":memory:", embedder=None, pdf_page_tokens=1_000) as pager:
        view = pager.session("s", budget=8_000, format="anthropic").fit([{"role": "user", "content": [block]}])
    assert 3_000 < view.tokens < 3_050


@only("anthropic")
def test_a_new_screenshot_is_kept_when_the_text_beside_it_is_cut(chat, checked):
    image = chat.branch().user("", png(1280, 800)).messages[0]["content"][1]
    chat.user("Start.").work(5).round("look", {}, [{"type": "text", "text": prose(5_000)}, image])
    assert image in checked(4_000).fit(chat.messages).messages[-1]["content"][0]["content"]


@pytest.mark.parametrize("part", ["arguments", "thinking", "tools", "system"])
def test_what_lies_outside_message_text_is_counted(chat, checked, part):
    if part == "thinking" and chat.format == "openai":
        chat.add({"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello."})

    def tokens(words):
        sized = dict.fromkeys(("arguments", "thinking", "tools", "system"), "x") | {part: prose(words)}
        history = chat.branch().user("Start.").round("write", {"text": sized["arguments"]}, "ok", sized["thinking"])
        if chat.messages:
            history.messages[1] = history.messages[1] | {"reasoning_content": sized["thinking"]}
        tools = [tool(chat.format, description=sized["tools"])]
        return checked(9_000, sdk=False).fit(history.messages, system=sized["system"], tools=tools).tokens

    assert tokens(1_010) - tokens(10) > 1_000


@only("anthropic", "responses")
def test_sealed_reasoning_is_estimated_and_not_counted_as_text(chat, checked):
    seal = base64.b64encode(random.Random(0).randbytes(9_000)).decode()
    history = json.loads(json.dumps(chat.user("Start.").work(1, 5, thinking=True).messages).replace("sealed1", seal))
    assert 1_000 < checked(9_000).fit(history).tokens < providers.token_floor(seal) / 2


@only("openai")
@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 50_000, "prompt_tokens_details": {"cached_tokens": 48_000}},
        {"input_tokens": 50_000, "input_tokens_details": {"cached_tokens": 48_000}},
        {"input_tokens": 2_000, "cache_read_input_tokens": 48_000, "cache_creation_input_tokens": None},
        {"usage": {"input_tokens": 500, "cache_read_input_tokens": 48_000, "cache_creation_input_tokens": 1_500}},
        anthropic.types.Usage(input_tokens=2_000, cache_read_input_tokens=48_000, output_tokens=9),
    ],
)
def test_each_providers_usage_is_read_as_the_same_prompt(checked, usage):
    reported = checked().record_usage(usage)
    assert (reported.prompt_tokens, reported.cached_tokens) == (50_000, 48_000)


@only(*FORMATS, "gemini", "bedrock")
def test_usage_calibrates_counts_so_that_the_providers_own_count_fits(chat, pager):
    session = pager.session("s", budget=4_000, format=chat.format)
    for history in chat.user("Start.").work(30).prompts():
        view = session.fit(history)
        theirs = int(1.6 * providers.token_floor(view.messages)) + 20 * len(view.messages)
        assert theirs <= 4_000 * 1.05 and (len(history) < 9 or abs(view.tokens - theirs) < theirs / 10)
        session.record_usage({"input_tokens": theirs})


def test_a_prompt_with_media_calibrates_nothing(chat, checked):
    session = checked()
    before = session.fit(chat.user("Look.", png()).messages).tokens
    session.record_usage({"input_tokens": 2 * before})
    assert session.fit(chat.messages).tokens == before


def test_claudes_factor_follows_the_model_and_not_the_format(chat, checked):
    chat.talk(2)
    plain, claude = (checked(model=model).fit(chat.messages).tokens for model in (None, "claude-opus-5-5"))
    assert plain < 1.2 * providers.token_floor(chat.messages) and claude == pytest.approx(1.5 * plain, abs=1)


@pytest.mark.parametrize(
    ("model", "budget"),
    [("gpt-4o-mini", 96_000), ("gpt-4", 6_144), ("openai/gpt-5.2", 240_000), ("us.anthropic.claude-opus-4-5", 168_000)],
)
def test_a_known_model_needs_no_budget(pager, model, budget):
    assert pager.session("s", model=model).budget == budget


def test_an_unknown_model_needs_one(pager):
    with pytest.raises(PagerError, match=r"budget=.*'house-model' is not known"):
        pager.session("s", model="house-model").fit([{"role": "user", "content": "Hello."}])


OVERFLOWS = [
    {"type": "invalid_request_error", "message": "prompt is too long: 9,000 tokens > 6,000 maximum"},
    {"message": "input length and `max_tokens` exceed context limit: 9000 + 2000 > 8000"},
    {"code": "context_length_exceeded", "message": "Your input exceeds the context window of this model."},
    {"message": "This model's Maximum context length is 6000 tokens. However, your messages resulted in 9000 tokens."},
    {"type": "exceed_context_size_error", "n_prompt_tokens": 9_000, "n_ctx": 6_000},
    {"message": "request (9000 tokens) exceeds the available context size (6000 tokens), try increasing it"},
    {"message": "The input token count (9000) exceeds the maximum number of tokens allowed (6000)."},
    {"message": "Prompt contains 9000 tokens, too large for model with 6000 maximum context length"},
    {"type": "request_too_large", "message": "Request exceeds the maximum size"},
    {"message": "The input (9000 tokens) is longer than the model's context length (6000 tokens)."},
    {"message": "Your request exceeded model token limit: 6000 (requested: 9000)"},
    {"message": "invalid params, context window exceeds limit"},
    {"message": "Range of input length should be [1, 6000]"},
    {"message": "Prompt too long"},
    {"message": "Prompt exceeds max length"},
    {"message": "Input length (9000) exceeds model's maximum context length (6000)."},
    {"message": "Input length 9000 exceeds the maximum allowed input length of 6000 tokens."},
    {"message": "Prompt has 9,000 tokens, but the configured context size is 6,000 tokens"},
    {"message": "prompt too long; exceeded max context length by 3000 tokens"},
    {"message": "the input length exceeds the context length"},
]


@only("openai")
@pytest.mark.parametrize("error", OVERFLOWS)
def test_an_overflow_lowers_the_budget_to_suit(chat, checked, error):
    session = checked(8_000)
    sent = session.fit(chat.user("Start.").work(36).messages).tokens
    with upstream() as server, openai.OpenAI(base_url=server.base_url, api_key="none") as client:
        server.script(Raw(400, {"error": error}))
        with pytest.raises(openai.BadRequestError) as refusal:
            client.chat.completions.create(model="m", messages=chat.messages[:1])
    assert session.shrink(refusal.value)
    assert sent / 2 < session.budget < sent * (2 / 3 if "6" in json.dumps(error) else 0.8)
    assert session.fit(chat.messages).evicted


@only("anthropic")
def test_other_errors_lower_nothing(checked):
    session, words = checked(), [{"type": "text", "text": "Your prompt is too long."}]
    for error in (
        TimeoutError(),
        None,
        "Rate limit: 9000 tokens per min",
        {"stop_reason": "end_turn", "content": words},
    ):
        assert not session.shrink(error)
    assert session.budget == 3_000 and session.shrink({"stop_reason": "model_context_window_exceeded"})


def test_system_text_that_leaves_no_room_is_an_error_that_gives_the_sizes(chat, checked):
    session = checked(1_000)
    session.fit(chat.user("Start.").messages)
    with pytest.raises(BudgetError, match=r"take 2,\d{3} tokens of a budget of 1,000"):
        session.fit(chat.work(1).messages, system=prose(2_000))
    assert session.history() == chat.messages[:1] and session.fit(chat.messages).messages == chat.messages


@pytest.mark.parametrize("budget", [1, 10, 40, 80, 130, 200, 300])
def test_a_tiny_budget_gives_a_valid_view_or_an_error(chat, checked, budget):
    session = checked(budget)
    for history in chat.user(prose(300)).work(2).assistant("Done.").user(prose(400, 1)).work(2).prompts():
        try:
            session.fit(history)
        except BudgetError:
            assert budget < 200


@pytest.mark.parametrize("bulk", ["blocks", "images", "field", "unknown block"])
@only(*FORMATS)
def test_a_request_of_any_shape_can_be_cut_to_fit(chat, checked, bulk):
    request = chat.user("Sort these.", png()).messages[0]
    text, image = request["content"]
    request |= {
        "blocks": {"content": [text, *(text | {"text": f"item {n}"} for n in range(600))]},
        "images": {"content": [text, *[image] * 300]},
        "field": {"context": prose(5_000)},
        "unknown block": {"content": [text, {"type": "table", "data": prose(5_000)}]},
    }[bulk]
    assert "Sort these." in text_of(checked(2_000).fit(chat.messages, shows=[]))


@pytest.mark.parametrize(
    "text",
    [prose(300), json.dumps(tool("openai")), png(size=3_000), "図書館で会議" * 50, "Встреча завтра " * 50, "🦜🪸" * 90],
    ids=["prose", "json", "base64", "japanese", "russian", "emoji"],
)
def test_the_estimate_errs_high(text):
    assert estimate(text) >= providers.token_floor(text)
