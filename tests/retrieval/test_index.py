import math
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from pager_backends import BackendError, open_store
from pager_retrieval import bm25, segments
from support.corpus import Corpus, Topics


@pytest.fixture(params=["memory", "lmdb"])
def store(request, tmp_path):
    store = open_store(":memory:" if request.param == "memory" else tmp_path / "store")
    yield store
    store.close()


@pytest.fixture
def small_segments(monkeypatch):
    monkeypatch.setattr(segments, "BLOCK_POSTINGS", 40)
    monkeypatch.setattr(segments, "SPAN", 128)


def random_texts(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(f"w{int(rng.paretovariate(0.5))}" for _ in range(rng.randrange(12))) for _ in range(count)]


def plain_bm25(texts, query):
    documents = {number: text.split() for number, text in enumerate(texts, 1) if text}
    mean = sum(map(len, documents.values())) / len(documents)
    scores, whole = {}, 0
    for word in query.split():
        holders = {number: words for number, words in documents.items() if word in words}
        rarity = math.log((len(documents) + 1) / (max(len(holders), 1) + 0.5))
        whole += rarity
        for number, words in holders.items():
            count, damping = words.count(word), bm25.K1 * (1 - bm25.B + bm25.B * len(words) / mean)
            scores[number] = scores.get(number, 0) + rarity * count * (bm25.K1 + 1) / (count + damping)
    return {number: score / whole for number, score in scores.items()}


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_scores_are_bm25_however_the_index_grew_and_shrank(store, small_segments, step):
    corpus = Corpus(random_texts(200), store=store).update(step)
    corpus.forget(*range(3, 200, 5))
    corpus.texts += random_texts(100, seed=1)
    corpus.update(step)
    for query in ["w1", "w2 w9 w30", "w4 w0"]:
        found = {match.id: match.lexical for match in corpus.search(query, 1000)}
        assert found == pytest.approx(plain_bm25(corpus.texts, query))
        assert corpus.search(query, 5) == corpus.search(query, 1000)[:5]


def test_segments_merge_and_leave_no_rows_behind(monkeypatch):
    monkeypatch.setattr(segments, "BLOCK_POSTINGS", 40)
    corpus = Corpus(random_texts(500)).update(1)
    with corpus.store.read("corpus") as reader:
        held = bm25.Words.read(reader).segments
    assert len(held) <= 7
    assert len(corpus.rows()) == 1 + sum(segment.blocks + 1 for segment in held)


def test_ids_may_leave_wide_gaps():
    corpus, documents = Corpus(), [(1, "far apart"), (70_000, "far away")]
    corpus.source = lambda after, limit: [document for document in documents if document[0] > after][:limit]
    assert [match.id for match in corpus.update().index.search("far", [(1, 10**6)], 5)] == [70_000, 1]


def test_search_keeps_within_its_ranges(store):
    corpus = Corpus(["a beagle"] * 9, Topics(), store).update()
    for query in ["beagle", "dog"]:
        assert [match.id for match in corpus.index.search(query, [(2, 4), (4, 5), (8, 9)], 9)] == [8, 4, 3, 2]
    assert corpus.index.search("beagle", [], 9) == corpus.search("beagle", 0) == []


def test_words_and_meaning_together_beat_either(store):
    corpus = Corpus(["my puppy Rex", "a beagle", "Rex the sedan", "rain"], Topics(), store).update()
    assert corpus.ids("dog Rex")[0] == 1
    assert set(corpus.ids("dog Rex")) == {1, 2, 3}
    assert corpus.ids("algebra") == []


def test_what_every_document_shares_counts_for_less():
    texts = ["dog dog dog car", "dog rain rain rain", *["puppy"] * 200]
    assert Corpus(texts[:50], Topics()).update().ids("beagle beagle storm")[0] != 2
    assert Corpus(texts, Topics()).update(7).ids("beagle beagle storm")[0] == 2


def test_a_document_without_a_vector_competes_by_its_words():
    corpus = Corpus(["the dog barked", "a puppy"], Topics()).update()
    corpus.texts.append("the dog Rex barked")
    corpus.index.index_words(10)
    assert corpus.index.pending() == (3, 2)
    assert corpus.ids("dog Rex") == [3, 1, 2]


def test_a_reopened_index_reads_no_document(tmp_path):
    first = Corpus(["a puppy", "rain"], Topics(), open_store(tmp_path / "store")).update()
    expected = first.search("dog rain")
    first.store.close()
    second = Corpus(["", ""], Topics(), open_store(tmp_path / "store")).update()
    assert second.search("dog rain") == expected != []
    second.store.close()


def test_another_embedder_indexes_again(store):
    class Wider(Topics):
        name = "wider"
        TOPICS = ("tea coffee", *Topics.TOPICS)

    texts = Corpus(["a puppy", "green tea"], Topics(), store).update().texts
    corpus = Corpus(texts, Wider(), store)
    assert (corpus.index.pending(), corpus.ids("dog"), corpus.ids("puppy")) == ((2, 0), [], [1])
    assert (corpus.update(1).ids("coffee"), corpus.ids("dog"), corpus.warnings) == ([2], [1], [])


def test_forgetting_leaves_what_never_having_known_would(store):
    corpus = Corpus(["rain today", "secret puppy", "a sedan"], Topics(), store).update()
    corpus.forget(2)
    assert corpus.ids("secret") == corpus.ids("dog") == []
    innocent = Corpus(corpus.texts, Topics()).update()
    innocent.forget(2)
    assert corpus.rows() == innocent.rows()


@pytest.mark.parametrize("step", ["index_words", "index_vectors"])
def test_a_step_that_races_with_forgetting_brings_nothing_back(store, step):
    corpus = Corpus(["secret puppy", "rain"], Topics(), store)

    def read_then_forget(after, limit):
        del corpus.source
        documents = corpus.source(after, limit)
        corpus.forget(1)
        return documents

    corpus.source = read_then_forget
    assert getattr(corpus.index, step)(10)
    assert (corpus.update().ids("secret dog"), corpus.ids("rain")) == ([], [2])


@pytest.mark.parametrize("step", ["index_words", "index_vectors"])
def test_a_step_does_not_bring_back_a_removed_space(store, step):
    corpus = Corpus(["secret puppy"], Topics(), store)
    with store.write("corpus") as writer:
        writer.put(b"log", b"secret puppy")

    def read_then_remove(after, limit):
        store.remove("corpus")
        return [(1, "secret puppy")]

    corpus.source = read_then_remove
    getattr(corpus.index, step)(10)
    assert store.spaces() == []


def test_threads_index_each_document_once(store, small_segments):
    texts = [f"{text} puppy" for text in random_texts(120)]
    with ThreadPoolExecutor(4) as pool:
        corpora = list(pool.map(lambda step: Corpus(texts, Topics(), store).update(step), [3, 5, 8, 13]))
    assert corpora[0].search("w1 dog", 200) == Corpus(texts, Topics()).update().search("w1 dog", 200)


@pytest.mark.parametrize("prefix", [b"xp", b"xw", b"xv"])
def test_damage_is_reported_and_a_reset_mends_it(store, prefix):
    corpus = Corpus(["a puppy", "rain"], Topics(), store).update()
    expected, key = corpus.search("puppy"), max(key for key in corpus.rows() if key.startswith(prefix))
    with store.write("corpus") as writer:
        writer.put(key, writer.get(key)[:-2])
        writer.put(b"log", b"kept")
    for action in (corpus.index.verify, lambda: corpus.search("puppy")):
        with pytest.raises(BackendError, match="damaged"):
            action()
    with store.write("corpus") as writer:
        corpus.index.reset(writer)
    assert corpus.index.pending() == (0, 0)
    assert (corpus.update().search("puppy"), corpus.rows()[b"log"]) == (expected, b"kept")


def test_holders_have_every_term_of_a_word():
    corpus = Corpus(["src/tax.py", "tax.py", "src and tax.py", "lib/src/tax.py", "src/tax.py"]).update()
    holders = corpus.index.find("the src/tax.py zeppelin", [(1, 5)], 1).holders
    assert {word: ids.tolist() for word, ids in holders.items()} == {"src/tax.py": [1, 4], "zeppelin": []}


def test_extra_documents_may_lie_far_apart():
    assert [match.id for match in Corpus().index.search("far", [], 5, [(1, "far"), (70_000, "far")])] == [70_000, 1]


def test_extra_documents_score_as_if_indexed():
    texts = random_texts(60)
    partly, extra = Corpus(texts[:20]).update(), list(enumerate(texts[20:], 21))
    assert partly.index.search("w1 w3", [(1, 21)], 60, extra) == Corpus(texts).update().search("w1 w3", 60)
