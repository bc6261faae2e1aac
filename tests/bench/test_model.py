import json

import pytest

from pager.cli import main
from pager_bench.model import says
from support.llama import llama_server
from support.upstream import Raw, upstream

pytest.importorskip("openai")


@pytest.fixture
def chat(tmp_path):
    """About 700 tokens, with a fact in the second exchange."""
    notes = [f"Note {n}: " + f"item {n} is on shelf {n + 1}, " * 7 for n in range(9)]
    notes[1] = "My dog is called Biscuit."
    messages = []
    for note in notes:
        messages += [{"role": "user", "content": note}, {"role": "assistant", "content": "I see."}]
    questions = [{"question": "What is my dog called?", "answer": "Biscuit", "evidence": [2]}]
    (tmp_path / "chat.json").write_text(json.dumps({"messages": messages, "questions": questions}))
    return f"{tmp_path / 'chat.json'}:500"


def bench(server, *arguments):
    return main(["bench", "model", "--base-url", server.base_url, "--model", "m", "--words-only", "--json", *arguments])


def test_a_real_server_recomputes_what_we_predict_unless_it_reuses_shifted_text(chat, capsys):
    outcomes = []
    for flags in ([], ["--cache-reuse", "32"]):
        with llama_server(1_024, flags) as server:
            assert bench(server, chat, "--row", "window", "--answer-tokens", "1") == 0
        outcomes += json.loads(capsys.readouterr().out)["results"]
    plain, reusing = outcomes
    assert plain["recomputed"] == pytest.approx(plain["predicted"], rel=0.15)
    assert reusing["recomputed"] < 0.75 * plain["recomputed"]


def test_answers_are_scored_against_what_each_row_showed(chat, capsys):
    with upstream() as server:
        server.default = lambda request: "It is BISCUIT!" if "Biscuit" in request.text else "No idea."
        assert bench(server, chat, "--questions-only") == 0
        assert len(server.requests) == 2
    results = json.loads(capsys.readouterr().out)["results"]
    assert [(r["row"], r["evidence_shown"], r["right"]) for r in results] == [("ctxpager", 1, 1), ("window", 0, 0)]
    assert results[1]["answers"][0]["reply"] == "No idea."


@pytest.mark.parametrize(
    ("status", "body", "problem"),
    [
        (401, {"error": {"message": "Wrong key: sk-secret"}}, "Wrong key: [key]"),
        (200, {"hello": "world"}, "not a chat completion"),
    ],
)
def test_a_failure_is_one_line_without_the_key(chat, capsys, monkeypatch, status, body, problem):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    with upstream() as server:
        server.script(Raw(status=status, body=body))
        assert bench(server, chat) == 1
        assert server.requests[0].headers["authorization"] == "Bearer sk-secret"
    (line,) = capsys.readouterr().err.splitlines()
    assert problem in line


def test_an_answer_must_be_said_in_whole_words():
    assert says("On 7 May, 2023.", "7 may 2023")
    assert not says("It was 13.", "3")
    assert not says("Anything", "")
