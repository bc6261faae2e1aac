"""Pointing a program at the proxy for one run. Its account, login, features and upstream stay as they were.

Each known agent has a module whose `point` takes a `Start` and gives a `Launch`. No settings file is written to, no
stored login is opened, and the proxy's token is never an argument, which every user of the machine can read.
"""

from pathlib import Path

from pager.serve.proxy.agents import claude, codex, gemini, hooked
from pager.serve.proxy.agents.launch import Launch, Start

__all__ = ["Launch", "Start", "point"]

_AGENTS = {
    "claude": claude.point,
    "codex": codex.point,
    "gemini": gemini.point,
    "opencode": hooked.opencode,
    "pi": hooked.pi,
}


def point(start: Start) -> Launch:
    return _AGENTS.get(Path(start.program).stem.lower(), _any_program)(start)


def _any_program(start: Start) -> Launch:
    """A port for each provider, so that no key can reach the other."""
    for_openai = start.environment.get("OPENAI_BASE_URL") or codex.API
    variables = {
        "ANTHROPIC_BASE_URL": start.stand_in_for(start.environment.get("ANTHROPIC_BASE_URL") or claude.API),
        "OPENAI_BASE_URL": start.stand_in_for(for_openai, versioned=True),
    }
    remedy = (
        "The program must take its base URL from ANTHROPIC_BASE_URL or OPENAI_BASE_URL. If it starts claude, codex,"
        " gemini, opencode or pi, give that command to `ctxpager run` itself; otherwise point it at `ctxpager proxy`."
    )
    return start.launch(start.arguments, variables, remedy)
