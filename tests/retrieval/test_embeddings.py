import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from pager_retrieval import Assets, Embeddings, embeddings
from support.corpus import Corpus, Topics

TEXTS = ["We adopted a puppy last May.", "The build fails on a missing header.", "Interest rates rose again."]


class Moody(Topics):
    fault = None

    def embed(self, texts):
        return self.fault(texts) if self.fault else super().embed(texts)


def panic(texts):
    raise BaseException("panic")


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(embeddings, "QUERY_SECONDS", 0.3)
    monkeypatch.setattr(embeddings, "BATCH_SECONDS", 0.3)


@pytest.mark.parametrize(
    "fault",
    [
        lambda texts: 1 / 0,
        panic,
        lambda texts: None,
        lambda texts: "rubbish",
        lambda texts: [[1.0, 2.0]] * len(texts),
        lambda texts: [[1.0, 2.0, 3.0]] * (len(texts) + 1),
        lambda texts: np.full((len(texts), 3), np.nan),
    ],
)
def test_a_failing_embedder_warns_once_and_recovers(fault):
    embedder = Moody()
    corpus = Corpus(["a puppy"], embedder).update()
    embedder.fault = fault
    corpus.texts.append("a sedan")
    for _ in range(3):
        assert (corpus.update().ids("sedan"), corpus.ids("dog")) == ([2], [])
    assert len(corpus.warnings) == 1
    embedder.fault = None
    assert (corpus.update().ids("car"), corpus.ids("dog"), len(corpus.warnings)) == ([2], [1], 1)


def test_a_hanging_embedder_is_left_behind_and_not_piled_upon(impatient):
    embedder, release, calls = Moody(), threading.Event(), []
    corpus = Corpus(["a puppy"], embedder).update()
    embedder.fault = lambda texts: calls.append(texts) or release.wait()
    corpus.texts.append("a sedan")
    for _ in range(5):
        assert corpus.update().ids("sedan") == [2]
    assert (len(calls), len(corpus.warnings)) == (2, 1)
    embedder.fault = None
    release.set()
    eventually(lambda: corpus.update().ids("car") == [2])


def test_a_call_that_hangs_for_ever_is_given_up(impatient, monkeypatch):
    monkeypatch.setattr(embeddings, "RETRY_SECONDS", 0.1)
    embedder, release = Moody(), threading.Event()
    corpus = Corpus(["a puppy"], embedder).update()
    embedder.fault = lambda texts: release.wait()
    assert corpus.ids("dog") == []
    embedder.fault = None
    eventually(lambda: corpus.ids("dog") == [1])
    release.set()


def test_closing_ends_the_wait():
    embedder, release = Moody(), threading.Event()
    corpus = Corpus(["a puppy"], embedder)
    embedder.fault = lambda texts: corpus.embeddings.close() or release.wait()
    assert (corpus.update().index.pending(), corpus.warnings) == ((1, 0), [])
    release.set()


def test_queries_use_embed_query():
    class Asymmetric(Topics):
        def embed_query(self, text):
            return [0, 0, 1]

    assert Corpus(["a puppy", "a storm"], Asymmetric()).update().ids("anything") == [2]


@pytest.mark.parametrize("spec", [3, "", object(), len])
def test_a_wrong_embedder_is_refused(spec):
    with pytest.raises(TypeError, match="embedder must be"):
        Embeddings(spec, Assets(), print)


def test_a_missing_model_is_used_once_it_is_there(tmp_path, monkeypatch):
    corpus = Corpus(TEXTS, "default", assets=Assets(tmp_path, offline=True)).update()
    assert (corpus.update().ids("puppy"), corpus.ids("dog")) == ([1], [])
    [warning] = corpus.warnings
    assert "ctxpager fetch" in warning
    for path in Assets().model():
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.setattr(embeddings, "RETRY_SECONDS", 0)
    assert corpus.update().ids("dog") == [1]


def test_the_default_model_finds_meaning_and_nothing_else():
    corpus = Corpus([*TEXTS, "\ud83d " + "long " * 5000], "default").update()
    assert (corpus.ids("new dog"), corpus.ids("compiler error"), corpus.ids("volcano")) == ([1], [2], [])
    assert (corpus.index.pending(), corpus.warnings) == ((4, 4), [])


def test_a_vector_does_not_depend_on_its_batch():
    model = Embeddings("default", Assets(), pytest.fail)
    assert np.array_equal(model.documents(TEXTS)[1], model.documents(TEXTS[1:2])[0])


@pytest.mark.parametrize(
    ("spec", "given", "expected"), [("default", "", "1"), ("default", "0", "0"), (None, "", ""), (Topics(), "", "")]
)
def test_only_a_built_in_embedder_sets_the_telemetry_switch_and_the_users_stands(monkeypatch, spec, given, expected):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", given)
    Embeddings(spec, Assets(), print)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == expected


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    [warning] = Corpus(TEXTS, "some/model").update().warnings
    assert "pip install '.[sentence-transformers]'" in warning


def test_sentence_transformers_by_name_and_as_an_object():
    library = pytest.importorskip("sentence_transformers")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = library.SentenceTransformer(name)
    for spec in (name, model):
        corpus = Corpus(TEXTS, spec).update()
        assert (corpus.ids("new dog"), corpus.ids("volcano"), corpus.warnings) == ([1], [], [])
    assert Corpus([], model).embeddings.name == corpus.embeddings.name
    next(model.parameters()).data += 0.01
    assert Corpus([], model).embeddings.name != corpus.embeddings.name


def test_nothing_heavy_loads_before_it_is_needed():
    code = (
        "import sys, pager_retrieval as r; r.Embeddings('default', r.Assets(), print);"
        "print({'onnxruntime', 'tokenizers', 'tiktoken', 'requests', 'pager'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
