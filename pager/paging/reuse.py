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

from pager.paging.lazy import lazy
from pager.paging.pages import KINDS, Page

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]

_NO_ROWS = np.empty((0, 2), np.int64)
_NOW, _LATELY = 4.0, 40.0  # steps over which a mention fades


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

    def of_page(self, index: int) -> Ints:
        return self.item[self.starts[index] : self.starts[index + 1]]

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
        self.places = Items([page.lines.place_table if page.editable else _NO_ROWS for page in pages])
        self.names = Items([page.names.table for page in pages])
        rows = np.array([page.row for page in pages], np.int64).T
        self.ids, source, self.tokens, kind, self._file = rows[:5]
        # `bare_path` marks a call that only names a file, which the list of names holds for less.
        self._writes, self._failed, self._numbered, self.editable, argument, self.replaced, self.bare_path = (
            rows[5:] > 0
        )
        self.call, self._result, self._asked = (kind == KINDS.index(name) for name in ("call", "result", "user"))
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
        return _predict("lines", self.line_features())

    @lazy
    def name_values(self) -> Floats:
        return _predict("names", self.name_features())

    @lazy
    def place_values(self) -> Floats:
        return _predict("places", self.place_features())

    def place_features(self) -> Floats:
        return self._features(self.places, [])

    def line_features(self) -> Floats:
        return self._features(self.lines, [])

    def name_features(self) -> Floats:
        slashes = self.names.table[self.names.last, 3]
        heat = self._base_heat[:, self._bases[1][self.names.last]]
        return self._features(self.names, [slashes > 0, np.log1p(slashes), *heat])

    def _features(self, items: Items, more: list[Any]) -> Floats:
        page = items.page[items.last]
        last_call = items.most(self.call / (1 + self._age))
        # A line that is all of its call says more than one of fifty.
        share = self.call / np.maximum(1, np.bincount(self._source, np.diff(items.starts)))[self._source]
        columns = [
            np.log(items.lengths),
            last_call > 0,
            np.log(last_call + 0.002),
            np.log1p(items.most(self._age)),
            np.log1p(items.total(self.call & ~self._writes)),
            np.log1p(items.total(self.call & self._writes)),
            np.log1p(items.total(self._result)),
            np.log1p(items.total(self._lately * self.prose)),
            np.log1p(items.total(self._lately * self.call)),
            np.log1p(20 * items.total(share)),
            items.most(self._file != 0) > 0,
            *more,
        ]
        return np.concatenate([np.array(columns, np.float32).T, self._page_features[page]], axis=1)

    @lazy
    def _bases(self) -> tuple[Ints, Ints]:
        """Names by their last path part, so that a file is one thing however its path is written."""
        keys, index = np.unique(np.concatenate([self.names.table[:, 2], self._file]), return_inverse=True)
        return keys, index

    @lazy
    def _base_heat(self) -> Floats:
        keys, index = self._bases
        named, filed, page = index[: len(self.names.page)], index[len(self.names.page) :], self.names.page
        opened = self._step & (self._file != 0)
        heats = [
            np.bincount(filed, opened * self._lately, len(keys)),
            np.bincount(filed, opened * self._writes * self._lately, len(keys)),
            np.bincount(filed, opened * self._now, len(keys)),
            np.bincount(named, (self._now * self._result)[page], len(keys)),
            np.bincount(named, (self._now * ~self._result)[page], len(keys)),
        ]
        return np.log1p(3 * np.array(heats))

    @lazy
    def _page_features(self) -> Floats:
        lines, names = self.lines, self.names
        line_count, name_count = np.diff(lines.starts) + 1.0, np.diff(names.starts) + 2.0
        rarity = 1 / np.sqrt(np.bincount(names.item, minlength=len(names.keys)))
        spoken = ~self._result

        def echo(items: Items, weights: Floats, scale: Any, count: Floats) -> Floats:
            """How much of a page also appears in other pages of these weights."""
            others = items.by_page(items.total(weights) * scale) - weights * items.by_page(
                scale * np.ones(len(items.keys))
            )
            return np.log1p(10 * np.maximum(others, 0) / count)

        echoes = [
            echo(lines, self._lately * self.call, 1, line_count),
            echo(lines, self._lately * self._result, 1, line_count),
            echo(names, self._now * spoken, rarity, name_count),
            echo(names, self._now * self._result, rarity, name_count),
            echo(names, self._lately * spoken, rarity, name_count),
        ]
        columns = [
            *(self.call, self._result, self._asked, self._writes, self._failed, self._numbered),
            np.log1p(self._age),
            np.log1p(self.distance / 1000),
            np.log1p(self._offset),
            np.log(np.bincount(self._source, self.tokens))[self._source],
            np.log(name_count / line_count),
            *(heat := self._base_heat[:, self._bases[1][len(names.page) :]]),
            self.replaced,
            read := (self.editable & self._result) * 1.0,
            read * np.log1p(self._age),
            read * np.log1p(self.distance / 1000),
            read * np.log(np.bincount(self._source, self.tokens))[self._source],
            read * heat[1],
            read * heat[2],
            read * echoes[2],
            read * echoes[4],
            self.call * np.log1p(self._age),
            self.call * np.log(np.bincount(self._source, self.tokens))[self._source],
            *echoes,
            self._beside(echoes[0]),
            self._beside(echoes[2]),
        ]
        return np.array(columns, np.float32).T

    def _beside(self, values: Floats) -> Floats:
        """The sum of the values of each page's neighbours in the same text."""
        joined = ~self._first[1:]
        return np.append(values[1:] * joined, 0) + np.append(0, values[:-1] * joined)


@cache
def _weights(kind: str) -> Floats:
    return np.array(json.loads(files("pager.paging").joinpath("reuse.json").read_text())[kind])


def _predict(kind: str, features: Floats) -> Floats:
    weights = _weights(kind)
    rates: Floats = np.exp(np.minimum(features @ weights[1:] + weights[0], 0))
    return rates
