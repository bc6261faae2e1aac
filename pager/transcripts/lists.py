"""Message lists: bare, one message to a line, or inside a request body, a training example (F12) or an export."""

from typing import Any

from pager.transcripts import sharegpt
from pager.transcripts.transcript import Json, ParsedTranscript, Record, keyword, text_field, times_of

_LIST_KEYS = ("messages", "conversations", "conversation", "input")
_WRAPPERS = ("body", "params", "request")  # the providers' batch files, and request logs
_EXPECTED = 'a list of messages, or an object with "messages", "conversations" or "input"'


def read(records: list[Record]) -> list[ParsedTranscript]:
    if any(_is_conversation(value) for _, value in records):
        return [_conversation(record) for record in records]
    if not any(_is_message(value) for _, value in records):
        raise Record("", None).error(f"not a conversation: expected {_EXPECTED}")
    return [_from_messages(Record("", None), records, {})]


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return "role" in value or "call_id" in value or {"from", "value"} <= value.keys()


def _is_conversation(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_message, value))
    return isinstance(value, dict) and not _is_message(value) and _list_key(_unwrapped(value)) is not None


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
        return _from_messages(record, record.inside("message", record.value), {})
    if not _is_conversation(record.value):
        raise record.error(f"not a conversation like the others: expected {_EXPECTED}")
    fields = _unwrapped(record.value)
    key = _list_key(fields) or ""
    messages = fields[key]
    if key == "input":
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        fields = {**fields, "format": "responses", "system": fields.get("instructions")}
    if not isinstance(messages, list):
        raise record.error(f'"{key}" is not a list')
    return _from_messages(record, record.inside("message", messages), fields)


def _from_messages(record: Record, messages: list[Record], fields: Json) -> ParsedTranscript:
    if messages and sharegpt.is_turn(messages[0].value):
        return sharegpt.read(record, messages, fields)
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
    if stated in ("openai", "anthropic", "responses"):
        return stated
    if stated and "session" in fields:  # elsewhere "format" can mean something else, as it does to Ollama
        raise record.error(f'"format" is {stated[:40]!r}, not openai, anthropic or responses')
    objects = [message for _, message in messages if isinstance(message, dict)]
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
