"""The yardstick policies, on scenes of equal pages."""

from pager.paging.policies.policy import Scene
from pager.records.message import Page
from pager_bench.needs import Needs
from pager_bench.policies.arc import Arc
from pager_bench.policies.clock import Clock
from pager_bench.policies.oracle import Oracle


def line(name):
    return f"this is the one and only line called {name}"


def scene(trace, room, recalled=None):
    """A small letter is a result that holds its line; a capital is a call that repeats that line."""
    pages = [
        Page(id, id, id, "call" if name.isupper() else "result", line(name.lower()), 100)
        for id, name in enumerate(trace)
    ]
    return Scene(pages, [], frozenset(), recalled or {}, room * 100)


def kept(policy, trace, room, recalled=None):
    return "".join(trace[id] for id in sorted(list(policy.rank(scene(trace, room, recalled)))[:room]))


def test_clock_gives_a_referenced_page_one_more_round():
    assert kept(Clock(), "abAc", 3) == "aAc"
    assert kept(Clock(), "abAcdef", 3) == "def"


def test_arc_keeps_a_reused_page_through_a_scan():
    assert kept(Arc(), "abAcdefghij", 3) == "aij"


def test_arc_gives_new_pages_more_room_after_dropping_one_too_soon():
    policy = Arc()
    assert kept(policy, "abAcd", 3) == "acd"
    assert kept(policy, "abAcdefg", 3, recalled={2: 5}) == "Afg"


def test_a_recall_is_a_reference_once():
    policy = Clock()
    assert kept(policy, "abc", 3) == "abc"
    assert kept(policy, "abcd", 3, recalled={0: 3}) == "acd"
    assert kept(policy, "abcdefg", 3, recalled={0: 3}) == "efg"


def test_the_oracle_keeps_what_is_needed_soonest_and_holds_it_once():
    oracle = Oracle([Needs((line(name),), (), (), ()) for name in "cab"])
    assert kept(oracle, "abccd", 2) == "ac"
    oracle.turn = 1
    assert kept(oracle, "abccd", 2) == "ab"
