"""The paths and ids that the agent is likely to need again, where nothing else in the prompt has them."""

from collections.abc import Iterator

import numpy as np

from pager.paging.memory import secrets
from pager.paging.memory.draft import Draft
from pager.paging.policies.policy import Scene
from pager.quoting import notice, quoted
from pager.ranges import Ranges
from pager.records.view import Piece, Section


def build(draft: Draft, scene: Scene, shown: str, room: float) -> Iterator[Section]:
    reuse, found = scene.reuse, scene.reuse.names
    costs = 1.5 + found.lengths / 3.3
    text = "\n".join([shown, draft.text, *(page.text for page in scene.recent)])
    order = np.lexsort((-found.last, -np.round(reuse.name_values / costs, 12)))[: 4 * int(room)]
    holders = found.page[found.last[order]]
    offsets = found.last[order] - found.starts[holders]
    chosen: dict[str, int] = {}
    for holder, offset, cost in zip(holders.tolist(), offsets.tolist(), costs[order].tolist(), strict=True):
        name = reuse.pages[holder].names.texts[offset]
        if room < 8:
            break
        if (
            cost <= room
            and name not in text
            and not any(
                name in secret or secret in name for secret in secrets.unused_in(reuse.pages[holder].text, draft.story)
            )
        ):
            text += f"\n{name}"
            room += sum(1.5 + len(part) / 3.3 for part in chosen if part in name) - cost
            chosen = {other: page for other, page in chosen.items() if other not in name} | {
                name: reuse.pages[holder].id
            }
    pieces = (Piece(f"{quoted(name)} ", Ranges.of([page])) for name, page in sorted(chosen.items()))
    yield Section("names", notice("other paths and names that came up"), tuple(pieces))
