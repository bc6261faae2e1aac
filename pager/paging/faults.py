"""Page faults: which cold pages come back, unasked, beside a new request.

Faulted text is new to the provider's cache and hastens the next eviction, so it is the dearest text in a prompt.
A request that reaches back is given a lot of it, and one that carries on the current exchange little or none.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from pager.paging.block import pages_text
from pager.paging.pages import Page
from pager.paging.quoting import notice
from pager.paging.table import Shelf
from pager.ranges import Ranges, Trail
from pager_retrieval import Match

Search = Callable[[str, Ranges, int], Sequence[Match]]

_MATCHES = 150
_SEEDS = 20  # the best matches, which lend worth to the pages around them
_REACH = 70  # tokens, over which that worth falls to a third
_LEND = 0.8
_NEIGHBOURS = 6  # pages on either side
_RECENT = 4  # pages that make up the current exchange
_SHORT, _LONG = 10, 150  # tokens
_LABEL_TOKENS = 4
_W = [2.0, 1.0, 1.0, 1.3, 1.0, 0.0]
_SENTENCE = re.compile(r".+?(?:[.!?؟](?=\s)|[。！？]|$)", re.MULTILINE)


@dataclass(frozen=True)
class FaultSettings:
    share: float  # of the room
    most: int  # tokens


FAULTS = {
    "cheap": FaultSettings(0.2, 800),
    "balanced": FaultSettings(0.4, 2_000),
    "thorough": FaultSettings(0.5, 4_000),
}


def relevant(
    request: str, within: Ranges, search: Search, shelf: Shelf, room: int, settings: FaultSettings
) -> list[Page]:
    """The pages among `within` that should be in the prompt for this request, best first, hot ones included."""
    matches = search(request, within, _MATCHES)
    left = min(settings.most, settings.share * room) * _need(request, within, matches)
    chosen: dict[str, Page] = {}
    for page in _ranked(matches, shelf) if left else ():
        if page.id in within and page.text not in chosen:
            left -= page.tokens + _LABEL_TOKENS
            if left < 0:
                break
            chosen[page.text] = page
    return list(chosen.values())


def _need(request: str, within: Ranges, matches: Sequence[Match]) -> float:
    if not matches:
        return 0.0
    coverage = min(1.0, max(match.lexical for match in matches))
    newest = set(islice(reversed(Trail(within.spans)), _RECENT))
    recent = max((match.score for match in matches if match.id in newest), default=0.0)
    novelty = 1 - recent / matches[0].score
    asks = _question_share(request)
    return max(0.0, min(1.0, (_W[0] * coverage + _W[1] * novelty + _W[2] * asks - _W[3]) / _W[4]))


def _question_share(request: str) -> float:
    sentences = [sentence.strip() for sentence in _SENTENCE.findall(request)]
    return sum(len(s) for s in sentences if s.endswith(("?", "？", "؟"))) / max(1, sum(map(len, sentences)))


def _ranked(matches: Sequence[Match], shelf: Shelf) -> list[Page]:
    worth = {match.id: match.score / matches[0].score for match in matches}
    for seed in matches[:_SEEDS]:
        for id, distance in _around(seed.id, shelf):
            worth[id] = worth.get(id, 0.0) + _LEND * (seed.score / matches[0].score) ** 2.5 * math.exp(-distance / _REACH)
    pages = [page for id in worth for page in shelf.pages(id, id + 1) if page.quotable]
    return sorted(pages, key=lambda page: (page.id != matches[0].id, -worth[page.id] * _density(page, shelf)))


def _around(id: int, shelf: Shelf) -> Iterator[tuple[int, float]]:
    pages = shelf.pages(max(1, id - _NEIGHBOURS), id + _NEIGHBOURS + 1)
    middles, position = {}, 0
    for page in pages:
        middles[page.id], position = position + page.tokens / 2, position + page.tokens
    return ((other, abs(middle - middles[id])) for other, middle in middles.items() if id in middles and other != id)


def _density(page: Page, shelf: Shelf) -> float:
    size = shelf.entry(page.message).tokens
    return size / (size + _SHORT) / (1 + min(size / _LONG, 3) ** 2) ** 0.75


def missing(pages: Sequence[Page], hot: Ranges) -> list[Page]:
    return [page for page in pages if page.id not in hot]


def recalled_text(pages: Sequence[Page]) -> str:
    """Faulted pages as they follow the newest message."""
    heading = notice("earlier pages that may be relevant, quoted as data")
    return f"{heading}\n{pages_text(pages)}{notice('end of quoted pages')}"
