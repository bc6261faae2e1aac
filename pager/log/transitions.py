"""Every change of a session's state. Nothing else assigns to a State; tests/support/states.py has its rules.

What happens                                   Transition
a commit                                       stamp
the session is set up                          configure, descend, offer_search_tool
a row is stored                                take_number, store_message, start_hour, store_block, store_summary
a history is matched                           set_head, append, hide, rebranch, withdraw
a view is built                                settle_turn, record_view, note_cache, adopt_proposal, note_recall
the next view needs a new layout               invalidate
someone steers                                 pin, unpin, evict, restore, compress, set_notes, set_summary, reset
a context file is applied                      amend
the provider reports                           calibrate, set_baseline
background work                                claim_advice, propose, forget_advice, claim_mirror, release_mirror
text is dropped                                drop_message, erase_pieces, erase_pages, forget_erased
`ctxpager check` repairs                       rehearse, forget_placeholders, repair
"""

import time
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Literal

from msgspec.structs import replace

from pager.quoting import page_range
from pager.ranges import START, IdSequence, Ranges
from pager.records.message import Entry
from pager.records.plan import Plan
from pager.records.state import BRANCHED, Advice, Config, Parent, State, token
from pager.records.tally import Baseline
from pager.records.view import Summary, ViewSpec

COMMITS_KEPT = 16  # how many commits back the outcome of one can still be told
_RECALLS_KEPT = 64
_LARGEST_TOTAL = 2**64 - 1  # that a record can hold


def stamp(state: State) -> bytes:
    """Returns a token by which this commit can be recognised."""
    mine = token()
    state.version, state.updated = state.version + 1, time.time()
    earlier = state.commits if isinstance(state.commits, tuple) else ()
    state.commits = (*earlier, mine)[-COMMITS_KEPT:]
    return mine


def configure(state: State, config: Config) -> None:
    before, state.config = state.config, config
    if config.model != before.model:
        state.factor, state.cache_expires = None, state.cache_expires and 0.0  # each model has a cache of its own
    if config.format != before.format and state.path:
        state.stale, state.paged, state.edits = "the format changed", True, {}
    elif config.timezone != before.timezone and state.view and state.view.layout.blocks:
        state.stale = state.stale or "the time zone changed"
    elif (config.budget, config.auto, config.model) != (before.budget, before.auto, before.model) and state.paged:
        state.stale = state.stale or "the budget changed"


def descend(state: State, parent_id: str, parent: State, summary: str | None, takes_over: bool) -> None:
    """Start a fork or a successor. Its pages are numbered on from its parent's."""
    state.config, state.factor, state.erased = parent.config, parent.factor, parent.erased
    state.first_page = state.next_page = parent.next_page
    name = parent_id.encode("utf-8", "surrogatepass")
    state.parent = Parent(name, parent.uid, parent.visible_pages, parent.next_journal)
    state.parent_summary, state.takes_over = summary or "", takes_over
    if takes_over:
        state.notes, state.parent_summary = parent.notes, summary or parent.parent_summary
    if state.parent_summary or takes_over:
        state.stale = f"the session starts from {page_range(1, max(1, parent.next_page - 1))} of another"


def offer_search_tool(state: State, version: int) -> None:
    state.search_tool = version


def take_number(state: State, counter: Literal["next_id", "next_event", "next_journal"]) -> int:
    number: int = getattr(state, counter)
    setattr(state, counter, number + 1)
    return number


def store_message(state: State, entry: Entry) -> None:
    state.next_id, state.next_page = entry.id + 1, entry.page_span[1]
    state.tokens_seen += entry.tokens


def start_hour(state: State, hour: int | None) -> None:
    state.hour = hour


def store_block(state: State, number: int) -> None:
    state.next_block = max(state.next_block, number + 1)


def store_summary(state: State, summary: Summary) -> None:
    state.next_summary = max(state.next_summary, summary.id + 1)
    if summary.replaces:
        forget_placeholders(state, [summary.id])
        if summary.active:
            state.placeholders |= {summary.id: summary.messages}


def set_head(state: State, head: Iterable[tuple[int, bytes]]) -> None:
    state.head = tuple(head)


def append(state: State, id: int) -> None:
    state.path += IdSequence.of([id])


def hide(state: State, id: int) -> None:
    state.hidden |= Ranges.of([id])


def rebranch(state: State, path: IdSequence, pages: Ranges, removed_by_caller: Ranges) -> None:
    """Make `path`, which has these pages, the current branch."""

    def written_over_the_branch() -> tuple[object, ...]:
        return state.placeholders_in_force, state.summary_in_force(), state.advice.notes

    before = written_over_the_branch()
    if state.path and state.path.last not in path:  # the hypervisor's notes may speak of what is left behind
        forget_advice(state, keep_pins=True)
    state.path, state.removed_by_caller, state.branch_version = path, removed_by_caller, state.branch_version + 1
    state.off_branch_pages = Ranges.covering([(state.first_page, state.next_page)]) - pages
    if state.amended or written_over_the_branch() != before:
        state.amended, state.stale = None, "the history changed under a summary or an edit"
    if state.evicted or (state.view and (state.view.layout.blocks or state.view.layout.last_cold != START)):
        state.stale = state.stale or BRANCHED


def withdraw(state: State, messages: Ranges) -> None:
    """Messages that another client sent have been taken off the branch."""
    if messages:  # so that views leave out the thinking that was signed after them
        state.paged = True
    forget_advice(state, keep_pins=True)
    state.updated = time.time()  # always a commit, so that an earlier request's transaction has to start again


def settle_turn(state: State, plan: Plan, cap: int | None) -> None:
    """What every turn leaves behind, even one whose view is the last one again."""
    state.cap = cap
    state.edits = {id: digest for id, digest in state.edits.items() if plan.spec.variants.get(id) == digest}
    if plan.nudged_at is not None or plan.ends_nudging:
        state.nudged = plan.nudged_at
    if plan.items:
        state.stale, state.amended = "", None


def record_view(state: State, plan: Plan, preamble_tokens: int) -> None:
    state.reused_tokens = preamble_tokens + state.reused_by(plan) if state.view else 0
    state.extends = state.view is not None and not plan.reason
    state.turn, state.rent = state.turn + 1, plan.rent
    state.view, state.shown = plan.spec, tuple(item.digest for item in plan.items)
    state.first_new_id, state.first_unshown_id = state.first_unshown_id, state.next_id
    state.view_tokens, state.preamble_tokens = preamble_tokens + plan.tokens, preamble_tokens
    state.countable = not any(part.kind in ("image", "file") for item in plan.items for part in item.parsed.parts)
    if state.countable:
        state.unmeasured = 0
    state.paged = state.paged or bool(plan.blocks) or any(item.altered for item in plan.items)
    if plan.reason:
        state.restored = Ranges()


def note_cache(state: State, now: float, lifetime: int | None, had_lapsed: bool) -> None:
    state.cache_lifetime, state.cache_had_lapsed = lifetime, had_lapsed
    state.cache_expires = now + state.lifetime


def adopt_proposal(state: State) -> None:
    """Its pins and notes stand. What it wanted in or out held for one plan."""
    assert state.proposal
    state.advice, state.proposal = Advice(state.proposal.pinned, state.proposal.notes), None


def note_recall(state: State, pages: Sequence[int]) -> None:
    others = [(page, at) for page, at in state.recalled.items() if page not in pages]
    state.recalled = dict([*others, *((page, state.next_id - 1) for page in pages)][-_RECALLS_KEPT:])


def invalidate(state: State, reason: str) -> None:
    state.stale = reason


def pin(state: State, pages: Ranges, are_hot: bool) -> None:
    state.pinned |= pages
    if not are_hot:
        state.stale = state.stale or "pages were pinned"


def unpin(state: State, pages: Ranges) -> None:
    state.pinned -= pages


def evict(state: State, messages: Ranges, pages: Ranges) -> None:
    state.evicted, state.pinned, state.restored = state.evicted | messages, state.pinned - pages, state.restored - pages
    state.stale = "pages were evicted by hand"


def restore(state: State, pages: Ranges, messages: Ranges, steps: Ranges) -> None:
    """`messages` hold the pages, and `steps` are those with their calls or results."""
    state.evicted, state.restored = state.evicted - steps, state.restored | pages
    state.edits = {id: b"" if id in messages else digest for id, digest in state.edits.items()}
    state.stale = "pages were restored by hand"


def compress(state: State, pages: Ranges) -> None:
    state.restored, state.nudged, state.stale = state.restored - pages, None, "messages were compressed"


def set_notes(state: State, notes: str) -> None:
    state.notes = notes


def set_summary(state: State, text: str) -> None:
    if text != state.summary_in_force():
        state.stale = "the summary changed"
    state.summary, state.summary_below, state.summary_after = text, state.next_page, state.path.last


def reset(state: State) -> None:
    forget_advice(state, keep_pins=False)
    state.head, state.notes, state.summary, state.parent_summary = (), "", "", ""
    state.pinned, state.restored, state.nudged, state.stale = Ranges(), Ranges(), None, "the session was reset"


def amend(state: State, spec: ViewSpec, edits: Mapping[int, bytes], removed: Ranges, removed_pages: Ranges) -> None:
    state.amended, state.paged, state.edits = spec, True, {**state.edits, **edits}
    state.evicted, state.pinned = state.evicted | removed, state.pinned - removed_pages


def calibrate(state: State, prompt_tokens: int, cached_tokens: int, factor: float | None, unmeasured: int) -> None:
    state.reported_tokens = min(state.reported_tokens + prompt_tokens, _LARGEST_TOTAL)
    state.reported_cached = min(state.reported_cached + cached_tokens, _LARGEST_TOTAL)
    state.factor, state.unmeasured = factor, unmeasured


def set_baseline(state: State, baseline: Baseline) -> None:
    state.baseline = baseline


def claim_advice(state: State) -> None:
    state.advised_at = state.turn


def propose(state: State, advice: Advice) -> None:
    state.proposal = advice if advice != state.advice else None


def forget_advice(state: State, keep_pins: bool) -> None:
    state.advice, state.proposal = Advice(state.advice.pinned if keep_pins else Ranges()), None


def claim_mirror(state: State, until: float) -> None:
    state.remembering = until


def release_mirror(state: State, reached: int) -> None:
    state.remembered, state.remembering = max(state.remembered, reached), None


def drop_message(state: State, id: int) -> None:
    state.dropped |= Ranges.of([id])


def erase_pieces(state: State, id: int) -> None:
    state.partly_dropped |= Ranges.of([id])


def erase_pages(state: State, pages: Ranges) -> None:
    state.erased |= pages


def forget_erased(state: State, pages: Ranges, edits: Container[int]) -> None:
    """Take out of the state whatever may come from these pages. Only the `edits` of these messages are left."""
    if pages and pages.spans[0][0] < state.summary_below:
        state.summary = ""
    if pages and pages.spans[0][0] < state.first_page:
        state.parent_summary = ""
    state.pinned, state.restored = state.pinned - pages, state.restored - pages
    state.advice, state.proposal = Advice(state.advice.pinned - pages), None
    state.edits = {id: digest for id, digest in state.edits.items() if id in edits}
    state.erase_token, state.paged, state.stale = token(), True, "messages were dropped"


def rehearse(state: State, format: str, id: int, first_page: int, tokens_before: int) -> None:
    """Set a scratch state up to store a message again as it was stored."""
    state.config = replace(state.config, format=format)
    state.next_id, state.next_page, state.tokens_seen = id, first_page, tokens_before


def forget_placeholders(state: State, ids: Container[int]) -> None:
    state.placeholders = {id: messages for id, messages in state.placeholders.items() if id not in ids}


def repair(state: State, rebuilds_page_table: bool) -> None:
    state.erase_token = token()
    if state.view and rebuilds_page_table:
        state.view, state.stale = None, "the page table was rebuilt"
