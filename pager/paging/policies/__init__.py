"""The built-in eviction policies."""

from collections.abc import Callable

from pager.paging.policies.expected_use import ExpectedUse
from pager.paging.policies.fifo import Fifo
from pager.paging.policies.lru import Lru
from pager.paging.policies.policy import Policy

POLICIES: dict[str, Callable[[], Policy]] = {"default": ExpectedUse, "fifo": Fifo, "lru": Lru}
