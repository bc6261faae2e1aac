"""What requests and refusals change in a session's budget."""

import re

from pager import models
from pager.engine.options import resize
from pager.formats.feedback import read_overflow
from pager.formats.http.codec import Json
from pager.integrations.exchange_state import Concession, ExchangeState
from pager.integrations.request import CLAUDE_CODE_SESSION, CODEX_METADATA, Request
from pager.integrations.windows import is_local
from pager.session import Session

# An agent compacts its own history once a reply reports this many tokens: a header that it sends, models, tokens.
# docs/reference/compaction.md has the measurements.
_COMPACTS_AT = (
    (CLAUDE_CODE_SESSION, re.compile(re.escape(models.LONG_WINDOW)), 967_000),
    (CLAUDE_CODE_SESSION, re.compile(r"(opus|sonnet)-5-6"), 367_000),
    (CLAUDE_CODE_SESSION, re.compile(""), 167_000),
    (CODEX_METADATA, re.compile(""), 244_800),
)
_GEMINI_CLI_SHARE = 0.5  # of the window, which is where Gemini CLI does (GM28)
_BELOW = 0.9  # it adds the newest results to that figure
_MUCH_LESS = 0.75  # of a limit on the reply; some clients lower theirs a little with every turn


def ceiling(request: Request) -> int | None:
    """The most that the client could send: under the window with room for the reply, and under where it compacts."""
    reply_limit = request.wire.reply_limit(request.body)
    if request.window or is_local(request):
        return models.budget_in(request.window or models.LOCAL_WINDOW, reply_limit)
    budget = models.default_budget(request.model, reply_limit)
    if budget and request.headers.get("user-agent", "").startswith("GeminiCLI"):
        return min(budget, int(_BELOW * _GEMINI_CLI_SHARE * (models.window(request.model) or 0)))
    points = (
        at for header, model, at in _COMPACTS_AT if header in request.headers and model.search(request.model or "")
    )
    point = next(points, None)
    return min(budget, int(_BELOW * point)) if budget and point else budget


def shrink(session: Session, request: Request, error: str | Json) -> bool:
    """Lower the budget after an overflow, and note if a long reply was part of its cause."""
    before, overflow = session.budget, read_overflow(error)
    if not (overflow and session.shrink(error)):
        return False
    if (limit := request.wire.reply_limit(request.body)) and not overflow.regardless_of_reply:
        state = ExchangeState.load(session)
        if state.concession and state.concession.after == before:
            before = state.concession.before
        state.concession = Concession(limit, before, session.budget)
        state.save(session)
    return True


def learn(session: Session, error: str) -> bool:
    """Give a session whose model is not known the budget that an overflow states."""
    overflow = read_overflow(error)
    return bool(overflow and overflow.room and not session._engine.known_budget() and session.shrink(error))


def regain(session: Session, request: Request, state: ExchangeState) -> None:
    """What was given up for a long reply comes back once the client asks for a much shorter one."""
    concession = state.concession
    if concession and request.wire.reply_limit(request.body) <= _MUCH_LESS * concession.reply_limit:
        if session.budget == concession.after:
            session._engine.run(resize, concession.before)
        state.concession = None
        state.save(session)
