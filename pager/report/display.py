"""A replay's figures and prompts, for a terminal."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

from pager.formats import FORMATS, Format, Parsed, Part
from pager.formats.bill import Json
from pager.values import View

T = TypeVar("T")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_COLUMNS = {"ctxpager": "ctxpager", "full_history": "full history", "sliding_window": "sliding window"}
_ROWS = {
    "largest prompt (tokens)": "{largest_prompt:,}",
    "mean prompt (tokens)": "{mean_prompt:,}",
    "prompts over budget": "{over_budget:,}",
    "cache hits": "{cache_hits:.0%}",
    "input bill (tokens)": "{bill:,}",
    "  against full history": "{relative_bill:.2f}x",
}


def terminal() -> Console:
    """A console that prints text as it is: no markup, and no line breaks inside paths."""
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True)


def progress(items: Sequence[T], description: str) -> Iterable[T]:
    console = Console(stderr=True)
    return track(items, description, console=console, transient=True, disable=not console.is_terminal)


def printable(text: str) -> str:
    """Recorded text must not drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def print_comparison(console: Console, figures: Json) -> None:
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in _COLUMNS.values():
        table.add_column(heading, justify="right")
    for label, template in _ROWS.items():
        table.add_row(label, *(template.format(**figures[column]) for column in _COLUMNS))
    console.print(table)
    rates = figures["rates"]
    console.print(f"The bill prices cache reads at {rates['read']:g}x and writes at {rates['write']:g}x,", style="dim")
    console.print("and takes every unchanged start of a prompt for a cache hit.", style="dim")
    if not figures["exact_counts"]:
        console.print("Token counts are estimates that err high; `ctxpager fetch` makes them exact.", style="dim")


def prompt_text(view: View, format: str) -> str:
    sections = prompt_sections(FORMATS[format], view.tools, view.system, view.messages)
    return printable("\n".join(f"=== {role} ===\n{text}\n" if text else f"=== {role} ===\n" for role, text in sections))


def prompt_sections(format: Format, tools: Any, system: Any, messages: Sequence[Json]) -> Iterator[tuple[str, str]]:
    """The role and the text of each thing in a prompt."""
    if tools:
        yield "tools", "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools)
    for parsed in map(format.parse, [format.system_message(system), *messages] if system else messages):
        yield parsed.role, message_text(parsed)


def message_text(message: Parsed) -> str:
    return "\n".join(filter(None, map(_part_text, message.parts)))


def _part_text(part: Part) -> str:
    match part.kind:
        case "text" | "result":
            return f"(failed) {part.text}" if part.failed and part.text else part.text
        case "call":
            return f"(call) {part.tool} {part.text}"
        case "image" | "file":
            return f"({part.kind})"
    return f"({part.tool or part.kind}) {part.text}".rstrip()
