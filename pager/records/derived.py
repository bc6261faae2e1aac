"""Work that is done once for a page, a step or the like, and kept for as long as that is."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, Protocol, TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Keeper(Protocol):
    @property
    def derived(self) -> dict[Hashable, Any]: ...


K = TypeVar("K", bound=Keeper)


def kept(function: Callable[[K, *Arguments], T]) -> Callable[[K, *Arguments], T]:
    """Like a cache, but the result goes with the first argument, so a drop leaves none behind. Do not modify it."""

    @wraps(function)
    def remembering(keeper: K, *arguments: *Arguments) -> T:
        key = (function, *arguments) if arguments else function
        try:
            result: T = keeper.derived[key]
        except KeyError:
            result = keeper.derived[key] = function(keeper, *arguments)
        return result

    return remembering
