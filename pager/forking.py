"""A forked child has its parent's locks, but not the threads that would have released them."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_renewals: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()


def after_fork(owner: T, renew: Callable[[T], None]) -> None:
    """Call `renew(owner)` in every forked child, for as long as `owner` lives."""
    _renewals[owner] = renew


class Lock:
    """A reentrant lock that is free in a forked child. If another thread held it, `abandoned` is then true."""

    def __init__(self) -> None:
        self._lock, self.abandoned = threading.RLock(), False
        after_fork(self, Lock._renew)

    def _renew(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock, self.abandoned = threading.RLock(), True

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *error: object) -> None:
        self._lock.release()


def _renew_all() -> None:
    for owner, renew in list(_renewals.items()):
        renew(owner)
    if sys.version_info < (3, 12):  # each cached_property has a lock that all instances share
        modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == "pager"]
        classes = {member for module in modules for member in vars(module).values() if isinstance(member, type)}
        for member in (member for class_ in classes for member in vars(class_).values()):
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all)
