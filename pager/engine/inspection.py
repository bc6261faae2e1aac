"""Looking into a session: its messages, pages, events and size."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any

from pager import models
from pager.checks import choice, flag, natural, positive
from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.formats import FORMATS, Format, Message
from pager.formats.plain import copy
from pager.log import tables
from pager.log.log import Log
from pager.log.tables import metadata
from pager.quoting import one_line
from pager.ranges import Ranges
from pager.records.message import Entry
from pager.records.view import blocks_of, hot_pages, pages_of
from pager.values import Event, MessageInfo, PageInfo, Usage

KINDS = ("all", "tool", "text")
_PREVIEW = 120


def history(engine: Engine, last: Any) -> list[Message]:
    log = engine.log
    head, branch = [log.text(name) for _, name in log.state.head], log.state.branch
    if last is None:
        return head + log.messages(list(branch))
    older = max(0, len(head) + len(branch) - natural("last", last))
    return head[older:] + log.messages(list(branch.slice(older - len(head), len(branch))))


def export(engine: Engine, format: Any) -> Message:
    log, state = engine.log, engine.log.state
    name = format if flag("format", format) else state.config.format
    target = FORMATS[choice("format", name, FORMATS)]
    system, tools = map(log.text, state.view.preamble[:2]) if state.view else (None, None)
    heads = ([{"role": "system", "content": system}] if system else []) + [log.text(name) for _, name in state.head]
    messages = [_system_in(target, message) for message in heads if "content" in message or target.name == "responses"]
    ids = list(log.state.branch)
    for entry, stored in zip(log.entries(ids), log.messages(ids), strict=True):
        messages += [stored] if entry.format == target.name else target.write(FORMATS[entry.format].parse(stored))
    offered = {"tools": tools} if tools and state.view and state.view.format == target.name else {}
    return {"session": engine.id, "format": target.name, "messages": messages, **offered}


def _system_in(format: Format, message: Message) -> Message:
    if format.name == "anthropic":
        message = message | {"role": "system"}
    if all(block.get("type") == format.text_type for block in format.content(message)):
        return message
    return format.say("system", _system_text(message))


def _system_text(message: Message) -> str:
    return "\n".join(str(block.get("text", "")) for block in FORMATS["openai"].content(message))


def message(engine: Engine, id: Any) -> Message:
    log, id = engine.log, positive("a message id", id)
    if name := dict(log.state.head).get(id):
        return dict(log.text(name))
    if id in log.state.dropped or not log.stored_ids(id, id + 1):
        raise PagerError(f"session {engine.id!r} has no message {id}")
    return dict(copy(log.message(id)))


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
    head, branch = [id for id, _ in log.state.head if kind != "tool"], log.state.branch
    yield from () if backwards else head
    for entry in log.entries(reversed(branch) if backwards else branch):
        if kind == "all" or (kind == "tool") == bool(entry.calls or entry.results):
            yield entry
    yield from reversed(head) if backwards else ()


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
        time=entry.time,
        metadata=metadata(log, entry.id),
    )


def _system_info(log: Log, id: int) -> MessageInfo:
    stored = log.text(dict(log.state.head)[id])
    preview = one_line(_system_text(stored), _PREVIEW)
    return MessageInfo(id, "system", "text", [], log.count(stored), preview, None, None, None, metadata(log, id))


def hot(log: Log) -> Ranges:
    """The pages that the last view showed whole, and those that have arrived since."""
    state = log.state
    pages = pages_of(state.unshown, log)
    if state.view:
        pages |= hot_pages(state.view, blocks_of(state.view, log), log)
    return pages & log.state.visible_pages


def page_table(engine: Engine) -> list[PageInfo]:
    log, shown = engine.log, hot(engine.log)
    pinned = log.state.pinned | log.state.advice.pinned
    pages = (page for span in log.state.visible_pages.spans for page in log.pages(*span))
    return [PageInfo(p.id, p.id in shown, p.tokens, p.message, p.label, p.id in pinned) for p in pages]


def events(engine: Engine, pages: Ranges | None) -> list[Event]:
    return [engine.event(event) for event in tables.events(engine.log) if pages is None or event.pages & pages]


def usage(engine: Engine) -> Usage:
    log, state, budget, factor = engine.log, engine.log.state, engine.known_budget(), engine.factor()
    head, branch = sum(log.count(log.text(name)) for _, name in state.head), log.state.branch
    live = branch.without(state.removed_by_caller)
    if state.view and state.view.layout.blocks and not state.stale:
        active = state.view_tokens + log.tokens(live.without(Ranges(((0, state.first_unshown_id),))))
    else:
        placeholders = log.placeholders()
        omitted = state.evicted | Ranges.covering(span for found in placeholders for span in found.messages.spans)
        fixed = state.preamble_tokens if state.view else head
        active = fixed + log.tokens(live.without(omitted)) + sum(found.tokens for found in placeholders)
    active, window = math.ceil(active * factor), models.window(state.config.model)
    active = min(active, budget or active)
    return Usage(
        active_tokens=active,
        history_tokens=math.ceil((head + log.tokens(branch)) * factor),
        total_seen=math.ceil((head + state.tokens_seen) * factor),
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
