"""Token counts: by tiktoken's o200k_base, or by a cautious estimate while its vocabulary is not at hand."""

import math
import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pager import threads
from pager.formats import media
from pager_retrieval import Assets, load_encoding

if TYPE_CHECKING:
    import tiktoken

DOWNLOAD_WAIT = 1.5  # seconds that the first count waits for the vocabulary to arrive
MESSAGE_FRAMING = 4
TOOLS_FRAMING = 350  # a provider's hidden instructions for tool use (T2)

_SLICE = 8_000  # characters; tiktoken is slow on long runs of one character, and fails on longer ones (L4)
_EXACT_CHARACTERS = 4_000_000  # past every window, so the rest is extrapolated
_REMEMBERED = range(2_000, 500_000)
_UNREAD = frozenset({"role", "type", "id", "cache_control", "prompt_cache_breakpoint"})
_CALL_IDS = frozenset({"tool_call_id", "tool_use_id", "call_id"})
_SEALED = frozenset({"signature", "encrypted_content", "thought_signature", "encrypted_index", "encrypted_stdout"})
_PIECE = re.compile(r" ?[A-Z]?[a-z]{1,3}(?![A-Z\d])| ?[A-Z]{2}(?![a-z\d])|\d{1,2}| {2,8}|.", re.DOTALL | re.ASCII)


class Counter:
    def __init__(
        self,
        assets: Assets | None = None,
        on_degraded: Callable[[str], None] = lambda reason: None,
        pdf_page_tokens: int = media.PDF_PAGE,
    ) -> None:
        self._assets = assets or Assets(None, False)
        self._on_degraded = on_degraded
        self._pdf_page_tokens = pdf_page_tokens
        self._encoding: tiktoken.Encoding | None = None
        self._awaited = False
        self._lock = threads.Lock()
        self._recent: dict[str, int] = {}

    @property
    def exact(self) -> bool:
        """Whether tiktoken does the counting. The first use waits for it, briefly if it must be downloaded."""
        if not self._awaited:
            with self._lock:
                if not self._awaited:
                    self._await_vocabulary()
        return self._encoding is not None

    def _await_vocabulary(self) -> None:
        arrived, problems = threading.Event(), ["it is still being downloaded"]

        def load() -> None:
            try:
                self._assets.vocabulary()
                arrived.set()
                self._encoding = load_encoding(self._assets)
            except Exception as error:
                problems.append(str(error))
                arrived.set()

        loader = threading.Thread(target=load, name="ctxpager-vocabulary", daemon=True)
        loader.start()
        if arrived.wait(DOWNLOAD_WAIT):
            loader.join(10 * DOWNLOAD_WAIT)
        self._awaited = True
        if self._encoding is None:
            self._on_degraded(f"token counts are cautious estimates, for want of tiktoken's vocabulary: {problems[-1]}")

    def text(self, text: str) -> int:
        if len(text) not in _REMEMBERED or not self.exact:
            return self._count(text)
        # An eviction sizes the same long texts several times over.
        if (count := self._recent.get(text)) is None:
            if len(self._recent) >= 32:
                self._recent = {}
            count = self._recent[text] = self._count(text)
        return count

    def _count(self, text: str) -> int:
        encoding = self._encoding if self.exact else None
        starts = range(0, len(text), _SLICE)
        step = math.ceil(len(text) / _EXACT_CHARACTERS) or 1
        pieces = (text[start : start + _SLICE] for start in starts[::step])
        count = sum(len(encoding.encode_ordinary(piece)) if encoding else estimate(piece) for piece in pieces)
        return (count + 2 * len(starts[1::step])) * step  # a cut can save the tokens on both sides of it

    def message(self, message: Any) -> int:
        """What a provider bills for a message, or for system text, in any format (T1, T6, T7)."""
        return MESSAGE_FRAMING + self._block(message)

    def _block(self, value: Any) -> int:
        if isinstance(value, list):
            return sum(1 + self._block(item) for item in value)
        if not isinstance(value, dict):
            return self.text(value) if isinstance(value, str) else 0
        if media.is_media(value):
            return media.tokens(value, self._pdf_page_tokens)
        total = sealed = 0
        for key, item in value.items():
            if isinstance(item, str) and (key in _SEALED or (key == "data" and _is_sealed(value))):
                sealed += len(item) // 6  # base64 of encrypted text
            elif key in _CALL_IDS:
                total += 3
            elif key in ("input", "tools"):
                total += 3 + self._data(item)
            elif key not in _UNREAD:
                total += self._block(item)
        return max(total, sealed) if value.get("type") in ("thinking", "reasoning") else total + sealed

    def _data(self, value: Any) -> int:
        if isinstance(value, dict):
            return sum(2 + self.text(key) + self._data(item) for key, item in value.items())
        if isinstance(value, list):
            return sum(1 + self._data(item) for item in value)
        return self.text(str(value))

    def tools(self, tools: list[Any] | None, hidden_prompt: bool = False) -> int:
        return self._data(tools) + (TOOLS_FRAMING if hidden_prompt else 16) if tools else 0


def _is_sealed(block: dict[str, Any]) -> bool:
    return block.get("type") in ("redacted_thinking", "reasoning.encrypted")


def estimate(text: str) -> int:
    """More tokens than o200k_base gives for prose, code, hashes and base64 in any script."""
    extra_bytes = len(text.encode("utf-8", "surrogatepass")) - len(text)
    emoji = len(text.encode("utf-16-le", "surrogatepass")) // 2 - len(text)  # and whatever else is as rare
    return len(_PIECE.findall(text)) + math.ceil(extra_bytes / 2) + emoji
