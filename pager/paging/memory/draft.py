"""What the sections of a memory block are built from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pager.paging.keep import KeptMessages
from pager.paging.snapshot import Snapshot
from pager.paging.story import Story
from pager.ranges import Ranges
from pager.records.view import Section
from pager.threads import lazy


@dataclass(frozen=True)
class Draft:
    snapshot: Snapshot
    kept: KeptMessages
    resident: Ranges  # the pages that the last view showed
    aim: int  # the tokens that the whole block should take
    most: int  # and that it may take, for what was asked for
    # For the sections that fill the room: what the others have taken, and the pages that they show.
    text: str = ""
    taken: int = 0
    shown: Ranges = field(default_factory=Ranges)

    @property
    def story(self) -> Story:
        return self.snapshot.story

    @lazy
    def cold(self) -> Ranges:
        """The messages that the block stands for."""
        return self.snapshot.branch.as_set() - (self.kept.spec.layout.shown + self.kept.spec.tail).as_set()

    @property
    def room(self) -> int:
        """What sections take their shares of. They shrink when the kept messages have taken most of the view."""
        return min(self.snapshot.room, 3 * self.most)


class SectionBuilder(NamedTuple):
    build: Callable[[Draft], Iterable[Section]]
    fills: bool = False  # it is built last, from what the others leave
