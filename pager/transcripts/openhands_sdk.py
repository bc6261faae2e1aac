"""The events of the OpenHands SDK, read as Chat Completions messages."""

from typing import Any

from pager.transcripts.assembly import Assembly, Piece, as_text
from pager.transcripts.openhands import exit_note, images
from pager.transcripts.transcript import (
    Json,
    ParsedTranscript,
    Record,
    all_objects,
    ancestry,
    content_blocks,
    keyword,
    last_model,
    object_field,
    text_field,
    times_of,
)

_SPOKEN = ("SystemPromptEvent", "MessageEvent", "ActionEvent", "ACPToolCallEvent")
_SPOKEN_BACK = ("ObservationEvent", "UserRejectObservation", "AgentErrorEvent")
_ROOT = "__root__"


def is_event(value: Any) -> bool:
    return isinstance(value, dict) and value.get("kind") in (*_SPOKEN, *_SPOKEN_BACK) and "source" in value


def read(events: list[Record], fields: Json) -> ParsedTranscript:
    """`fields` stand beside the events, as in the output of an evaluation."""
    assembly, response = Assembly(), None
    for event in _live_branch(all_objects(events)):
        value, call = event.value, text_field(event.value, "tool_call_id")
        match value.get("kind"):
            case "SystemPromptEvent":
                blocks = (object_field(value, key) for key in ("system_prompt", "dynamic_context"))
                assembly.say(event, "system", (text_field(block, "text") for block in blocks))
            case "MessageEvent":
                _add_message(assembly, event)
            case "ActionEvent":
                if not response or response != value.get("llm_response_id"):
                    assembly.say(event, "assistant", _pieces(event, "thought"), text_field(value, "reasoning_content"))
                response, made = value.get("llm_response_id"), object_field(value, "tool_call")
                arguments = (object_field(made, "function") or made).get("arguments")
                assembly.call(event, call, text_field(value, "tool_name"), arguments)
            case "ObservationEvent":
                _add_observation(assembly, event, call)
            case "UserRejectObservation" | "AgentErrorEvent":
                reason = text_field(value, "error") or text_field(value, "rejection_reason")
                assembly.result(event, call, [reason], failed=True)
            case "ACPToolCallEvent" if keyword(value, "status") in ("completed", "failed"):  # another agent's call
                assembly.say(event, "assistant", [])
                call = assembly.call(event, call, text_field(value, "tool_kind") or "tool", value.get("raw_input"))
                output = as_text(value.get("raw_output") or value.get("content") or "")
                assembly.result(event, call, [output], failed=bool(value.get("is_error")))
    states = (object_field(event, "value", "agent", "llm") for _, event in events)
    model = last_model([object_field(fields, "metadata", "llm"), *states])
    return assembly.transcript(times_of(events), model=model)


def _live_branch(events: list[Record]) -> list[Record]:
    """An event that names no parent follows the one before."""
    positions = {id: position for position, (_, event) in enumerate(events) if (id := text_field(event, "id"))}
    parents = [
        None if (parent := text_field(event, "parent_id")) == _ROOT else positions.get(parent or "", position - 1)
        for position, (_, event) in enumerate(events)
    ]
    leaf = max(position for position, (_, event) in enumerate(events) if is_event(event))
    return [events[position] for position in ancestry(parents, leaf)]


def _add_message(assembly: Assembly, event: Record) -> None:
    message = Record(event.place, object_field(event.value, "llm_message"))
    if not (role := keyword(message.value, "role")):
        raise event.error('"llm_message" is missing or has no role')
    assembly.say(event, role, _pieces(message, "content"), text_field(message.value, "reasoning_content"))
    assembly.say(event, "system", _pieces(event, "extended_content"))  # the skills that the message called up


def _add_observation(assembly: Assembly, event: Record, call: str | None) -> None:
    observation = object_field(event.value, "observation")
    if "content" in observation:
        pieces = _pieces(Record(event.place, observation), "content")
    else:  # in early versions each tool had fields of its own
        pieces = [as_text(observation.get("output", observation))]
    pieces += [exit_note(observation.get("exit_code")), *_pieces(event, "extended_content")]
    assembly.result(event, call, pieces, failed=bool(observation.get("is_error")))


def _pieces(record: Record, key: str) -> list[Piece | None]:
    blocks = content_blocks(record, record.value.get(key) or "")
    return [piece for block in blocks for piece in (text_field(block, "text"), *images(block))]
