"""Checking and applying a session's options."""

from typing import Any

from msgspec.structs import replace

from pager.checks import choice, number, positive
from pager.engine.engine import Engine
from pager.errors import PagerError
from pager.formats import FORMATS
from pager.formats.plain import json_value
from pager.log import transitions
from pager.paging.policies import POLICIES
from pager.paging.settings import NUDGE_THRESHOLD, RECALL
from pager.quoting import encodable


def configure(
    engine: Engine,
    *,
    budget: Any = None,
    format: Any = None,
    model: Any = None,
    policy: Any = None,
    recall: Any = None,
    offload: Any = None,
    nudge: Any = None,
    tidy: Any = None,
) -> None:
    """Create the session, or change the options that are given. Runs in a transaction."""
    changes: dict[str, Any] = {}
    if budget is not None:
        changes["budget"] = positive("budget", budget)
    if offload is not None:
        changes["offload"] = None if offload is False else positive("offload", offload)
    if nudge is not None:
        changes["nudge"] = _nudge_threshold(nudge)
    if tidy is not None:
        changes["tidy"] = bool(choice("tidy", tidy, (True, False)))
    named_policy = policy if isinstance(policy, str) else None
    for name, value, allowed in (
        ("format", format, FORMATS),
        ("recall", recall, RECALL),
        ("policy", named_policy, POLICIES),
    ):
        if value is not None:
            changes[name] = choice(name, value, allowed)
    if model is not None:
        if not isinstance(model, str):
            raise PagerError(f"model must be a name, not {type(model).__name__}")
        changes["model"] = encodable(json_value("model", model))
    is_object = policy is not None and not named_policy
    if is_object and (isinstance(policy, type) or not callable(getattr(policy, "rank", None))):
        raise PagerError(f"policy must be one of {', '.join(POLICIES)}, or an object with a `rank` method")

    transitions.configure(engine.log.state, replace(engine.log.state.config, **changes))
    if not engine.log.transaction.exists:
        engine.log.transaction.create()


def _nudge_threshold(nudge: Any) -> float | None:
    if isinstance(nudge, bool):
        return NUDGE_THRESHOLD if nudge else None
    return number("nudge", nudge, 1) or None
