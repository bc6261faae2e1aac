"""What ctxpager knows of a model from its name."""

import re

CLAUDE_FACTOR = 1.5  # tiktoken undercounts Claude (T3); recorded usage replaces this guess

# The first match wins. Where a family has several windows this is the smallest, so that a prompt always fits.
_WINDOWS = (
    (r"claude|\b(opus|sonnet|haiku|fable|mythos)\b", 200_000),
    (r"gpt-[5-9].*(chat|spark)", 128_000),
    (r"gpt-[5-9]", 272_000),
    (r"gpt-4\.1", 1_047_576),
    (r"gpt-4o|gpt-4-turbo|gpt-4\.5|gpt-4-\d{4}-preview|gpt-oss|\bo1-(mini|preview)", 128_000),
    (r"gpt-4", 8_192),
    (r"gpt-3\.5-turbo(?!-instruct)", 16_385),
    (r"\bo[134]\b", 200_000),
    (r"gemini-(1\.5|[2-9])", 1_048_576),
    (r"deepseek-(chat|reasoner|v3|r1)", 64_000),
    (r"llama-?3[.-][123]\b", 128_000),
)
_OLDER_CLAUDE = re.compile(r"claude-[23]|(opus|sonnet|haiku)-(4|5(?![.-]\d\b))")


def window(model: str | None) -> int | None:
    return next((size for pattern, size in _WINDOWS if model and re.search(pattern, model.lower())), None)


def default_budget(model: str | None) -> int | None:
    """The window, less a reserve for the reply."""
    size = window(model)
    return size and size - min(size // 4, 32_000)


def factor(model: str | None) -> float:
    return CLAUDE_FACTOR if model and re.search(_WINDOWS[0][0], model.lower()) else 1.0


def checks_thinking(model: str | None) -> bool:
    """Whether an edit invalidates the signed thinking after it. Unknown models are taken to check (A10)."""
    return not (model and _OLDER_CLAUDE.search(model.lower()))


def takes_breakpoints(model: str | None) -> bool:
    """Whether OpenAI's explicit cache breakpoints are known to be accepted (K7)."""
    return bool(model and re.search(r"gpt-(5\.[6-9]|[6-9])", model.lower()))
