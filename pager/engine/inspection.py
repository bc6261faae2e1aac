"""Looking into a session: its messages, pages, events and size."""

import math
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from pager.checks import choice, flag, natural, positive
from pager.engine.engine import Engine
from pager.engine.selection import named_ranges
from pager.errors import PagerError
from pager.formats import FORMATS, Message
from pager.formats.system import format_of, in_format
from pager.log import head, tables
from pager.log.log import Log
from pager.log.tables import metadata
from pager.paging.memory import stubs
from pager.paging.text import pieces_text
from pager.quoting import notice, one_line
from pager.ranges import Ranges
from pager.records.conversion import converted
from pager.records.dates import zone
from pager.records.hot import hot_pages
from pager.records.message import Entry
from pager.records.view import EVERY_PAGE, pages_of
from pager.values import Event, MessageInfo, PageInfo, Usage

KINDS = ("all", "tool", "text")
_PREVIEW = 120


def history(engine: Engine, last: Any) -> list[Message]:
    log = engine.log
    leading, branch = head.stored(log), log.state.branch
    older = 0 if last is None else max(0, len(leading) + len(branch) - natural("last", last))
    ids = list(branch.slice(older - len(leading), len(branch)))
    stored = zip(log.entries(ids), log.messages(ids), strict=True)
    return leading[older:] + [FORMATS[entry.format].sendable(message) for entry, message in stored]


def export(engine: Engine, format: Any) -> Message:
    log, state = engine.log, engine.log.state
    name = format if flag("format", format) else state.config.format
    target = FORMATS[choice("format", name, FORMATS)]
    system, tools = map(log.text, state.view.preamble[:2]) if state.view else (None, None)
    heads = [FORMATS[state.view.format].system_message(system)] if state.view and system else []
    messages = list(map(target.exported_system, in_format([*heads, *head.stored(log)], target)))
    ids = list(log.state.branch)
    times: list[str | None] = [None] * len(messages)
    for entry, stored in zip(log.entries(ids), log.messages(ids), strict=True):
        own = FORMATS[entry.format]
        written = [stored] if own is target else converted(own.parse(stored), entry, log, target)
        messages += [target.sendable(message, as_json=True) for message in written]
        sent_at = None if entry.sent_at is None else datetime.fromtimestamp(entry.sent_at, zone(state.config.timezone))
        times += [sent_at.isoformat() if sent_at else None] * (len(messages) - len(times))
    offered = {"tools": tools} if tools and state.view and state.view.format == target.name else {}
    dated = {"times": times, "timezone": state.config.timezone} if any(times) else {}
    owner = {"user": state.config.user} if state.config.user else {}
    return {"session": engine.id, **owner, "format": target.name, "messages": messages, **offered, **dated}


def message(engine: Engine, id: Any) -> Message:
    log, id = engine.log, positive("a message id", id)
    if name := dict(log.state.head).get(id):
        return dict(log.text(name))
    if id in log.state.dropped or not log.stored_ids(id, id + 1):
        raise PagerError(f"session {engine.id!r} has no message {id}")
    return FORMATS[log.entry(id).format].sendable(log.message(id))


def messages(engine: Engine, kind: str, offset: Any, limit: Any, last: Any) -> list[MessageInfo]:
    log, offset = engine.log, natural("offset", offset)
    choice("kind", kind, KINDS)
    stop = None if limit is None else offset + natural("limit", limit)
    if last is None:
        chosen = list(islice(_listed(log, kind, backwards=False), offset, stop))
    else:
        chosen = list(islice(_listed(log, kind, backwards=True), natural("last", last)))[::-1][offset:stop]
    return [_system_info(log, item) if isinstance(item, int) else _info(log, item) for item in chosen]


def _listed(log: Log, kind: str, backwards: bool) -> Iterator[Entry | int]:
    """The entries of this kind. The leading system messages have only an id."""
    leading, branch = [id for id, _ in log.state.head if kind != "tool"], log.state.branch
    yield from () if backwards else leading
    for entry in log.entries(reversed(branch) if backwards else branch):
        if kind == "all" or (kind == "tool") == bool(entry.calls or entry.results):
            yield entry
    yield from reversed(leading) if backwards else ()


def _info(log: Log, entry: Entry) -> MessageInfo:
    start, stop = entry.page_span
    pages = log.pages(start, min(stop, start + 64))
    tools = [call.tool for call in entry.calls] or [page.call.tool for page in pages if page.call and page.ends]
    tools = tools or [page.call.tool for page in pages[:1] if page.call]
    texts = (page.text for page in sorted(pages, key=lambda page: page.kind == "thinking") if page.text.strip())
    return MessageInfo(
        id=entry.id,
        role=entry.role,
        kind="call" if entry.calls else "result" if entry.results else "text",
        tools=list(dict.fromkeys(tools)),
        tokens=entry.tokens,
        preview=one_line(next(texts, ""), _PREVIEW),
        first_page=start,
        last_page=stop - 1,
        time=entry.time if entry.sent_at is None else entry.sent_at,
        metadata=metadata(log, entry.id),
    )


def _system_info(log: Log, id: int) -> MessageInfo:
    stored = log.text(dict(log.state.head)[id])
    format = format_of(stored)
    return MessageInfo(
        id=id,
        role="system",
        kind="text",
        tools=[],
        tokens=format.count(stored, log.counter),
        preview=one_line(format.parse(stored).text, _PREVIEW),
        first_page=None,
        last_page=None,
        time=None,
        metadata=metadata(log, id),
    )


def hot(engine: Engine, among: Ranges = EVERY_PAGE) -> Ranges:
    """Those of these pages that the last view showed whole, or that have arrived since."""
    log, state = engine.log, engine.log.state
    pages = pages_of(state.unshown, log)
    if state.view:
        pages |= hot_pages(engine.past.plan(state.turn)[0], log, among)
    return pages & among & state.visible_pages


def page_table(engine: Engine) -> list[PageInfo]:
    log, shown = engine.log, hot(engine)
    pinned = log.state.pinned | log.state.advice.pinned
    pages = (page for span in log.state.visible_pages.spans for page in log.pages(*span))
    return [
        PageInfo(page.id, page.id in shown, page.tokens, page.message, page.label, page.id in pinned) for page in pages
    ]


def events(engine: Engine, pages: Ranges | None) -> list[Event]:
    return [engine.event(event) for event in tables.events(engine.log) if pages is None or event.pages & pages]


def usage(engine: Engine) -> Usage:
    log, state, budget, factor = engine.log, engine.log.state, engine.known_budget(), engine.factor()
    head_tokens = sum(format_of(message).count(message, log.counter) for message in head.stored(log))
    branch = state.branch
    live = branch.without(state.removed_by_caller)
    if state.view and state.view.layout.blocks and not state.stale:
        active = state.view_tokens + log.tokens(live.without(Ranges.between(0, state.first_unshown_id)))
    else:
        placeholders = log.placeholders()
        omitted = state.evicted | Ranges.covering(span for found in placeholders for span in found.messages.spans)
        fixed = state.preamble_tokens if state.view else head_tokens
        active = fixed + log.tokens(live.without(omitted)) + sum(found.tokens for found in placeholders)
    active, window = math.ceil(active * factor), state.config.model_window
    active = min(active, budget or active)
    return Usage(
        active_tokens=active,
        history_tokens=math.ceil((head_tokens + log.tokens(branch)) * factor),
        total_seen=math.ceil((head_tokens + state.tokens_seen) * factor),
        messages=len(state.head) + len(branch),
        turns=state.turn,
        budget=budget,
        model=state.config.model,
        window=window,
        window_share=active / window if window else None,
        calibrated=state.factor is not None,
        reported_tokens=state.reported_tokens,
        cached_tokens=state.reported_cached,
    )


def outline(log: Log, tokens: int) -> str:
    """The page table in a few lines, for a model that decides what to keep."""
    state, spec, lines = log.state, log.state.view, max(4, tokens // stubs.STUB_TOKENS)
    branch = log.state.branch.as_set()
    shown = Ranges.covering([(state.first_unshown_id, state.next_id)])
    shown = (shown | (spec.layout.kept + spec.tail).as_set() if spec else shown) & branch
    shown -= state.omitted
    placeholders = log.placeholders()[-lines // 4 :]
    sections = {
        "paged out": pieces_text(stubs.directory(branch - shown, lines // 3, log), log),
        "placeholders": "".join(
            f"[{named_ranges(found.pages, most=1)}] placeholder {found.id}: {one_line(found.text, 100)}\n"
            for found in placeholders
        ),
        "in the context, oldest first": pieces_text(stubs.directory(shown, lines // 2, log), log),
    }
    return "".join(f"{notice(title)}\n{text}" for title, text in sections.items() if text)
