"""Ollama itself, with its own client, in a conversation several times the size of its window."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

import ollama
import pytest

from support.clients import filler, proxy_for
from support.llama import model_file

WINDOW = 1_024
MODEL = "smollm2:135m"
TEMPLATE = "{{range .Messages}}<|im_start|>{{.Role}}\n{{.Content}}<|im_end|>\n{{end}}<|im_start|>assistant\n"
OPTIONS = {"num_predict": 4, "num_thread": 1, "temperature": 0}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    if not (program := shutil.which("ollama")):
        pytest.skip("ollama is not on PATH")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    settings = {"OLLAMA_HOST": url, "OLLAMA_CONTEXT_LENGTH": str(WINDOW), "OLLAMA_NO_CLOUD": "1"}
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("ollama")), **settings}
    with subprocess.Popen(
        [program, "serve"], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            client, deadline = ollama.Client(url), time.monotonic() + 60
            while time.monotonic() < deadline:
                with suppress(ConnectionError):
                    client.list()
                    break
                time.sleep(0.1)
            client.create(MODEL, files={"model.gguf": client.create_blob(model_file())}, template=TEMPLATE)
            yield url
        finally:
            server.terminate()


def notes(count):
    turns = (
        ({"role": "user", "content": filler(n, 80)}, {"role": "assistant", "content": "Go on."}) for n in range(count)
    )
    return [message for turn in turns for message in turn] + [{"role": "user", "content": "Say hello."}]


@pytest.mark.parametrize("way", ["wrapper", "proxy"])
def test_with_no_budget_given_a_long_chat_fits_the_servers_window(url, pager, way, caplog):
    """The first way finds the model not loaded, and so its window not stated. Nor does the model take tools."""
    with ExitStack() as stack:
        if way == "proxy":
            client = ollama.Client(stack.enter_context(proxy_for(pager, url, "auto")).url)
        else:
            client = pager.wrap(ollama.Client(url))
        reply = client.chat(MODEL, notes(30), options=OPTIONS)
        assert reply.message.content and 100 < reply.prompt_eval_count < WINDOW
        *_, last = client.chat(MODEL, [*notes(30), reply.message, *notes(2)], options=OPTIONS, stream=True)
        assert last.done and last.prompt_eval_count < WINDOW
    [id] = pager.sessions()
    assert pager.session(id).budget == 768 and "paging failed" not in caplog.text
    with pytest.raises(ollama.ResponseError, match="context"):
        ollama.Client(url)._request(
            dict,
            "POST",
            "/api/chat",
            json={"model": MODEL, "messages": notes(30), "truncate": False, "stream": False, "options": OPTIONS},
        )
