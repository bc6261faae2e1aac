"""How a request's outline differs from a stored one. The two are lined up by what the model said, which stays put."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import groupby

from pager.integrations.marks import BLANKED, MODEL, RESULT, RESULT_ASIDE, spoken


@dataclass
class Comparison:
    complete: bool = False  # the request holds all that the model said in the stored outline
    ahead: int = 0  # the replies that it has beyond that
    held: int = 0  # the stored spoken marks that it holds
    lacks: list[bytes] = field(default_factory=list)  # stored marks
    lacks_early: bool = False  # some of those stand before the last stored reply
    differs_early: bool = False  # the same, or the request has gained something there
    originals: list[list[bytes]] = field(default_factory=list)  # what is stored for each result that it has blanked
    merged: list[bytes] = field(default_factory=list)  # its outline, with those in place
    disputes: list[bytes] = field(default_factory=list)  # its marks of results that are stored otherwise

    @property
    def restores(self) -> bool:
        return any(map(_is_real, self.originals))

    def contradicts(self, other: "Comparison", *, even_by_a_blank: bool) -> bool:
        """Whether the two stored outlines have different results where the request has a blank."""
        pairs = zip(self.originals, other.originals, strict=False)
        differing = (mine for mine, theirs in pairs if mine and _is_real(theirs) and mine != theirs)
        return any(even_by_a_blank or _is_real(mine) for mine in differing)


def compare(stored: Iterable[bytes], request: Sequence[bytes], disputed: Set[bytes]) -> Comparison:
    found, reached = Comparison(), 0
    for (old, old_reply), (new, new_reply) in zip(_steps(stored), _steps(request), strict=False):
        reached += len(new)
        if new_reply:  # a result is blanked only once the model has seen it
            new = _with_originals(old, new, disputed, found.originals)
        present = set(new)
        lacks = [mark for mark in old if mark not in present]
        found.held += len(spoken(old)) - len(spoken(lacks))
        found.lacks += lacks
        found.merged += new
        if old != new and any(mark[0] in (RESULT, BLANKED) for mark in old):
            found.disputes += [mark for mark in new if mark[0] in (RESULT, RESULT_ASIDE) and mark not in old]
        if old_reply is None:
            rest = request[reached:]
            found.complete = True
            found.ahead = sum(1 for is_reply, _ in groupby(spoken(rest), lambda mark: mark[0] == MODEL) if is_reply)
            found.merged += rest
        elif old_reply == new_reply:
            reached += 1
            found.held += 1
            found.lacks_early |= bool(lacks)
            found.differs_early |= old != new
            found.merged.append(old_reply)
        else:
            break
    return found


def _steps(outline: Iterable[bytes]) -> Iterator[tuple[list[bytes], bytes | None]]:
    """Each mark of the model's, after the others that precede it. The last step has only those."""
    given: list[bytes] = []
    for mark in outline:
        if mark[0] == MODEL:
            yield given, mark
            given = []
        else:
            given.append(mark)
    yield given, None


def _with_originals(
    old: list[bytes], new: list[bytes], disputed: Set[bytes], originals: list[list[bytes]]
) -> list[bytes]:
    """`new`, with each blank replaced by the result at its place in `old`. Adds those results to `originals`."""
    if all(mark[0] != BLANKED for mark in new):
        return new
    results = (unit for unit in _units(old) if unit[0][0] in (RESULT, BLANKED))
    merged = []
    for unit in _units(new):
        original = next(results, []) if unit[0][0] in (RESULT, BLANKED) else []
        if unit[0][0] == BLANKED:
            originals.append(original)
        vouched = [mark for mark in original if mark not in disputed]
        if unit[0][0] == BLANKED and _is_real(vouched):
            merged += [*vouched, *(mark for mark in unit[1:] if mark not in vouched)]
        else:
            merged += unit
    return merged


def _units(marks: list[bytes]) -> list[list[bytes]]:
    """Each mark alone, but a result together with its asides."""
    units: list[list[bytes]] = []
    for mark in marks:
        if mark[0] == RESULT_ASIDE:
            units[-1].append(mark)
        else:
            units.append([mark])
    return units


def _is_real(result: list[bytes]) -> bool:
    return bool(result) and result[0][0] == RESULT
