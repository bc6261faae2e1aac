"""What `opencode export` prints, read as Chat Completions messages.

Version 1 gives each message as "info" and "parts". Version 2 gives it flat, with a "type".
"""

from itertools import takewhile

from pager.transcripts.assembly import Assembly, Piece, inline_media, media
from pager.transcripts.transcript import Json, ParsedTranscript, Record, keyword, object_field, text_field

_INLINED = ("text/plain", "application/x-directory")  # such a file's content stands in a text part beside it
_ROLES = {"user": "user", "synthetic": "user", "skill": "user", "system": "system"}


def recognises(value: Json) -> bool:
    match value:
        case {"info": {"id": _}, "messages": [{"info": _, "parts": _}, *_] | [{"type": _, "time": {}}, *_]}:
            return True
        case {"info": {"id": _, "projectID": _}, "messages": _}:
            return True
    return False


def read(record: Record) -> list[ParsedTranscript]:
    session, assembly = record.value["info"], Assembly()
    undone = text_field(object_field(session, "revert"), "messageID")  # it stays until the next prompt is sent
    messages = record.objects("messages", "message")
    times, model = {}, None
    for message in takewhile(lambda message: not undone or _info(message).get("id") != undone, messages):
        info = _info(message)
        times[message.place] = object_field(info, "time").get("created")
        kind = keyword(info, "role") or keyword(info, "type")
        if "type" not in info and kind not in ("user", "assistant"):
            raise message.error("the message's role is not user or assistant")
        if kind == "assistant" and info.get("summary") is not True:  # else a compaction, of messages that we have
            model = text_field(info, "modelID") or text_field(object_field(info, "model"), "id") or model
            _add_reply(assembly, message)
        elif kind == "shell":
            output = text_field(object_field(info, "output"), "output") or text_field(info, "output")
            assembly.result(message, None, [f"$ {text_field(info, 'command') or ''}", output])
        elif kind in _ROLES:
            parts = [*message.objects("parts", "part"), *message.objects("files", "file")]
            assembly.say(message, _ROLES[kind], [text_field(info, "text"), *(_piece(part) for _, part in parts)])
    return [assembly.transcript(times, id=text_field(session, "id"), model=model)]


def _info(message: Record) -> Json:
    info: Json = object_field(message.value, "info") or message.value
    return info


def _add_reply(assembly: Assembly, message: Record) -> None:
    """A message may span several requests, each of which is a step."""
    steps: list[list[Json]] = [[]]
    for _, part in message.objects("parts" if "parts" in message.value else "content", "part"):
        if keyword(part, "type") == "step-start":
            steps.append([])
        steps[-1].append(part)
    for step in steps:
        thoughts = (text_field(part, "text") for part in step if keyword(part, "type") == "reasoning")
        assembly.say(message, "assistant", map(_piece, step), "\n".join(filter(None, thoughts)))
        for part in step:
            if keyword(part, "type") == "tool":
                _add_call(assembly, message, part)


def _add_call(assembly: Assembly, message: Record, part: Json) -> None:
    state = object_field(part, "state")
    id, name = (
        text_field(part, "callID") or text_field(part, "id"),
        text_field(part, "tool") or text_field(part, "name"),
    )
    id = assembly.call(message, id, name, state.get("input"))
    if (status := keyword(state, "status")) in ("completed", "error"):
        error = text_field(state, "error") or text_field(object_field(state, "error"), "message")
        holder = Record(message.place, state)
        extras = [*holder.objects("content", "block"), *holder.objects("attachments", "attachment")]
        pieces = [error, text_field(state, "output"), *(_piece(extra) for _, extra in extras)]
        assembly.result(message, id, pieces, failed=status == "error")


def _piece(part: Json) -> Piece | None:
    if keyword(part, "type") == "text":
        is_unsaid = part.get("ignored") or object_field(part, "metadata").get("compaction_continue")
        return None if is_unsaid else text_field(part, "text")
    if not (kind := text_field(part, "mime")):
        return None
    if data := text_field(part, "data"):
        return inline_media(kind, data)
    return None if kind in _INLINED else media(kind, text_field(part, "url") or text_field(part, "uri"))
