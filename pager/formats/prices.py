"""What a model's prompt tokens cost, and how long its provider caches them (K4, K6)."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from pager import models
from pager.formats.bill import Rates

# Lifetimes of a cached prompt, in seconds.
FIVE_MINUTES, HALF_AN_HOUR, AN_HOUR, TWELVE_HOURS, A_DAY = 300, 1_800, 3_600, 43_200, 86_400

_TWELVE_HOURS_WRITE = 2.5  # the table has no price for it


class Price(NamedTuple):
    rates: Rates
    dollars: float | None  # for one plain input token; None if the model is not known


def usual_lifetime(model: str | None) -> int:
    """Where a request states none. Most providers promise nothing, and keep a prompt for some minutes to an hour."""
    return FIVE_MINUTES if models.is_claude(model) else HALF_AN_HOUR if models.takes_breakpoints(model) else AN_HOUR


def price_of(model: str | None, lifetime: int, prompt_tokens: int = 0) -> Price:
    """Today's list price. Some models charge more for every token of a long prompt."""
    listing = models.listing(model) if model else None
    prices = listing.get_prices(datetime.now(UTC)) if listing else None
    if not (prices and (plain := _at(prices.input_mtok, prompt_tokens))):
        return Price(Rates(), None)
    read = _at(prices.cache_read_mtok, prompt_tokens) or plain
    write = _at(prices.cache_write_mtok, prompt_tokens) or plain
    if lifetime == AN_HOUR:
        write = _at(prices.cache_write_1h_mtok, prompt_tokens) or write
    elif lifetime == TWELVE_HOURS:
        write = _TWELVE_HOURS_WRITE * plain
    return Price(Rates(round(read / plain, 9), round(write / plain, 9)), plain / 1e6)


def _at(price: Any, tokens: int) -> float:
    """One of the table's prices, which is missing, a number, or a base with tiers."""
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tokens > tier.start]
    return float(reached[-1] if reached else getattr(price, "base", price) or 0)
