"""The actions and observations that OpenHands recorded before its SDK, read as Chat Completions messages."""

from typing import Any

from pager.transcripts.assembly import Assembly, Piece, as_text, function_tools, media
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

# Events that steer the agent's loop, or that compact messages which we still have.
_UNSEEN = ("null", "change_agent_state", "agent_state_changed", "condensation", "condensation_request", "condense")
_INSTRUCTION_KEYS = ("repo_instructions", "additional_agent_instructions", "conversation_instructions")


def is_event(value: Any) -> bool:
    match value:
        case {"action": str(), "args": dict()} | {"observation": str(), "extras": dict()}:
            return "role" not in value
        case [{"action": str(), "args": dict()}, {"observation": str()}]:  # early versions paired them
            return True
    return False


def read(entries: list[Record], fields: Json) -> ParsedTranscript:
    """`fields` stand beside the events, as in the output of an evaluation."""
    pairs = (entry.inside("event", entry.value) if isinstance(entry.value, list) else [entry] for entry in entries)
    events = [event for pair in pairs for event in pair]
    reader = _Reader()
    for event in events:
        if not isinstance(event.value, dict) or not {"action", "observation"} & event.value.keys():
            raise event.error("neither an action nor an observation, as the other events are")
        if (action := keyword(event.value, "action")) and action not in (*_UNSEEN, "recall"):
            reader.act(event, action)
        elif (observation := keyword(event.value, "observation")) and observation not in _UNSEEN:
            reader.observe(event, observation)
    configured = object_field(fields, "metadata", "llm_config")
    model = last_model([configured, *(_response(event) for _, event in events)])
    return reader.assembly.transcript(times_of(events), tools=reader.tools, model=model)


class _Reader:
    def __init__(self) -> None:
        self.assembly = Assembly()
        self.tools: list[Json] = []
        self._calls: dict[str, str] = {}  # the id of each action's call, by the id of its event
        self._response: str | None = None  # the id of the reply that made the last call

    def act(self, event: Record, action: str) -> None:
        arguments = object_field(event.value, "args")
        role = "user" if keyword(event.value, "source") == "user" else "assistant"
        if action == "system":
            self.assembly.say(event, "system", [text_field(arguments, "content")])
            self.tools = function_tools(tool for _, tool in Record(event.place, arguments).objects("tools", "tool"))
        elif action == "message":
            text = text_field(arguments, "content") or text_field(event.value, "message")
            self.assembly.say(event, role, [text, *images(arguments)])
        elif action == "finish":
            texts = (text_field(arguments, key) for key in ("thought", "final_thought"))
            self.assembly.say(event, role, [*texts, text_field(object_field(arguments, "outputs"), "content")])
        elif role == "user":  # in the terminal or the editor beside the chat
            self.assembly.result(event, None, [(command := text_field(arguments, "command")) and f"$ {command}"])
        else:
            self._calls[str(event.value.get("id"))] = self._call(event, action, arguments)

    def _call(self, event: Record, action: str, arguments: Json) -> str:
        """As the model made it, if the event holds its reply. The event's own arguments are a translation."""
        id, response = _call_id(event.value), _response(event.value)
        choices = Record(event.place, response).objects("choices", "choice")
        reply = object_field(choices[0].value, "message") if choices else {}
        if not self._response or self._response != text_field(response, "id"):
            text = text_field(reply, "content") if reply else text_field(arguments, "thought")
            self.assembly.say(event, "assistant", [text], text_field(reply, "reasoning_content"))
        self._response = text_field(response, "id")
        for _, call in Record(event.place, reply).objects("tool_calls", "call"):
            if call.get("id") == id and (function := object_field(call, "function")):
                return self.assembly.call(event, id, text_field(function, "name"), function.get("arguments"))
        given = {key: value for key, value in arguments.items() if key != "thought" and value not in (None, "")}
        return self.assembly.call(event, id, action, given)

    def observe(self, event: Record, observation: str) -> None:
        extras = object_field(event.value, "extras")
        if observation == "recall":
            skills = Record(event.place, extras).objects("microagent_knowledge", "microagent")
            texts = [text_field(extras, key) for key in _INSTRUCTION_KEYS]
            self.assembly.say(event, "system", [*texts, *(text_field(skill, "content") for _, skill in skills)])
            return
        call = _call_id(event.value) or self._calls.get(str(event.value.get("cause")))
        code = object_field(extras, "metadata").get("exit_code", extras.get("exit_code"))
        outputs = object_field(extras, "outputs")  # of an agent that was delegated to
        text = text_field(event.value, "content") or (as_text(outputs.get("content", outputs)) if outputs else None)
        pieces = [text, exit_note(code), *images(extras)]
        self.assembly.result(
            event, call or next(iter(self.assembly.due()), None), pieces, failed=observation == "error"
        )


def exit_note(code: Any) -> str | None:
    """-1 stands for a command that is still running."""
    return f"(exit status {code})" if isinstance(code, int) and code > 0 else None


def _call_id(event: Json) -> str | None:
    return text_field(object_field(event, "tool_call_metadata"), "tool_call_id")


def _response(event: Json) -> Json:
    return object_field(event, "tool_call_metadata", "model_response")


def images(holder: Json) -> list[Piece]:
    addresses = holder.get("image_urls") or holder.get("images_urls")
    return [media("image", each) for each in addresses if isinstance(each, str)] if isinstance(addresses, list) else []
