"""Codex's rollout files, read as Responses items (F7)."""

from typing import Any

from pager.transcripts.transcript import Draft, Json, Record, keyword, text_field

_NEVER_SENT = ("ghost_snapshot", "other")
_INJECTED = ("<", "# AGENTS.md")  # how the user messages start that Codex writes itself (F8)


def recognises(line: Json) -> bool:
    enveloped = "payload" in line and keyword(line, "type") in ("session_meta", "response_item")
    return enveloped or line.get("record_type") == "state" or _is_old_header(line)


def read(records: list[Record]) -> list[Draft]:
    enveloped = any("payload" in line for _, line in records)
    header: Json = {}
    items: list[Record] = []
    for record in records:
        kind, payload = keyword(record.value, "type"), record.value.get("payload")
        if not enveloped:
            if kind:
                items.append(record)
            elif _is_old_header(record.value):
                header = header or record.value
        elif kind in ("session_meta", "response_item") and not isinstance(payload, dict):
            raise record.error('"payload" is missing or is not an object')
        elif kind == "session_meta":
            header = header or payload  # later ones come from resuming, or from the session that was forked
        elif kind == "response_item" and payload.get("type") not in _NEVER_SENT:
            items.append(Record(record.place, payload))
        elif kind == "event_msg" and isinstance(payload, dict) and payload.get("type") == "thread_rolled_back":
            _roll_back(items, payload.get("num_turns"))
    base = header.get("base_instructions")
    system = text_field(base, "text") if isinstance(base, dict) else text_field(header, "instructions")
    return [Draft(items, "responses", system, id=text_field(header, "id"))]


def _is_old_header(line: Json) -> bool:
    return {"id", "timestamp", "instructions"} <= line.keys() and not {"type", "input", "messages"} & line.keys()


def _roll_back(items: list[Record], turns: Any) -> None:
    """Forget the user's last requests and all that followed them."""
    while items and isinstance(turns, int) and turns > 0:
        turns -= _is_request(items.pop().value)


def _is_request(item: Json) -> bool:
    match item.get("content"):
        case [{"text": str(text)}, *_] if text.startswith(_INJECTED):
            return False
    return keyword(item, "role") == "user"
