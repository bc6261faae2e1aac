"""How commands print."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

import click
from rich.cells import cell_len

from pager.report.display import printable


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, default=asdict))


def print_result(as_json: bool, value: Any, *lines: str) -> None:
    """`value` for a program, or `lines` for a person."""
    click.echo(json.dumps(value, default=asdict) if as_json else printable("\n".join(lines)))


def print_text(text: str) -> None:
    """Exactly, unless a terminal would be driven by it."""
    if sys.stdout.isatty():
        click.echo(printable(text))
    else:
        click.echo(text.encode("utf-8", "replace"), nl=False)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A line for each row however many there are, so that grep works. Numbers stand to the right."""
    body = list(rows)
    numeric = [any(isinstance(row[column], int) for row in body) for column in range(len(headings))]
    lines = [list(headings), *([_cell(value) for value in row] for row in body)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        pads = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (pad + cell if right else cell + pad for cell, pad, right in zip(line, pads, numeric, strict=True))
        click.echo("  ".join(cells).rstrip())


def _cell(value: object) -> str:
    return "-" if value is None else printable(str(value)).replace("\n", "\\n").replace("\t", " ")
