"""One turn: plan a view, and record the plan so that the next view can extend it."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace as changed
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from pager import models
from pager.engine import overrides
from pager.engine.nudges import nudged
from pager.engine.preamble import Preamble
from pager.engine.redaction import MARK
from pager.errors import BudgetError, PagerError
from pager.formats import FORMATS, Message, cache
from pager.formats.plain import copy, decode, encode, fingerprint
from pager.formats.repair import Item
from pager.log import transaction as rows
from pager.log.transaction import key, pack, unpack, unzipped, zipped
from pager.paging import faults
from pager.paging.keep import with_tail
from pager.paging.plan import Plan, plan_turn
from pager.paging.render import Renderer
from pager.paging.settings import RECALL
from pager.paging.snapshot import Snapshot
from pager.ranges import Ranges, common_prefix
from pager.records.conventions import own_words
from pager.records.message import Page
from pager.records.state import BRANCHED, CACHE_EXPIRED
from pager.records.view import Clip, Incoming, ViewSpec, hot_pages, pages_of
from pager.values import View

if TYPE_CHECKING:
    from pager.engine.engine import Engine

_EDITED = Clip(2**31)  # cuts nothing, but marks a message as not shown whole
_CREDENTIALS = ("authorization", "authorization_token", "headers")
_RECALLS_KEPT = 64
_QUERY_CHARACTERS = 2_000


class ViewOptions(NamedTuple):
    """What a caller asks of one view."""

    system: Any = None
    tools: Any = None
    mark_cache: bool = False
    cache: str = "warm"
    follows: bool = False  # show messages as the caller has just sent them, not as they were stored
    recent: int = 0  # a cap on the messages shown
    fill: float | None = None


class Turns:
    """Holds what one turn can hand to the next in memory. All of it can be built again from the log."""

    def __init__(self, engine: "Engine") -> None:
        self._engine, self._log = engine, engine.log
        self._format = FORMATS[self._log.state.config.format]
        self._renderer = Renderer(self._log, engine.counter, self._format)
        self._given: tuple[Any, ...] | None = None
        self._past: tuple[object, Renderer, Preamble] | None = None

    def next(self, asked: ViewOptions) -> View:
        log, state, cache_state = self._log, self._log.state, asked.cache
        self._settle_preamble(asked.system, asked.tools)
        last = state.view or ViewSpec(self._format.name)
        self._renderer.sent = self._wordings(last, asked.follows)
        snapshot = self._situation(cache_state, overrides.capped(log, asked.recent))
        plan = unnudged = self._plan(snapshot, state.amended or last, cache_state)
        if state.config.nudge or asked.fill is not None:
            plan = nudged(log, snapshot, plan, asked.fill, self._compressor)
        was_nudged, plan = plan is not unnudged, self._without_invalid_thinking(snapshot, plan)
        plan = changed(plan, spec=self._complete_spec(plan))
        evicted = self._record(plan, last) if plan.spec != state.view else Ranges()
        if plan.items:
            state.stale, state.amended = "", None
        self._renderer.sweep()
        view = self._view(plan, self._preamble, state.turn, asked.mark_cache, evicted)
        return changed(view, nudged=True) if was_nudged else view

    def again(self) -> View:
        """The next view, with the system text and tools of the last."""
        return self.next(self._as_before())

    def preview(self, spec: ViewSpec) -> tuple[list[Item], int]:
        """What a recipe shows with the messages that have arrived since, and the size of what precedes it."""
        self._settle_preamble(*self._as_before()[:2])
        self._renderer.sent = self._wordings(spec, follows=False)
        spec = with_tail(spec, self._situation("warm", Ranges()))
        blocks = [self._log.block(number) for number in spec.layout.blocks]
        return self._renderer.items(spec, blocks) or [], self._preamble.tokens

    def _as_before(self) -> ViewOptions:
        state = self._log.state
        system, tools = map(self._log.text, state.view.preamble[:2]) if state.view else (None, None)
        return ViewOptions(system, tools, recent=state.cap)

    def _plan(self, snapshot: Snapshot, last: ViewSpec, cache_state: str) -> Plan:
        state, request = self._log.state, self._new_request(snapshot)
        cache_lost = cache_state == "expired" or (cache_state == "none" and bool(request))
        stale = state.stale
        if (last.layout.blocks or state.proposal) and state.next_id > state.first_unshown_id:
            stale = stale or CACHE_EXPIRED * cache_lost
        start = replace(last, format=self._format.name, read_tool=self._preamble.read_tool)
        try:
            plan = plan_turn(snapshot, start, stale, lambda: self._relevant(snapshot, request))
            if plan.reason and state.proposal:  # the cache is lost anyway
                self._log.record("advise", state.proposal.pinned | state.proposal.restored, "the hypervisor's proposal")
                advised = changed(snapshot, overrides=overrides.take_advice(state, snapshot.overrides, snapshot.budget))
                plan = plan_turn(advised, start, stale and overrides.ADVISED, lambda: self._relevant(advised, request))
        except BudgetError:
            raise self._no_room() from None
        return changed(plan, reason=plan.reason or overrides.EDITED) if state.amended else plan

    def _complete_spec(self, plan: Plan) -> ViewSpec:
        """With the wordings and the preamble that the view shows. An edit lapses once its message is paged out."""
        log, state, sent, clips = self._log, self._log.state, self._renderer.sent, plan.spec.clips
        shown = (id for item in plan.items for id in item.entries) if sent else ()
        variants = {id: sent[id].digest for id in shown if id in sent and sent[id].digest != log.entry(id).digest}
        if state.edits:
            state.edits = {id: digest for id, digest in state.edits.items() if variants.get(id) == digest}
            clips = dict.fromkeys(state.edits, _EDITED) | clips
        return replace(plan.spec, variants=variants, clips=clips, preamble=self._names)

    def past(self, turn: int) -> View:
        """A view as it was, less cache markers and whatever has been dropped since."""
        return self._view(*self.recorded(turn), turn, False, Ranges())

    def recorded(self, turn: int) -> tuple[Plan, Preamble]:
        """The plan of an earlier turn. Going through turns in order builds each message once."""
        log = self._log
        data = log.transaction.get(key(rows.TURN, turn)) if 0 < turn <= log.state.turn else None
        if not data:
            raise PagerError(f"there is no turn {turn}; this session has had {log.state.turn}")
        spec, dropped = unpack(data, ViewSpec), log.state.dropped
        layout = spec.layout
        gaps = spec.gaps | Ranges.of(stop for _, stop in dropped.spans)
        task, inlined_request = (0 if id in dropped else id for id in (layout.task, layout.inlined_request))
        layout = replace(layout, kept=layout.kept.without(dropped), task=task, inlined_request=inlined_request)
        spec = replace(spec, layout=layout, tail=spec.tail.without(dropped), gaps=gaps)
        format, counter = FORMATS[spec.format], self._engine.counter
        if self._past is None or self._past[0] != (spec.format, spec.preamble):
            system, tools, *head = map(log.text, spec.preamble)
            preamble = Preamble.of(list(filter(None, head)), system, tools, format, counter)
            self._past = (spec.format, spec.preamble), Renderer(log, counter, format), preamble
        _, renderer, preamble = self._past
        renderer.sweep()
        renderer.sent = self._variants(spec.variants)
        blocks = tuple(map(log.block, layout.blocks))
        return Plan(spec, blocks, renderer.items(spec, blocks) or []), preamble

    def recorded_items(self, spec: ViewSpec, id: int) -> tuple[Item, ...]:
        """One message of the plan that `recorded` gave last."""
        assert self._past
        return self._past[1].shown(id, spec)

    def _settle_preamble(self, system: Any, tools: Any) -> None:
        log, intake = self._log, self._engine.intake
        if self._given == (log.state.head, system, tools):
            return
        system, tools = intake.system_and_tools(system, tools)
        names = [name for _, name in log.state.head]
        head = list(map(log.text, names))
        self._names = (intake.stored(system), intake.stored(tools and list(map(_without_credentials, tools))), *names)
        self._preamble = Preamble.of(
            head, self._engine.services.clean(system), tools, self._format, self._engine.counter
        )
        self._given = (log.state.head, system, tools)
        offered = (str((tool.get("function") or tool).get("name")) for tool in tools or ())
        self._compressor = next((name for name in offered if name.endswith("context_compress") and name.isascii()), "")

    def _wordings(self, last: ViewSpec, follows: bool) -> Mapping[int, Incoming]:
        """The messages to show in other words than the stored ones: the context file's, else the caller's."""
        edits = self._log.state.edits
        if not follows:
            return self._variants((last.variants if last.format == self._format.name else {}) | edits)
        sent = self._engine.intake.matcher.sent
        return ChainMap(self._variants(edits), sent) if edits else sent

    def _variants(self, digests: Mapping[int, bytes]) -> dict[int, Incoming]:
        stored = {id: self._log.transaction.get(key(rows.VARIANT, id, digest)) for id, digest in digests.items()}
        return {id: Incoming(decode(unzipped(data)), digests[id]) for id, data in stored.items() if data}

    def _situation(self, cache_state: str, capped: Ranges) -> Snapshot:
        engine, state = self._engine, self._log.state
        budget = int(engine.budget() / engine.factor())
        if self._preamble.tokens >= budget:
            raise self._no_room()
        self._log.size_caches(budget)
        settings = RECALL[state.config.recall]
        return Snapshot(
            log=self._log,
            renderer=self._renderer,
            counter=engine.counter,
            policy=engine.policy(),
            settings=settings.without_cache() if cache_state == "none" else settings,
            path=state.path,
            removed_by_caller=state.removed_by_caller,
            dropped=state.dropped,
            budget=budget,
            room=budget - self._preamble.tokens,
            overrides=overrides.overrides(self._log, budget, capped, bool(self._compressor)),
            offload=state.config.offload,
            recalled=state.recalled,
            next_block=state.next_block,
            signs_thinking=self._format.name == "anthropic" and models.checks_thinking(state.config.model),
        )

    def _no_room(self) -> BudgetError:
        fixed = math.ceil(self._preamble.tokens * self._engine.factor())
        return BudgetError(
            f"system text and tools take {fixed:,} tokens of a budget of {self._engine.budget():,}, "
            "which leaves too little room for the conversation"
        )

    def _new_request(self, snapshot: Snapshot) -> int:
        """The user's message since the last view that the model has yet to answer, if any."""
        for entry in self._log.entries(reversed(snapshot.live)):
            if entry.id < self._log.state.first_unshown_id or (entry.role == "assistant" and not entry.calls):
                break
            if entry.request or entry.role == "assistant":
                return entry.id * entry.request
        return 0

    def _relevant(self, snapshot: Snapshot, request: int) -> Sequence[Page]:
        if not request:
            return ()
        entry = self._log.entry(request)
        query = own_words(FORMATS[entry.format].parse(self._log.message(request)).text)
        if len(query) > _QUERY_CHARACTERS:
            query = f"{query[: _QUERY_CHARACTERS // 2]}\n{query[-_QUERY_CHARACTERS // 2 :]}"
        within = self._log.visible_pages() - Ranges((entry.page_span,))
        if snapshot.overrides.omitted:  # what only a cap on messages left out may come back, where a budget bounds that
            by_hand = self._log.state.evicted | self._log.compressed()
            within -= pages_of(by_hand if self._engine.known_budget() else snapshot.overrides.omitted, self._log)
        search = partial(self._engine.indexing.quick_search, self._log)
        return faults.relevant(query, within, search, self._log, snapshot.room, snapshot.settings.faults)

    def _without_invalid_thinking(self, snapshot: Snapshot, plan: Plan) -> Plan:
        """Signed thinking is valid only after exactly what the provider was sent before it (A10, A15)."""
        state = self._log.state
        redacts = self._engine.services.redacts
        if not snapshot.signs_thinking or not (
            state.paged or plan.reason or redacts or any(i.altered for i in plan.items)
        ):
            return plan
        same = common_prefix(tuple(item.digest for item in plan.items), state.shown)
        edited, invalid = same < len(state.shown), list[int]()
        edited = edited or (redacts and not state.turn and MARK in str(self._preamble.system))
        for item in plan.items[same:]:
            if any(part.kind == "thinking" for part in item.parsed.parts):
                edited = edited or item.entries[0] < state.first_unshown_id
                invalid += item.entries * edited
            edited = edited or item.altered or (redacts and any(MARK in part.text for part in item.parsed.parts))
        if not invalid:
            return plan
        spec = replace(plan.spec, thinking_stripped=plan.spec.thinking_stripped | Ranges.of(invalid))
        return changed(plan, spec=spec, items=self._renderer.items(spec, plan.blocks) or [])

    def _record(self, plan: Plan, last: ViewSpec) -> Ranges:
        """Returns the pages that the plan turns cold."""
        log, state, spec = self._log, self._log.state, plan.spec
        state.turn += 1
        record = replace(spec, budget=self._engine.known_budget() or 0, factor=self._engine.factor())
        log.transaction.put(key(rows.TURN, state.turn), pack(record))
        for id, digest in spec.variants.items() - last.variants.items():
            log.transaction.put(key(rows.VARIANT, id, digest), zipped(encode(self._renderer.sent[id].message)))
        evicted = Ranges()
        if plan.reason:
            new = pages_of(Ranges.covering([(state.first_unshown_id, state.next_id)]) & state.path.as_set(), log)
            before = hot_pages(last, [log.block(number) for number in last.layout.blocks], log) | new
            evicted = (before & log.visible_pages()) - hot_pages(spec, plan.blocks, log)
            stands = plan.reason == BRANCHED and spec.layout == last.layout
            if stands:  # what has gone, the caller has removed
                evicted -= pages_of(state.removed_by_caller & last.tail.as_set(), log)
            if evicted or ((plan.blocks or last.layout.blocks) and not stands):
                log.record("evict", evicted, plan.reason)
            state.restored = Ranges()
        if plan.blocks and plan.blocks[-1].number >= state.next_block:
            log.put_block(plan.blocks[-1])
        if plan.faulted:
            log.record("fault", Ranges.of(plan.faulted), "relevant to the new request")
            note_recall(self._engine, plan.faulted)
        digests = tuple(item.digest for item in plan.items)
        state.paged = state.paged or bool(plan.blocks) or any(item.altered for item in plan.items)
        if state.paged:
            self._link(plan.items, common_prefix(digests, state.shown))
        state.view, state.shown, state.first_unshown_id = spec, digests, state.next_id
        state.view_tokens, state.preamble_tokens = self._preamble.tokens + plan.tokens, self._preamble.tokens
        state.countable = not any(part.kind in ("image", "file") for item in plan.items for part in item.parsed.parts)
        return evicted

    def _link(self, items: Sequence[Item], start: int) -> None:
        """Leave a way to recognise this view if it comes back as a history."""
        chain, reached, links, edits = b"", 0, {}, self._log.state.edits
        live = self._log.branch().without(self._log.state.removed_by_caller)
        for index, item in enumerate(items):
            before, reached = reached, item.entries[-1] if item.entries else reached
            if index >= start and (item.altered or reached in edits or live.before(item.entries[0]) != before):
                links[index] = reached
        if len(items) - 1 in links or (items and reached != live.last):
            links[len(items) - 1] = live.last
        for index, item in enumerate(items[: max(links, default=-1) + 1]):
            chain = fingerprint(chain + item.digest)
            if index in links:
                self._log.transaction.put(rows.LINK + chain, links[index].to_bytes(5))

    def _view(self, plan: Plan, preamble: Preamble, turn: int, mark_cache: bool, evicted: Ranges) -> View:
        head, system, tools = preamble.copied()
        messages = [copy(item.message) for item in plan.items]
        if plan.spec.format == "anthropic":
            restored = self._stable_ends(plan, messages) if mark_cache else []
            cache.settle_anthropic(messages, [*(system if isinstance(system, list) else ()), *(tools or ())], restored)
        elif mark_cache and models.takes_breakpoints(self._log.state.config.model):
            cache.mark_openai(self._stable_ends(plan, messages, last=False))
        tokens = math.ceil((preamble.tokens + plan.tokens) * self._engine.factor())
        placeholders = sum(id in self._log.state.placeholders for memory in plan.blocks for id in memory.summaries)
        return View(head + messages, system, tools, tokens, list(evicted), list(plan.faulted), turn, placeholders)

    def _stable_ends(self, plan: Plan, messages: list[Message], last: bool = True) -> list[Message]:
        """The blocks that end the whole prompt, the memory block and the task (K3)."""

        def content(message: Message) -> list[Message]:
            blocks = message["content"] = self._format.content(message)
            return blocks

        ends = content(messages[-1])[-1:] if last and messages else []
        index = next((i for i, item in enumerate(plan.items) if item.parsed.role == "user"), None)
        if plan.blocks:
            index = next(
                i
                for i, item in enumerate(plan.items)
                if not plan.spec.layout.task or plan.spec.layout.task in item.entries
            )
            first, stop = self._renderer.memory_blocks(plan.spec, plan.blocks)
            blocks = content(messages[index])
            return [*ends, blocks[stop - 1], *blocks[first - 1 : first]]
        return ends + (content(messages[index])[-1:] if index is not None else [])


def _without_credentials(tool: Message) -> Message:
    """A hosted MCP tool carries the key to its server, which is sent on but never stored."""
    return {field: value for field, value in tool.items() if field not in _CREDENTIALS}


def note_recall(engine: "Engine", pages: Sequence[int]) -> None:
    state = engine.log.state
    recalled = {page: at for page, at in state.recalled.items() if page not in pages}
    state.recalled = dict([*recalled.items(), *((page, state.next_id - 1) for page in pages)][-_RECALLS_KEPT:])
