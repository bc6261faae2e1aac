"""Only prose is embedded, each text once, and a search does not wait for a backlog."""

import json

import pytest

from pager import Pager
from pager.engine import indexing
from pager_bench.workloads import tool_round
from support.conversations import call
from support.corpus import Corpus, Topics

LOG = "\n".join(
    f"2031-03-04T12:{n % 60:02} WARN worker-{n} retry={n % 7} payment queue id={n * 7919:x}" for n in range(60)
)
CODE = "\n".join(f"def step_{n}(value):\n    return scale(value, limit={n})" for n in range(30))
SENTENCE = "Because of the storm, the ferry to the island will not sail until the weekend."
PROSE = {
    "mail": f"From: ann@example.org\nSubject: Friday\n\nHello all,\n\n{SENTENCE} Please tell your guests.\n\nAnn",
    "page": f'<html><head><link rel="icon" href="/a.png"></head><body><div class="x y"><p>{SENTENCE}</p></div></body>',
    "json": json.dumps({"id": "m_8812", "labels": ["INBOX", "UNREAD"], "size": 4412, "snippet": SENTENCE}),
}


class Counting(Topics):
    def __init__(self):
        self.texts = []

    def embed(self, texts):
        self.texts += texts
        return super().embed(texts)


def session_with(pager, *results):
    session = pager.session("s", budget=4_000)
    rounds = (tool_round(f"c{number}", "fetch", {}, text) for number, text in enumerate(results))
    session.store([{"role": "user", "content": "Look around."}, *(message for each in rounds for message in each)])
    return session


@pytest.mark.parametrize("kind", PROSE)
def test_a_paraphrase_finds_prose_in_a_tools_result(kind):
    with Pager(":memory:") as pager:
        session = session_with(pager, LOG, PROSE[kind], CODE)
        session.flush()
        assert SENTENCE in session.search("boat crossing cancelled for bad weather")[0].text


def test_logs_and_code_get_no_vector_and_a_repeated_text_gets_one():
    with Pager(":memory:", embedder=(embedder := Counting())) as pager:
        session = session_with(pager, LOG, PROSE["mail"], CODE, PROSE["mail"])
        session.flush()
        assert [text.strip() for text in embedder.texts] == ["Look around.", PROSE["mail"]]
        assert "def step_17(" in session.search("step_17")[0].text


def test_a_document_is_not_marked_down_for_having_been_given_no_vector():
    corpus = Corpus(["dog licence", "the dog is out", "dog licence"], Topics())
    corpus.index._vector_source = lambda after, limit: [(1, ""), *corpus.source(1, 2)][after:]
    scores = {match.id: match.score for match in corpus.update().search("dog licence")}
    assert scores[1] > 0.9 * scores[3] > scores[2]


def test_a_search_says_so_while_a_backlog_makes_it_partial(pager, monkeypatch):
    monkeypatch.setattr(indexing, "_WORDS_STEP", 1)
    monkeypatch.setattr(indexing, "_SEARCHED_UNINDEXED", 10)
    monkeypatch.setattr(pager._services.words, "submit", lambda job: None)
    session = session_with(pager, "\n".join([LOG] * 5 + ["FATAL: the capacitors of Müller melted"] + [LOG] * 5))

    hits = session.search("capacitors")
    assert hits.partial and "FATAL" in hits[0].text
    assert "FATAL" in session.search("MÜLLER")[0].text
    assert not session.search("FATAL", exact=True).partial
    answer = session.handle(call("openai", "context_search", {"query": "melting"}))["content"]
    assert "nothing in this conversation matches" in answer and "this answer is partial" in answer

    monkeypatch.undo()
    session.flush()
    hits = session.search("melting")
    assert not hits.partial and "FATAL" in hits[0].text
