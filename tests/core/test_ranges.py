from hypothesis import given, settings
from hypothesis import strategies as st

from pager.ranges import IdSequence, Ranges

ids = st.sets(st.integers(1, 14))


@settings(derandomize=True, database=None, deadline=None)
@given(ids, ids, st.lists(st.integers(1, 14), unique=True, min_size=1), st.integers(0, 13))
def test_runs_of_ids_behave_as_sets_and_lists(first, second, order, place):
    a, b, trail, place = Ranges.of(first), Ranges.of(second), IdSequence.of(order), place % len(order)
    assert (a | b, a & b, a - b) == tuple(map(Ranges.of, (first | second, first & second, first - second)))
    assert trail.without(a) == IdSequence.of(id for id in order if id not in first)
    assert trail.as_set() == Ranges.of(order) and sorted(sorted(order), key=trail.rank) == order
    start, rest = trail.through(order[place]), trail.after(order[place])
    assert (start, rest) == (
        IdSequence.of(order[: place + 1]),
        IdSequence.of(order[place + 1 :]),
    ) and start + rest == trail
    assert trail.before(order[place]) == [0, *order][place] and trail.slice(place, 9) == IdSequence.of(order[place:9])
