"""The files that ctxpager downloads: a token vocabulary and the default embedding model."""

import hashlib
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

TIMEOUT_SECONDS = 20.0  # to connect, and between two pieces of a download
DEADLINE_SECONDS = 1800.0  # for a whole file

_MODEL = "/Xenova/all-MiniLM-L6-v2/resolve/751bff37182d3f1213fa05d7196b954e230abad9"  # a commit, as `main` may move


class AssetError(Exception):
    """A file is absent or damaged, and cannot be downloaded. The message names the cause."""


@dataclass(frozen=True)
class Asset:
    name: str
    url: str  # a path alone is relative to the Hugging Face endpoint
    size: int
    sha256: str

    def is_at(self, path: Path) -> bool:
        try:
            return path.stat().st_size == self.size and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256
        except OSError:
            return False


VOCABULARY = Asset(
    "o200k_base.tiktoken",
    "https://openaipublic.blob.core.windows.net/encodings/o200k_base.tiktoken",
    3_613_922,
    "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
)
TOKENIZER = Asset(
    "all-MiniLM-L6-v2.tokenizer.json",
    f"{_MODEL}/tokenizer.json",
    711_661,
    "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
)
WEIGHTS = Asset(
    "all-MiniLM-L6-v2.int8.onnx",
    f"{_MODEL}/onnx/model_quantized.onnx",
    22_972_370,
    "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
)


class Assets:
    """A folder of pinned files. Each is checked when it is used, and downloaded if it is absent or damaged."""

    def __init__(self, folder: str | Path | None = None, offline: bool = False) -> None:
        folder = folder or os.environ.get("CTXPAGER_ASSETS")
        if not folder:
            import platformdirs

            folder = platformdirs.user_cache_path("ctxpager", appauthor=False)
        self.folder = Path(os.path.abspath(os.path.expanduser(folder)))
        self.offline = offline

    def vocabulary(self) -> Path:
        return self._find(VOCABULARY) or self.fetch(VOCABULARY)

    def model(self) -> tuple[Path, Path]:
        """The default embedder's tokenizer and weights."""
        return self.fetch(TOKENIZER), self.fetch(WEIGHTS)

    def fetch(self, asset: Asset, on_progress: Callable[[int], None] = lambda size: None) -> Path:
        """See that the folder itself holds this file. `on_progress` gets the bytes written so far."""
        path, found = self.folder / asset.name, self._find(asset)
        if found == path:
            return path
        if not found and self.offline:
            state = "damaged" if os.path.exists(path) else "missing"
            raise AssetError(f"{path} is {state} and downloads are off; run: ctxpager fetch --assets {self.folder}")
        try:
            _save(asset, [found.read_bytes()] if found else _download(asset), path, on_progress)
        except OSError as error:
            raise AssetError(f"cannot write to {self.folder}: {error.strerror or error}") from error
        return path

    def _find(self, asset: Asset) -> Path | None:
        places = [self.folder / asset.name]
        if asset == VOCABULARY and (cache := _tiktoken_cache()):
            places.append(Path(cache, hashlib.sha1(asset.url.encode(), usedforsecurity=False).hexdigest()))
        return next(filter(asset.is_at, places), None)


def _tiktoken_cache() -> str:
    """Where tiktoken keeps its own downloads; empty if the user turned that off (L2)."""
    default = os.environ.get("DATA_GYM_CACHE_DIR", os.path.join(tempfile.gettempdir(), "data-gym-cache"))
    return os.environ.get("TIKTOKEN_CACHE_DIR", default)


def _download(asset: Asset) -> Iterator[bytes]:
    import requests

    endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    url = endpoint + asset.url if asset.url.startswith("/") else asset.url
    # The library's own messages quote the URL, and a mirror's URL may hold a password.
    failure = f"cannot download {asset.name} from {url.split('://')[-1].split('/')[0].rpartition('@')[2]}"
    deadline = time.monotonic() + DEADLINE_SECONDS
    try:
        with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
            if not response.ok:
                raise AssetError(f"{failure}: HTTP {response.status_code}")
            for piece in response.iter_content(2**16):
                if time.monotonic() > deadline:
                    raise AssetError(f"{failure}: too slow")
                yield piece
    except requests.RequestException as error:
        raise AssetError(f"{failure}: {type(error).__name__}") from error


def _save(asset: Asset, pieces: Iterable[bytes], path: Path, on_progress: Callable[[int], None]) -> None:
    """Write beside `path`, check, then rename, so that no reader ever sees a part of the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(path)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with partial.open("wb") as file:
            for piece in pieces:
                file.write(piece)
                on_progress(file.tell())
                if file.tell() > asset.size:
                    break
        if not asset.is_at(partial):
            raise AssetError(f"the download of {asset.name} does not match its pinned SHA-256")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _remove_abandoned(path: Path) -> None:
    """A process that ends during a download leaves its part behind."""
    for partial in path.parent.glob(f".{path.name}.*"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > DEADLINE_SECONDS:
                partial.unlink()
