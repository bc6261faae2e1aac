"""The built-in embedders. Making one is slow: it imports its library, and may download."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pager_retrieval import telemetry
from pager_retrieval.assets import Assets


class MiniLM:
    """all-MiniLM-L6-v2 with 8-bit weights, through onnxruntime."""

    name = "all-MiniLM-L6-v2-int8"
    TOKENS = 256

    def __init__(self, assets: Assets) -> None:
        tokenizer_file, weights_file = assets.model()
        import onnxruntime
        from tokenizers import Tokenizer

        if telemetry.is_off(telemetry.ONNXRUNTIME):
            onnxruntime.disable_telemetry_events()
        settings = json.loads(tokenizer_file.read_bytes()) | {"padding": None}
        settings["truncation"]["max_length"] = self.TOKENS
        tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # new in 1.0
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # leaves the other cores to the application, and survives a fork
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(str(weights_file), options, providers=["CPUExecutionProvider"])

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        # One at a time: the model scales its activations by the batch's range, so neighbours would change a vector.
        return np.stack([self._embed(text) for text in texts])

    def _embed(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector: NDArray[np.float32] = self._session.run(None, inputs)[0][0].mean(axis=0)
        return vector


class SentenceModel:
    """Any model of the sentence-transformers library."""

    _UNRELATED = (
        "The train to the coast leaves at noon.",
        "def parse(path): return json.load(open(path))",
        "Add the flour and stir until smooth.",
        "Interest rates fell for a third quarter.",
        "My sister has started to learn the violin.",
    )

    def __init__(self, name: str, model: Any) -> None:
        self.name = name
        self._model = model
        # Some models, such as E5, put even unrelated texts at a cosine of 0.7.
        vectors = self.embed(self._UNRELATED)
        self.unrelated = max(0.0, float((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].mean()))

    @classmethod
    def load(cls, name: str, assets: Assets) -> "SentenceModel":
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            advice = "in a clone of ctxpager, run: pip install '.[sentence-transformers]'"
            raise ImportError(f"this needs the sentence-transformers extra ({error}); {advice}") from error
        if telemetry.is_off(telemetry.HUB):
            from huggingface_hub import constants

            constants.HF_HUB_DISABLE_TELEMETRY = True
        return cls(name, SentenceTransformer(name, local_files_only=assets.offline))

    @staticmethod
    def name_of(model: Any) -> str:
        """A name from a sample of the weights, so that a fine-tuned model differs from its base."""
        sample = [tensor.detach().reshape(-1)[:16].tolist() for tensor in model.parameters()]
        settings = [getattr(model, setting, None) for setting in ("prompts", "truncate_dim")]
        return "sentence-transformers-" + hashlib.sha256(repr((sample, settings)).encode()).hexdigest()[:16]

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._encode("encode_document", texts)

    def embed_query(self, text: str) -> NDArray[np.float32]:
        return self._encode("encode_query", [text])

    def _encode(self, method: str, texts: Sequence[str]) -> NDArray[np.float32]:
        encode = getattr(self._model, method, self._model.encode)  # the two methods came with version 5
        batch_size = 1 if self._model.device.type == "cpu" else 32  # padding changes a vector's last digits
        return np.asarray(
            encode(list(texts), batch_size=batch_size, normalize_embeddings=True, show_progress_bar=False)
        )
