"""What OpenAI's two formats share."""

import json
from typing import Any

from pager import models
from pager.errors import MessageError
from pager.formats.base import FREE_TEXT, Marking, Part, Role, arguments_object
from pager.formats.plain import Message
from pager.formats.typed.format import TypedFormat
from pager.formats.typed.parts import content_parts


class OpenAIFormat(TypedFormat):
    def say(self, role: Role, text: str) -> Message:
        return {"role": role, "content": text}

    def set_cache_markers(self, messages: list[Message], system: Any, tools: Any, marking: Marking | None) -> None:
        if marking and models.takes_breakpoints(marking.model):  # K7
            for block in self.blocks_at(messages, marking.ends):
                block.setdefault("prompt_cache_breakpoint", {"mode": "explicit"})


def openai_parts(message: Message) -> list[Part]:
    parts = list(content_parts(message, "content"))
    if any(part.kind == "opaque" and part.tool in ("tool_use", "tool_result") for part in parts):
        raise MessageError("it holds Anthropic tool blocks; is the format 'anthropic'?")
    return parts


def as_json(call: Part) -> str:
    """A call's arguments as the text of a JSON object."""
    value = arguments_object(call.text)
    return json.dumps(value, ensure_ascii=False) if value.get(FREE_TEXT) is call.text or not call.text else call.text
