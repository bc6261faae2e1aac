"""Changing what a session shows, without deleting anything."""

from typing import Any

from pager import limits
from pager.checks import natural
from pager.engine import inspection
from pager.engine.engine import Engine
from pager.engine.selection import messages_of, own_pages
from pager.errors import PagerError
from pager.log import branches, transitions
from pager.paging.settings import PINNED_SHARE
from pager.ranges import START, Ranges
from pager.records.groups import whole_steps
from pager.records.view import pages_in, pages_of

BY_HAND = "asked for by hand"


def pin(engine: Engine, named: Ranges) -> None:
    log, state, pages = engine.log, engine.log.state, own_pages(engine, named)
    check_room(engine, (state.pinned | pages) & log.state.visible_pages, "pinned")
    transitions.pin(state, pages, are_hot=not pages - inspection.hot(engine, pages))
    log.record("pin", pages, BY_HAND)


def unpin(engine: Engine, named: Ranges) -> None:
    if pages := engine.log.state.pinned & named:
        transitions.unpin(engine.log.state, pages)
        engine.log.record("unpin", pages, BY_HAND)


def evict(engine: Engine, named: Ranges) -> None:
    log, state = engine.log, engine.log.state
    if messages := whole_steps(log, state.branch, messages_of(log, own_pages(engine, named))):
        transitions.evict(state, messages, pages_of(messages, log))


def restore(engine: Engine, named: Ranges) -> None:
    """Undo `evict` and edits. What still has no room comes back as excerpts, until the next eviction."""
    log, state, pages = engine.log, engine.log.state, own_pages(engine, named)
    messages = messages_of(log, pages)
    if not (cold := pages - inspection.hot(engine, pages)) and not (
        state.evicted & messages or state.stale or state.amended
    ):
        return
    check_room(engine, cold - pages_of(state.evicted, log), "restored")
    transitions.restore(state, pages, messages, whole_steps(log, state.branch, messages))
    log.record("restore", pages, BY_HAND)


def check_room(engine: Engine, pages: Ranges, what: str) -> None:
    most = engine.share(PINNED_SHARE)
    if most is not None and (len(pages) > most or sum(page.tokens for page in pages_in(pages, engine.log)) > most):
        raise PagerError(f"{what} pages may take {most:,} tokens, a quarter of the budget, and these take more")


def rewind(engine: Engine, count: Any) -> list[int]:
    log, branch = engine.log, engine.log.state.branch
    kept = branch.slice(0, len(branch) - natural("count", count))
    if removed := branch.after(kept.last):
        branches.abandon(log, kept.last)
        log.record("rewind", pages_of(removed.as_set(), log), BY_HAND)
    return list(removed)


def reset(engine: Engine) -> None:
    log, state = engine.log, engine.log.state
    pages = log.state.visible_pages
    branches.abandon(log, START)
    transitions.reset(state)
    log.record("reset", pages, BY_HAND)


def summary(engine: Engine) -> str | None:
    log = engine.log
    return log.state.summary_in_force() or "\n\n".join(found.text for found in log.outermost_summaries()) or None


def set_summary(engine: Engine, text: Any) -> None:
    text = "" if text is None else engine.own_text("a summary", text, limits.SUMMARY_CHARACTERS)
    transitions.set_summary(engine.log.state, text)
