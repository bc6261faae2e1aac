import dataclasses
import hashlib
import importlib.util
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from pager.cli import fetch, main
from pager_retrieval import AssetError, Assets, assets, load_encoding
from support.corpus import Corpus

BODY = b"weights " * 20_000
FILE = assets.Asset("file.bin", "/file.bin", len(BODY), hashlib.sha256(BODY).hexdigest())


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.server.open.wait()
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.body)

    def do_HEAD(self):
        self.server.agents.append(self.headers["User-Agent"])
        self.send_error(404)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.paths, server.status, server.body, server.open = [], 200, BODY, threading.Event()
        server.agents = []
        server.handle_error = lambda *arguments: None  # clients hang up on purpose
        server.open.set()
        monkeypatch.setenv("HF_ENDPOINT", f"http://me:hunter2@127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.open.set()
        server.shutdown()


@pytest.fixture
def tiktoken_cache(monkeypatch):
    folder = Path(importlib.util.find_spec("llama_index").submodule_search_locations[0], "core/_static/tiktoken_cache")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(folder))
    return folder


def test_a_file_is_downloaded_once_and_again_if_damaged(mirror, tmp_path):
    folder = Assets(tmp_path / "new")
    assert folder.fetch(FILE).read_bytes() == folder.fetch(FILE).read_bytes() == BODY
    assert mirror.paths == ["/file.bin"]
    folder.fetch(FILE).write_bytes(BODY.upper())
    with pytest.raises(AssetError, match="damaged"):
        Assets(folder.folder, offline=True).fetch(FILE)
    assert folder.fetch(FILE).read_bytes() == BODY


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [(404, BODY, "HTTP 404"), (200, BODY[:-1], "SHA-256"), (200, BODY * 2, "SHA-256"), (200, BODY.upper(), "SHA-256")],
    ids=["absent", "short", "long", "other"],
)
def test_a_bad_download_leaves_nothing(mirror, tmp_path, status, body, cause):
    mirror.status, mirror.body = status, body
    with pytest.raises(AssetError, match=cause) as caught:
        Assets(tmp_path).fetch(FILE)
    assert "hunter2" not in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_the_parts_of_abandoned_downloads_are_removed(mirror, tmp_path):
    abandoned, under_way = tmp_path / ".file.bin.0a0a0a0a", tmp_path / ".file.bin.1b1b1b1b"
    abandoned.touch()
    under_way.touch()
    os.utime(abandoned, (0, 0))
    assert {Assets(tmp_path).fetch(FILE), under_way} == set(tmp_path.iterdir())


def test_the_model_is_fetched_from_a_commit():
    assert all(re.search("/resolve/[0-9a-f]{40}/", asset.url) for asset in (assets.TOKENIZER, assets.WEIGHTS))


def test_sentence_transformers_tell_the_hub_nothing_extra(mirror, tmp_path, monkeypatch):
    if not importlib.util.find_spec("sentence_transformers"):
        pytest.skip("needs the sentence-transformers extra")
    for switch in ("HF_HUB_DISABLE_TELEMETRY", "DISABLE_TELEMETRY", "DO_NOT_TRACK"):
        monkeypatch.delenv(switch, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    mirror.status = 404
    code = (
        "import huggingface_hub.constants, pager_retrieval as r;"  # the hub has read its switch by then
        "r.Embeddings('some/model', r.Assets(), print).documents(['text'])"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, timeout=200)
    reporting = [agent for agent in mirror.agents if "torch/" in agent and "telemetry/off" not in agent]
    assert mirror.agents and not reporting and not any("agent" in path for path in mirror.paths)


def test_a_silent_server_times_out(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(assets, "TIMEOUT_SECONDS", 0.1)
    mirror.open.clear()
    with pytest.raises(AssetError, match="Timeout"):
        Assets(tmp_path).fetch(FILE)


def test_a_search_does_not_wait_for_a_download(mirror, tmp_path):
    mirror.open.clear()
    corpus = Corpus(["a puppy"], "default", assets=Assets(tmp_path))
    indexer = threading.Thread(target=corpus.index.index_vectors, args=(10,))
    indexer.start()
    corpus.index.index_words(10)
    assert (corpus.ids("puppy"), indexer.is_alive()) == ([1], True)
    mirror.open.set()
    indexer.join()
    assert "SHA-256" in corpus.warnings[0]


def test_offline_never_connects(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    for need in (Assets(tmp_path, offline=True).model, Assets(tmp_path, offline=True).vocabulary):
        with pytest.raises(AssetError, match="ctxpager fetch"):
            need()
    assert mirror.paths == []


def test_the_folder_comes_from_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXPAGER_ASSETS", str(tmp_path))
    assert (Assets().folder, Assets(tmp_path / "own").folder) == (tmp_path, tmp_path / "own")


def test_tiktokens_cache_counts_only_with_the_right_hash(tiktoken_cache, tmp_path, monkeypatch):
    found = Assets(tmp_path, offline=True).vocabulary()
    assert found.parent == tiktoken_cache
    (tmp_path / found.name).write_bytes(found.read_bytes().upper())
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    with pytest.raises(AssetError):
        Assets(tmp_path, offline=True).vocabulary()


def test_the_encoding_is_tiktokens(tiktoken_cache, tmp_path):
    import tiktoken

    ours, theirs = load_encoding(Assets(tmp_path, offline=True)), tiktoken.get_encoding("o200k_base")
    text = Path(__file__).read_text() + "We'RE 北京 12345 naïve\r\n\r\n  <|endoftext|> 🚀  "
    assert ours.encode(text) == theirs.encode_ordinary(text)
    assert ours is load_encoding(Assets(tmp_path, offline=True))


def test_fetch_fills_a_folder_or_says_why_not(mirror, tiktoken_cache, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(fetch, "TOKENIZER", FILE)
    monkeypatch.setattr(fetch, "WEIGHTS", dataclasses.replace(FILE, name="other.bin"))
    assert main(["fetch", "--assets", str(tmp_path)]) == 0
    assert sorted(capsys.readouterr().out.splitlines()) == sorted(map(str, tmp_path.iterdir()))
    assert assets.VOCABULARY.is_at(tmp_path / assets.VOCABULARY.name)
    assert main(["fetch", "--assets", str(tmp_path / "file.bin")]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "cannot write to" in line
