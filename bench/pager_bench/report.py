"""Results as tables."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pager_bench.run import Result


class Column(NamedTuple):
    field: str
    heading: str
    style: str  # a format specification


class Sheet(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


COLUMNS = (
    Column("facts_kept", "facts kept %", ".1f"),
    Column("lines_missed", "lines missed %", ".1f"),
    Column("edits_missed", "edits missed %", ".1f"),
    Column("names_missed", "names missed %", ".1f"),
    Column("evidence", "evidence shown %", ".1f"),
    Column("evidence_dated", "of it, dated %", ".1f"),
    Column("cost", "cost", ".2f"),
    Column("cost_cheap_reads", "cost, cheap reads", ".2f"),
    Column("cache_hits", "cache hits %", ".0f"),
    Column("rewrites", "rewrites %", ".0f"),
    Column("over", "over", "d"),
    Column("invalid", "invalid", "d"),
    Column("p50_ms", "p50 ms", ".1f"),
    Column("p99_ms", "p99 ms", ".0f"),
    Column("cpu_ms", "CPU ms", ".1f"),
    Column("found_first", "search top-1 %", ".0f"),
    Column("found_in_five", "search top-5 %", ".0f"),
)


def sheets(results: Sequence[Result]) -> list[Sheet]:
    """One for each workload and budget."""
    found = []
    for (workload, budget), group in groupby(results, lambda result: (result.workload, result.budget)):
        rows = list(group)
        found.append(sheet(f"{workload}: {rows[0].turns:,} turns, budget {budget:,}", COLUMNS, rows))
    return found


def sheet(title: str, columns: Sequence[Column], results: Sequence[Any]) -> Sheet:
    """A measure that no row has gets no column."""
    columns = [column for column in columns if any(getattr(result, column.field) is not None for result in results)]
    rows = [[result.row, *(_cell(getattr(result, c.field), c.style) for c in columns)] for result in results]
    return Sheet(title, ["", *(column.heading for column in columns)], rows)


def show(sheet: Sheet) -> None:
    table = Table(title=Text(sheet.title), title_justify="left", box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    for number, heading in enumerate(sheet.headings):
        table.add_column(heading.replace(" ", "\n"), justify="right" if number else "left")
    for row in sheet.rows:
        table.add_row(*map(Text, row))
    needed = Console(width=1_000).measure(table).maximum  # a narrow terminal may wrap lines, but must not cut figures
    Console(width=max(needed, len(sheet.title))).print(table, "")


def markdown(sheet: Sheet) -> str:
    rule = ["---"] + ["--:"] * (len(sheet.headings) - 1)
    lines = [f"| {' | '.join(row)} |" for row in (sheet.headings, rule, *sheet.rows)]
    return "\n".join([f"**{sheet.title}**", "", *lines, ""])


def _cell(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)
