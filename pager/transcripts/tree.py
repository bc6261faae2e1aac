"""Agents' logs are trees: a rewind leaves the old lines in the file and goes on from an earlier one."""

from collections.abc import Sequence


def ancestry(parents: Sequence[int | None], leaf: int) -> list[int]:
    """The positions from the root down to `leaf`. Where links form a cycle, file order takes over (F4)."""
    path: dict[int, None] = {}
    position: int | None = leaf
    earliest = leaf
    while position is not None and position >= 0:
        path[position] = None
        earliest = min(earliest, position)
        position = parents[position]
        if position in path:
            position = earliest - 1
    return list(reversed(path))
