"""Misses against cost, and misses against budget: a panel for each workload."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from pager_bench.run import Result

BLUE = "#0b5cd5"
RECALL_ROWS = ("ctxpager-cheap", "ctxpager", "ctxpager-thorough")
STYLES = {
    "ctxpager": (BLUE, "o", 11),
    "ctxpager-cheap": (BLUE, "<", 7),
    "ctxpager-thorough": (BLUE, ">", 7),
    "fifo": ("#56b4e9", "s", 6),
    "lru": ("#56b4e9", "D", 6),
    "clock": ("#009e73", "s", 6),
    "arc": ("#009e73", "D", 6),
    "oracle": ("black", "*", 12),
    "window": ("#d55e00", "o", 7),
    "halving": ("#d55e00", "v", 8),
    "masking": ("#e69f00", "^", 8),
    "bm25": ("#cc79a7", "P", 8),
    "cliff": ("#8c564b", "X", 8),
    "langchain-trim": ("#777777", "x", 7),
    "langchain-clear": ("#777777", "+", 9),
}


def draw(results: Sequence[Result], main_budgets: dict[str, int], folder: Path) -> list[Path]:
    """Write the plots. The one against budget needs results at several budgets."""
    results = [result for result in results if _missed(result) is not None]
    at_main = [result for result in results if result.budget == main_budgets[result.workload]]
    paths = [_against_cost(at_main, folder / "misses-cost.png")] if at_main else []
    if swept := {result.row for result in results if result not in at_main}:
        paths.append(_against_budget([r for r in results if r.row in swept], folder / "misses-budget.png"))
    return paths


def _against_cost(results: Sequence[Result], path: Path) -> Path:
    figure = Figure(layout=ConstrainedLayoutEngine(wspace=0.06))
    for axes, rows in _panels(figure, results):
        by_name = {result.row: result for result in rows}
        _line(axes, [by_name[name] for name in RECALL_ROWS if name in by_name], "cost", color=BLUE, linewidth=1)
        for result in rows:
            _line(axes, [result], "cost", linestyle="", **_style(result.row, results))
        axes.set_title(f"{rows[0].workload}, budget {rows[0].budget:,}", loc="left", parse_math=False)
        axes.set_xlabel("cost (whole history, cached = 1)")
        axes.set_xlim(left=0)
    return _save(figure, results, path)


def _against_budget(results: Sequence[Result], path: Path) -> Path:
    figure = Figure(layout=ConstrainedLayoutEngine(wspace=0.06))
    for axes, rows in _panels(figure, results):
        for name in dict.fromkeys(result.row for result in rows):
            curve = sorted((result for result in rows if result.row == name), key=lambda result: result.budget)
            _line(axes, curve, "budget", linewidth=1.2, **_style(name, results))
        axes.set_title(rows[0].workload, loc="left", parse_math=False)
        axes.set_xlabel("budget (tokens)")
        axes.set_xscale("log")
        axes.set_xticks(sorted({result.budget for result in rows}))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
        axes.xaxis.set_minor_locator(NullLocator())
    return _save(figure, results, path)


def _panels(figure: Figure, results: Sequence[Result]) -> Iterator[tuple[Axes, list[Result]]]:
    workloads = list(dict.fromkeys(result.workload for result in results))
    columns = min(3, len(workloads))
    lines = -(-len(workloads) // columns)
    figure.set_size_inches(3.6 * columns + 1.8, 3.8 * lines)
    for number, workload in enumerate(workloads, 1):
        rows = [result for result in results if result.workload == workload]
        axes = figure.add_subplot(lines, columns, number)
        axes.set_ylabel("reused lines missed %" if rows[0].evidence is None else "evidence missed %")
        axes.grid(color="#e8e8e8")
        axes.margins(0.1)
        axes.spines[["top", "right"]].set_visible(False)
        yield axes, rows
        axes.set_ylim(bottom=0)


def _line(axes: Axes, results: Sequence[Result], x: str, **style: Any) -> None:
    axes.plot([getattr(r, x) for r in results], [_missed(r) or 0 for r in results], clip_on=False, **style)


def _save(figure: Figure, results: Sequence[Result], path: Path) -> Path:
    names = list(dict.fromkeys(result.row for result in results))
    handles = [Line2D([], [], linestyle="", **_style(name, results)) for name in names]
    figure.legend(handles, names, loc="outside right center", frameon=False)
    figure.savefig(path, dpi=130)
    return path


def _style(row: str, results: Sequence[Result]) -> dict[str, Any]:
    own_rows = list(dict.fromkeys(result.row for result in results if result.row not in STYLES))
    color, marker, size = STYLES.get(row) or ("#7b2cbf", "hpXd"[own_rows.index(row) % 4], 8)
    return {"color": color, "marker": marker, "markersize": size, "zorder": 4 if row in RECALL_ROWS else 3}


def _missed(result: Result) -> float | None:
    return result.lines_missed if result.evidence is None else 100 - result.evidence
