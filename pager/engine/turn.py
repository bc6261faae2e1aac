"""One turn: take in what is new, match it to the log, plan a view, and commit."""

import math
import time
from dataclasses import replace

from pager.engine import faulting
from pager.engine.engine import Engine
from pager.engine.intake import History
from pager.engine.options import set_ceiling
from pager.engine.view import view_of
from pager.errors import BudgetError
from pager.formats.bill import Rates
from pager.log import transitions, views
from pager.log.log import Log
from pager.paging import faults, rent
from pager.paging.finish import finish
from pager.paging.overrides import with_proposal
from pager.paging.plan import extend, make_room, rearrange, take_snapshot
from pager.paging.preamble import Preamble
from pager.paging.snapshot import Snapshot, ViewOptions
from pager.records import search_tool
from pager.records.plan import Plan
from pager.values import View


def take_turn(engine: Engine, options: ViewOptions, history: History | None = None) -> View:
    """Runs in `Engine.transact`, which commits all of it or nothing."""
    log, intake, now = engine.log, engine.intake, time.time()
    if options.ceiling:
        set_ceiling(engine, options.ceiling, options.window)
    if history:
        intake.match(history, has_system=bool(options.system))
    preamble = intake.preamble(options.system, options.tools, log.state.search_tool)
    # A caller may reword old messages slightly, and the view must show them as they were sent this time.
    engine.renderer.sent = intake.sent_wordings() if history else intake.stored_wordings(log.state.view)
    lapsed = log.state.cache_expires is not None and now > log.state.cache_expires
    snapshot, turn = _snapshot(engine, preamble, options, lapsed), log.state.turn

    plan = _plan(engine, snapshot)
    if log.state.search_tool < search_tool.NEWEST and (_evicts(snapshot, plan) or not (turn and preamble.read_tool)):
        transitions.offer_search_tool(log.state, search_tool.NEWEST)  # the cache has little to lose by it now
        preamble = intake.preamble(options.system, options.tools, search_tool.NEWEST)
        snapshot = _snapshot(engine, preamble, options, lapsed)
        plan = _plan(engine, snapshot)
    if plan.reason and log.state.proposal:
        # This turn rewrites the prompt anyway, so the hypervisor's waiting advice costs no further cache miss.
        snapshot = with_proposal(snapshot)
        plan = _plan(engine, snapshot)
    plan = finish(snapshot, plan)

    evicted = views.record_turn(log, plan, preamble.tokens, options.cap, engine.known_budget(), engine.factor())
    engine.renderer.sweep()
    view = view_of(engine, plan, preamble, log.state.turn, evicted, options.mark_cache)
    if view.turn > turn:
        lifetime = options.cache_lifetime or log.format.cache_lifetime(view.messages)
        transitions.note_cache(log.state, now, lifetime, snapshot.cache_is_lost)
    return view


def _evicts(snapshot: Snapshot, plan: Plan) -> bool:
    return bool(plan.blocks) and plan.spec.layout != snapshot.last.layout


def _plan(engine: Engine, snapshot: Snapshot) -> Plan:
    extended = rearrange(snapshot) if snapshot.stale else extend(snapshot)
    if not (extended and snapshot.state.config.auto):
        return _complete(engine, snapshot, extended)
    verdict = rent.judge(snapshot, extended, _rates(engine))
    if verdict.reason:
        return _complete(engine, replace(snapshot, stale=verdict.reason), None)
    plan = _complete(engine, snapshot, extended)
    return replace(plan, rent=verdict.rent) if plan.spec.layout == extended.spec.layout else plan


def _rates(engine: Engine) -> Rates:
    config, (rates, dollars) = engine.log.state.config, engine.price()
    if dollars is None and not (config.rates or config.is_local):
        model = f"the prices of {config.model!a} are not known" if config.model else "no model is named"
        engine.services.note(
            f"{model}, so a cache read is taken to cost {rates.read:g} of the input price and a write {rates.write:g}; "
            "cache_prices= or --cache-prices sets them"
        )
    return rates


def _complete(engine: Engine, snapshot: Snapshot, extended: Plan | None) -> Plan:
    """Fault in what the request needs. Without an `extended` plan, evict."""
    lacks_files = extended and not all(clip.keeps_media for clip in extended.spec.clips.values())
    has_cold_pages = not extended or extended.blocks or extended.spec.compacted or lacks_files
    query = faults.query(snapshot) if has_cold_pages or snapshot.state.config.user_memory else None
    relevant = faulting.relevant_pages(engine, snapshot, query) if query and has_cold_pages else []
    if query and (recollected := faulting.recollections(engine, snapshot, query)):
        snapshot = replace(snapshot, recollected=recollected)
    elif extended and not has_cold_pages:
        return extended
    if not (plan := make_room(snapshot, extended, relevant)):
        raise _no_room(engine, snapshot.preamble, snapshot.options)
    return plan


def _snapshot(engine: Engine, preamble: Preamble, options: ViewOptions, cache_lapsed: bool) -> Snapshot:
    log, factor = engine.log, engine.factor()
    budget = int(engine.turn_budget(options.cap) / factor)
    if preamble.tokens >= budget:
        raise _no_room(engine, preamble, options)
    # What the provider found in documents beyond our estimate takes room too, though never more than half.
    budget -= min(int(log.state.unmeasured / factor), (budget - preamble.tokens) // 2)
    log.size_caches(budget)
    notices, redacts, renderer = engine.intake.notices, engine.services.redacts, engine.renderer
    return take_snapshot(
        log.state,
        log,
        renderer,
        engine.reading,
        engine.policy(),
        preamble,
        options,
        budget,
        notices,
        redacts,
        factor,
        cache_lapsed,
    )


def _no_room(engine: Engine, preamble: Preamble, options: ViewOptions) -> BudgetError:
    return BudgetError(
        f"system text and tools take {math.ceil(preamble.tokens * engine.factor()):,} tokens of a budget of "
        f"{engine.turn_budget(options.cap):,}, which leaves too little room for the conversation"
    )


def last_options(log: Log) -> ViewOptions:
    """The system text, tools and cap of the last view."""
    system, tools = map(log.text, log.state.view.preamble[:2]) if log.state.view else (None, None)
    return ViewOptions(system, tools, cap=log.state.cap or None)
