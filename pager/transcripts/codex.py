"""Codex's rollout files, read as Responses items (F7)."""

from typing import Any

from pager.transcripts.transcript import Json, ParsedTranscript, Record, keyword, last_model, text_field, times_of

_NEVER_SENT = ("ghost_snapshot", "other")
_INJECTED = ("<", "# AGENTS.md")  # how the user messages start that Codex writes itself (F8)


def recognises(line: Json) -> bool:
    enveloped = "payload" in line and keyword(line, "type") in ("session_meta", "response_item")
    return enveloped or line.get("record_type") == "state" or _is_old_header(line)


def read(records: list[Record]) -> list[ParsedTranscript]:
    enveloped = any("payload" in line for _, line in records)
    sessions: list[tuple[Json, list[Record]]] = [({}, [])]
    ids: set[str | None] = set()
    for record in records:
        kind, payload = _opened(record) if enveloped else _bare(record.value)
        header, items = sessions[-1]
        if kind == "session_meta":
            # Resuming repeats an id, and a fork names its parent before any item. Otherwise files were joined.
            if not header or (items and text_field(payload, "id") not in ids):
                sessions.append((payload, []))
            ids.add(text_field(payload, "id"))
        elif kind == "response_item" and keyword(payload, "type") not in _NEVER_SENT:
            items.append(Record(record.place, payload))
        elif kind == "event_msg" and keyword(payload, "type") == "thread_rolled_back":
            _roll_back(items, payload.get("num_turns"))
    times = times_of(records)
    model = last_model(line.get("payload") for _, line in records if keyword(line, "type") == "turn_context")
    return [
        ParsedTranscript(items, "responses", _system(meta), id=text_field(meta, "id"), times=times, model=model)
        for meta, items in sessions
    ]


def _opened(record: Record) -> tuple[str, Json]:
    kind, payload = keyword(record.value, "type"), record.value.get("payload")
    if isinstance(payload, dict):
        return kind, payload
    if kind in ("session_meta", "response_item"):
        raise record.error('"payload" is missing or is not an object')
    return kind, {}


def _bare(line: Json) -> tuple[str, Json]:
    """What an old file's line would be in an envelope."""
    return "response_item" if "type" in line else "session_meta" if _is_old_header(line) else "", line


def _system(header: Json) -> str | None:
    base = header.get("base_instructions")
    return text_field(base, "text") if isinstance(base, dict) else text_field(header, "instructions")


def _is_old_header(line: Json) -> bool:
    return {"id", "timestamp", "instructions"} <= line.keys() and not {"type", "input", "messages"} & line.keys()


def _roll_back(items: list[Record], turns: Any) -> None:
    """Forget the user's last requests and all that followed them."""
    while items and isinstance(turns, int) and turns > 0:
        if _is_request(items.pop().value):
            turns -= 1


def _is_request(item: Json) -> bool:
    match item.get("content"):
        case [{"text": str(text)}, *_] if text.startswith(_INJECTED):
            return False
    return keyword(item, "role") == "user"
