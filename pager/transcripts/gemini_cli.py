"""Gemini CLI's chat recordings and checkpoints, read as Chat Completions messages."""

from typing import Any

from pager.records import agents
from pager.transcripts import gemini_log
from pager.transcripts.assembly import Assembly, Piece, as_text, inline_media
from pager.transcripts.transcript import (
    Json,
    ParsedTranscript,
    Record,
    keyword,
    last_model,
    object_field,
    text_field,
    times_of,
)

_HISTORY_KEYS = ("clientHistory", "history")  # in a checkpoint for /restore, and in one from /chat save
_COMMANDS = ("/", "?")


def recognises(line: Json) -> bool:
    is_reply = keyword(line, "type") == "gemini" and {"id", "content"} <= line.keys()
    return is_reply or gemini_log.is_header(line) or _history_key(line) is not None


def read(records: list[Record]) -> list[ParsedTranscript]:
    if all(_history_key(line) for _, line in records):
        return [_transcript(None, record.objects(_history_key(record.value) or "", "message")) for record in records]
    return [_transcript(id, messages) for id, messages in gemini_log.sessions(records)]


def _history_key(value: Json) -> str | None:
    for key in _HISTORY_KEYS:
        match value.get(key):
            case [{"role": _, "parts": _}, *_]:
                return key
    return None


def _transcript(id: str | None, messages: list[Record]) -> ParsedTranscript:
    """Notices, and the summaries of the model's thoughts, are for the user's eyes alone."""
    spoken = [message for message in messages if gemini_log.role_of(message)]
    assembly = Assembly()
    for position, message in enumerate(spoken, 1):
        parts = _parts(message, message.value.get("parts", message.value.get("content")))
        if gemini_log.role_of(message) == "assistant":
            _add_reply(assembly, message, parts)
        else:
            is_answered = position < len(spoken) and gemini_log.role_of(spoken[position]) == "assistant"
            if is_answered or not _text(parts).startswith(_COMMANDS):  # the CLI records commands that it runs itself
                _add_request(assembly, message, parts)
    return assembly.transcript(times_of(spoken), id=id, model=last_model(message for _, message in spoken))


def _add_request(assembly: Assembly, message: Record, parts: list[Json]) -> None:
    own, responses = _divided(parts)
    for response, extras in responses:
        id, due = text_field(response, "id"), assembly.due(text_field(response, "name"))
        if not assembly.is_answered(id) or id in due:  # a recording holds it beside the call too
            _add_result(assembly, message, id if id in due or not due else due[0], response, extras)
    if agents.ATTACHMENT.search(text := _text(own)):  # the files that follow its heading are not the user's words
        own = [{"text": text}, *(part for part in own if "text" not in part)]
    if own:
        assembly.say(message, "user", map(_piece, own))


def _add_reply(assembly: Assembly, message: Record, parts: list[Json]) -> None:
    if not assembly.due() or _text(parts):  # older checkpoints hold a reply in the pieces that were streamed
        assembly.say(message, "assistant", [_text(parts)])
    recorded = [call for _, call in message.objects("toolCalls", "call")]
    for call in recorded or filter(None, (object_field(part, "functionCall") for part in parts)):
        id = assembly.call(message, text_field(call, "id"), text_field(call, "name"), call.get("args"))
        own, responses = _divided(_parts(message, call.get("result")))
        # A result may come with those of the calls that were made beside it.
        responses.sort(key=lambda found: found[0].get("id") != id)
        if own or responses:
            _add_result(assembly, message, id, *(responses[0] if responses else ({}, own)))


def _add_result(assembly: Assembly, message: Record, id: str | None, response: Json, extras: list[Json]) -> None:
    body = object_field(response, "response")
    value = next(iter(body.values()), "") if len(body) < 2 and body.keys() <= {"output", "error"} else body
    extras = _parts(message, response.get("parts")) + extras
    assembly.result(message, id, [as_text(value), *map(_piece, extras)], failed=bool(body.get("error")))


def _divided(parts: list[Json]) -> tuple[list[Json], list[tuple[Json, list[Json]]]]:
    """The parts before any response, and each response with the parts after it, which hold the files that it read."""
    own: list[Json] = []
    responses: list[tuple[Json, list[Json]]] = []
    for part in parts:
        if response := object_field(part, "functionResponse"):
            responses.append((response, []))
        else:
            (responses[-1][1] if responses else own).append(part)
    return own, responses


def _parts(message: Record, content: Any) -> list[Json]:
    """Content is text, a part, or a list of either."""
    items = content if isinstance(content, list) else [] if content in (None, "") else [content]
    if not all(isinstance(item, str | dict) for item in items):
        raise message.error("the message's content is neither text nor a list of parts")
    return [{"text": item} if isinstance(item, str) else item for item in items]


def _text(parts: list[Json]) -> str:
    return "".join(text_field(part, "text") or "" for part in parts if not part.get("thought"))


def _piece(part: Json) -> Piece | None:
    if file := object_field(part, "inlineData") or object_field(part, "fileData"):
        return inline_media(text_field(file, "mimeType"), text_field(file, "data"))
    return text_field(part, "text")
