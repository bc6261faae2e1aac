"""Placeholders: a summary that a caller or the agent wrote, shown instead of the messages that it stands for."""

import time
from typing import Any

from msgspec.structs import replace

from pager import limits
from pager.checks import positive
from pager.engine.engine import Engine
from pager.engine.selection import message_ids, named_ranges
from pager.engine.steering import BY_HAND
from pager.errors import PagerError
from pager.log import transitions
from pager.log.log import Log
from pager.paging.settings import PLACEHOLDERS_SHARE
from pager.quoting import counted
from pager.ranges import IdSequence, Ranges
from pager.records.groups import always_shown, whole_steps
from pager.records.view import Summary, pages_of
from pager.values import Placeholder


def compress_by_hand(engine: Engine, text: Any, ids: Ranges | None, first: Any, last: Any) -> Placeholder:
    return compress(engine, text, _chosen(engine, ids, first, last), ids is None, BY_HAND)


def _chosen(engine: Engine, ids: Ranges | None, first: Any, last: Any) -> Ranges:
    """The messages of the current branch that a list of ids, or an inclusive range, names."""
    log = engine.log
    if (ids is None) == (first is None and last is None) or (first is None) != (last is None):
        raise PagerError("give either a list of message ids, or the first and the last of a range")
    order = IdSequence.of(id for id, _ in log.state.head) + log.state.branch
    named = message_ids([first, last]) if ids is None else ids
    if unknown := named - order.as_set():
        raise PagerError(f"session {engine.id!r} has no message {next(iter(unknown))} on its current branch")
    if ids is None:
        if last != first and last not in order.after(first):
            raise PagerError(f"message {last} comes before message {first}")
        named |= order.through(last).after(first).as_set()
    return named & log.state.branch.as_set()


def compress(engine: Engine, text: Any, named: Ranges, is_range: bool, reason: str) -> Placeholder:
    log, state = engine.log, engine.log.state
    if not (text := engine.own_text("the summary", text, limits.SUMMARY_CHARACTERS)):
        raise PagerError("the summary is blank")
    if not (messages := whole_steps(log, log.state.branch, named)):
        raise PagerError("there is nothing to compress: system text, and calls that await results, always stay")
    active = log.placeholders()
    if same := next((old for old in active if (old.messages, old.text) == (messages, text)), None):
        return described(same)
    inner = [old for old in active if not old.messages - messages]
    tokens = engine.counter.text(text)
    if (share := engine.share(PLACEHOLDERS_SHARE)) is not None:
        room = share - sum(old.tokens for old in active if old not in inner)
        if tokens > room:
            advice = ", or compress a range that holds earlier summaries" if len(active) > len(inner) else ""
            raise PagerError(f"the summary takes {tokens:,} tokens and there is room for {room:,}: shorten it{advice}")
    unaffected = Ranges.union(old.messages for old in active) | always_shown(log, state.live)
    summary = Summary(
        id=state.next_summary,
        messages=messages,
        pages=pages_of(messages, log),
        text=text,
        tokens=tokens,
        time=time.time(),
        replaces=True,
        is_range=is_range,
        tokens_removed=log.tokens(IdSequence(messages.spans).without(unaffected)) + sum(old.tokens for old in inner),
        tool_calls=sum(len(entry.calls) for entry in log.entries(messages)),
    )
    for old in inner:
        log.put_summary(replace(old, active=False, nested_in=summary.id))
    log.put_summary(summary)
    transitions.compress(state, summary.pages)
    log.record("compress", summary.pages, reason)
    return described(summary)


def deactivate(engine: Engine, id: Any, reason: str = BY_HAND) -> Placeholder:
    """The placeholders that were nested in this one take its place."""
    log, id = engine.log, positive("a placeholder's id", id)
    summary = log.summary(id)
    if not (summary and summary.replaces):
        raise PagerError(f"session {engine.id!r} has no placeholder {id}")
    if summary.deactivated is None:
        for inner in stored(log):
            if inner.nested_in == id and inner.deactivated is None:
                log.put_summary(replace(inner, active=summary.active, nested_in=summary.nested_in))
        if summary.active:
            transitions.invalidate(log.state, "a placeholder was deactivated")
        log.put_summary(summary := replace(summary, active=False, deactivated=time.time()))
        log.record("deactivate", summary.pages, reason)
    return described(summary)


def stored(log: Log) -> list[Summary]:
    return [summary for summary in log.stored_summaries() if summary.replaces]


def listed(engine: Engine) -> list[Placeholder]:
    branch = engine.log.state.branch.as_set()
    return [described(summary) for summary in stored(engine.log) if not summary.messages - branch]


def described(summary: Summary) -> Placeholder:
    receipt = (
        f"Placeholder {summary.id} now stands for {counted(len(summary.messages), 'message')} "
        f"({named_ranges(summary.pages)}): {counted(summary.tokens, 'token')} instead of {summary.tokens_removed:,}. "
        "The originals are intact."
    )
    return Placeholder(
        id=summary.id,
        kind="range" if summary.is_range else "message",
        messages=list(summary.messages),
        summary=summary.text,
        tokens_summary=summary.tokens,
        tokens_removed=summary.tokens_removed,
        tool_calls=summary.tool_calls,
        active=summary.active,
        created=summary.time,
        deactivated=summary.deactivated,
        nested_in=summary.nested_in,
        receipt=receipt,
    )
