"""How commands print."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import click
from rich.cells import cell_len

from pager.formats.plain import as_base64
from pager.report.display import printable


def print_result(as_json: bool, value: Any, lines: str | Iterable[str]) -> None:
    """`value` for a program, or `lines` for a person."""
    if as_json:
        click.echo(json.dumps(value, default=lambda each: as_base64(each) if isinstance(each, bytes) else asdict(each)))
    else:
        click.echo(printable(lines if isinstance(lines, str) else "\n".join(lines)))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], labels: int | None = None) -> Iterator[str]:
    """A line for each row, so that grep works. Numbers stand to the right, as does all after the first `labels`."""
    body = list(rows)
    numeric = [any(isinstance(row[column], int) for row in body) for column in range(len(headings))]
    if labels is not None:
        numeric = [column >= labels for column in range(len(headings))]
    lines = [list(headings), *([_cell(value) for value in row] for row in body)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        pads = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (pad + cell if right else cell + pad for cell, pad, right in zip(line, pads, numeric, strict=True))
        yield "  ".join(cells).rstrip()


def _cell(value: object) -> str:
    return "-" if value is None else printable(str(value)).replace("\n", "\\n").replace("\t", " ")
