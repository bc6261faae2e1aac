"""A real llama.cpp server with a small instruction model, for tests.

    with llama_server(context=2048, flags=["--cache-reuse", "32"]) as server:
        OpenAI(base_url=server.base_url, api_key="none").chat.completions.create(model=server.model, ...)

Run as a script, this file prints the path of the model, converting it first if need be.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs
import pytest

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = "smollm2-135m-instruct"
START_SECONDS = 120


@dataclass(frozen=True)
class LlamaServer:
    url: str  # http://127.0.0.1:PORT
    model: str = MODEL

    @property
    def base_url(self):
        return f"{self.url}/v1"


@contextmanager
def llama_server(context=2048, flags=()):
    """Serve the model on a free loopback port, with one slot of `context` tokens."""
    program = shutil.which("llama-server")
    if program is None:
        pytest.skip("llama-server is not on PATH")
    model = model_file()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [program, "--model", model, "--alias", MODEL, "--host", "127.0.0.1", "--port", port]
    # One thread: llama.cpp's threads spin while they wait for each other, which is ruinous on a busy machine.
    command += ["--ctx-size", context, "--parallel", 1, "--threads", 1, "--offline", *flags]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            server = LlamaServer(f"http://127.0.0.1:{port}")
            _wait_until_ready(server, process, log)
            yield server
        finally:
            process.kill()
            process.wait()


def _wait_until_ready(server, process, log):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        try:
            direct.open(f"{server.url}/health", timeout=5).close()
            return
        except OSError:
            time.sleep(0.1)
    log.seek(0)
    raise RuntimeError(f"llama-server did not start:\n{log.read().decode(errors='replace')[-2000:]}")


def model_file():
    """The model as 8-bit GGUF, converted from its publisher's weights on first use."""
    path = platformdirs.user_cache_path("ctxpager-tests", ensure_exists=True) / f"{MODEL}-q8_0.gguf"
    if not path.exists():
        partial = path.with_suffix(f".{os.getpid()}.partial")
        _convert(partial)
        partial.replace(path)
    return path


def _download(name):
    return Path(pytest.importorskip("huggingface_hub").hf_hub_download(REPOSITORY, name))


def _convert(path):
    gguf = pytest.importorskip("gguf")
    config = json.loads(_download("config.json").read_bytes())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name(MODEL)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    _add_vocabulary(gguf, writer, config)
    _add_weights(gguf, writer, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_vocabulary(gguf, writer, config):
    tokenizer = json.loads(_download("tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    control = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads(_download("tokenizer_config.json").read_bytes())["chat_template"])


def _add_weights(gguf, writer, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    eight_bit = gguf.GGMLQuantizationType.Q8_0
    for name, tensor in sorted(
        pytest.importorskip("safetensors").deserialize(_download("model.safetensors").read_bytes())
    ):
        assert tensor["dtype"] == "BF16"  # the upper half of a float32
        weights = (np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16).view(np.float32)
        weights = weights.reshape(tensor["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # Transformers rotates the two halves of a head against each other; llama.cpp rotates neighbours.
            weights = weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        target = names.get_name(name, try_suffixes=[".weight"])
        if weights.ndim == 1:
            writer.add_tensor(target, weights)
        else:
            writer.add_tensor(target, gguf.quantize(weights, eight_bit), raw_dtype=eight_bit)


if __name__ == "__main__":
    print(model_file())
