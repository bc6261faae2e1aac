"""What `ctxpager stats` reports, and `run` and `proxy` when they end."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from pager.formats.bill import Rates
from pager.quoting import counted
from pager.records.tally import Tally, TallyRecord

ESTIMATED = ("tokens_without_paging", "dollars_without_paging", "saved_dollars", "relative_cost")
NO_MODEL = "(no model)"


class Stats:
    def __init__(self, records: Iterable[TallyRecord]) -> None:
        self.by_day: dict[str, Tally] = defaultdict(Tally)
        self.by_model: dict[str, Tally] = defaultdict(Tally)
        for record in records:
            self.by_day[f"{datetime.fromtimestamp(record.time, UTC):%Y-%m-%d}"] += record.tally
            self.by_model[record.model or NO_MODEL] += record.tally
        self.total = sum(self.by_day.values(), Tally())

    def as_json(self) -> dict[str, Any]:
        groups = {"by_day": self.by_day, "by_model": self.by_model}
        return {
            **figures(self.total),
            "estimated": ESTIMATED,
            "notes": list(notes(self.total)),
            **{name: {key: figures(group[key]) for key in sorted(group)} for name, group in groups.items()},
        }


def figures(tally: Tally) -> dict[str, Any]:
    """Dollars are None where no request had a known price."""

    def known(dollars: float) -> float | None:
        return None if tally.requests and tally.unpriced == tally.requests else round(dollars, 9)

    return {
        "requests": tally.requests,
        "hidden_rounds": tally.hidden_rounds,
        "unpriced_requests": tally.unpriced,
        "input_tokens": tally.tokens,
        "cached_tokens": tally.cached,
        "cache_hits": round(tally.cached / tally.tokens, 4) if tally.tokens else None,
        "input_dollars": known(tally.dollars),
        "evictions": tally.evictions,
        "faults": tally.faults,
        "recall_calls": tally.recall_calls,
        "tokens_without_paging": tally.unpaged_tokens,
        "dollars_without_paging": known(tally.unpaged_dollars),
        "saved_dollars": known(tally.unpaged_dollars - tally.dollars),
        "relative_cost": round(tally.cost / tally.unpaged_cost, 4) if tally.unpaged_cost else None,
    }


def notes(tally: Tally) -> Iterator[str]:
    if tally.unpriced:
        yield (
            f"No dollars are counted for {counted(tally.unpriced, 'request')} to a model of unknown price. Unless you "
            f"gave cache prices, the share of the cost takes {Rates.read:g} for a read and {Rates.write:g} for a write."
        )
    if tally.unreported:
        yield f"The provider gave no usage for {counted(tally.unreported, 'request')}, which no figure includes."
    if tally.failures:
        yield f"Paging failed on {counted(tally.failures, 'request')}."


def summary(tally: Tally, *, shadow: bool = False) -> Iterator[str]:
    """In `shadow` mode no paged request was sent, so both sides are estimates."""
    shown = figures(tally)
    requests = counted(tally.requests, "request")
    requests += f" ({counted(tally.hidden_rounds, 'hidden round')})" if tally.hidden_rounds else ""
    done = [requests, counted(tally.evictions, "eviction"), counted(tally.faults, "fault")]
    yield ", ".join(done if shadow else [*done, counted(tally.recall_calls, "recall call")]) + "."
    if tally.tokens:
        paged, unpaged = (
            "" if shown[name] is None else f"{dollars(shown[name])} for "
            for name in ("input_dollars", "dollars_without_paging")
        )
        source = "Estimated with paging" if shadow else "Measured"
        yield f"{source}: {paged}{tally.tokens:,} input tokens, {shown['cache_hits']:.0%} of them from the cache."
        yield f"Estimated without paging: {unpaged}{tally.unpaged_tokens:,} input tokens."
    if (relative := shown["relative_cost"]) is not None:
        amount = f"{dollars(abs(saved))} ({abs(1 - relative):.0%})" if (saved := shown["saved_dollars"]) else None
        amount = amount or f"{abs(1 - relative):.0%}"
        verb = "would have" if shadow else "has"
        yield f"By that estimate, paging {verb} " + (f"saved {amount}." if relative <= 1 else f"cost {amount} more.")
    yield from notes(tally)


def dollars(amount: float) -> str:
    """Cents would hide the figures of a short session."""
    return f"{'-' if amount < 0 else ''}${abs(amount):,.{4 if 0 < abs(amount) < 0.1 else 2}f}"
