"""Lists of messages or events: bare, one to a line, or inside a request, a training example (F12) or a result."""

import json
from typing import Any

from pager.formats import FORMATS, detect
from pager.formats.gemini import as_list, get
from pager.transcripts import cline, openhands, openhands_sdk, sharegpt, swe_agent
from pager.transcripts.transcript import Json, ParsedTranscript, Record, keyword, text_field, times_of

_LIST_KEYS = ("messages", "conversations", "conversation", "input", "contents")
_WRAPPERS = ("body", "params", "request")  # the providers' batch files, and request logs
_DEPTH = 3  # how many objects deep a list is looked for under other keys


def read(records: list[Record]) -> list[ParsedTranscript]:
    whole = Record("", None)
    if any(_is_event(value) for _, value in records):
        return [_from_entries(whole, records, {})]
    found = [[_conversation(record)] if _is_conversation(record.value) else _elsewhere(record) for record in records]
    if not any(found):
        if not any(_is_message(value) for _, value in records):
            raise whole.error("not a conversation of a known kind")
        return [_from_entries(whole, records, {})]
    rows = [value for (_, value), held in zip(records, found, strict=True) if held and isinstance(value, dict)]
    keys = {key for row in rows for key, value in row.items() if _is_history(value)}
    for record, held in zip(records, found, strict=True):
        # A run that failed before it began has the key, with nothing under it.
        is_empty = isinstance(record.value, dict) and any(not record.value[key] for key in keys & record.value.keys())
        if not (held or is_empty):
            raise record.error("not a conversation like the others")
    return [conversation for held in found for conversation in held]


def _elsewhere(record: Record) -> list[ParsedTranscript]:
    """The lists under keys of the file's own choosing. The nearest win: deeper ones may be a run's prompts."""
    level = [record]
    for _ in range(_DEPTH):
        holders = [each for each in level if isinstance(each.value, dict) and not _is_message(each.value)]
        fields = [(holder, _field(holder, key)) for holder in holders for key in holder.value]
        if found := [(holder, field) for holder, field in fields if _is_history(field.value)]:
            return [
                _from_entries(field, field.inside("message", field.value), _beside(holder.value))
                for holder, field in found
            ]
        level = [
            inner
            for _, field in fields
            for inner in (field.inside("item", field.value) if isinstance(field.value, list) else [field])
        ]
    return []


def _field(holder: Record, key: str) -> Record:
    return Record(f"{holder.place}, {json.dumps(key[:40], ensure_ascii=False)}", holder.value[key])


def _beside(fields: Json) -> Json:
    """Outside a request, these keys may mean something else, such as the names of the tools that were used."""
    fits = {"system": isinstance(fields.get("system"), str), "tools": _is_list_of_objects(fields.get("tools"))}
    return {key: value for key, value in fields.items() if fits.get(key, key != "format")}


def _is_history(value: Any) -> bool:
    return isinstance(value, list) and any(_is_event(entry) or _is_prompt(entry) for entry in value)


def _is_prompt(value: Any) -> bool:
    """A list of staff has roles too, and a list of replies alone is no conversation."""
    if not _is_message(value):
        return False
    return sharegpt.is_turn(value) or (
        bool({"content", "parts"} & value.keys()) and keyword(value, "role") not in ("assistant", "model")
    )


def _is_event(value: Any) -> bool:
    return openhands.is_event(value) or openhands_sdk.is_event(value)


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return "role" in value or "call_id" in value or {"from", "value"} <= value.keys()


def _is_conversation(value: Any) -> bool:
    if isinstance(value, list):
        return any(_is_message(entry) or _is_event(entry) for entry in value)
    if not isinstance(value, dict) or _is_message(value) or not (key := _list_key(fields := _unwrapped(value))):
        return False
    return _is_history(fields[key]) or not any(map(_is_history, fields.values()))


def _unwrapped(value: Json) -> Json:
    bodies = (value, *(value.get(key) for key in _WRAPPERS))
    return next((body for body in bodies if isinstance(body, dict) and _list_key(body)), value)


def _list_key(value: Json) -> str | None:
    key = next((key for key in _LIST_KEYS if value.get(key) is not None), None)
    if key == "input" and ("type" in value or not (isinstance(value[key], list) or "model" in value)):
        return None  # a tool call, or a row of some other data set
    return key


def _conversation(record: Record) -> ParsedTranscript:
    if isinstance(record.value, list):
        return _from_entries(record, record.inside("message", record.value), {})
    fields = _unwrapped(record.value)
    key = _list_key(fields) or ""
    messages = fields[key]
    if key == "input":
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        fields = {**fields, "format": "responses", "system": fields.get("instructions")}
    fields = _in_common_terms(fields)
    if not isinstance(messages, list):
        raise record.error(f'"{key}" is not a list')
    return _from_entries(record, record.inside("message", messages), fields)


def _in_common_terms(request: Json) -> Json:
    """Gemini's and Bedrock's requests have other names for some fields."""
    system, config = get(request, "systemInstruction"), request.get("toolConfig")
    others = {
        "system": as_list(system.get("parts")) if isinstance(system, dict) else system,
        "tools": config.get("tools") if isinstance(config, dict) else None,
        "model": request.get("modelId"),
    }
    return {key: value for key, value in others.items() if value} | request


def _from_entries(record: Record, entries: list[Record], fields: Json) -> ParsedTranscript:
    values = [value for _, value in entries]
    if any(map(openhands_sdk.is_event, values)):
        return openhands_sdk.read(entries, fields)
    if any(map(openhands.is_event, values)):
        return openhands.read(entries, fields)
    if values and sharegpt.is_turn(values[0]):
        return sharegpt.read(record, entries, fields)
    # What an agent sent, or what a session holds, is read as it is. Only the agent's own file is translated.
    if not _list_key(fields) and any(map(swe_agent.is_entry, values)):
        return swe_agent.read(entries, fields)
    if not fields and cline.recognises(values):
        return cline.read(entries)
    return _from_messages(record, entries, fields)


def _from_messages(record: Record, messages: list[Record], fields: Json) -> ParsedTranscript:
    system, tools = fields.get("system"), fields.get("tools")
    if system is not None and not isinstance(system, str) and not _is_list_of_objects(system):
        raise record.error("the system prompt is neither text nor a list of blocks")
    if tools is not None and not _is_list_of_objects(tools):
        raise record.error('"tools" is not a list of objects')
    format = _stated_format(record, messages, fields)
    times, listed = times_of(messages), fields.get("times")
    if isinstance(listed, list) and len(listed) == len(messages):  # as an export has them
        times = {message.place: time for message, time in zip(messages, listed, strict=True)}
    name, model = text_field(fields, "session"), text_field(fields, "model")
    zone, user = (text_field(fields, key) if name else None for key in ("timezone", "user"))  # in an export alone
    return ParsedTranscript(messages, format, system, tools, name, times=times, timezone=zone, model=model, user=user)


def _stated_format(record: Record, messages: list[Record], fields: Json) -> str | None:
    """The format, where the fields around the messages settle it."""
    stated = keyword(fields, "format")
    if stated in FORMATS:
        return stated
    if stated and "session" in fields:  # elsewhere "format" can mean something else, as it does to Ollama
        raise record.error(f'"format" is {stated[:40]!r}, not one of {", ".join(FORMATS)}')
    objects = [message for _, message in messages if isinstance(message, dict)]
    if detect(objects) in ("gemini", "bedrock", "ollama"):  # which their messages show
        return None
    if any(keyword(message, "role") not in ("user", "assistant") or "tool_calls" in message for message in objects):
        return None
    tools = fields.get("tools") or []
    if any("function" in tool for tool in tools):
        return "openai"
    claude = keyword(fields, "model").startswith("claude") and "max_tokens" in fields
    anthropic = claude or fields.get("system") or "anthropic_version" in fields
    return "anthropic" if anthropic or any("input_schema" in tool for tool in tools) else None


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
