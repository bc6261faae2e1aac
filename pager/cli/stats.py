"""`ctxpager stats`"""

import time
from collections.abc import Iterator, Mapping

import click

from pager.checks import moment
from pager.cli.options import chosen_sessions, existing_pager, seconds_in, store_and_json, user_option
from pager.cli.output import print_result, table
from pager.engine.services import store_errors
from pager.errors import PagerError
from pager.log import ledger
from pager.records.tally import Tally
from pager.report.stats import Stats, dollars, figures, summary

_HEADINGS = ("requests", "input", "cache hits", "evictions", "faults", "recalls", "without paging*", "saved*")


def _since(context: click.Context, parameter: click.Parameter, value: str | None) -> float:
    if value is None:
        return 0
    try:
        return moment("--since", value) if (age := seconds_in(value)) is None else time.time() - age
    except PagerError:
        raise click.BadParameter(f"{value!r} is neither an age such as 7d nor a time such as 2031-03-04") from None


@click.command()
@click.argument("id", metavar="[SESSION]", required=False)
@click.option("--since", callback=_since, metavar="WHEN", help="An age, such as 12h or 7d, or a date or time in UTC.")
@user_option
@store_and_json
def stats(id: str | None, since: float, user: str | None, store: str | None, as_json: bool) -> None:
    """Print what the prompts have cost, and what paging has saved.

    The figures come from the usage that the provider returned, at list prices. Days are in UTC.
    """
    with existing_pager(store) as pager, store_errors():
        ids = None if id is None and user is None else chosen_sessions(pager, [] if id is None else [id], user)
        found = Stats(ledger.records(pager._store, ids, since))
    print_result(as_json, found.as_json(), _lines(found))


def _lines(found: Stats) -> Iterator[str]:
    yield from summary(found.total)
    if not found.total.requests:
        yield "No usage has been recorded. Wrappers and the proxy record it; after `fit`, call `record_usage`."
        return
    for heading, group in (("day", found.by_day), ("model", found.by_model)):
        yield ""
        yield from _table(heading, group)
    yield "\n* estimated"


def _table(heading: str, group: Mapping[str, Tally]) -> Iterator[str]:
    rows = []
    for name in sorted(group):
        shown = figures(group[name])
        paid, unpaged, saved = (
            None if shown[key] is None else dollars(shown[key])
            for key in ("input_dollars", "dollars_without_paging", "saved_dollars")
        )
        hits = None if shown["cache_hits"] is None else f"{shown['cache_hits']:.0%}"
        done = (shown[key] for key in ("evictions", "faults", "recall_calls"))
        rows.append((name, shown["requests"], paid, hits, *done, unpaged, saved))
    return table((heading, *_HEADINGS), rows, labels=1)
