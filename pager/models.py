"""What ctxpager knows of a model from its name."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

CLAUDE_FACTOR = 1.5  # tiktoken undercounts Claude (T3); recorded usage replaces this guess
LONG_WINDOW = "[1m]"  # after a name, as Claude Code writes it, this asks for a window of a million tokens

LOCAL_WINDOW = 4_096  # the least that Ollama gives a model, for as long as the server has not said (OL5)

_RESERVE = 32_000  # tokens for the reply, or a quarter of a small window
_GPT_REPLY = 128_000  # of its window, which a prompt to GPT-5 or later may never take
_CLAUDE = re.compile(r"claude|\b(opus|sonnet|haiku|fable|mythos)\b")
_OLDER_CLAUDE = re.compile(r"claude-[23]|(opus|sonnet|haiku)-(4|5(?![.-]\d\b))")
_VENDOR = re.compile(r".*/|^(\w+\.)?anthropic\.")  # as routers and Bedrock put it before a name
_BEDROCK_ID = re.compile(r"([a-z-]+\.)?[a-z][a-z0-9]+\.[a-z].*")  # such as us.amazon.nova-pro-v1:0
_LOCAL_TAG = re.compile(r"^ollama(_chat)?/|^[^:]+:(latest|(?:[a-z]+-)*[e\dx.]*\d[bm](?:-[\w.-]+)?|[iq]{1,2}\d\w*)$")

# The genai-prices table gives these the window of a larger model that has the same price.
_SMALLER = (
    (r"gpt-[5-9].*(chat|spark)", 128_000),
    (r"gpt-3\.5-turbo-instruct", 4_096),
    (r"gemini.*tts", 8_192),
    (r"gemini.*image", 32_768),
)
# For a name that the table lacks, such as a new model's or a deployment's: the smallest window of its family.
_FAMILIES = (
    (_CLAUDE.pattern, 200_000),
    (r"gpt-[5-9]", 400_000),
    (r"gemini.*(live|audio|transcribe)", 32_768),
    (r"gpt-4\.1|gemini-(1\.5|[2-9])", 1_000_000),
    (r"gpt-(4o|4-turbo|4\.5|4-\d{4}-preview|oss)|\bo[134]\b|llama-?3[.-][123]\b", 128_000),
    (r"deepseek-(chat|reasoner|v[3-9]|r1)", 64_000),
    (r"gpt-3\.5-turbo", 16_385),
    (r"gpt-4", 8_192),
)


class _Window(NamedTuple):
    prompt: int  # the most that a prompt may take
    shared: int  # by the prompt and the reply


@lru_cache(256)
def _window(model: str) -> _Window | None:
    name = model.lower()
    if is_local(name):
        return _Window(LOCAL_WINDOW, LOCAL_WINDOW)
    if name.endswith(LONG_WINDOW):
        return _Window(1_000_000, 1_000_000)
    if not (size := _first(_SMALLER, name) or _listed_window(name) or _first(_FAMILIES, name)):
        return None
    keeps_reply_apart = re.search(r"gpt-[5-9]", name) and size > 2 * _GPT_REPLY
    return _Window(size - _GPT_REPLY if keeps_reply_apart else size, size)


def _first(sizes: tuple[tuple[str, int], ...], name: str) -> int | None:
    return next((size for pattern, size in sizes if re.search(pattern, name)), None)


def _listed_window(name: str) -> int | None:
    return found.context_window if (found := listing(name)) else None


@lru_cache(256)
def listing(model: str) -> "ModelInfo | None":
    """What the genai-prices package says of a model. Its table is bundled, and is never updated over the network."""
    if is_local(model):
        return None
    from genai_prices.data_snapshot import get_snapshot  # slow to import, and not needed without a model

    name = _VENDOR.sub("", model.lower().removesuffix(LONG_WINDOW))
    try:
        return get_snapshot().find_provider_model(name, None, "aws" if _BEDROCK_ID.fullmatch(name) else None, None)[1]
    except LookupError:
        return None


def window(model: str | None) -> int | None:
    found = _window(model) if model else None
    return found.prompt if found else None


def default_budget(model: str | None, reply_limit: int = 0) -> int | None:
    """The window, less room for the reply. A limit on the reply may take up to half of it."""
    found = _window(model) if model else None
    return _budget(found, reply_limit) if found else None


def budget_in(window: int, reply_limit: int = 0) -> int:
    """The same for a window that a request or a server has stated."""
    return _budget(_Window(window, window), reply_limit)


def _budget(window: _Window, reply_limit: int) -> int:
    return min(window.prompt - min(window.prompt // 4, _RESERVE), window.shared - min(reply_limit, window.shared // 2))


def is_local(model: str | None) -> bool:
    """Whether it is named as Ollama names one, such as llama3.2:3b. Its window is then the server's choice."""
    return bool(model and _LOCAL_TAG.search(model.lower())) and not is_hosted(model)


def is_hosted(model: str | None) -> bool:
    """Ollama passes these on to its own service, where they have their whole window."""
    return bool(model and model.endswith(("-cloud", ":cloud")))


def is_claude(model: str | None) -> bool:
    return bool(model and _CLAUDE.search(model.lower()))


def factor(model: str | None) -> float:
    return CLAUDE_FACTOR if is_claude(model) else 1.0


def checks_thinking(model: str | None) -> bool:
    """Whether an edit invalidates the signed thinking after it. Unknown models are taken to check (A10)."""
    return not (model and _OLDER_CLAUDE.search(model.lower()))


def takes_cache_points(model: str) -> bool:
    """Whether Bedrock is known to accept them (BR9)."""
    return is_claude(model) or "amazon.nova" in model


def takes_breakpoints(model: str | None) -> bool:
    """Whether OpenAI's explicit cache breakpoints are known to be accepted (K7)."""
    return bool(model and re.search(r"gpt-(5\.[6-9]|[6-9])", model.lower()))
