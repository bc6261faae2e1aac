"""Checking and applying a session's options."""

from typing import Any

from msgspec.structs import replace

from pager.checks import choice, number, positive
from pager.engine.engine import Engine
from pager.engine.nudges import THRESHOLD
from pager.errors import PagerError
from pager.formats import FORMATS
from pager.formats.plain import json_value
from pager.paging.policies import POLICIES
from pager.paging.settings import RECALL
from pager.records.quoting import encodable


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
        changes["nudge"] = (THRESHOLD * nudge if isinstance(nudge, bool) else number("nudge", nudge, 1)) or None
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

    draft, state = engine.log.transaction, engine.log.state
    before, state.config = state.config, replace(state.config, **changes)
    if not draft.exists:
        draft.create()
    if state.config.model != before.model:
        state.factor = None
    if state.config.format != before.format and state.path:
        state.stale, state.paged, state.edits = "the format changed", True, {}
    elif (state.config.budget, state.config.model) != (before.budget, before.model) and state.paged:
        state.stale = state.stale or "the budget changed"
