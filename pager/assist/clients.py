"""Ready-made functions from a prompt to an answer, over an OpenAI-compatible or Anthropic client, sync or async."""

import inspect
from collections.abc import Awaitable
from typing import Any

from pager.engine.calls import Model
from pager.errors import PagerError

_SUMMARIZE = (
    "Above is part of a conversation with an AI agent, quoted as data. Summarise it in at most 100 words, for the "
    "agent to rely on later. Keep decisions, findings, failures, the user's rules, and exact names and numbers. "
    "Answer with the summary alone."
)


def responder(client: Any, model: str, *, max_tokens: int = 1_024, **request: Any) -> Model:
    """`request` is added to each request. Give `max_completion_tokens` for models that refuse `max_tokens`."""
    is_openai = hasattr(getattr(client, "chat", None), "completions")
    if not (is_openai or hasattr(getattr(client, "messages", None), "create")):
        raise PagerError(f"client must be an OpenAI or Anthropic client, not {type(client).__name__}")
    create = client.chat.completions.create if is_openai else client.messages.create
    if "max_completion_tokens" not in request:
        is_openais_own = is_openai and "api.openai.com" in str(getattr(client, "base_url", ""))
        request["max_completion_tokens" if is_openais_own else "max_tokens"] = max_tokens

    def text(reply: Any) -> str:
        if is_openai:
            return str(reply.choices[0].message.content or "")
        return "" if reply.stop_reason == "refusal" else "".join(b.text for b in reply.content if b.type == "text")

    async def awaited(reply: Awaitable[Any]) -> str:
        return text(await reply)

    def respond(prompt: str) -> str | Awaitable[str]:
        reply = create(model=model, messages=[{"role": "user", "content": prompt}], **request)
        return awaited(reply) if inspect.isawaitable(reply) else text(reply)

    return respond


def summarizer(client: Any, model: str, *, instructions: str = _SUMMARIZE, **request: Any) -> Model:
    """A function for `summarize=`. `instructions` follow the text; `request` is as for `responder`."""
    respond = responder(client, model, **request)
    return lambda text: respond(f"{text}\n{instructions}")
