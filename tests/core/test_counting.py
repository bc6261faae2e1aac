"""Windows, media and the provider's own counts."""

import pytest

from pager.tokens import Counter, PassageCounter
from support.conversations import Conversation, png, prose

HOSTED = {"anthropic": {"type": "code_execution_20260120", "name": "code"}, "responses": {"type": "web_search"}}


@pytest.mark.parametrize(
    ("model", "window"),
    [
        ("claude-sonnet-4-5-20250929", 200_000),
        ("claude-sonnet-4-5[1m]", 1_000_000),
        ("anthropic/claude-opus-4.6", 1_000_000),
        ("claude-of-next-year", 200_000),
        ("gpt-5", 272_000),
        ("gpt-5.4", 922_000),
        ("gpt-5-chat-latest", 128_000),
        ("gpt-4-32k", 32_000),
        ("our-gpt-4o-deployment", 128_000),
        ("deepseek-v4-pro", 1_000_000),
        ("deepseek-flash", 1_000_000),
        ("gemini-2.5-pro", 1_000_000),
        ("gemini-2.5-flash-preview-tts", 8_192),
        ("gemini-3.8-live", 131_072),
        ("gemini-live-2.5-flash", 32_768),
        ("unheard-of", None),
    ],
)
def test_a_models_window(pager, model, window):
    assert pager.session("s", model=model).usage().window == window


def size(pager, format, block, model=None):
    message = {"role": "user", "content": [block]}
    return pager.session(f"s{len(pager.sessions())}", budget=50_000, format=format, model=model).fit([message]).tokens


@pytest.mark.parametrize(("detail", "tokens"), [("low", 308), ("high", 3_000), ("original", 14_100)])
def test_an_image_counts_by_its_detail(pager, detail, tokens):
    url = f"data:image/png;base64,{png(4_000, 3_000)}"
    chat = size(pager, "openai", {"type": "image_url", "image_url": {"url": url, "detail": detail}})
    responses = size(pager, "responses", {"type": "input_image", "image_url": url, "detail": detail})
    assert chat == responses == pytest.approx(tokens, abs=10)


@pytest.mark.parametrize("model", [None, "claude-opus-5-5"])
def test_claudes_factor_is_for_text_alone(pager, model):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png(4_000, 3_000)}}
    assert size(pager, "anthropic", image, model) == pytest.approx(4_784, abs=20)


def test_sound_counts_by_its_length(pager):
    sound = {"type": "input_audio", "audio_url": "data:audio/wav;base64," + "A" * 1_000_000}
    assert size(pager, "responses", sound) == pytest.approx(2_050, abs=10)


def test_a_document_of_unknown_size_takes_the_room_that_the_provider_reports(pager):
    session = pager.session("s", budget=20_000, format="responses")
    chat = Conversation("responses").add({"role": "user", "content": [{"type": "input_file", "file_id": "f"}]})
    for _ in range(30):
        view = session.fit(chat.work(1, words=500).messages)
        real = view.tokens + 7_000 * ('"file_id"' in str(view.messages).replace("'", '"'))
        assert real <= 20_000
        session.record_usage({"input_tokens": real})
    assert not all(page.hot for page in session.pages())


def reading(tokens, kind="message"):
    return {"type": kind, "input_tokens": tokens, "cache_read_input_tokens": 0}


def growth(pager, format, usage, tools=None):
    """How a report of usage changes the count of the same prompt."""
    session, messages = pager.session("s", budget=20_000, format=format), Conversation(format).user(prose(900)).messages
    before = session.fit(messages, tools=tools).tokens
    session.record_usage(usage(before))
    return round(session.fit(messages, tools=tools).tokens / before, 1)


def test_the_first_of_several_readings_calibrates(pager):
    def usage(n):
        return {"input_tokens": 4 * n, "iterations": [reading(int(1.2 * n)), reading(n), reading(n)]}

    assert growth(pager, "anthropic", usage, [HOSTED["anthropic"]]) == 1.2


@pytest.mark.parametrize(
    ("format", "more", "hosted"),
    [
        ("anthropic", {}, True),
        ("responses", {}, True),
        ("anthropic", {"content": [{"type": "mcp_tool_use"}]}, False),
        ("responses", {"output": [{"type": "file_search_call"}]}, False),
    ],
)
def test_a_sum_over_readings_does_not_calibrate(pager, format, more, hosted):
    assert growth(pager, format, lambda n: {"usage": {"input_tokens": 3 * n}, **more}, [HOSTED[format]] * hosted) == 1


def test_the_reading_of_a_compaction_does_not_calibrate(pager):
    assert (
        growth(pager, "anthropic", lambda n: {"input_tokens": 2 * n, "iterations": [reading(2 * n, "compaction")]}) == 1
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_block_counted_by_passages_is_never_smaller_than_counted_whole(seed):
    text = "".join(f"[p{n} user] {prose(10 + 37 * n % 90, seed + n)}\n" + "\n" * (n % 3) for n in range(300))
    whole = Counter().text(text)
    assert whole <= PassageCounter(Counter()).text(text) <= 1.01 * whole
