"""The paths and ids that the agent is likely to need again, where nothing else in the prompt has them."""

from collections.abc import Iterator

import numpy as np

from pager.paging.memory import secrets
from pager.paging.memory.draft import Draft
from pager.paging.policies.policy import Scene
from pager.quoting import notice, quoted
from pager.ranges import Ranges
from pager.records.lines import SHORTEST_NAME, words_in
from pager.records.message import Page
from pager.records.view import Piece, Section

_CHARACTERS_A_TOKEN = 3.3
_SEPARATOR_TOKENS = 1.5
_TRIED_A_TOKEN = 4  # names; most of the best are in the prompt already


def build(draft: Draft, scene: Scene, shown: str, room: float) -> Iterator[Section]:
    words = set(words_in(shown)).union(words_in(draft.text), *(page.names.texts for page in scene.recent))
    text, chosen = "\n".join(words), dict[str, int]()
    for name, page in _best_first(scene, _TRIED_A_TOKEN * int(room)):
        if room < _tokens(" " * SHORTEST_NAME):
            break
        if name in words or _tokens(name) > room or name in text or _is_noise(name, page, draft):
            continue
        text += f"\n{name}"
        for part in [part for part in chosen if part in name]:
            room += _tokens(part)
            del chosen[part]
        chosen[name] = page.id
        room -= _tokens(name)
    pieces = (Piece(f"{quoted(name)} ", Ranges.of([page])) for name, page in sorted(chosen.items()))
    yield Section("names", notice("other paths and names that came up"), tuple(pieces))


def _tokens(name: str) -> float:
    return _SEPARATOR_TOKENS + len(name) / _CHARACTERS_A_TOKEN


def _best_first(scene: Scene, count: int) -> Iterator[tuple[str, Page]]:
    """By expected uses a token, each with the last page that holds it."""
    reuse, names = scene.reuse, scene.reuse.names
    worth = reuse.name_values / (_SEPARATOR_TOKENS + names.lengths / _CHARACTERS_A_TOKEN)
    occurrences = names.last[np.lexsort((-names.last, -np.round(worth, 12)))[:count]]
    holders = names.page[occurrences]
    for holder, offset in zip(holders.tolist(), (occurrences - names.starts[holders]).tolist(), strict=True):
        yield reuse.pages[holder].names.texts[offset], reuse.pages[holder]


def _is_noise(name: str, page: Page, draft: Draft) -> bool:
    """An argument's name, a tag, or any part of a secret."""
    if (page.kind == "call" and f"{name}:" in page.text) or f"<{name}>" in page.text:
        return True
    return any(name in secret or secret in name for secret in secrets.unused_in(page, draft.story))
