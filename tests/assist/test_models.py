"""The ready-made functions, through the real SDKs: against a scripted provider, and against a real model."""

import anthropic
import openai
import pytest

from pager import Compactor, Hypervisor, PagerError, responder, summarizer
from support.conversations import Conversation
from support.invariants import Checked, text_of
from support.llama import llama_server
from support.sessions import filled
from support.upstream import upstream


@pytest.mark.parametrize("kind", [openai.OpenAI, openai.AsyncOpenAI, anthropic.Anthropic, anthropic.AsyncAnthropic])
def test_a_ready_made_summariser_serves_any_client(pager, kind):
    with upstream() as server:
        server.default = "All modules are sound."
        client = kind(api_key="test", base_url=server.base_url if "OpenAI" in kind.__name__ else server.url)
        session, _ = filled(pager, rounds=12, budget=2_000, summarize=summarizer(client, "small", max_tokens=99))
        session.flush()
        assert session.summary().startswith("All modules are sound.\n\nAll modules are sound.")
        body = server.requests[0].body
        assert (body["model"], body["max_tokens"]) == ("small", 99) and "marker1" in body["messages"][0]["content"]


def test_only_a_client_is_taken():
    with pytest.raises(PagerError, match="OpenAI or Anthropic"):
        responder("gpt-5", "gpt-5")


def test_a_real_model_summarises_and_supervises(pager, caplog):
    chat = Conversation("openai").user("Plan my trip to Portugal.")
    for city in ("Lisbon", "Porto", "Faro", "Braga", "Evora", "Sintra", "Coimbra", "Tomar"):
        chat.assistant(f"I have booked a hotel in {city} for two nights, near the station, with breakfast included.")
        chat.user(f"Thank you. Please also find a good restaurant in {city}, and then go on to the next town.")
    with llama_server(context=2048) as server:
        client = openai.OpenAI(api_key="none", base_url=server.base_url)
        schema = {"type": "json_schema", "json_schema": {"name": "proposal", "schema": Hypervisor.SCHEMA}}
        session = pager.session(
            "s",
            budget=1_200,
            summarize=Compactor(summarizer(client, server.model, max_tokens=40, temperature=0), keep_last=4, chunk=250),
            hypervisor=Hypervisor(
                responder(client, server.model, temperature=0, response_format=schema), every=1, tokens=400
            ),
        )
        Checked(session, sdk=False).fit(chat.messages)
        session.flush()
        summary = session.summary()
        pager.session("s", summarize=False, hypervisor=lambda prompt: "")
    view = session.fit(chat.assistant("Done.").talk(8).user("What now?").messages)
    assert summary.splitlines()[0] in text_of(view) and "failed" not in caplog.text
    assert {"summarize", "propose", "advise"} <= {event.kind for event in session.events()}
