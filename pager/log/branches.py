"""Setting branches aside and taking them up again. Nothing is deleted."""

from collections.abc import Iterable

from msgspec import Struct

from pager.log import rows, transitions
from pager.log.log import Log
from pager.log.rows import key, number_of, pack, unpack
from pager.ranges import START, IdSequence, Ranges, Span
from pager.records.state import token

_SEALED = b"sealed"  # stands in a branch's key where the digest of its first message would


class Branch(Struct, frozen=True, array_like=True):
    """What followed some message. Its key says which."""

    spans: tuple[Span, ...]
    removed_by_caller: Ranges = Ranges()

    @property
    def ids(self) -> IdSequence:
        return IdSequence(self.spans)


def set_aside(log: Log, after: int) -> None:
    """Keep what follows the message `after`, under the first message that a caller would send of it."""
    state = log.state
    if rest := state.path.after(after):
        first = next(iter(rest.without(state.removed_by_caller | state.hidden) or rest))
        branch = Branch(rest.spans, rest.as_set() & state.removed_by_caller)
        log.transaction.put(key(rows.BRANCH, after, log.entry(first).digest), pack(branch))


def abandon(log: Log, after: int) -> None:
    """End the current branch at the message `after`."""
    set_aside(log, after)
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
    saved, route = _saved(log), list[tuple[int, Branch]]()
    while id != START and id not in log.state.path:
        forks = ((after, branch) for after, branch in reversed(saved) if id in branch.ids)
        if not (fork := next((fork for fork in forks if fork not in route), None)):
            return False
        route.append(fork)
        id, _ = fork
    for after, branch in reversed(route):
        _take_up(log, after, branch)
    return True


def _take_up(log: Log, after: int, branch: Branch) -> bool:
    """False if it is the current branch already."""
    state, stem = log.state, log.state.path.through(after)
    rest = branch.ids.without(stem.as_set())  # branches can share messages, in any order
    removed_by_caller = (state.removed_by_caller - rest.as_set()) | (branch.removed_by_caller & rest.as_set())
    if (stem + rest, removed_by_caller) == (state.path, state.removed_by_caller):
        return False
    set_aside(log, after)
    log.rebranch(stem + rest, removed_by_caller)
    return True


def all_branches(log: Log) -> list[IdSequence]:
    """Every branch from its first message on, the current one first."""
    branches, waiting = [log.state.path], _saved(log)
    while True:
        orphans = []
        for after, rest in waiting:
            if after == START or any(after in branch for branch in branches):
                stem = branch_of(after, branches).through(after)
                branches.append(stem + rest.ids.without(stem.as_set()))
            else:
                orphans.append((after, rest))
        if len(orphans) == len(waiting):  # what these forked from is on no branch any more
            return branches + [rest.ids for _, rest in orphans]
        waiting = orphans


def branch_of(id: int, branches: Iterable[IdSequence]) -> IdSequence:
    return next((branch for branch in branches if id in branch), IdSequence.of([id]))


def _saved(log: Log) -> list[tuple[int, Branch]]:
    """Each branch that was set aside, with the message that it follows."""
    return [(number_of(name), unpack(data, Branch)) for name, data in log.transaction.table(rows.BRANCH)]
