"""How likely the agent is to use each line and name again before anything else shows it.

The features say how recently, how often and where an item has appeared, and how busy its file and its page's names
are. A small fitted model turns them into an expected number of uses. `pager_bench.fit_policy` fits the model.
"""

import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pager.records.message import KINDS, Page
from pager.threads import lazy

Floats = NDArray[Any]  # flags and counts among them
Ints = NDArray[np.integer[Any]]

_NO_ROWS = np.empty((0, 2), np.int64)
_NOW, _LATELY = 4.0, 40.0  # steps over which a mention fades
_OF_READS = (
    "age",
    "distance",
    "size",
    "file written lately",
    "file opened now",
    "names spoken now",
    "names spoken lately",
)
_INTERACTIONS = (*(("read", name) for name in _OF_READS), ("call", "age"), ("call", "size"))
_SPREADING = ("lines called lately", "names spoken now")


class Items:
    """The distinct lines, or names, of some pages. Each occurrence has a page and an item."""

    def __init__(self, tables: Sequence[Ints]) -> None:
        self.table = np.concatenate(tables)
        sizes = np.fromiter(map(len, tables), np.int64, len(tables))
        self.starts = np.concatenate([[0], np.cumsum(sizes)])
        self.page = np.repeat(np.arange(len(tables)), sizes)
        self.keys, self.item = np.unique(self.table[:, 0], return_inverse=True)
        self.last = np.zeros(len(self.keys), np.int64)  # each item's last occurrence
        np.maximum.at(self.last, self.item, np.arange(len(self.item)))
        self.lengths = self.table[self.last, 1].astype(np.float64)

    def total(self, by_page: Floats) -> Floats:
        """For each item, the sum over the pages that hold it."""
        return np.bincount(self.item, by_page[self.page], len(self.keys))

    def most(self, by_page: Floats) -> Floats:
        found = np.zeros(len(self.keys))
        np.maximum.at(found, self.item, by_page[self.page].astype(np.float64))
        return found

    def by_page(self, by_item: Floats) -> Floats:
        """For each page, the sum over its items."""
        return np.bincount(self.page, by_item[self.item], len(self.starts) - 1)


class Reuse:
    def __init__(self, pages: Sequence[Page]) -> None:
        """`pages` are in the order of the log, and there is at least one."""
        self.pages = pages
        self.lines = Items([page.lines.table for page in pages])
        self.passages = Items([page.lines.context_table if page.editable else _NO_ROWS for page in pages])
        self.names = Items([page.names.table for page in pages])
        rows = np.array([page.row for page in pages], np.int64).T
        self.ids, source, self.tokens, kind, self._file = rows[:5]
        # `bare_path` marks a call that only names a file, which the list of names holds for less.
        self._writes, self._failed, self._numbered, self.editable, argument, self.replaced, self.bare_path = (
            rows[5:] > 0
        )
        self.call, self._result = (kind == KINDS.index(name) for name in ("call", "result"))
        self._asked = np.isin(kind, [KINDS.index(name) for name in ("user", "harness", "output")])
        self.prose = ~self.call & ~self._result
        self._first = np.diff(source, prepend=0) != 0
        self._source = np.cumsum(self._first) - 1
        self._offset = self.ids - source
        # Time is counted in calls and requests, which every wire format has alike.
        self._step = self._first & (self.call | self._asked) & ~argument
        steps = np.cumsum(self._step)
        self._age = (steps[-1] - steps).astype(np.float64)
        self.distance = np.cumsum(self.tokens[::-1])[::-1]  # tokens from each page to the end
        self._now, self._lately = np.exp(-self._age / _NOW), np.exp(-self._age / _LATELY)

    @lazy
    def line_values(self) -> Floats:
        return self._predict("lines")

    @lazy
    def name_values(self) -> Floats:
        return self._predict("names")

    @lazy
    def passage_values(self) -> Floats:
        """Of a file's lines in their place, as an edit would quote them."""
        return self._predict("passages")

    def items(self, kind: str) -> Items:
        return {"lines": self.lines, "names": self.names, "passages": self.passages}[kind]

    def _predict(self, kind: str) -> Floats:
        items, weights = self.items(kind), _model()[kind]
        own = sum(weights[name] * values for name, values in self.item_features(kind).items())
        by_page = np.sum([weights[name] * values for name, values in self.page_features.items()], axis=0)
        rates: Floats = np.exp(np.minimum(weights["intercept"] + own + by_page[items.page[items.last]], 0))
        return rates

    def item_features(self, kind: str) -> dict[str, Floats]:
        items = self.items(kind)
        last_call = items.most(self.call / (1 + self._age))
        # A line that is all of its call says more than one of fifty.
        share = self.call / np.maximum(1, np.bincount(self._source, np.diff(items.starts)))[self._source]
        features = {
            "length": np.log(items.lengths),
            "called": last_call > 0,
            "last call": np.log(last_call + 0.002),
            "first seen": np.log1p(items.most(self._age)),
            "calls": np.log1p(items.total(self.call & ~self._writes)),
            "writes": np.log1p(items.total(self.call & self._writes)),
            "results": np.log1p(items.total(self._result)),
            "prose lately": np.log1p(items.total(self._lately * self.prose)),
            "calls lately": np.log1p(items.total(self._lately * self.call)),
            "share of calls": np.log1p(20 * items.total(share)),
            "with a file": items.most(self._file != 0) > 0,
        }
        if kind == "names":
            slashes, base = items.table[items.last, 3], self._bases[1][items.last]
            features |= {"path": slashes > 0, "depth": np.log1p(slashes)}
            features |= {f"as a file {name}": heat[base] for name, heat in self._file_heat.items()}
        return features

    @lazy
    def _bases(self) -> tuple[Ints, Ints]:
        """Names by their last path part, so that a file is one thing however its path is written."""
        keys, index = np.unique(np.concatenate([self.names.table[:, 2], self._file]), return_inverse=True)
        return keys, index

    @lazy
    def _file_heat(self) -> dict[str, Floats]:
        keys, index = self._bases
        named, filed, page = index[: len(self.names.page)], index[len(self.names.page) :], self.names.page
        opened = self._step & (self._file != 0)
        mentions = {
            "opened lately": (filed, opened * self._lately),
            "written lately": (filed, opened * self._writes * self._lately),
            "opened now": (filed, opened * self._now),
            "in results now": (named, (self._now * self._result)[page]),
            "spoken of now": (named, (self._now * ~self._result)[page]),
        }
        return {name: np.log1p(3 * np.bincount(*counted, len(keys))) for name, counted in mentions.items()}

    @lazy
    def page_features(self) -> dict[str, Floats]:
        """An item takes these from the last page that holds it."""
        lines, names = self.lines, self.names
        line_count, name_count = np.diff(lines.starts) + 1.0, np.diff(names.starts) + 2.0
        rarity = 1 / np.sqrt(np.bincount(names.item, minlength=len(names.keys)))
        of_lines, of_names = (lines, np.ones(len(lines.keys)), line_count), (names, rarity, name_count)
        features: dict[str, Floats] = {
            "call": self.call,
            "result": self._result,
            "request": self._asked,
            "write": self._writes,
            "failed": self._failed,
            "numbered": self._numbered,
            "age": np.log1p(self._age),
            "distance": np.log1p(self.distance / 1000),
            "offset": np.log1p(self._offset),
            "size": np.log(np.bincount(self._source, self.tokens))[self._source],
            "names a line": np.log(name_count / line_count),
            **{f"file {name}": heat[self._bases[1][len(names.page) :]] for name, heat in self._file_heat.items()},
            "replaced": self.replaced,
            "read": self.editable & self._result,
            "lines called lately": _echo(self._lately * self.call, *of_lines),
            "lines in results lately": _echo(self._lately * self._result, *of_lines),
            "names spoken now": _echo(self._now * ~self._result, *of_names),
            "names in results now": _echo(self._now * self._result, *of_names),
            "names spoken lately": _echo(self._lately * ~self._result, *of_names),
        }
        features |= {f"{kind} * {name}": features[kind] * features[name] for kind, name in _INTERACTIONS}
        return features | {f"beside: {name}": self._beside(features[name]) for name in _SPREADING}

    def _beside(self, values: Floats) -> Floats:
        """The sum of the values of each page's neighbours in the same text."""
        joined = ~self._first[1:]
        beside: Floats = np.append(values[1:] * joined, 0) + np.append(0, values[:-1] * joined)
        return beside


def _echo(weights: Floats, items: Items, scale: Floats, count: Floats) -> Floats:
    """How much of each page also appears in other pages of these weights."""
    others = items.by_page(items.total(weights) * scale) - weights * items.by_page(scale)
    echo: Floats = np.log1p(10 * np.maximum(others, 0) / count)
    return echo


@cache
def _model() -> dict[str, dict[str, float]]:
    return dict(json.loads(files("pager.paging").joinpath("reuse.json").read_text()))
