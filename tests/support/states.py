"""The rules of a session's State, and a way to check them after every transition (pager/log/transitions.py)."""

import copy
import inspect
from contextlib import contextmanager
from itertools import pairwise

import pytest
from msgspec.structs import asdict

from pager.log import transitions
from pager.log.rows import pack, unpack
from pager.quoting import ELSEWHERE
from pager.ranges import START, Ranges
from pager.records.state import State

TRANSITIONS = {
    name: function
    for name, function in inspect.getmembers(transitions, inspect.isfunction)
    if function.__module__ == transitions.__name__ and not name.startswith("_")
}

_COUNTERS = (
    *("next_id", "next_page", "next_block", "next_summary", "next_event", "next_journal", "tokens_seen"),
    *("version", "branch_version", "turn", "first_unshown_id", "reported_tokens", "reported_cached"),
    *("advised_at", "remembered"),
)


def check_state(state):
    """What holds after every transition, even in the middle of a transaction."""
    for name, value in asdict(state).items():
        if isinstance(value, Ranges):
            bounds = [bound for span in value.spans for bound in span]
            assert all(low < high for low, high in pairwise(bounds)), f"the runs of {name} are not in order and apart"
    _check_counters(state)
    _check_messages(state)
    _check_pages(state)
    for view in filter(None, [state.view, state.amended]):
        _check_view(state, view)
    assert state.proposal != state.advice, "a proposal changes nothing"
    assert state.paged or not (state.amended or state.edits), "an edit is not noted as paging"


def check_committed(state):
    """What holds as well between transactions."""
    check_state(state)
    assert unpack(pack(state), State) == state, "the state does not survive being stored"
    assert state.paged or not state.dropped, "a drop is not noted as paging"
    if state.view and not state.stale:
        assert not _shown(state.amended or state.view) & state.dropped, "a view with a dropped message can be extended"
        assert state.view.format == state.config.format or not state.path, "a view in another format can be extended"


def check_change(before, after):
    """What no transition does."""
    assert after.uid == before.uid, "the session became another"
    for name in _COUNTERS:
        assert getattr(after, name) >= getattr(before, name), f"{name} fell"
    for name in ("dropped", "partly_dropped", "erased", "hidden"):
        assert not getattr(before, name) - getattr(after, name), f"{name} shrank"
    assert after.paged or not before.paged, "paging was forgotten"
    if after.branch_version == before.branch_version:
        assert after.path.slice(0, len(before.path)) == before.path, "the path changed under the same branch_version"
    assert after.turn > before.turn or after.view in (before.view, None), "the view changed within a turn"


def _check_counters(state):
    assert 1 <= state.first_page <= state.next_page, "first_page is out of range"
    assert 1 <= state.summary_below <= state.next_page, "summary_below is out of range"
    assert 1 <= state.first_unshown_id <= state.next_id, "first_unshown_id is out of range"
    assert START <= state.summary_after < state.next_id, "summary_after is out of range"
    assert START <= state.remembered < state.next_id, "remembered is out of range"
    assert 0 <= state.advised_at <= state.turn, "advised_at is out of range"
    assert 0 <= state.preamble_tokens <= state.view_tokens, "preamble_tokens is out of range"
    assert all(0 < id < state.next_summary for id in state.placeholders), "a placeholder was never stored"


def _check_messages(state):
    head = Ranges.of(id for id, _ in state.head)
    assert len(head) == len(state.head) and not head - _between(1, state.next_id), "the head repeats or invents an id"
    assert len(state.path.as_set()) == len(state.path), "the path repeats a message"
    named = {name: getattr(state, name) for name in ("removed_by_caller", "hidden", "dropped", "partly_dropped")}
    named |= {"path": state.path.as_set(), "evicted": state.evicted, "edits": Ranges.of(state.edits)}
    named |= {f"placeholder {id}": messages for id, messages in state.placeholders.items()}
    named |= {name: advice.evicted for name, advice in _advice(state).items()}
    for name, messages in named.items():
        assert not messages - _between(1, state.next_id), f"{name} holds a message that was never stored"
        assert not messages & head, f"{name} holds a message of the head"


def _check_pages(state):
    named = {"pinned": state.pinned, "restored": state.restored, "off_branch_pages": state.off_branch_pages}
    named |= {name: advice.pinned | advice.restored for name, advice in _advice(state).items()}
    named |= {"recalled": Ranges.of(state.recalled)}
    for name, pages in named.items():
        assert not pages - _between(state.first_page, state.next_page), f"{name} holds a page that is not the session's"
    assert not state.erased - _between(1, state.next_page) - _between(ELSEWHERE, 2 * ELSEWHERE), (
        "erased holds a page that was never stored"
    )
    if state.parent:
        assert not state.parent.pages - _between(1, state.first_page), "the parent's pages overlap the session's"


def _check_view(state, view):
    layout, shown = view.layout, _shown(view)
    assert state.turn > 0, "there is a view before the first turn"
    assert len(shown) == len(layout.shown) + len(view.tail), "a view shows a message twice"
    mentioned = shown | Ranges.of([*view.clips, *view.faults, *view.remarks, *view.variants])
    assert not mentioned - _between(1, state.first_unshown_id), "a view holds a message that is newer than itself"
    blocks = [*layout.blocks, *view.fault_blocks.values()]
    assert all(0 < number < state.next_block for number in blocks), "a view holds a block that was never stored"
    assert state.paged or not layout.blocks, "a memory block is not noted as paging"


def _shown(view):
    return (view.layout.shown + view.tail).as_set()


def _advice(state):
    return {name: advice for name in ("advice", "proposal") if (advice := getattr(state, name))}


def _between(start, stop):
    return Ranges.covering([(start, stop)])


@contextmanager
def checked_transitions():
    """Check the state after each transition, in every thread. Gives the names of those that have run."""
    ran, failures = set(), []

    def checked(name, transition):
        def run(state, *arguments, **options):
            before = copy.copy(state)
            result = transition(state, *arguments, **options)
            try:
                if name != "rehearse":  # which winds a scratch state back
                    check_change(before, state)
                (check_committed if name == "stamp" else check_state)(state)
            except AssertionError as error:
                failures.append(f"after {name}: {error}")
                raise
            ran.add(name)
            return result

        return run

    with pytest.MonkeyPatch.context() as patch:
        for name, transition in TRANSITIONS.items():
            patch.setattr(transitions, name, checked(name, transition))
        yield ran
    assert not failures, failures  # background jobs and servers only log what is raised in them


@pytest.fixture(autouse=True)
def checked_states():
    """Import this into a conftest.py to have every test of that folder check its states."""
    with checked_transitions() as ran:
        yield ran


def state_of(session):
    return session._engine.log.state
