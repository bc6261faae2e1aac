"""What a reported request cost, and what it would have cost without paging.

The estimate starts from the provider's own figures, and adds only what paging has left out. So a request that paging
has not changed saves nothing, and the cache is never credited to paging. docs/reference/cost.md has the method.
"""

from typing import NamedTuple

from msgspec.structs import replace

from pager.engine.engine import Engine
from pager.formats.bill import Rates
from pager.formats.feedback import Reported
from pager.formats.prices import price_of
from pager.log import transitions
from pager.log.log import Log
from pager.ranges import IdSequence, Ranges
from pager.records.conventions import SERVED_TOOLS
from pager.records.groups import step_of
from pager.records.state import State
from pager.records.tally import Baseline, Tally
from pager.records.view import ViewSpec

_A_HIT = 0.5  # of what could have been read from the cache. Less is a miss, which a request without paging has too.


class Tariff(NamedTuple):
    model: str | None
    lifetime: int  # of the cache, as the request asked for it
    rates: Rates | None = None  # in place of the model's

    def charge(self, reported: Reported, tokens: int, cached: int) -> tuple[float, float]:
        """The cost and the dollars of a prompt whose new tokens are cached as the reported one's were."""
        rates, dollars = price_of(self.model, self.lifetime, tokens)
        written = reported._written or {}
        surcharge = sum(count * (self._write_rate(lifetime) - 1) for lifetime, count in written.items())
        new = max(1, reported.prompt_tokens - reported.cached_tokens, sum(written.values()))
        cost = Rates((self.rates or rates).read, 1 + surcharge / new).cost(tokens, min(cached, tokens))
        return cost, cost * (dollars or 0)

    def _write_rate(self, lifetime: int | None) -> float:
        return (self.rates or price_of(self.model, lifetime or self.lifetime).rates).write

    def tally(self, reported: Reported, unpaged: tuple[int, int] | None = None) -> Tally:
        """`unpaged` is the tokens, and the cached tokens, without paging. By default they are the reported ones."""
        tokens, cached = reported.prompt_tokens, reported.cached_tokens
        cost, dollars = self.charge(reported, tokens, cached)
        unpaged_cost, unpaged_dollars = self.charge(reported, *unpaged) if unpaged else (cost, dollars)
        return Tally(
            requests=1,
            unpriced=int(price_of(self.model, self.lifetime).dollars is None),
            tokens=tokens,
            cached=cached,
            cost=cost,
            dollars=dollars,
            unpaged_tokens=unpaged[0] if unpaged else tokens,
            unpaged_cost=unpaged_cost,
            unpaged_dollars=unpaged_dollars,
        )


class _Size(NamedTuple):
    """Of a prompt, in counted tokens."""

    tokens: int
    reused: int  # from the prompt before it


def tally_of(engine: Engine, reported: Reported, scale: float) -> Tally:
    """For a request with the last view, in which a counted token was `scale` of the provider's."""
    log, state = engine.log, engine.log.state
    tariff = Tariff(state.config.priced_model, state.lifetime, state.config.rates)
    if not state.view:
        return tariff.tally(reported)
    view, repeats = _size_of_view(state), state.baseline.turn == state.turn
    baseline = _with_tools(log, state.view, replace(state.baseline, turn=state.turn))
    if recall := _pending_recall(log):  # without paging there would have been no such request
        transitions.set_baseline(state, replace(baseline, recalls=baseline.recalls | recall))
        return tariff.tally(reported, (0, 0)) + Tally(hidden_rounds=1)

    whole, compacted = _size_without_paging(engine, state.view, baseline, view)
    tokens, cached = reported.prompt_tokens + round((whole.tokens - view.tokens) * scale), reported.cached_tokens
    works = baseline.cache_works
    if state.extends or repeats:
        hit = cached >= _A_HIT * view.reused * scale
        cached += round((whole.reused - view.reused) * scale) if hit else 0
        works = hit or (works and state.cache_had_lapsed)
    elif works and not state.cache_had_lapsed and whole.reused > view.reused:
        cached = round(whole.reused * scale)  # this miss was paging's own
    transitions.set_baseline(state, replace(baseline, compacted=compacted, cache_works=works))
    return tariff.tally(reported, (max(0, tokens), max(0, cached)))


def supposed_tally(engine: Engine) -> Tally:
    """For a view that was never sent, at a provider whose cache never misses within its lifetime."""
    state, factor = engine.log.state, engine.factor()
    tokens, reused = (round(count * factor) for count in _size_of_view(state))
    cached = 0 if state.cache_had_lapsed else reused
    return tally_of(engine, Reported(tokens, cached, _written={None: tokens - cached}), factor)


def _size_of_view(state: State) -> _Size:
    return _Size(state.view_tokens, state.view_tokens if state.baseline.turn == state.turn else state.reused_tokens)


def _pending_recall(log: Log) -> Ranges:
    """The step that ends the last view, if it calls recall tools and no others."""
    shown = log.state.live.without(log.state.unshown)
    step = step_of(log, shown, shown.last) if shown else []
    tools = [call.tool for entry in step for call in entry.calls]
    is_ours = tools and all(tool.endswith(SERVED_TOOLS) for tool in tools)
    return Ranges.of(entry.id for entry in step) if is_ours else Ranges()


def _with_tools(log: Log, view: ViewSpec, baseline: Baseline) -> Baseline:
    format, key = log.format, b"".join(view.preamble[1:2])
    if key == baseline.tools:
        return baseline
    tools = log.text(key) or []
    theirs = [tool for tool in tools if not any(name.endswith(SERVED_TOOLS) for name in format.tool_names([tool]))]
    with_ours, without = (format.count_preamble(None, each or None, log.counter) for each in (tools, theirs))
    return replace(baseline, tools=key, tool_tokens=with_ours - without)


def _size_without_paging(engine: Engine, spec: ViewSpec, baseline: Baseline, view: _Size) -> tuple[_Size, int]:
    """That size, and the tokens that the client would have had to compact away."""
    log, state, shortened = engine.log, engine.log.state, engine.intake.matcher.shortened
    if not (
        spec.layout.blocks or spec.clips or spec.faults or baseline.recalls or state.hidden
    ):  # only the tools differ
        return _Size(*(max(0, count - baseline.tool_tokens) for count in view)), 0
    preamble = state.preamble_tokens - baseline.tool_tokens

    def size(messages: IdSequence) -> int:
        return preamble + log.tokens(messages) - sum(saved for id, saved in shortened.items() if id in messages)

    messages = state.live.without(state.hidden | baseline.recalls | state.unshown)
    whole = size(messages)
    compacted = baseline.compacted if whole - baseline.compacted >= view.tokens else 0
    limit = state.config.ceiling or state.config.default_budget
    if limit and (whole - compacted) * engine.factor() > limit:
        # No client could send this. It is taken to cut its history to the size of our view, with no summary to pay for.
        return _Size(view.tokens, view.reused), whole - view.tokens
    new = Ranges.covering([(state.first_new_id, state.next_id)]) if view.reused < view.tokens else Ranges()
    reused = max(preamble, size(messages.without(new)) - compacted) if view.reused else 0
    return _Size(whole - compacted, reused), compacted
