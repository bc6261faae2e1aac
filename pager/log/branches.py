"""Setting branches aside and taking them up again. Nothing is deleted."""

from collections.abc import Sequence

from msgspec import Struct

from pager.log import rows, transitions
from pager.log.admission import admit
from pager.log.divergence import Divergence
from pager.log.log import Log
from pager.log.rows import end_of, key, number_of, pack, unpack
from pager.ranges import IdSequence, Ranges, Span
from pager.records.state import token
from pager.records.view import Incoming

_SEALED = b"sealed"  # stands in a branch's key where the digest of its first message would


class Branch(Struct, frozen=True, array_like=True):
    """What followed some message. It starts as an IdSequence does, and can be read as one."""

    spans: tuple[Span, ...]
    removed_by_caller: Ranges = Ranges()


def diverge(
    log: Log, earlier: Sequence[int], arrivals: Sequence[Incoming], diverged: str | None, paged_out: Ranges
) -> list[int]:
    """Put `arrivals` in place of what follows a history's `earlier` messages, reusing what is stored.

    Returns their ids. The history lacks `paged_out` because it is one of our views, and has not removed them.
    """
    after = earlier[-1] if earlier else 0
    state, change = log.state, Divergence(log, after, arrivals, paged_out, rewordings=diverged != "branch")
    continues = diverged == "continue" if diverged else change.is_tidying()
    if not continues:
        _set_aside(log, after)
    path, ids, steps = state.path.through(after), list[int](), list(change.merged(continues))
    matched = {*earlier, *(id for _, _, id in steps)}
    for passed, arrival, id in steps:
        path += passed.without(Ranges.of(ids)) if passed and log.tombstones() else passed
        if arrival:
            if not id:
                id = admit(log, arrival, path, matched, newest=arrival is arrivals[-1])
                path = path.without(Ranges.of([id]))
                matched.add(id)
            ids.append(id)
            path += IdSequence.of([id])
    log.rebranch(path, (state.removed_by_caller | Ranges.of(change.gone if continues else ())) - Ranges.of(ids))
    return ids


def abandon(log: Log, after: int) -> None:
    """End the current branch at the message `after`."""
    _set_aside(log, after)
    log.rebranch(log.state.path.through(after))


def withdraw(log: Log, messages: Ranges) -> None:
    """Take these off the branch, and seal every other branch: a drop still finds it, but no history leads there."""
    path = log.state.path
    for name, branch in log.transaction.table(rows.BRANCH):
        if not name.startswith(sealed := key(rows.BRANCH, number_of(name), _SEALED)):
            log.transaction.delete(name)
            log.transaction.put(sealed + token(), branch)
    if messages:
        after = path.before(next(id for id in path if id in messages))
        log.transaction.put(key(rows.BRANCH, after, _SEALED + token()), pack(Branch(path.after(after).spans)))
        log.rebranch(path.without(messages))
    transitions.withdraw(log.state, messages)


def resume(log: Log, after: int, digest: bytes) -> bool:
    """Take up the branch that went on from the message `after` with this message, if there is one."""
    saved = log.transaction.get(key(rows.BRANCH, after, digest)) if log.state.branch_version else None
    return saved is not None and _take_up(log, after, unpack(saved, Branch))


def resume_at(log: Log, id: int) -> bool:
    """Take up the branch that holds the message `id`, and those that it forks from."""
    saved = [
        (number_of(name), unpack(data, Branch)) for name, data in log.transaction.scan(rows.BRANCH, end_of(rows.BRANCH))
    ]
    route: list[tuple[int, Branch]] = []
    start = id
    while start and start not in log.state.path:
        fork = next(
            (fork for fork in reversed(saved) if start in IdSequence(fork[1].spans) and fork not in route), None
        )
        if not fork:
            return False
        route.append(fork)
        start = fork[0]
    for after, branch in reversed(route):
        _take_up(log, after, branch)
    return True


def _set_aside(log: Log, after: int) -> None:
    """Keep what follows the message `after`, under the first message that a caller would send of it."""
    state = log.state
    rest = state.path.after(after)
    if first := next(iter(rest.without(state.removed_by_caller | state.hidden)), 0) or next(iter(rest), 0):
        branch = Branch(rest.spans, rest.as_set() & state.removed_by_caller)
        log.transaction.put(key(rows.BRANCH, after, log.entry(first).digest), pack(branch))


def _take_up(log: Log, after: int, branch: Branch) -> bool:
    state, start = log.state, log.state.path.through(after)
    sequence = IdSequence(branch.spans).without(start.as_set())  # branches can share messages, in any order
    removed_by_caller = (state.removed_by_caller - sequence.as_set()) | (branch.removed_by_caller & sequence.as_set())
    if (start + sequence, removed_by_caller) == (state.path, state.removed_by_caller):
        return False
    _set_aside(log, after)
    log.rebranch(start + sequence, removed_by_caller)
    return True
