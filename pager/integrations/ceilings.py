"""The most that a prompt may take where nobody has set a budget."""

import re

from pager import models
from pager.integrations.request import Request

# An agent compacts its own history once a reply reports this many tokens: a header that it sends, models, tokens.
# docs/reference/compaction.md has the measurements.
_COMPACTS_AT = (
    ("x-claude-code-session-id", re.compile(r"\[1m\]\Z"), 967_000),
    ("x-claude-code-session-id", re.compile(r"(opus|sonnet)-5-6"), 367_000),
    ("x-claude-code-session-id", re.compile(""), 167_000),
    ("x-codex-turn-metadata", re.compile(""), 244_800),
)
_BELOW = 0.9  # it adds the newest results to that figure


def ceiling(request: Request) -> int | None:
    """Under the model's window with room for this request's reply, and under the point where the agent compacts."""
    budget = models.default_budget(request.model, request.wire.reply_limit(request.body))
    points = (
        at for header, model, at in _COMPACTS_AT if header in request.headers and model.search(request.model or "")
    )
    point = next(points, None)
    return min(budget, int(_BELOW * point)) if budget and point else budget
