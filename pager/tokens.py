"""The tokens of a text: by tiktoken's o200k_base, or by a cautious estimate while its vocabulary is not at hand."""

import math
import re
import threading
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

from pager import threads
from pager_retrieval import Assets, load_encoding
from pager_retrieval.calls import Call

if TYPE_CHECKING:
    import tiktoken

DOWNLOAD_WAIT = 1.5  # seconds that the first count waits for the vocabulary to arrive
PDF_PAGE = 3_000  # tokens that a page of a PDF is taken to cost: providers read its text and look at a picture of it

_SLICE = 8_000  # characters; tiktoken is slow on long runs of one character, and fails on longer ones (L4)
_MOST_FOR_A_CUT = 6  # tokens
_EXACT_CHARACTERS = 4_000_000  # past every window, so the rest is extrapolated
_REMEMBERED = range(2_000, 500_000)
_PASSAGE_END = re.compile(r"\n(?:(?=\[)|(?<=\n\n)(?=[ \t]*[^\s/]))")
_PIECE = re.compile(r" ?[A-Z]?[a-z]{1,3}(?![A-Z\d])| ?[A-Z]{2}(?![a-z\d])|\d{1,2}| {2,8}|.", re.DOTALL | re.ASCII)


class Counter:
    def __init__(
        self,
        assets: Assets | None = None,
        on_degraded: Callable[[str], None] = lambda reason: None,
        pdf_page_tokens: int = PDF_PAGE,
    ) -> None:
        self._assets = assets or Assets(None, False)
        self._on_degraded = on_degraded
        self.pdf_page_tokens = pdf_page_tokens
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
        arrived = threading.Event()

        def load() -> None:
            try:
                self._assets.vocabulary()
            finally:
                arrived.set()
            self._encoding = load_encoding(self._assets)

        loader = Call(load, "ctxpager-vocabulary")
        if arrived.wait(DOWNLOAD_WAIT):
            loader.join(10 * DOWNLOAD_WAIT)
        self._awaited = True
        if self._encoding is None:
            problem = loader.error or "it is still being downloaded"
            self._on_degraded(f"token counts are cautious estimates, for want of tiktoken's vocabulary: {problem}")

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


class PassageCounter:
    """For memory blocks, each of which repeats most passages of the one before. No token spans two of these."""

    def __init__(self, counter: Counter) -> None:
        self._counter, self.pdf_page_tokens = counter, counter.pdf_page_tokens
        self._known: dict[str, int] = {}
        self._earlier: dict[str, int] = {}

    def text(self, text: str) -> int:
        if not self._counter.exact:
            return self._counter.text(text)
        ends = [0, *(found.end() for found in _PASSAGE_END.finditer(text)), len(text)]
        passages, known = [text[start:stop] for start, stop in pairwise(ends)], self._known
        for passage in set(passages).difference(known):
            known[passage] = self._earlier.get(passage) or self._counter.text(passage)
        # Never less than `Counter` gives, which adds a few tokens for each slice and by which callers check a view.
        return sum(map(known.__getitem__, passages)) + _MOST_FOR_A_CUT * (len(text) // _SLICE)

    def sweep(self) -> None:
        """Forget what has not been counted since the last sweep."""
        if self._known:
            self._earlier, self._known = self._known, {}


def estimate(text: str) -> int:
    """More tokens than o200k_base gives for prose, code, hashes and base64 in any script."""
    extra_bytes = len(text.encode("utf-8", "surrogatepass")) - len(text)
    emoji = len(text.encode("utf-16-le", "surrogatepass")) // 2 - len(text)  # and whatever else is as rare
    return len(_PIECE.findall(text)) + math.ceil(extra_bytes / 2) + emoji
