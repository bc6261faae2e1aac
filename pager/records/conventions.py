"""Agents' habits: what they inject into a user's message, and how their tools name files and report failures."""

import re
from typing import Any

from pager.formats import Parsed, Part
from pager.formats.base import arguments_object
from pager.quoting import one_line
from pager.records import agents
from pager.records.message import Call, call_key
from pager.records.voices import topic, voices

REMINDER, REMINDER_END = "<system-reminder>", "</system-reminder>"
RECALL_TOOLS = ("context_search", "context_read", "context_ask", "context_outline")  # their answers quote pages
SERVED_TOOLS = (*RECALL_TOOLS, "context_memory")  # which are there only because of ctxpager
_FILE_KEYS = ("file_path", "path", "filePath", "filename", "file", "notebook_path", "target_file")
_TARGET_KEYS = ("command", "cmd", "pattern", "query", "url", "description")
_WRITE_KEYS = frozenset({"new_string", "new_str", "newText", "newString", "content", "file_text", "edits"})
_PATCHED_FILE = re.compile(r"\*\*\* (?:Update|Add|Delete) File: ([^\s\\]+)")
_FILE_NAME = re.compile(r"(?<![\w./-])[\w.-]*/[\w./-]*\w\.[a-z]{1,5}\b(?![\w/])")
_SCRIPTED_COMMAND = re.compile(r"""\b(?:cmd|command)["']?\s*:\s*["'`](.{1,200}?)["'`]\s*[,}]""")
_CHANGE_DIRECTORY = re.compile(r"^cd \S+ *(?:&&|;) *")
_FAILURE = re.compile(
    r"\A\s*(?:<tool_use_error>|error\b|fatal:|Traceback \()|\b(?:exit|exited with) (?:code|status):? [1-9]", re.I
)


def own_words(parsed: Parsed) -> str:
    """What the user wrote in a message, without what a harness has put there (F8)."""
    texts = (part.text for part in parsed.parts if part.kind == "text" and not part.call)
    return "\n".join(text for author, text in voices(texts) if author == "user")


def is_request(parsed: Parsed) -> bool:
    if parsed.role not in ("user", "tool"):
        return False
    is_output = bool(agents.OUTPUT_TEXT.match(parsed.text.lstrip()))
    return bool(own_words(parsed)) or (
        not is_output and any(p.kind in ("image", "file") and not p.call for p in parsed.parts)
    )


def lasts(parsed: Parsed) -> bool:
    """Whether a system message outlasts its turn. A reminder does only if it sets something, such as a mode."""
    return not parsed.turn_scoped and not (has_reminder(parsed.text) and not topic(parsed.text))


def has_failed(part: Part) -> bool:
    return part.kind == "result" and (part.failed or bool(_FAILURE.search(part.text[:200])))


def describe_call(part: Part) -> Call:
    arguments = arguments_object(part.text)
    texts = {key: _command_text(value) for key, value in arguments.items()}
    file = next((texts[key] for key in _FILE_KEYS if texts.get(key)), "")
    target = next((texts[key] for key in _TARGET_KEYS if texts.get(key)), "")
    writes = bool(file and _WRITE_KEYS & arguments.keys())
    if not writes and (patched := _PATCHED_FILE.search(part.text[:2_000])):  # a written file may hold a patch
        target, file, writes = patched[1], patched[1], True
    elif file:
        target = f"{target} {file}" if texts.get("pattern") or texts.get("query") else file
    else:
        target = (target or next(filter(None, texts.values()), ""))[:2_000]
        if scripted := _SCRIPTED_COMMAND.search(target):
            target = scripted[1]
        target = _CHANGE_DIRECTORY.sub("", target.strip())
        file = next(iter(_FILE_NAME.findall(target[:300])), "")
    return Call(call_key(part.call), one_line(part.tool), one_line(target), one_line(file), writes)


def _command_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        return " ".join(value)
    return value if isinstance(value, str) else ""


_SUMMARY = re.compile(
    r"\A\W*(?:summary\b|(?:conversation|context|history)\W+(?:summary|compact))|continued from a previous conversation"
    r"|(?:\b(?:a|the|this)|\A\W*)\W*summary of (?:the |our |its )?(?:earlier|previous|prior|conversation|thinking)"
    r"|(?:conversation|history|context|messages|turns)\b.{0,40}\b(?:was|were|been) (?:compacted|summari[sz]ed)"
    r"|<(?:conversation[-_])?summary>|\AWhat did we do so far\?\Z",  # opencode asks that, and the summary is the reply
    re.IGNORECASE,
)


def is_summary(parsed: Parsed) -> bool:
    compaction = parsed.stateful and any(part.tool == "compaction" for part in parsed.parts)  # the provider's own
    return compaction or (parsed.role != "tool" and bool(_SUMMARY.search(own_words(parsed)[:400])))


def without_reminders(text: str) -> str:
    """`text` without the reminders that an agent has folded into it."""
    *closed, last = text.split(REMINDER_END)
    pieces = (piece.strip() for piece in (*(piece.partition(REMINDER)[0] for piece in closed), last))
    return "\n".join(filter(None, pieces))


def split_reminders(text: str) -> tuple[str, list[str]]:
    """`text` without its reminders, and those. The proxy stores hashes of both, so this must not change."""
    first, *rest = text.split(REMINDER)
    reminders = [piece.partition(REMINDER_END)[0] for piece in rest if REMINDER_END in piece]
    return (first + "".join(piece.split(REMINDER_END, 1)[-1] for piece in rest)).strip(), reminders


def has_reminder(text: str) -> bool:
    """A reminder is for the turn that it came with, and then goes stale."""
    return REMINDER in text
