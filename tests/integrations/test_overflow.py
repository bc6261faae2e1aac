"""A limit on the reply that is too large does no lasting harm to the budget."""

import pytest

from support.clients import API_ERRORS, Agent, client_for, filler
from support.upstream import Raw

BUDGET, WINDOW = 20_000, 32_768

# As Anthropic, OpenAI, vLLM, OpenRouter and SGLang word it.
WORDINGS = [
    "input length and `max_tokens` exceed context limit: {prompt} + {reply} > {window}",
    "This model's maximum context length is {window} tokens. However, you requested {total} tokens"
    " ({prompt} in the messages, {reply} in the completion). Please reduce the length of the messages or completion.",
    "This model's maximum context length is {window} tokens, however you requested {total} tokens"
    " ({prompt} in your prompt; {reply} for the completion).",
    "'max_tokens' or 'max_completion_tokens' is too large: {reply}. This model's maximum context length is {window}"
    " tokens and your request has {prompt} input tokens ({reply} > {window} - {prompt}).",
    "You passed {prompt} input tokens and requested {reply} output tokens. However, the model's context length is only"
    " {window} tokens.",
    "This endpoint's maximum context length is {window} tokens. However, you requested about {total} tokens"
    " ({prompt} of text input, {reply} in the output).",
    "Requested token count exceeds the model's maximum context length of {window} tokens. You requested a total of"
    " {total} tokens: {prompt} tokens from the input messages and {reply} tokens for the completion.",
]


def refusal(wording, prompt, reply):
    return wording.format(prompt=prompt, reply=reply, total=prompt + reply, window=WINDOW)


@pytest.fixture
def session(pager):
    session = pager.session("s", budget=BUDGET)
    session.fit([{"role": "user", "content": filler(0, 2_000)}])
    return session


@pytest.mark.parametrize("wording", WORDINGS)
def test_the_budget_falls_only_if_the_prompt_is_to_blame(session, wording):
    for reply in (40_000, WINDOW, 31_000):
        assert not session.shrink(refusal(wording, 2_500, reply))
    assert session.budget == BUDGET
    assert session.shrink(refusal(wording, 30_000, 4_000))
    assert session.budget < BUDGET


def test_a_prompt_far_below_the_window_is_not_to_blame(session):
    assert not session.shrink(f"This model's maximum context length is {WINDOW} tokens. You requested 42500 tokens.")
    usage = {"input_tokens": 2_500, "output_tokens": WINDOW - 2_500}
    assert not session.shrink({"stop_reason": "model_context_window_exceeded", "usage": usage})
    assert session.budget == BUDGET


def test_a_prompt_that_alone_exceeds_the_window_is_to_blame_whatever_the_reply(session):
    assert session.shrink(refusal(WORDINGS[0], 40_000, 40_000))


@pytest.mark.parametrize(
    ("format", "field"),
    [
        ("anthropic", "max_tokens"),
        ("openai", "max_tokens"),
        ("openai", "max_completion_tokens"),
        ("responses", "max_output_tokens"),
    ],
)
@pytest.mark.parametrize("wording", [WORDINGS[1], "Please reduce the length of the messages or completion."])
def test_the_budget_is_whole_again_once_the_client_asks_for_less(server, pager, format, field, wording):
    agent = Agent(pager.wrap(client_for(format, server.url), "s", budget=BUDGET), format)
    agent.fields.pop("max_tokens", None)
    agent.fields[field] = 500
    for turn in range(6):
        agent.say(filler(turn, 400))

    agent.fields[field] = 20_000
    server.default = Raw(400, {"error": {"message": refusal(wording, 14_000, 20_000)}})
    for _ in range(3):
        with pytest.raises(API_ERRORS, match="reduce the length"):
            agent.say("Write a lot.")
    assert pager.session("s").budget < BUDGET

    agent.fields[field], server.default = 500, "Fine."
    agent.say("Write less.")
    assert pager.session("s").budget == BUDGET
    assert len(server.requests[-1].messages) == len(agent.history) - 1
