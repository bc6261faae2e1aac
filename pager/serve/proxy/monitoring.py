"""The proxy's own routes. They answer with counts alone, never with a name or a word from a request."""

import asyncio
from collections.abc import Iterator

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pager.engine.services import Services
from pager.log import ledger
from pager.records.tally import Tally
from pager.serve.proxy.admission import Refusal
from pager_backends import BackendError

PREFIX = "/_ctxpager/"

_COUNTERS = {  # the name, the field of a Tally, and what it counts
    "requests": ("requests", "Requests for which the provider reported usage, hidden rounds included."),
    "hidden_rounds": ("hidden_rounds", "Requests that only went on after a call to a recall tool."),
    "unpriced_requests": ("unpriced", "Requests to a model of unknown price, which are in no sum of dollars."),
    "unreported_requests": ("unreported", "Replies without usage, which are in no other count."),
    "input_tokens": ("tokens", "Input tokens, as the provider reported them."),
    "cached_tokens": ("cached", "Input tokens that the provider read from its cache."),
    "input_dollars": ("dollars", "The list price of the reported input tokens."),
    "estimated_tokens_without_paging": ("unpaged_tokens", "Input tokens without paging, estimated."),
    "estimated_dollars_without_paging": ("unpaged_dollars", "The list price of the input without paging, estimated."),
    "evictions": ("evictions", "Rewrites of a prompt."),
    "faults": ("faults", "Turns on which cold pages came back unasked."),
    "recall_calls": ("recall_calls", "Calls to context_search and context_read."),
    "failures": ("failures", "Requests that went on unpaged, as paging failed."),
}


class _Totals(Collector):
    def __init__(self, tally: Tally, shadow: bool) -> None:
        self._tally, self._shadow = tally, shadow

    def collect(self) -> Iterator[Metric]:
        for name, (field, meaning) in _COUNTERS.items():
            yield CounterMetricFamily(f"ctxpager_{name}", meaning, getattr(self._tally, field))
        saved = self._tally.unpaged_dollars - self._tally.dollars
        yield GaugeMetricFamily("ctxpager_estimated_saved_dollars", "Negative where paging has cost more.", saved)
        yield GaugeMetricFamily("ctxpager_shadow", "1 under --shadow, where every figure is an estimate.", self._shadow)


async def answer(method: str, path: str, services: Services, shadow: bool) -> web.Response:
    route = path.removeprefix(PREFIX)
    if route not in ("health", "metrics"):
        raise Refusal(404, f"the proxy's own routes are {PREFIX}health and {PREFIX}metrics")
    if method not in ("GET", "HEAD"):
        raise Refusal(405, f"{path} answers only GET")
    if route == "metrics":
        body = generate_latest(_Totals(services.totals, shadow))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})
    if await asyncio.to_thread(_can_read, services):
        return web.json_response({"status": "ok"})
    return web.json_response({"status": "the store cannot be read"}, status=503)


def _can_read(services: Services) -> bool:
    try:
        with services.store.read(ledger.SPACE) as reader:
            reader.get(b"\0")
    except BackendError:
        return False
    return True
