"""Where things stand: the newest value of whatever has one. What the messages in view already show is left out."""

from collections.abc import Iterator

from pager.paging.memory.draft import Draft
from pager.paging.memory.standing import actions, files, instructions, jobs, plans, results
from pager.quoting import notice
from pager.records.view import Section

_PARTS = (
    instructions.in_force,
    plans.plan,
    plans.to_do,
    results.kept,
    files.touched,
    actions.done,
    jobs.running,
    results.failure,
)


def build(draft: Draft) -> Iterator[Section]:
    pieces = tuple(piece for part in _PARTS for piece in part(draft))
    yield Section("standing", notice("where things stand, as far as the steps show"), pieces)
