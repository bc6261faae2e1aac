"""Recognising the requests that an agent makes beside its conversation, such as one for a title.

Such a request is not paged, so only what is known for certain counts. One that repeats the conversation's messages
never does, be it for a suggestion, a hook or a summary: it shares their cache, and may fit the window only when paged.
"""

from pager.formats.http.base import MALFORMED
from pager.formats.http.codec import Json, decode
from pager.integrations.request import CLAUDE_CODE_SESSION, CODEX_METADATA, Request

# How a block of the system text starts, in a request that holds one question and no reply of the model's.
_ONE_QUESTION = (
    "You are naming a coding session so the user can pick it out",  # Claude Code, from here on
    "Generate a short kebab-case name (2-4 words) that captures the main topic",
    "Generate a concise, technical issue title (max 80 chars) for a public GitHub issue",
    "Write a short summary label describing what these tool calls accomplished.",
    "You run a web search for another Claude model,",
    "You read a web page for another Claude model,",
    "You are evaluating a hook in Claude Code.",
    "You are a security monitor for autonomous AI coding agents.",
    "You are a title generator. You output ONLY a thread title.",  # opencode
    "You are a context summarization agent.",  # opencode and pi put the history into this one question
    "You are a context summarization assistant.",
    "You are an expert code-editing assistant specializing in debugging and correcting failed",  # Gemini CLI
)
# The same, for a request that goes on from its own earlier questions and answers.
_OWN_THREAD = (
    "You are selecting memories that will be useful to Claude Code",
    "You are a specialized Task Routing AI.",  # Gemini CLI, which shows these its last few messages
    "You are a diagnostic agent that determines whether a conversational AI assistant is stuck",
)

_CLAUDE_CODE_CLASS = "x-claude-code-request-class"
_CLAUDE_CODE_PAGE = "Web page content:\n"
_CODEX_SIDE_THREADS = ("thread_title", "guardian_review", "guardian_classifier")


def is_side_request(request: Request) -> bool:
    """A request that cannot be read is none."""
    try:
        return _by_system_text(request) or _from_claude_code(request) or _from_codex(request)
    except MALFORMED:
        return False


def _by_system_text(request: Request) -> bool:
    texts = [text.lstrip() for text in request.wire.instructions(request.system, request.head)[0]]
    if any(text.startswith(_OWN_THREAD) for text in texts):
        return not request.tools
    return any(text.startswith(_ONE_QUESTION) for text in texts) and not _is_answered(request)


def _from_claude_code(request: Request) -> bool:
    if CLAUDE_CODE_SESSION not in request.headers or request.tools or _is_answered(request):
        return False
    is_probe = request.wire.reply_limit(request.body) == 1  # of the quota, a key or a model's name
    return (
        is_probe
        or request.headers.get(_CLAUDE_CODE_CLASS) == "auxiliary"
        or _opening(request).startswith(_CLAUDE_CODE_PAGE)
    )


def _from_codex(request: Request) -> bool:
    """Codex asks for a title under its usual system text and tools, but says what each request is for."""
    stated = request.headers.get(CODEX_METADATA) or (request.body.get("client_metadata") or {}).get(CODEX_METADATA)
    metadata: Json = (decode(stated.encode()) if stated else None) or {}
    source = metadata.get("thread_source")
    if metadata.get("request_kind") == "memory" or source in _CODEX_SIDE_THREADS:
        return True
    return source == "system" and not _is_answered(request)  # such as a recap


def _is_answered(request: Request) -> bool:
    speakers = (speaker for message in request.history for speaker, _ in request.wire.statements(message))
    return any(speaker != "user" for speaker in speakers)


def _opening(request: Request) -> str:
    pieces = (piece for _, said in request.wire.statements(request.history[0]) for piece in said)
    return next((piece.text.lstrip() for piece in pieces if piece.text), "")
