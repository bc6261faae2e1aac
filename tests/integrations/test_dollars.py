"""`ctxpager stats` against the bills of a provider with a prompt cache, for a conversation paged and unpaged."""

import json
import time
from contextlib import closing

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from pager import Pager
from pager.cli import main
from support.clients import FORMATS, Agent, client_for, filler, proxy_for
from support.conversations import Conversation
from support.upstream import Call, Reply
from support.usage import Meter

MODELS = {"anthropic": "claude-opus-5-5", "openai": "gpt-5", "responses": "gpt-5"}
PER_MILLION = {"claude-opus-5-5": (4, 0.2, 5), "gpt-5": (1.25, 0.125, 1.25)}  # plain, read, written


@pytest.fixture
def pager(tmp_path):
    with Pager(tmp_path, embedder=None) as pager:
        yield pager


@pytest.fixture
def stats(tmp_path, capsys):
    def stats(*arguments, status=0):
        assert main(["stats", *arguments, "--store", str(tmp_path)]) == status
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out) if "--json" in arguments else output.out

    return stats


def play(server, client, format, turns, *, recalls=False, stream=False):
    """The provider's bill, in dollars."""
    server.meter, start = Meter(), len(server.requests)
    with closing(Agent(client, format, model=MODELS[format], stream=stream)) as agent:
        if format == "anthropic":
            agent.fields["cache_control"] = {"type": "ephemeral"}
        turn = None
        for n in range(turns):
            if recalls and n == turns - 3:
                server.script(Reply(calls=[Call("context_search", {"query": "maple"})]))
            server.script(Reply(calls=[Call("read", {"path": f"{n}.txt"})], number=n))
            turn = agent.answer(turn, filler(n, 900)) if turn else agent.say(filler("task", 1_200))
    plain, read, written = PER_MILLION[MODELS[format]]
    usages = [request.usage for request in server.requests[start:]]
    return sum(plain * (u.prompt - u.read - u.written) + read * u.read + written * u.written for u in usages) / 1e6


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("turns", "saves"), [(50, True), (10, False)])
def test_the_figures_are_those_of_the_two_bills(server, pager, stats, format, turns, saves):
    direct = play(server, client_for(format, server.url), format, turns)
    wrapped = pager.wrap(client_for(format, server.url), budget=9_000)
    paged = play(server, wrapped, format, turns, recalls=True, stream=saves)
    found = stats("--json")
    assert (found["requests"], found["hidden_rounds"], found["recall_calls"]) == (turns + 1, 1, 1)
    assert found["evictions"] == sum(e.kind == "evict" for e in pager.session(*pager.sessions()).events()) > 0
    assert found["input_dollars"] == pytest.approx(paged)
    assert found["dollars_without_paging"] == pytest.approx(direct, rel=0.04)
    assert found["saved_dollars"] == pytest.approx(found["dollars_without_paging"] - paged, abs=1e-8)
    assert (found["saved_dollars"] > 0) == (direct > paged)
    if not saves:
        assert found["saved_dollars"] < 0 and " more." in stats()
    assert list(found["by_model"]) == [MODELS[format]]
    assert sum(day["requests"] for day in found["by_day"].values()) == turns + 1


def test_the_providers_own_caching_is_no_saving(server, pager, stats):
    play(server, pager.wrap(client_for("anthropic", server.url), budget="auto", tools=False), "anthropic", 10)
    found = stats("--json")
    assert found["cache_hits"] > 0.7 and found["saved_dollars"] == 0


def test_usage_that_is_recorded_only_now_and_then_claims_no_more(pager, stats):
    session = pager.session("s", budget=4_000, model="gpt-5")
    views = [session.fit(history) for history in Conversation("openai").user("Go.").work(60).prompts()]
    assert not views[-1].evicted
    session.record_usage(
        {"prompt_tokens": views[-1].tokens, "prompt_tokens_details": {"cached_tokens": views[-2].tokens}}
    )
    found = stats("s", "--json")
    left_out = found["tokens_without_paging"] - found["input_tokens"]
    assert left_out > 5_000 and found["saved_dollars"] == pytest.approx(left_out * 0.125 / 1e6)


def test_no_saving_is_claimed_on_a_prompt_that_no_client_could_send(pager, stats):
    session = pager.session("s", budget=3_000, model="gpt-4")
    for history in Conversation("openai").user("Go.").work(120).prompts():
        session.record_usage({"prompt_tokens": session.fit(history).tokens})
    found = stats("--json")
    assert session.usage().history_tokens > 2 * 8_192
    assert found["input_tokens"] < found["tokens_without_paging"] < found["requests"] * 8_192 * 0.75


def test_each_lifetime_of_a_write_has_its_price(pager, stats):
    session = pager.session("s", budget=9_000, model="claude-opus-5-5", format="anthropic")
    session.fit([{"role": "user", "content": "Hello."}])
    by_lifetime = {"ephemeral_5m_input_tokens": 100_000, "ephemeral_1h_input_tokens": 200_000}
    usage = {"input_tokens": 1_000, "cache_read_input_tokens": 10_000, "cache_creation_input_tokens": 300_000}
    session.record_usage(usage | {"cache_creation": by_lifetime})
    assert stats("--json")["input_dollars"] == pytest.approx(0.004 + 0.002 + 0.5 + 1.6)


def test_sessions_days_and_models_are_kept_apart(pager, stats, monkeypatch):
    noon = 1_930_392_000  # 2031-03-04
    for id, model, days in (("a", "gpt-5", 0), ("a", "house-model", 1), ("b", "gpt-5", 2)):
        monkeypatch.setattr(time, "time", lambda days=days: noon + days * 86_400)
        pager.session(id, budget=9_000, model=model).record_usage({"prompt_tokens": 8_000})
    found = stats("--json")
    assert (found["requests"], found["unpriced_requests"], found["input_dollars"]) == (3, 1, 0.02)
    assert list(found["by_day"]) == ["2031-03-04", "2031-03-05", "2031-03-06"]
    assert found["by_model"]["house-model"]["input_dollars"] is None and "unknown price" in found["notes"][0]
    narrowed = (["a"], ["--since", "2031-03-05"], ["--since", "12h"], ["a", "--since", "1h"])
    assert [stats(*arguments, "--json")["requests"] for arguments in narrowed] == [2, 2, 1, 0]
    assert "2031-03-06         1  $0.0100" in stats()
    assert "no session 'c'" in stats("c", status=1) and "neither an age" in stats("--since", "soon", status=2)
    pager.delete("a")
    assert stats("--json")["requests"] == 1


def test_a_proxy_answers_for_its_health_and_its_counts(server, pager):
    with proxy_for(pager, server.url, 9_000, token="sesame") as proxy:
        paid = play(server, client_for("openai", f"{proxy.url}/t/sesame"), "openai", 12)
        sent = len(server.requests)

        def get(route, method="GET", **headers):
            return httpx2.request(method, f"{proxy.url}/_ctxpager/{route}", headers=headers, trust_env=False)

        token = {"x-ctxpager-token": "sesame"}
        assert get("health", **token).json() == {"status": "ok"}
        text = get("metrics", **token).text
        refused = [get("health"), get("metrics"), get("metrics", origin="http://a.test", **token)]
        refused += [get("other", **token), get("metrics", "POST", **token)]
    assert [response.status_code for response in refused] == [401, 401, 403, 404, 405]
    assert len(server.requests) == sent
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {sample.name: sample.value for sample in samples}
    assert (values["ctxpager_requests_total"], values["ctxpager_input_dollars_total"]) == (12, pytest.approx(paid))
    assert values["ctxpager_evictions_total"] > 0 and not any(sample.labels for sample in samples)
