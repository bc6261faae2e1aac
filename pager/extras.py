"""Optional dependencies."""

import importlib
from types import ModuleType

from pager.errors import PagerError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        advice = f"in a clone of ctxpager, run: pip install '.[{extra}]'"
        raise PagerError(f"this needs the {extra} extra ({error}); {advice}") from error
