"""What an eviction policy sees, and what it answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Protocol

from pager.paging.policies.reuse import Reuse
from pager.records.message import Page
from pager.threads import lazy


@dataclass(frozen=True)
class Scene:
    """The part of a conversation that matters at one eviction. Its size depends on the budget alone."""

    candidates: Sequence[Page]  # pages that go or stay cold unless the policy keeps them, oldest first
    recent: Sequence[Page]  # pages that the prompt shows anyway, oldest first
    resident: frozenset[int]  # ids of the pages that the previous prompt showed
    recalled: Mapping[int, int]  # page id -> the message at which it was last faulted in or read
    room: int  # about how many tokens the working set can hold
    held: frozenset[int] = frozenset()  # keys of the lines that the prompt shows anyway (`page.lines.keys`)
    context: Sequence[Page] = ()  # pages that cannot be shown, such as replaced text, but tell what is in use

    @lazy
    def reuse(self) -> Reuse:
        return Reuse(sorted([*self.candidates, *self.recent, *self.context], key=attrgetter("id")))


class Policy(Protocol):
    def rank(self, scene: Scene) -> Iterable[int]:
        """Ids of the candidates worth keeping hot, best first. They are taken until the room is full."""
