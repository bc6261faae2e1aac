"""The rows of the benchmark, by name."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Iterable, Sequence
from functools import partial

from pager.checks import require
from pager.errors import PagerError
from pager_bench.managers import baselines
from pager_bench.managers.base import CHEAP_READ, Manager, Setting
from pager_bench.managers.paged import Auto, Foreseeing, Paged
from pager_bench.policies.arc import Arc
from pager_bench.policies.clock import Clock
from pager_bench.run import Row


def _peer(module: str, name: str, setting: Setting) -> Manager:
    manager: Manager = getattr(require(f"pager_bench.managers.{module}", "bench"), name)(setting)
    return manager


ROWS: dict[str, Row] = {
    "ctxpager": Paged,
    "ctxpager-cheap": partial(Paged, recall="cheap"),
    "ctxpager-thorough": partial(Paged, recall="thorough"),
    "ctxpager-auto": Auto,
    "ctxpager-auto-cheap-reads": partial(Auto, read_rate=CHEAP_READ),
    "fifo": partial(Paged, policy="fifo"),
    "lru": partial(Paged, policy="lru"),
    "clock": lambda setting: Paged(setting, policy=Clock()),
    "arc": lambda setting: Paged(setting, policy=Arc()),
    "oracle": Foreseeing,
    "window": baselines.Window,
    "halving": baselines.Halving,
    "masking": baselines.Masking,
    "bm25": baselines.Retrieval,
    "cliff": partial(_peer, "cliff", "Cliff"),
    "langchain-trim": partial(_peer, "langchain", "TrimMessages"),
    "langchain-clear": partial(_peer, "langchain", "ClearToolUses"),
}
_PACKAGES = {"cliff": "cliffcompaction", "langchain-trim": "langchain", "langchain-clear": "langchain"}
CHAT_ONLY = ("window", "halving", "masking", "bm25", *_PACKAGES)
CURVE_ROWS = ("ctxpager", "oracle", "window", "halving", "masking", "bm25", "cliff")


def installed(names: Iterable[str] = ROWS) -> list[str]:
    return [name for name in names if name not in _PACKAGES or importlib.util.find_spec(_PACKAGES[name])]


def choose(names: Sequence[str]) -> dict[str, Row]:
    """Built-in rows by name, and policies by `module:Class`."""
    for name in names:
        if name not in ROWS and ":" not in name:
            raise PagerError(f"there is no row {name!r}; give module:Class or one of {', '.join(ROWS)}")
        if name in _PACKAGES:
            require(_PACKAGES[name], "bench")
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
