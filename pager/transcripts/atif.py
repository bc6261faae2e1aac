"""Trajectories in Harbor's Agent Trajectory Interchange Format, read as Chat Completions messages."""

from pager.transcripts.assembly import Assembly, Piece, function_tools, media
from pager.transcripts.transcript import (
    Json,
    ParsedTranscript,
    Record,
    content_blocks,
    keyword,
    last_model,
    object_field,
    text_field,
    times_of,
)

_ROLES = {"system": "system", "user": "user", "agent": "assistant"}


def recognises(value: Json) -> bool:
    return keyword(value, "schema_version").startswith("atif")


def read(record: Record) -> list[ParsedTranscript]:
    """The trajectory, then those of the subagents that it embeds."""
    steps, assembly = record.objects("steps", "step"), Assembly()
    for step in steps:
        if not (role := _ROLES.get(keyword(step.value, "source"))):
            raise step.error('"source" is not system, user or agent')
        if role != "system" or "context_management" not in object_field(step.value, "extra"):  # a note of compaction
            _add(assembly, step, role)
    agent = Record(record.place, object_field(record.value, "agent"))
    transcript = assembly.transcript(
        times_of(steps),
        tools=function_tools(tool for _, tool in agent.objects("tool_definitions", "tool")),
        # Not an id: the parts of one run may share it, and would pass for a conversation that was rewound.
        name=text_field(record.value, "trajectory_id") or text_field(record.value, "session_id"),
        model=last_model([agent.value, *(step.value for step in steps)], "model_name"),
    )
    subagents = record.objects("subagent_trajectories", "subagent")
    return [transcript, *(each for subagent in subagents for each in read(subagent))]


def _add(assembly: Assembly, step: Record, role: str) -> None:
    assembly.say(step, role, _pieces(step, "message"), text_field(step.value, "reasoning_content"))
    calls = [
        assembly.call(step, text_field(call, "tool_call_id"), text_field(call, "function_name"), call.get("arguments"))
        for _, call in step.objects("tool_calls", "call")
    ]
    results = Record(step.place, object_field(step.value, "observation")).objects("results", "result")
    sources = [text_field(result.value, "source_call_id") for result in results]
    # Results that name no call answer the last calls that none names. Commands typed in a row may share one.
    unnamed = [call for call in calls if call not in sources]
    while results and len(unnamed) > sources.count(None):
        assembly.result(step, unnamed.pop(0), [])
    for result, source in zip(results, sources, strict=True):
        call = source or (unnamed.pop(0) if unnamed else calls[-1] if calls else None)
        assembly.result(step, call, _pieces(result, "content"))


def _pieces(record: Record, key: str) -> list[Piece | None]:
    return [
        text_field(part, "text")
        if keyword(part, "type") == "text"
        else media(keyword(part, "type"), text_field(object_field(part, "source"), "path"))
        for part in content_blocks(record, record.value.get(key) or "")
    ]
