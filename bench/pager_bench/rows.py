"""The rows of the benchmark, by name."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from functools import partial

from pager.checks import require
from pager.errors import PagerError
from pager_bench.managers import baselines
from pager_bench.managers.base import Manager, Setting
from pager_bench.managers.paged import Foreseeing, Paged
from pager_bench.policies.arc import Arc
from pager_bench.policies.clock import Clock
from pager_bench.run import Row


def _langchain(name: str, setting: Setting) -> Manager:
    manager: Manager = getattr(require("pager_bench.managers.langchain", "bench"), name)(setting)
    return manager


ROWS: dict[str, Row] = {
    "ctxpager": Paged,
    "ctxpager-cheap": partial(Paged, recall="cheap"),
    "ctxpager-thorough": partial(Paged, recall="thorough"),
    "fifo": partial(Paged, policy="fifo"),
    "lru": partial(Paged, policy="lru"),
    "clock": lambda setting: Paged(setting, policy=Clock()),
    "arc": lambda setting: Paged(setting, policy=Arc()),
    "oracle": Foreseeing,
    "window": baselines.Window,
    "halving": baselines.Halving,
    "masking": baselines.Masking,
    "bm25": baselines.Retrieval,
    "langchain-trim": partial(_langchain, "TrimMessages"),
    "langchain-clear": partial(_langchain, "ClearToolUses"),
}
CURVE_ROWS = ("ctxpager", "oracle", "window", "halving", "masking", "bm25")


def installed() -> list[str]:
    has_langchain = importlib.util.find_spec("langchain") is not None
    return [name for name in ROWS if has_langchain or not name.startswith("langchain")]


def choose(names: Sequence[str]) -> dict[str, Row]:
    """Built-in rows by name, and policies by `module:Class`."""
    for name in names:
        if name not in ROWS and ":" not in name:
            raise PagerError(f"there is no row {name!r}; give module:Class or one of {', '.join(ROWS)}")
        if name.startswith("langchain-"):
            require("langchain", "bench")
    return {name: ROWS.get(name) or _own_policy(name) for name in names}


def _own_policy(name: str) -> Row:
    module, _, attribute = name.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # an installed command does not look there by itself
    try:
        make = getattr(importlib.import_module(module), attribute)
        sample = make()
    except Exception as error:
        raise PagerError(f"cannot make the policy {name}: {type(error).__name__}: {error}") from error
    if not callable(getattr(sample, "rank", None)):
        raise PagerError(f"{name} is not a policy: it has no method rank(scene)")
    return lambda setting: Paged(setting, policy=make())
