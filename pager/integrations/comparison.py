"""How a request's history differs from a stored one. The two are lined up by what the model said, which stays put."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import groupby

from pager.integrations.fingerprints import BLANKED, MODEL, RESULT, RESULT_ASIDE, contains, dialogue


@dataclass
class Comparison:
    complete: bool = False  # the request holds all that the model said in the stored history
    ahead: int = 0  # the replies that it has beyond that
    held: int = 0  # the fingerprints of the stored dialogue that it holds
    lacks: list[bytes] = field(default_factory=list)  # stored fingerprints
    lacks_early: bool = False  # some of those stand before the last stored reply
    differs_early: bool = False  # the same, or the request has gained something there
    originals: list[list[bytes]] = field(default_factory=list)  # what is stored for each result that it has blanked
    merged: list[bytes] = field(default_factory=list)  # its history, with those in place
    disputes: list[bytes] = field(default_factory=list)  # its fingerprints of results that are stored otherwise

    @property
    def restores(self) -> bool:
        return any(map(_is_whole, self.originals))

    def contradicts(self, other: "Comparison", *, even_by_a_blank: bool) -> bool:
        """Whether the two stored histories have different results where the request has a blank."""
        pairs = zip(self.originals, other.originals, strict=False)
        differing = (mine for mine, theirs in pairs if mine and _is_whole(theirs) and mine != theirs)
        return any(even_by_a_blank or _is_whole(mine) for mine in differing)


def compare(stored: Iterable[bytes], request: Sequence[bytes], disputed: Set[bytes]) -> Comparison:
    found, reached = Comparison(), 0
    for (old, old_reply), (new, new_reply) in zip(_by_reply(stored), _by_reply(request), strict=False):
        reached += len(new)
        if new_reply:  # a result is blanked only once the model has seen it
            new = _with_originals(old, new, disputed, found.originals)
        present = set(new)
        lacks = [item for item in old if item not in present]
        found.held += len(dialogue(old)) - len(dialogue(lacks))
        found.lacks += lacks
        found.merged += new
        if old != new and (contains(old, RESULT) or contains(old, BLANKED)):
            found.disputes += [item for item in new if item[0] in (RESULT, RESULT_ASIDE) and item not in old]
        if old_reply is None:
            rest = request[reached:]
            found.complete = True
            found.ahead = [kind for kind, _ in groupby(item[0] for item in dialogue(rest))].count(MODEL)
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


def _by_reply(history: Iterable[bytes]) -> Iterator[tuple[list[bytes], bytes | None]]:
    """Each fingerprint of the model's, after the others that precede it. The last pair has only those."""
    given: list[bytes] = []
    for item in history:
        if item[0] == MODEL:
            yield given, item
            given = []
        else:
            given.append(item)
    yield given, None


def _with_originals(
    old: list[bytes], new: list[bytes], disputed: Set[bytes], originals: list[list[bytes]]
) -> list[bytes]:
    """`new`, with each blank replaced by the result at its place in `old`. Adds those results to `originals`."""
    if not contains(new, BLANKED):
        return new
    results = (unit for unit in _units(old) if unit[0][0] in (RESULT, BLANKED))
    merged = []
    for unit in _units(new):
        original = next(results, []) if unit[0][0] in (RESULT, BLANKED) else []
        if unit[0][0] == BLANKED:
            originals.append(original)
        vouched = [item for item in original if item not in disputed]
        if unit[0][0] == BLANKED and _is_whole(vouched):
            merged += [*vouched, *(item for item in unit[1:] if item not in vouched)]
        else:
            merged += unit
    return merged


def _units(history: list[bytes]) -> list[list[bytes]]:
    """Each fingerprint alone, but a result together with its asides."""
    units: list[list[bytes]] = []
    for item in history:
        if item[0] == RESULT_ASIDE:
            units[-1].append(item)
        else:
            units.append([item])
    return units


def _is_whole(result: list[bytes]) -> bool:
    """Whether there is a result, and not a blank."""
    return bool(result) and result[0][0] == RESULT
