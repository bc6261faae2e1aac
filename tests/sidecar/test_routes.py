from concurrent.futures import ThreadPoolExecutor

import pytest

from pager import Pager
from support.conversations import FORMATS, Conversation
from support.providers import objections


def chat(sidecar, session, count):
    roles = ("user", "assistant")
    bodies = ({"role": roles[n % 2], "content": f"note{n} " + "and so on " * 30} for n in range(count))
    return [sidecar.ask(session, "append", body)["message_id"] for body in bodies]


def shown(sidecar, session, **body):
    return str(sidecar.ask(session, "build_outbound", body)["messages"])


def test_health_names_the_store(sidecar):
    status, health = sidecar.curl("/v1/healthz")
    assert (status, health["ok"], health["db_path"]) == (200, True, str(sidecar.store))
    assert health["version"][0].isdigit()


def test_appended_messages_come_back_as_chat_completions(sidecar):
    call = {"id": "c1", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "List the files \ud83d"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "a.py", "tool_call_id": "c1"},
    ]
    ids = [sidecar.ask("a%2Fb", "append", m | {"metadata": {"by": "unseen"}})["message_id"] for m in messages]
    assert ids == [1, 2, 3, 4]
    expected = {"messages": messages, "placeholder_count": 0, "nudge_emitted": False}
    assert sidecar.ask("a%2Fb", "build_outbound", {}) == sidecar.ask("a%2Fb", "build_outbound", b"") == expected
    assert "a/b" in sidecar.curl("/v1/sessions")[1]["sessions"]


def test_loose_calls_and_results_without_calls_still_give_a_valid_prompt(sidecar):
    for body in (
        {"role": "user", "content": "Go."},
        {"role": "tool", "tool_name": "bash", "content": "an orphan's output"},
        {"role": "assistant", "tool_calls": [{"id": "c", "name": "ls", "args": {"path": "src"}}]},
        {"role": "tool", "tool_call_id": "c"},
    ):
        sidecar.ask("loose", "append", body)
    messages = sidecar.ask("loose", "build_outbound", {})["messages"]
    assert not objections(messages, "openai")
    assert "an orphan's output" in str(messages)
    assert messages[-2]["tool_calls"][0]["function"] == {"name": "ls", "arguments": '{"path": "src"}'}
    assert sidecar.ask("loose", "drop", {"tool_name": "bash"}) == {"message_ids": [2]}


def test_a_placeholder_stands_in_until_it_is_deactivated(sidecar):
    chat(sidecar, "p", 9)
    before = sidecar.ask("p", "usage")["active_tokens"]
    made = sidecar.ask("p", "compress", {"summary": "We agreed.", "start_message_id": "2", "end_message_id": "5"})
    assert (made["items_messages"], made["items_tools"]) == (4, 0)
    assert made["tokens_removed"] > 50 * made["tokens_summary"] > 0 and made["tool_result_text"]
    assert sidecar.ask("p", "usage")["active_tokens"] < before
    outbound = sidecar.ask("p", "build_outbound", {})
    assert outbound["placeholder_count"] == 1
    assert "We agreed." in str(outbound) and "note2 and so on" not in str(outbound)
    assert sidecar.ask("p:task:1", "parent_summary") == {"summary": "We agreed."}
    for orphan in ("p", "p:task:1:task:2", "absent:task:1", ":task:1"):
        assert sidecar.ask(orphan, "parent_summary") == {"summary": None}

    sidecar.ask("p", "compress", {"summary": "Two more.", "mode": "message", "message_ids": ["6", "8"]})
    assert sidecar.ask("p", f"placeholders/{made['placeholder_id']}/deactivate", b"") == {"ok": True}
    assert sidecar.ask("p", "placeholders/99/deactivate", b"") == {"ok": False}
    first, second = sidecar.ask("p", "placeholders")
    assert first.pop("created_at") <= first.pop("deactivated_at")
    assert first == {
        "id": made["placeholder_id"],
        "kind": "range",
        "span_start": 2,
        "span_end": 5,
        "msg_ids": [2, 3, 4, 5],
        "summary_preview": "We agreed.",
        "active": False,
        "nested_in_id": None,
    }
    assert (second["kind"], second["msg_ids"], second["active"]) == ("message", [6, 8], True)
    assert "note2 and so on" in shown(sidecar, "p")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"summary": " ", "start_message_id": "1", "end_message_id": "2"}, "blank"),
        ({"summary": "s", "start_message_id": "2", "end_message_id": "1"}, "before"),
        ({"summary": "s", "start_message_id": "1", "end_message_id": "9999"}, "no message 9999"),
        ({"summary": "s", "start_message_id": "m1", "end_message_id": "2"}, "digits"),
        ({"summary": "s"}, "start_message_id"),
        ({"summary": "s", "mode": "message"}, "message_ids"),
    ],
)
def test_a_bad_compress_is_a_400_with_words_for_the_model(sidecar, body, cause):
    chat(sidecar, "bad", 2)
    status, answer = sidecar.curl("/v1/sessions/bad/compress", body)
    assert status == 400 and cause in answer["detail"]["error"] and cause in answer["detail"]["tool_result_text"]
    assert sidecar.ask("bad", "placeholders") == []


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("append", {"content": "no role"}),
        ("append", {"role": "user", "content": [{"text": "no type"}]}),
        ("append", {"role": "assistant", "tool_calls": [{"id": "no name"}]}),
        ("append", b"{"),
        ("append", b'{"role": "\xff"}'),
        pytest.param("append", b"[" * 100_000, id="too deep to parse"),
        pytest.param("append", b'{"role":"user","metadata":{"a":' + b"[" * 500 + b"]" * 500 + b"}}", id="too deep"),
        ("build_outbound", {"recent_n": 0}),
        ("build_outbound", b'{"fill_ratio": NaN}'),
        ("compress", {"summary": "s", "mode": "\ud83d"}),
        ("set_model", {}),
    ],
)
def test_an_invalid_body_is_a_422_and_stores_nothing(sidecar, route, body):
    status, answer = sidecar.curl(f"/v1/sessions/invalid/{route}", body)
    assert status == 422 and answer["detail"]["error"]
    assert sidecar.ask("invalid", "usage")["total_seen"] == 0


def test_a_body_past_the_limit_is_refused_unread(sidecar):
    assert sidecar.curl("/v1/sessions/large/append", b"{}", "-H", f"Content-Length: {2**31}")[0] == 413


def test_without_a_budget_only_recent_n_applies(sidecar):
    chat(sidecar, "recent", 11)
    assert shown(sidecar, "recent").count("and so on " * 30) == 11
    messages = sidecar.ask("recent", "build_outbound", {"recent_n": 4})["messages"]
    assert len(messages) <= 5 and "note10" in messages[-1]["content"] and "note3 and so on" not in str(messages)


def test_the_model_gives_the_window_and_the_budget(sidecar):
    empty = {"active_tokens": 0, "total_seen": 0, "window_size": None, "window_pct": None, "calibrated": False}
    assert sidecar.ask("m", "usage") == empty | {"missing_estimates": 0, "budget": None}
    assert sidecar.ask("m", "build_outbound", {})["messages"] == []
    assert sidecar.ask("m", "set_model", {"model": "gpt-4"}) == {"ok": True}
    for role in ("user", "assistant") * 5:
        sidecar.ask("m", "append", {"role": role, "content": "word " * 1_000})
    assert shown(sidecar, "m").count("word") < 7_000
    usage = sidecar.ask("m", "usage")
    assert usage["total_seen"] > usage["window_size"] == 8_192 > usage["budget"] >= usage["active_tokens"]
    assert usage["window_pct"] == usage["active_tokens"] / 8_192


def test_the_fill_ratio_decides_on_a_nudge(sidecar):
    chat(sidecar, "n", 3)
    assert not sidecar.ask("n", "build_outbound", {"fill_ratio": 0.2})["nudge_emitted"]
    outbound = sidecar.ask("n", "build_outbound", {"fill_ratio": 0.9})
    assert outbound["nudge_emitted"] and "compress" in str(outbound["messages"][-1])


@pytest.mark.parametrize("format", FORMATS)
def test_fit_search_read_recall_and_drop(sidecar, format):
    talk = Conversation(format).user("Audit.").round("read", {"path": "v"}, "The code is zebra-7731.").work(30)
    view = sidecar.ask(
        format, "fit", {"messages": talk.messages, "budget": 2_500, "format": format, "recall_tools": True}
    )
    assert view["tokens"] <= 2_500 and view["evicted"] and len(view["tools"]) == 2
    assert not objections(view["messages"], format)
    [hit] = sidecar.ask(format, "search", {"query": "zebra", "limit": 1})["hits"]
    assert sidecar.ask(format, "read", {"page": hit["page"]}) == {"text": "The code is zebra-7731."}
    answer = sidecar.ask(format, "recall", {"name": "context_read", "arguments": {"page": f"p{hit['page']}"}})
    assert "zebra-7731" in answer["text"] and not answer["failed"]
    assert 3 in sidecar.ask(format, "drop", {"message_ids": ["3"]})["message_ids"]
    assert sidecar.ask(format, "search", {"query": "zebra", "exact": True}) == {"hits": []}
    assert sidecar.curl(f"/v1/sessions/{format}/drop", {})[0] == 400
    assert sidecar.curl("/v1/sessions/absent/search", {"query": "zebra"})[0] == 404


def test_clients_at_once_lose_nothing_and_the_library_sees_it(sidecar):
    def append(n):
        return sidecar.ask("crowd", "append", {"role": "user", "content": str(n)})["message_id"]

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(append, range(32))) == list(range(1, 33))
    with Pager(sidecar.store, embedder=None) as pager:
        assert {message["content"] for message in pager.session("crowd").history()} == set(map(str, range(32)))
