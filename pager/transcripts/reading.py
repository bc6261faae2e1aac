"""From a file to checked transcripts."""

import logging
import os
import re
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import PurePath
from typing import Any

from pager import limits
from pager.checks import moment
from pager.errors import MessageError, PagerError
from pager.formats import FORMATS, detect
from pager.formats.plain import plain
from pager.transcripts import (
    atif,
    chatgpt,
    claude_code,
    codex,
    gemini_cli,
    lists,
    opencode,
    pi,
    records,
    sharegpt,
    source,
)
from pager.transcripts.transcript import KINDS, ParsedTranscript, Record, ShapeError, Transcript, keyword, text_field

log = logging.getLogger("pager")

_EXTENSIONS = re.compile(r"(?<=.)(\.(json|jsonl|ndjson|txt|traj))?(\.(gz|gzip|zst|zstd))?$", re.IGNORECASE)
_ROLE_NAMES = {name: role for name, role in sharegpt.ROLES.items() if role != "tool"}
_EARLIEST = 1e9  # seconds since 1970, which is in 2001
_KNOWN_ROLES = ("system", "developer", "user", "assistant", "tool", "function", "model")


def read(path: str | os.PathLike[str], *, format: str | None = None) -> list[Transcript]:
    """Every conversation in a file, or in standard input for "-". There is at least one.

    `format` names the format of message lists that do not state their own. A file that is damaged, or of an unknown
    kind, raises `MessageError`; a cut-off last line is left out, with a logged warning.
    """
    if format is not None and format not in FORMATS:
        raise PagerError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    path = os.fspath(path)
    label = "standard input" if path == "-" else path
    stem = "stdin" if path == "-" else _EXTENSIONS.sub("", PurePath(path).name, count=1)
    try:
        conversations = [parsed for parsed in _parsed(_records(path, label)) if parsed.messages]
        if not conversations:
            raise ShapeError("there are no messages in it")
        transcripts = [
            _finish(parsed, stem if n == 1 else f"{stem}-{n}", format) for n, parsed in enumerate(conversations, 1)
        ]
    except ShapeError as error:
        raise MessageError(f"{label}: {error}. ctxpager reads {KINDS}") from None
    except MessageError as error:
        raise MessageError(f"{label}: {error}") from None
    except RecursionError:
        raise MessageError(f"{label}: nested deeper than the limit of {limits.NESTING} levels") from None
    except MemoryError:
        raise MessageError(f"{label}: there is not enough memory to read it") from None
    except OSError as error:
        raise PagerError(f"{label}: {error.strerror or error}") from error
    roles = {text_field(message, "role") for transcript in transcripts for message in transcript.messages}
    if unknown := sorted(role[:40] for role in roles if role and role.lower() not in _KNOWN_ROLES):
        log.warning("%s: unknown roles were kept as they are: %s", label, ", ".join(map(repr, unknown[:5])))
    return transcripts


def _records(path: str, label: str) -> list[Record]:
    """The values in a file, or the items of its one list. Those of a zip's files follow each other."""
    found: list[Record] = []
    with closing(source.texts(path)) as texts:
        for name, file in texts:
            within = f"{name}, " if name else ""
            try:
                values = records.parse(file, partial(log.warning, "%s: %s%s", label, within))
            except MessageError as error:
                raise type(error)(f"{within}{error}") from None
            if len(values) == 1 and isinstance(values[0].value, list):
                values = Record("", None).inside("item", values[0].value)
            found += [Record(within + place, value) for place, value in values]
    return found


def _parsed(found: list[Record]) -> list[ParsedTranscript]:
    objects = [value for _, value in found if isinstance(value, dict)]
    for agent in (claude_code, codex, pi, gemini_cli):
        if any(map(agent.recognises, objects)):
            for record in found:
                if not isinstance(record.value, dict):
                    raise record.error("not a JSON object, as the other entries of this log are")
                if "type" not in record.value and "messages" in record.value and not agent.recognises(record.value):
                    raise record.error("a conversation of another kind in an agent's log; put it in its own file")
            conversations: list[ParsedTranscript] = agent.read(found)
            return conversations
    for kind in (atif, chatgpt, opencode):  # each of their objects is a whole conversation
        if any(map(kind.recognises, objects)):
            for record in found:
                if not (isinstance(record.value, dict) and kind.recognises(record.value)):
                    raise record.error("not a conversation like the others")
            return [parsed for record in found for parsed in kind.read(record)]
    return lists.read(found) if found else []


def _finish(parsed: ParsedTranscript, name: str, format: str | None) -> Transcript:
    messages = [_checked(Record(record.place, _message(record)), plain) for record in parsed.messages]
    if format and parsed.format and format != parsed.format:
        raise MessageError(f"it is in the {parsed.format} format, not {format}; ctxpager converts no formats")
    format = parsed.format or format or detect(messages)
    for record, message in zip(parsed.messages, messages, strict=True):
        _checked(Record(record.place, message), FORMATS[format].parse, ShapeError)
    system = _checked(Record("the system prompt", parsed.system or None), plain)
    tools = _checked(Record("the tools", parsed.tools or None), plain)
    times = [_seconds(parsed.times.get(record.place)) for record in parsed.messages]
    stated = (times if any(times) else None, parsed.timezone, parsed.model, parsed.user)
    return Transcript(parsed.name or name, format, messages, system, tools, parsed.id, *stated)


def _seconds(time: Any) -> float | None:
    """A field of that name may hold something else, such as a duration, and is then passed over."""
    try:
        is_in_milliseconds = isinstance(time, int | float) and time > 1_000 * _EARLIEST
        seconds = moment("a time", time / 1_000 if is_in_milliseconds else time)
    except (PagerError, OverflowError):
        return None
    return seconds if seconds > _EARLIEST else None


def _checked(record: Record, check: Callable[[Any], Any], failure: type[MessageError] = MessageError) -> Any:
    try:
        return check(record.value)
    except MessageError as error:
        raise failure(str(record.error(str(error)))) from None


def _message(record: Record) -> Any:
    value = record.value
    if isinstance(value, dict) and FORMATS["gemini"].claims(value):  # which has no content, and may have no role
        return value
    if not isinstance(value, dict) or not (keyword(value, "role") or text_field(value, "type")):
        raise record.error('not a message: expected an object with a "role"')
    words = {key: word for key in ("role", "type") if (word := keyword(value, key))}
    if words.get("role") in _ROLE_NAMES:
        words["role"] = _ROLE_NAMES[words["role"]]
    if words.get("role", "assistant") != "assistant" and "content" not in value:
        raise record.error('the message has no "content"')
    if "role" not in words and words["type"] in _ROLE_NAMES:
        raise record.error('the message has a "type" where its "role" should be')
    return value | words
