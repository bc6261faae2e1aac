"""What pins, notes, summaries, the hypervisor and a cap on messages ask of a plan."""

from dataclasses import replace

from pager.paging.settings import INHERITED_SHARE
from pager.paging.snapshot import Overrides, Snapshot
from pager.quoting import page_range
from pager.ranges import Ranges
from pager.records.groups import always_shown, step_of
from pager.records.state import State
from pager.records.view import LogReader

_SLIDING_CAP = 32  # under this many messages a prompt is too short for its cache to matter
_CHARACTERS_A_TOKEN = 4


def overrides_of(state: State, budget: int, capped: Ranges, offers_compress: bool) -> Overrides:
    return Overrides(
        notes=state.notes,
        inherited=inherited_notes(state, state.advice.notes, budget),
        pinned=state.pinned | state.advice.pinned,
        restored=state.restored,
        omitted=state.omitted | capped,
        tidy=offers_compress if state.config.tidy is None else state.config.tidy,
    )


def with_proposal(snapshot: Snapshot) -> Snapshot:
    """Adopt the hypervisor's proposal. What it wants in or out holds for this one plan."""
    state, before = snapshot.state, snapshot.overrides
    assert state.proposal
    overrides = replace(
        before,
        inherited=inherited_notes(state, state.proposal.notes, snapshot.working_budget),
        pinned=state.pinned | state.proposal.pinned,
        restored=before.restored | state.proposal.restored,
        omitted=before.omitted | state.proposal.evicted,
    )
    stale = "the cache was lost anyway, and the hypervisor had a proposal" if snapshot.stale else ""
    return replace(snapshot, overrides=overrides, stale=stale, adopts_proposal=True)


def inherited_notes(state: State, hypervisor_notes: str, budget: int) -> str:
    """What follows the agent's own notes."""
    titled = {
        "Summary of the earlier session": state.parent_summary,
        "Summary of this session": state.summary_in_force(),
        "From a second model that watches this session": hypervisor_notes,
    }
    texts = {title: text for title, text in titled.items() if text}
    width = int(budget * INHERITED_SHARE * _CHARACTERS_A_TOKEN) // (len(texts) or 1)
    lines = [f"{title}: {text if len(text) <= width else text[:width] + '…'}" for title, text in texts.items()]
    if state.takes_over or state.parent_summary:
        held = f", which holds {page_range(1, state.first_page - 1)}" if state.first_page > 1 else ""
        lines.insert(0, f"This session {'takes over from' if state.takes_over else 'works for'} an earlier one{held}.")
    return "\n\n---\n" + "\n".join(lines) if lines else ""


def capped(state: State, log: LogReader, cap: int | None) -> tuple[Ranges, str]:
    """The messages to leave out so that at most `cap` are shown, and the reason if that needs a new layout."""
    layout = state.view.layout if state.view else None
    reason = "the cap on messages changed" if cap != (state.cap or None) and layout and layout.omitted else ""
    if cap is None or len(live := state.live.without(state.omitted)) <= cap:
        return Ranges(), reason
    # A step is shown whole or not at all, and the newest is shown.
    oldest = live.slice(0, 1 + len(live) - (cap if cap < _SLIDING_CAP else cap * 3 // 4)).last
    step = step_of(log, live, oldest)
    older = live.through(step[-1].id).as_set()
    if step[0].id == oldest or step[-1].id == live.last:
        older -= Ranges.of(entry.id for entry in step)
    shown = live
    if layout and layout.last_cold in state.path:
        shown = live.without(state.path.through(layout.last_cold).as_set() | layout.omitted)
    shown = shown.without(always_shown(log, state.live))
    return older, "the cap on messages was reached" if len(shown) > cap and older & shown.as_set() else reason
