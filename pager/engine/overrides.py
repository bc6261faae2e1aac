"""What the controls ask of a turn's plan."""

from dataclasses import replace

from pager.log.log import Log
from pager.paging.snapshot import Overrides
from pager.ranges import Ranges
from pager.records.groups import always_shown, step_of
from pager.records.quoting import page_range
from pager.records.state import APPENDIX, Advice, State

EDITED = "the context file was applied"
ADVISED = "the cache was lost anyway, and the hypervisor had a proposal"
_SLIDING_CAP = 32  # under this many messages a prompt is too short for its cache to matter


def overrides(log: Log, budget: int, capped: Ranges, offers_compress: bool) -> Overrides:
    state = log.state
    tidy = offers_compress if state.config.tidy is None else state.config.tidy
    omitted = state.evicted | log.compressed() | capped
    return Overrides(shown_notes(state, budget), state.pinned | state.advice.pinned, state.restored, omitted, tidy)


def take_advice(state: State, overrides: Overrides, budget: int) -> Overrides:
    """Adopt the hypervisor's proposal. What it wants in or out holds for this one plan."""
    assert state.proposal
    advice, state.proposal = state.proposal, None
    state.advice = Advice(advice.pinned, advice.notes)
    omitted = overrides.omitted | advice.evicted
    pinned, restored = state.pinned | advice.pinned, overrides.restored | advice.restored
    return replace(overrides, notes=shown_notes(state, budget), pinned=pinned, restored=restored, omitted=omitted)


def shown_notes(state: State, budget: int) -> str:
    if not (state.summary_in_force() or state.parent_summary or state.advice.notes or state.takes_over):
        return state.notes
    texts = {
        "Summary of the earlier session": state.parent_summary,
        "Summary of this session": state.summary_in_force(),
        "From a second model that watches this session": state.advice.notes,
    }
    width = budget // 4 // (sum(map(bool, texts.values())) or 1)  # characters: about a sixteenth of the budget
    lines = [f"{title}: {text[:width]}{'…' * (len(text) > width)}" for title, text in texts.items() if text]
    if state.takes_over or state.parent_summary:
        held = f", which holds {page_range(1, state.first_page - 1)}" * (state.first_page > 1)
        lines.insert(0, f"This session {'takes over from' if state.takes_over else 'works for'} an earlier one{held}.")
    return (state.notes + APPENDIX + "\n".join(lines)).lstrip("\n")


def capped(log: Log, cap: int) -> Ranges:
    """The messages to leave out so that at most `cap` are shown. Asks for a new layout when one is due."""
    state = log.state
    layout = state.view.layout if state.view else None
    if cap != state.cap and layout and layout.omitted:
        state.stale = "the cap on messages changed"
    state.cap = cap
    if not cap or len(live := log.branch().without(state.removed_by_caller | state.evicted | log.compressed())) <= cap:
        return Ranges()
    # A step is shown whole or not at all, and the newest is shown.
    oldest = live.slice(0, 1 + len(live) - (cap if cap < _SLIDING_CAP else cap * 3 // 4)).last
    step = step_of(log, live, oldest)
    older = live.through(step[-1].id).as_set()
    if step[0].id == oldest or step[-1].id == live.last:
        older -= Ranges.of(entry.id for entry in step)
    stands = layout and layout.last_cold in state.path
    shown = live.without(state.path.through(layout.last_cold).as_set() | layout.omitted) if layout and stands else live
    if len(shown) > cap and len(shown := shown.without(always_shown(log))) > cap and older & shown.as_set():
        state.stale = "the cap on messages was reached"
    return older
